//! No fix brings in other people's code, or widens a grant, without a person.

use toolmend_core::hold::Hold;
use toolmend_core::request::Request;
use toolmend_languages::Language;
use toolmend_runtime::build::ResolvedTree;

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

/// What the change locks beyond that, as a feature of a known package can.
pub fn new_packages(old: &ResolvedTree, new: &ResolvedTree, request: &Request) -> Option<Hold> {
    let asked: Vec<&str> = request.dependencies.keys().map(String::as_str).collect();
    let (resolved, mut packages) = (old.locked_tree(), Vec::new());
    for project in &new.projects {
        let mut found = project.language.packages(&project.layout.lock, &asked);
        // The committed lock file may hold more than today's packs need.
        for lock in [&old.tree, &resolved].iter().filter_map(|tree| tree.text(&project.lock_path()))
        {
            found = &found - &project.language.packages(lock, &[]);
        }
        packages.extend(found);
    }
    (!packages.is_empty()).then_some(Hold::NewPackages { packages })
}
