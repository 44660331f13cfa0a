//! A server in a git repository or a folder.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use git2::{ObjectType, Repository};
use toolmend_core::digest;
use toolmend_core::fault::Fault;
use toolmend_core::process::Command;
use toolmend_core::tree::{File, FileMode};
use toolmend_languages::registry::{self, Collector, Fetched, Origin, is_own_file, resolve_path};
use toolmend_runtime::secrets::Secrets;
use toolmend_runtime::{files, git};

use super::{Job, failed};

/// Set by a hook or a script, these would point git at another repository.
const REDIRECTING: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"];

const FETCHED: &str = "refs/fetched";

impl Job<'_> {
    /// Nothing is checked out, so no hook, filter or submodule comes into play.
    pub(super) async fn git(
        &self,
        url: &str,
        folder: Option<&str>,
        mut origin: Origin,
    ) -> Result<Fetched> {
        let wanted = self.version.unwrap_or("HEAD");
        ensure!(
            git2::Reference::is_valid_name(&format!("refs/{wanted}")),
            "{wanted:?} is not a branch, a tag or a commit"
        );
        let mut options = git2::RepositoryInitOptions::new();
        Repository::init_opts(self.folder, options.bare(true).external_template(false))?;
        let one = format!("+{wanted}:{FETCHED}");
        let (shallow, mut revision) =
            (self.run(self.git_fetch(&["--depth=1", "--", url, &one])?).await?, FETCHED);
        if !shallow.succeeded() {
            // A short hash, or a server that cannot cut history short, needs all of it.
            let head = format!("+HEAD:{FETCHED}");
            let all = ["--", url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", &head];
            let remedy = "Check the address, and that `git clone` can reach it with no prompt";
            ensure!(
                self.run(self.git_fetch(&all)?).await?.succeeded(),
                failed("git", &shallow, remedy)
            );
            revision = self.version.unwrap_or(FETCHED);
        }

        let repository = Repository::open_bare(self.folder)?;
        let commit = repository.revparse_single(revision).and_then(|found| found.peel_to_commit());
        let commit =
            commit.ok().with_context(|| format!("it has no branch, tag or commit {wanted}"))?;
        origin.version = commit.id().to_string();
        origin.released =
            jiff::Timestamp::from_second(commit.time().seconds()).ok().map(|at| at.to_string());
        let (top, folder) = (commit.tree()?, folder.unwrap_or_default());
        let at = |path: &str| {
            top.get_path(Path::new(path)).and_then(|it| it.to_object(&repository)).ok()
        };
        let own = if folder.is_empty() {
            Some(top.clone())
        } else {
            at(folder).and_then(|it| it.into_tree().ok())
        };
        let own = own.with_context(|| format!("it has no folder {folder}"))?;

        let mut collector = Collector::default();
        collect(&repository, &own, "", &mut collector)?;
        let around = |path: &str| {
            let blob = at(&resolve_path(folder, path)?)?.into_blob().ok()?;
            Some(File { bytes: blob.content().into(), mode: FileMode::Plain })
        };
        registry::from_checkout(collector.finish()?, &around, origin)
    }

    /// With the user's whole environment, where credential helpers find what they need.
    fn git_fetch(&self, arguments: &[&str]) -> Result<Command> {
        let config = self.toolbox.config();
        let missing = || Fault::setup("git is not installed", "Install it, or adopt a folder");
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(name, _)| !REDIRECTING.contains(&name.as_str()));
        Ok(Command::new(config.find_program("git").ok_or_else(missing)?)
            .args([
                "--git-dir=.",
                "-c",
                "core.hooksPath=/dev/null",
                "-c",
                "protocol.ext.allow=never",
            ])
            .args(["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc"])
            .args(arguments)
            .envs(variables.collect())
            .env("GIT_TERMINAL_PROMPT", "0")
            .cwd(self.folder))
    }
}

fn collect(
    repository: &Repository,
    tree: &git2::Tree,
    folder: &str,
    files: &mut Collector,
) -> Result<()> {
    for entry in tree {
        let name = String::from_utf8_lossy(entry.name_bytes());
        let path = format!("{folder}{name}");
        ensure!(
            resolve_path("", &path).as_ref() == Some(&path) && path.len() < 4096,
            "it has a path outside itself, or one that no pack can hold: {path:?}"
        );
        match entry.kind() {
            _ if !is_own_file(&path) => {}
            Some(ObjectType::Tree) => {
                files.admit(0)?;
                collect(repository, &repository.find_tree(entry.id())?, &(path + "/"), files)?;
            }
            Some(ObjectType::Blob) => {
                files.admit(repository.odb()?.read_header(entry.id())?.0 as u64)?;
                let is_it = |mode: &FileMode| i32::from(git::git_mode(*mode)) == entry.filemode();
                let mode = [FileMode::Link, FileMode::Executable].into_iter().find(is_it);
                let bytes = repository.find_blob(entry.id())?.content().into();
                files.insert(path, File { bytes, mode: mode.unwrap_or(FileMode::Plain) });
            }
            _ => {}
        }
    }
    Ok(())
}

/// What ignore rules name stays behind, since that is where people keep their keys.
pub(super) fn folder(root: &Path, mut origin: Origin, secrets: &Secrets) -> Result<Fetched> {
    ensure!(root.is_dir(), "there is no such folder");
    ensure!(
        registry::may_hold_a_server(|name| root.join(name).is_file()),
        "it has no pyproject.toml or package.json. Name the folder of a Python or Node server"
    );
    let repository = Repository::discover(root).ok();
    let top = repository.as_ref().and_then(|it| it.workdir()?.canonicalize().ok());
    let real = root.canonicalize()?;
    let inside = top.as_ref().and_then(|top| real.strip_prefix(top).ok());
    let is_ignored = |path: &str| {
        let asked = repository.as_ref().zip(inside);
        asked.is_some_and(|(repository, at)| repository.is_path_ignored(at.join(path)) == Ok(true))
    };
    // A repository that ignores the server itself has nothing to say about its files.
    let is_kept_there =
        registry::may_hold_a_server(|name| real.join(name).is_file() && !is_ignored(name));

    let mut collector = Collector::default();
    for path in files::list(root).filter(|it| is_own_file(it) && !(is_kept_there && is_ignored(it)))
    {
        collector.admit(root.join(&path).symlink_metadata()?.len())?;
        if let Some(file) = files::read(&root.join(&path)) {
            collector.insert(path, file);
        }
    }
    let own = collector.finish()?;
    origin.content =
        Some(digest(own.files.iter().flat_map(|(path, file)| [path.as_bytes(), &file.bytes])));

    // Only the repository that it is part of may lend it a file.
    let around = |path: &str| {
        let found = root.join(path).canonicalize().ok()?;
        let found = Some(found)
            .filter(|it| it.is_file() && top.as_ref().is_some_and(|top| it.starts_with(top)))?;
        Some(File { bytes: fs::read(found).ok()?.into(), mode: FileMode::Plain })
    };
    let mut fetched = registry::from_checkout(own, &around, origin)?;
    for path in fetched.files.files.keys() {
        if fetched.files.text(path).is_some_and(|text| secrets.mask(text) != text) {
            fetched.notes.push(format!("Its {path} holds one of your secrets. Do not push that."));
        }
    }
    Ok(fetched)
}
