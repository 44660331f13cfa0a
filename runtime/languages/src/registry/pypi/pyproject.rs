//! A stranger's Python project, given a static `pyproject.toml` that stands alone.

use anyhow::{Context, Result, bail, ensure};
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, value};
use toolmend_core::tree::Tree;

use super::declared::Declared;
use super::requirement::{Requirement, normalised};
use crate::registry::files::{is_test, rewrite, tidy};
use crate::registry::{Fetched, Origin, Source};

pub(in crate::registry) const MANIFEST: &str = "pyproject.toml";

/// Any of these makes a folder a Python project.
pub(in crate::registry) const MARKS: [&str; 4] =
    [MANIFEST, "setup.cfg", "setup.py", "requirements.txt"];

const EXTRAS: &str = "optional-dependencies";
const CONSTRAINTS: &str = "constraint-dependencies";
const DEVELOPMENT: &str = "dev-dependencies";

/// A lock must suit every Python that a project allows, and the SDKs need this minor version.
const OLDEST_PYTHON: u32 = 10;

pub(in crate::registry) fn declares_a_project(files: &Tree) -> bool {
    read(files).is_ok_and(|manifest| {
        manifest.contains_key("project") || get(&manifest, &["tool", "poetry"]).is_some()
    })
}

/// `published` is what its index says of it.
pub(in crate::registry) fn shape(
    mut files: Tree,
    published: Option<Declared>,
    mut origin: Origin,
) -> Result<Fetched> {
    let mut manifest = read(&files)?;
    let declared = complete(&files, &manifest, published)?;
    fill(table(&mut manifest, &["project"])?, declared, &mut origin);
    let notes = keep_own_uv_settings(&mut manifest, &origin);
    add_dependencies(&mut manifest, &origin)?;
    origin.pins.iter().try_for_each(|requirement| pin(&mut manifest, requirement))?;

    let mut plain = manifest.clone();
    drop_development(&mut plain)?;
    if !files.files.keys().any(|path| is_test(path)) {
        manifest = plain.clone();
    }
    require_python(&mut manifest, OLDEST_PYTHON)?;
    require_python(&mut plain, OLDEST_PYTHON + 1)?;

    // It would make the folder a Node pack as well.
    files.files.remove(crate::registry::npm::MANIFEST);
    tidy(&mut files, &["__pycache__/", ".venv/"]);
    let mut plainer = files.clone();
    rewrite(&mut files, MANIFEST, &manifest.to_string());
    rewrite(&mut plainer, MANIFEST, &plain.to_string());
    let scripts = get(&manifest, &["project", "scripts"]).and_then(Item::as_table_like);
    let scripts = scripts.into_iter().flat_map(|all| all.iter()).map(|(name, _)| name.to_owned());
    let plainer = (plainer != files).then_some((plainer, origin.form));
    Ok(Fetched { notes, plainer, ..Fetched::new(files, origin, scripts.collect()) })
}

pub(in crate::registry) fn lock_as_of(files: &mut Tree, time: &str) -> Result<()> {
    let mut manifest = read(files)?;
    table(&mut manifest, &["tool", "uv"])?.insert("exclude-newer", value(time));
    rewrite(files, MANIFEST, &manifest.to_string());
    Ok(())
}

/// The names of those that it runs with. None for another language's server.
pub(in crate::registry) fn dependencies(files: &Tree) -> Vec<String> {
    let listed = strings(&read(files).unwrap_or_default(), &["project", "dependencies"]);
    listed.iter().filter_map(|text| Requirement::parse(text)).map(|needed| needed.name).collect()
}

fn read(files: &Tree) -> Result<DocumentMut> {
    let text = files.text(MANIFEST).unwrap_or_default().trim_start_matches('\u{feff}');
    text.parse().context("its pyproject.toml is not TOML")
}

/// What `[project]` may lack.
fn complete(files: &Tree, manifest: &DocumentMut, published: Option<Declared>) -> Result<Declared> {
    if let Some(published) = published {
        return Ok(published);
    } else if get(manifest, &["project", "dependencies"]).is_some() {
        return Ok(Declared::default());
    }
    let found = Declared::from_files(files, &toml::from_str(&manifest.to_string())?)?;
    let is_computed = strings(manifest, &["project", "dynamic"]).contains(&"dependencies".into());
    ensure!(
        found.is_some() || (manifest.contains_key("project") && !is_computed),
        "only its build would tell its dependencies, and toolmend runs no stranger's build. \
         Adopt its release on PyPI, or list them in a requirements.txt in a copy of it"
    );
    Ok(found.unwrap_or_default())
}

