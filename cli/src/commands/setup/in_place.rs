//! `init --in-place`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use git2::Repository;
use serde_json::json;
use toolmend_core::text::printable;
use toolmend_languages::Languages;
use toolmend_languages::pack::{self, Pack};
use toolmend_runtime::folders::OWN_SETTINGS;
use toolmend_runtime::release::Releases;
use toolmend_runtime::{Toolbox, build, disk};

use crate::terminal::{self, BuildProgress};

/// What git must never commit.
const PRIVATE: [&str; 3] = [".toolmend/", ".env", "settings.local.json"];

/// It commits nothing: the repository is its author's.
pub async fn run(folder: &Path, args: Vec<String>, languages: Languages) -> Result<bool> {
    let folder =
        folder.canonicalize().with_context(|| format!("cannot use {}", folder.display()))?;
    let pack = recognise(&folder, languages)?;
    let (repository, root, path) = repository_of(&folder, &pack)?;
    ensure!(
        root.join(OWN_SETTINGS).symlink_metadata().is_err(),
        "{} has {OWN_SETTINGS} already. Change the settings there",
        root.display()
    );

    let mut own = json!({ "path": path });
    if !args.is_empty() {
        own["args"] = args.into();
    }
    let settings = json!({"deploy": "review", "packs": {&pack.name: own}});
    ignore_private_files(&root).context("cannot write .gitignore")?;
    let text = serde_json::to_string_pretty(&settings)? + "\n";
    disk::write_atomically(&root.join(OWN_SETTINGS), text.as_bytes(), 0o644)?;
    let toolbox = Toolbox::open(Some(&root), None, languages).inspect_err(|_| {
        let _ = disk::remove(&root.join(OWN_SETTINGS));
    })?;
    terminal::mask_secrets_of(&toolbox);
    say!("Made a toolbox of {}. Its pack is {}.", printable(&root.to_string_lossy()), pack.name);

    let index = repository.index()?;
    for name in PRIVATE.iter().filter(|name| index.get_path(Path::new(name), 0).is_some()) {
        say!("git tracks {name}, which is for secrets. `git rm --cached {name}` ends that.");
    }
    try_it(&toolbox, &pack).await;
    say!(
        "\nIt may not read or write your files, use the network or see variables until \
         `packs.{}` in {OWN_SETTINGS} grants that. Fixes wait for `toolmend approve`.\n\nNext:\n",
        pack.name
    );
    say!("  git add {OWN_SETTINGS} .gitignore && git commit -m 'Add toolmend'");
    say!("  toolmend connect claude-code");
    Ok(true)
}

fn recognise(folder: &Path, languages: Languages) -> Result<Pack> {
    let stands_alone = |pack: &Pack| pack.language.project_of(&pack.folder) == pack.folder;
    match pack::at(languages, &name_for(folder), folder).filter(stands_alone) {
        Some(pack) => Ok(pack),
        None if Toolbox::is_at(folder, languages) => {
            bail!("{} is a toolbox already", folder.display())
        }
        None => bail!(
            "{} holds no Python or Node server. Run this in the folder with the server's \
             pyproject.toml or package.json",
            folder.display()
        ),
    }
}

/// The folder's name, as far as a pack may have it.
fn name_for(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    match name.trim_start_matches(|c: char| !c.is_ascii_lowercase()) {
        "" => "server".to_owned(),
        name => name[..name.len().min(32)].to_owned(),
    }
}

/// The repository that holds the server, its root, and the server's folder in it.
fn repository_of(folder: &Path, pack: &Pack) -> Result<(Repository, PathBuf, String)> {
    let found = || {
        let repository = Repository::discover(folder).ok()?;
        let root = repository.workdir()?.canonicalize().ok()?;
        let path = folder.strip_prefix(&root).ok()?.to_str()?.to_owned();
        if path.is_empty() {
            return Some((repository, root, ".".to_owned()));
        }
        // A repository that merely lies above it, such as one of dotfiles, is not the server's.
        let manifest = Path::new(&path).join(pack.language.conventions().manifest);
        repository.index().ok()?.get_path(&manifest, 0)?;
        Some((repository, root, path))
    };
    found().with_context(|| {
        format!(
            "{} is not in a git repository that toolmend can read, and fixes are commits. \
             Run `git init` there and commit",
            folder.display()
        )
    })
}

/// In the repository's own rules, since the user's global ones do not reach a clone.
fn ignore_private_files(root: &Path) -> Result<()> {
    let path = root.join(".gitignore");
    let present = String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).into_owned();
    let is_listed = |name: &str| {
        present.lines().any(|line| line.trim().trim_matches('/') == name.trim_matches('/'))
    };
    let mut missing: Vec<_> = PRIVATE.into_iter().filter(|name| !is_listed(name)).collect();
    if missing.is_empty() {
        return Ok(());
    } else if !present.is_empty() && !present.ends_with('\n') {
        missing.insert(0, "");
    }
    let line_end = if present.contains("\r\n") { "\r\n" } else { "\n" };
    let mut file = fs::File::options().create(true).append(true).open(path)?;
    Ok(file.write_all((missing.join(line_end) + line_end).as_bytes())?)
}

/// A server that does not start yet mostly lacks a setting, so the toolbox is kept.
async fn try_it(toolbox: &Toolbox, Pack { name, .. }: &Pack) {
    if let Err(fault) = build::rebuild(toolbox, |_| true, &BuildProgress::default()).await {
        tracing::warn!("{fault}");
    }
    match Releases::of(toolbox).live(name) {
        Some(_) => say!("It starts, and `toolmend tools` lists what it serves."),
        None => say!(
            "It does not start yet. If it needs `entry`, `args` or `env`, set them under \
             `packs.{name}` in {OWN_SETTINGS}. `toolmend build` tries again."
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_folder_gives_a_name_for_its_pack() {
        for (folder, name) in
            [("/a/My Server.js", "my-server-js"), ("/a/2do_list", "do_list"), ("/a/日本", "server")]
        {
            assert_eq!(name_for(Path::new(folder)), name);
        }
    }
}
