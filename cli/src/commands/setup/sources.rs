//! The sources that this binary carries, cut down to a toolbox with some of the packs.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use jsonc_parser::cst::CstRootNode;
use toml_edit::DocumentMut;
use toolmend_core::text::suggestion;
use toolmend_core::tree::{File, FileMode, Tree};
use toolmend_runtime::settings::JSON_AS_SAVED;

use crate::commands::WrongUsage;

/// Each file's path, whether it is executable, and its content.
static EMBEDDED: &[(&str, bool, &[u8])] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));

const WITHOUT_PACKS: [&str; 5] = [
    ".env.example",
    ".github/workflows/toolmend-review.yml",
    ".gitignore",
    "docs/settings.schema.json",
    "settings.json",
];

/// `init` writes it. It is the user's from then on, and no upgrade adds or changes it.
pub const README: &str = "README.md";

pub type Packs = BTreeSet<&'static str>;

pub fn all_packs() -> Packs {
    EMBEDDED.iter().filter_map(|(path, ..)| pack_of(path)).collect()
}

/// The packs that a person named.
pub fn named_packs(names: &[String]) -> Result<Packs> {
    let known = all_packs();
    let find = |name: &str| match known.get(name) {
        Some(&pack) => Ok(pack),
        None => bail!(WrongUsage(format!(
            "there is no pack {name:?}.{} The packs are: {}",
            suggestion(name, known.iter().copied()),
            listed(&known)
        ))),
    };
    names.iter().map(|name| find(name.trim())).collect()
}

pub fn listed(packs: &Packs) -> String {
    packs.iter().copied().collect::<Vec<_>>().join(", ")
}

/// Every file of a toolbox with these packs. With none, it has nothing of Rust's.
pub fn toolbox(packs: &Packs) -> Result<Tree> {
    let mut tree = Tree::default();
    for &(path, executable, bytes) in EMBEDDED {
        if pack_of(path).is_none_or(|pack| packs.contains(pack)) {
            let mode = if executable { FileMode::Executable } else { FileMode::Plain };
            tree.files.insert(path.to_owned(), File { bytes: bytes.into(), mode });
        }
    }
    let text = |path| tree.text(path).with_context(|| format!("this binary carries no {path}"));
    let manifest = without_platform(text("Cargo.toml")?)?;
    let settings = only_for(packs, text("settings.json")?)?;
    tree.write("Cargo.toml", manifest);
    tree.write("settings.json", settings);
    if packs.is_empty() {
        tree.files.retain(|path, _| WITHOUT_PACKS.contains(&&**path));
        tree.write("tools/.gitkeep", "");
    }
    Ok(tree)
}

fn pack_of(path: &str) -> Option<&str> {
    Some(path.strip_prefix("tools/")?.split_once('/')?.0)
}

/// The result is the same for any choice of packs. It is part of each release's key, so a
/// prebuilt release fits them all.
fn without_platform(manifest: &str) -> Result<String> {
    let is_kept = |path: &str| matches!(path.split('/').next(), Some("library" | "tools"));
    let mut manifest: DocumentMut = manifest.parse()?;
    manifest["profile"]
        .as_table_mut()
        .context("no profiles")?
        .retain(|name, _| !["release", "dist"].contains(&name));
    let workspace = manifest["workspace"].as_table_mut().context("no workspace")?;
    workspace.remove("default-members");

    let members = workspace["members"].as_array_mut().context("no members")?;
    members.retain(|member| member.as_str().is_some_and(is_kept));
    members.fmt();

    let dependencies = workspace["dependencies"].as_table_mut().context("no dependencies")?;
    dependencies
        .retain(|_, entry| entry.get("path").and_then(|at| at.as_str()).is_none_or(is_kept));
    Ok(manifest.to_string())
}

fn only_for(packs: &Packs, settings: &str) -> Result<String> {
    let settings = CstRootNode::parse(settings, &JSON_AS_SAVED)?;
    for entry in settings.object_value_or_set().object_value_or_set("packs").properties() {
        if !entry.decoded_name().is_some_and(|name| packs.contains(name.as_str())) {
            entry.remove();
        }
    }
    Ok(settings.to_string())
}
