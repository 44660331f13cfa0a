//! Names a git set-up that libgit2 cannot use, and the way out of it.

use std::fs;
use std::path::{Path, PathBuf};

use git2::{Config, ErrorCode, Repository};
use toolmend_core::fault::Fault;

const FETCH_ALL: &str = "Run `git sparse-checkout disable`, or clone it again without --filter";

/// Settings that make git write what libgit2 cannot read: key, value (or any), and the way back.
const UNREADABLE: [(&str, Option<&str>, &str); 5] = [
    (
        "core.splitIndex",
        Some("true"),
        "Run `git config core.splitIndex false && git update-index --no-split-index`",
    ),
    (
        "index.sparse",
        Some("true"),
        "Run `git sparse-checkout disable && git config index.sparse false`",
    ),
    ("extensions.refStorage", Some("reftable"), "Run `git refs migrate --ref-format=files`"),
    ("extensions.objectFormat", Some("sha256"), "Move its files to a repository that uses SHA-1"),
    ("extensions.partialClone", None, "Clone it again without --filter"),
];

pub fn unusable(root: &Path, error: &git2::Error) -> Fault {
    let (shown, own) = (root.display(), own_folder(root));
    if !root.join(".git").exists() {
        return match root.ancestors().find(|folder| folder.join(".git").exists()) {
            Some(top) => Fault::setup(
                format!(
                    "{shown} is a subfolder of the repository {}, and a toolbox needs its own",
                    top.display()
                ),
                "Move it out and run `git init` there, or make it a submodule",
            ),
            None => Fault::setup(
                format!("{shown} is not a git repository, and fixes are commits"),
                "Run `git init` there and commit",
            ),
        };
    } else if error.code() == ErrorCode::Owner {
        return Fault::setup(
            format!("the git repository {shown} belongs to another user"),
            "Take it over with `chown -R`, or add it to git's global `safe.directory`",
        );
    } else if !own.exists() {
        return Fault::setup(
            format!("{shown} is a worktree of a repository that is no longer at {}", own.display()),
            "Run `git worktree repair` in that repository",
        );
    }
    let shared =
        fs::read_to_string(own.join("commondir")).map_or(own.clone(), |it| own.join(it.trim()));
    let files = [shared.join("config"), own.join("config.worktree")].map(|it| Config::open(&it));
    let layered = Repository::open(root).and_then(|repository| repository.config());
    let configs: Vec<Config> = [layered].into_iter().chain(files).flatten().collect();
    let found = UNREADABLE.iter().find_map(|&(key, wanted, remedy)| {
        let value = |config: &Config| match wanted {
            Some("true") => config.get_bool(key).ok().map(|it| it.to_string()),
            _ => config.get_string(key).ok(),
        };
        let value =
            configs.iter().filter_map(value).find(|it| wanted.is_none_or(|wanted| it == wanted))?;
        Some(Fault::setup(
            format!("toolmend cannot use a git repository whose `{key}` is {value}"),
            remedy,
        ))
    });
    found.unwrap_or_else(|| {
        Fault::setup(
            format!("toolmend cannot read this git repository: {}", error.message()),
            "Run `git fsck`. For a split or sparse index, run \
             `git update-index --no-split-index` or `git sparse-checkout disable`",
        )
    })
}

/// `.git`, or the folder that a file of that name points to.
fn own_folder(root: &Path) -> PathBuf {
    let link = fs::read_to_string(root.join(".git")).unwrap_or_default();
    root.join(link.strip_prefix("gitdir:").map_or(".git", str::trim))
}

pub fn is_partial(repository: &Repository) -> bool {
    let Ok(config) = repository.config() else { return false };
    config.entries(Some(r"^remote\..*\.promisor$")).is_ok_and(|mut found| found.next().is_some())
}

pub fn missing_content(path: &str) -> Fault {
    Fault::setup(format!("git lacks the content of {path}, as a partial clone may"), FETCH_ALL)
}
