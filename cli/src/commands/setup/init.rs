//! `init`.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail};
use git2::{Repository, RepositoryInitOptions};
use toolmend_core::tree::Tree;
use toolmend_languages::{Languages, pack};
use toolmend_runtime::build::BuildDir;
use toolmend_runtime::{Toolbox, files};

use super::{prebuilt, sources, upstream};

pub async fn run(folder: &Path, names: &[String], languages: Languages) -> Result<()> {
    let packs = match names {
        [] => sources::all_packs(),
        [only] if only == "none" => sources::Packs::new(),
        _ => sources::named_packs(names)?,
    };
    ensure_empty(folder, languages)?;
    let absolute = std::path::absolute(folder)?;
    let mut tree = sources::toolbox(&packs)?;
    tree.write(sources::README, include_str!("readme.md.in"));
    pack::in_tree(languages, &tree)
        .iter()
        .try_for_each(|pack| pack.language.check_root(&absolute))?;
    create(folder, &tree)
        .with_context(|| format!("cannot make a toolbox in {}", folder.display()))?;
    let toolbox = Toolbox::open(Some(folder), None, languages)?.with_prebuilt(prebuilt::find);
    let root = toolbox.root().display().to_string();
    say!("Made a toolbox in {root}");
    let root = for_shell(&root);
    if packs.is_empty() {
        say!("\nIt has no packs. Give it a server that you use, or start one of your own:\n");
        say!("  toolmend adopt pypi:mcp-server-time --root {root}");
        say!("  toolmend new NAME --language python --root {root}");
    } else {
        say!("Packs: {}", sources::listed(&packs));
        match packs.len() - BuildDir::enter(&toolbox).await?.take_prebuilt(|_| true)?.len() {
            0 => say!("They are prebuilt, so Rust is needed only to change or repair one."),
            missing => {
                say!("`connect` or `serve` will build {missing} of them, which needs cargo.")
            }
        }
    }
    say!("\nNext, in the project that your agent works on:\n");
    say!("  toolmend connect claude-code --root {root}\n  toolmend doctor --root {root}\n");
    say!("`toolmend connect --help` lists the other hosts.");
    Ok(())
}

fn ensure_empty(folder: &Path, languages: Languages) -> Result<()> {
    let name = folder.display();
    match folder.read_dir().map(|mut entries| entries.next().is_none()) {
        Ok(true) => Ok(()),
        Ok(false) if Toolbox::is_at(folder, languages) => {
            bail!("{name} is a toolbox already. `toolmend upgrade` updates it or adds packs")
        }
        Ok(false) => bail!("{name} is not empty. Name a new or empty folder"),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => bail!("cannot use {name}: {error}. Name a new or empty folder"),
    }
}

fn create(folder: &Path, sources: &Tree) -> Result<()> {
    files::mirror(sources, folder)?;
    let mut options = RepositoryInitOptions::new();
    let repository = Repository::init_opts(folder, options.initial_head("main"))?;
    let commit = upstream::record(&repository, sources, None)?;
    repository.reference("refs/heads/main", commit.id(), false, "toolmend: init")?;
    let mut index = repository.index()?;
    index.read_tree(&commit.tree()?)?;
    Ok(index.write()?)
}

fn for_shell(word: &str) -> String {
    if word.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