/// Makes `[project]` static.
fn fill(project: &mut dyn TableLike, declared: Declared, origin: &mut Origin) {
    let own = |key: &str| project.get(key).and_then(Item::as_str);
    let (name, version) = (declared.name.as_deref(), declared.version.as_deref());
    origin.identify(own("name").or(name), own("version").or(version));
    let urls = project.get("urls").and_then(Item::as_table_like).into_iter().flat_map(|t| t.iter());
    let urls = urls.filter_map(|(label, url)| Some((label.to_owned(), url.as_str()?.to_owned())));
    let links: Vec<_> = urls.chain(declared.links).collect();
    let labelled = |word: &str| links.iter().find(|link| link.0.to_lowercase().starts_with(word));
    if let Some((_, link)) = ["repo", "source", "github", "home"].into_iter().find_map(labelled) {
        origin.link(link, None);
    }

    let extras = declared.extras.into_iter().map(|(extra, needed)| (extra, list(needed)));
    let scripts = declared
        .scripts
        .into_iter()
        .map(|(name, target)| (name, value(target.split('[').next().unwrap_or_default().trim())));
    let filled = |table: Table| (!table.is_empty()).then_some(Item::Table(table));
    for (key, item) in [
        ("name", Some(value(name.unwrap_or(&origin.package)))),
        ("version", Some(value(version.unwrap_or("0.0.0")))),
        ("requires-python", declared.python.map(value)),
        ("dependencies", Some(list(declared.dependencies))),
        (EXTRAS, filled(extras.collect())),
        ("scripts", filled(scripts.collect())),
    ] {
        if let Some(item) = item.filter(|_| !project.contains_key(key)) {
            project.insert(key, item);
        }
    }
    project.remove("dynamic");
}

/// Where packages come from is the user's choice. uvx ignores a release's own constraints too.
fn keep_own_uv_settings(manifest: &mut DocumentMut, origin: &Origin) -> Vec<String> {
    let is_release = matches!(origin.source, Source::Pypi { .. });
    let uv = manifest.get_mut("tool").and_then(Item::as_table_like_mut);
    let Some(uv) = uv.and_then(|tool| tool.get_mut("uv")).and_then(Item::as_table_like_mut) else {
        return Vec::new();
    };
    let sources = uv.get("sources").and_then(Item::as_table_like).filter(|_| !is_release);
    let note = |(name, _): (&str, _)| {
        format!("It names its own source for {name}, which comes from your index instead.")
    };
    let notes = sources.into_iter().flat_map(|sources| sources.iter()).map(note).collect();
    let is_kept = |key: &str| {
        key == DEVELOPMENT || (!is_release && [CONSTRAINTS, "override-dependencies"].contains(&key))
    };
    let keys: Vec<_> = uv.iter().map(|(key, _)| key.to_owned()).collect();
    keys.iter().filter(|key| !is_kept(key)).for_each(|key| drop(uv.remove(key)));
    notes
}

/// Those of the extras that were asked for, and those that were named beside it.
fn add_dependencies(manifest: &mut DocumentMut, origin: &Origin) -> Result<()> {
    let asked = match &origin.source {
        Source::Pypi { name } if origin.unrepairable.is_none() => Requirement::parse(name),
        _ => None,
    };
    let (mut extras, mut added) = (asked.map(|own| own.extras).unwrap_or_default(), Vec::new());
    let known = get(manifest, &["project", EXTRAS]).and_then(Item::as_table_like);
    let known: Vec<_> = known.into_iter().flat_map(|all| all.iter()).map(|(key, _)| key).collect();
    let mut next = 0;
    while let Some(extra) = extras.get(next).cloned() {
        let key = known.iter().find(|key| normalised(key) == extra);
        let key = key.with_context(|| format!("it has no extra {extra:?}"))?;
        for text in strings(manifest, &["project", EXTRAS, key]) {
            match Requirement::parse(&text).filter(|own| own.name == normalised(&origin.package)) {
                Some(mut own) => {
                    own.extras.retain(|more| !extras.contains(more));
                    extras.extend(own.extras);
                }
                None => added.push(text),
            }
        }
        next += 1;
    }
    array(manifest, &["project"], "dependencies")?.extend(added.iter().chain(&origin.with));
    Ok(())
}

