//! No fix brings in other people's code, or widens a grant, without a person.

use std::collections::{BTreeMap, BTreeSet};

use toolmend_core::hold::Hold;
use toolmend_core::request::Request;
use toolmend_core::tree::Tree;
use toolmend_languages::{Language, Languages, pack};
use toolmend_runtime::build::{Project, ResolvedTree};

/// What the submission itself asks for.
pub fn requests(language: &dyn Language, request: &Request) -> Vec<Hold> {
    let dependencies = request.dependencies.iter().map(|(name, version)| Hold::Dependency {
        registry: language.conventions().registry.to_owned(),
        name: name.clone(),
        version: version.clone(),
    });
    let grants = request.grants.iter();
    let grants =
        grants.map(|(pack, grants)| Hold::Grant { pack: pack.clone(), grants: grants.clone() });
    dependencies.chain(grants).collect()
}

/// The packages that the change writes into a manifest, and that are not locked yet.
pub fn additions(
    languages: Languages,
    old: &ResolvedTree,
    fix: &Tree,
    request: &Request,
) -> Vec<Hold> {
    let mut holds = Vec::new();
    for pack in pack::in_tree(languages, fix) {
        let project = pack.language.project_of(&pack.folder);
        let mut dependencies = added_to(pack.language, &project, old, fix);
        dependencies.retain(|name, _| !request.dependencies.contains_key(name));
        holds.extend(requests(pack.language, &Request { dependencies, ..Request::default() }));
    }
    holds
}

fn added_to(
    language: &dyn Language,
    project: &str,
    old: &ResolvedTree,
    fix: &Tree,
) -> BTreeMap<String, String> {
    let (mut added, named) =
        (language.dependencies(fix, project), language.dependencies(&old.tree, project));
    added.retain(|name, _| !named.contains_key(name));
    if let Some(former) =
        old.projects.iter().find(|former| former.folder == project && !added.is_empty())
    {
        let locked = language.packages(&former.layout.lock, &[]);
        added.retain(|name, _| !locked.iter().any(|known| name_of(known) == name));
    }
    added
}

/// How the locked packages change beyond what was asked for, as with a feature of a known one.
pub fn new_packages(old: &ResolvedTree, new: &ResolvedTree, request: &Request) -> Vec<Hold> {
    let (resolved, mut gained, mut lost) = (old.locked_tree(), Vec::new(), Vec::new());
    for project in new.projects.iter().filter(|project| project.problem.is_none()) {
        let Project { language, folder, layout, .. } = project;
        let locks = [&old.tree, &resolved].map(|tree| tree.text(&project.lock_path()));
        if locks[1] == Some(&layout.lock) {
            continue;
        }
        let added = added_to(*language, folder, old, &new.tree);
        let asked: Vec<&str> =
            request.dependencies.keys().chain(added.keys()).map(|name| &**name).collect();
        // The committed lock file may hold more than today's packs need.
        let [committed, before] =
            locks.map(|lock| language.packages(lock.unwrap_or_default(), &[]));
        gained.extend(&(&language.packages(&layout.lock, &asked) - &committed) - &before);
        let after = language.packages(&layout.lock, &[]);
        let kept: BTreeSet<&str> = after.iter().map(|package| name_of(package)).collect();
        lost.extend(before.into_iter().filter(|package| !kept.contains(name_of(package))));
    }
    let gained = (!gained.is_empty()).then_some(Hold::NewPackages { packages: gained });
    gained
        .into_iter()
        .chain((!lost.is_empty()).then_some(Hold::PackagesRemoved { packages: lost }))
        .collect()
}

fn name_of(package: &str) -> &str {
    package.split(' ').next().unwrap_or_default()
}