/// A constraint reaches indirect dependencies. An exact one also replaces the server's own range.
fn pin(manifest: &mut DocumentMut, text: &str) -> Result<()> {
    let Some(pin) = Requirement::parse(text).filter(|it| it.is_plain() && !it.range.is_empty())
    else {
        bail!("{text:?} is no pin for a Python server. Write NAME==VERSION, such as mcp==1.30.0");
    };
    for entry in array(manifest, &["project"], "dependencies")?.iter_mut() {
        let own = entry.as_str().and_then(Requirement::parse);
        if let Some(own) = own.filter(|own| own.name == pin.name && pin.exact_version().is_some()) {
            let decor = entry.decor().clone();
            *entry = Requirement { range: pin.range.clone(), ..own }.to_string().into();
            *entry.decor_mut() = decor;
        }
    }
    array(manifest, &["tool", "uv"], CONSTRAINTS)?.push(pin.name + &pin.range);
    Ok(())
}

fn drop_development(manifest: &mut DocumentMut) -> Result<()> {
    manifest.remove("dependency-groups");
    table(manifest, &["project"])?.remove(EXTRAS);
    table(manifest, &["tool", "uv"])?.remove(DEVELOPMENT);
    Ok(())
}

/// Raises the oldest Python that it allows, unless it allows no newer one.
fn require_python(manifest: &mut DocumentMut, oldest: u32) -> Result<()> {
    let project = table(manifest, &["project"])?;
    let range = project.get("requires-python").and_then(Item::as_str).unwrap_or_default();
    let mut clauses = Vec::new();
    for clause in range.split(',').map(str::trim).filter(|clause| !clause.is_empty()) {
        let minor = clause.split_once("3.").and_then(|(_, rest)| rest.split('.').next());
        let minor = minor.and_then(|minor| minor.parse().ok());
        match clause.get(..1) {
            Some(">" | "~") if minor.unwrap_or(0) < oldest => {}
            Some("<") if minor.is_none_or(|minor: u32| minor > oldest) => clauses.push(clause),
            Some("!") => clauses.push(clause),
            _ => return Ok(()),
        }
    }
    let raised =
        [&*format!(">=3.{oldest}")].into_iter().chain(clauses).collect::<Vec<_>>().join(",");
    project.insert("requires-python", value(raised));
    Ok(())
}

fn get<'a>(manifest: &'a DocumentMut, path: &[&str]) -> Option<&'a Item> {
    path.iter().try_fold(manifest.as_item(), |item, key| item.get(key))
}

fn strings(manifest: &DocumentMut, path: &[&str]) -> Vec<String> {
    let entries = get(manifest, path).and_then(Item::as_array).into_iter().flatten();
    entries.filter_map(|entry| entry.as_str().map(str::to_owned)).collect()
}

/// It is made if it is missing, and shows only once it has a key.
fn table<'a>(manifest: &'a mut DocumentMut, path: &[&str]) -> Result<&'a mut dyn TableLike> {
    let mut table: &mut dyn TableLike = manifest.as_table_mut();
    for key in path {
        let mut new = Table::new();
        new.set_implicit(true);
        let inner = table.entry(key).or_insert(Item::Table(new)).as_table_like_mut();
        table = inner.with_context(|| format!("`{key}` in its pyproject.toml is not a table"))?;
    }
    Ok(table)
}

fn array<'a>(manifest: &'a mut DocumentMut, path: &[&str], key: &str) -> Result<&'a mut Array> {
    let found = table(manifest, path)?.entry(key).or_insert(value(Array::new())).as_array_mut();
    found.with_context(|| format!("`{key}` in its pyproject.toml is not a list"))
}

/// One entry to a line, so that a fix to one makes a small patch.
fn list(entries: Vec<String>) -> Item {
    let mut list = Array::from_iter(entries);
    list.iter_mut().for_each(|entry| entry.decor_mut().set_prefix("\n    "));
    if !list.is_empty() {
        list.set_trailing_comma(true);
        list.set_trailing("\n");
    }
    value(list)
}
