//! What in a teammate's commits waits for a person before this machine takes them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::{Oid, Repository};
use toolmend_core::history::{Trailers, standing_fixes};
use toolmend_core::text::one_line;
use toolmend_core::tree::is_within;

use super::{GrantsByPack, missing_grants};
use crate::folders::OWN_SETTINGS;
use crate::settings::{LOCAL_SETTINGS, with_committed};
use crate::{Toolbox, git};

/// Each in one line. `to` descends from HEAD.
pub fn concerns(toolbox: &Toolbox, to: Oid) -> Result<Vec<String>> {
    let (repository, head, config) = (git::open(toolbox)?, git::head(toolbox)?, toolbox.config());
    let (changed, file) = (git::changed_paths(&repository, head, to)?, toolbox.settings_file());
    let mut found = Vec::new();
    if changed.iter().any(|path| path == file) {
        let content = content_at(&repository, to, file).unwrap_or_default();
        match with_committed(toolbox.root(), file, &content) {
            Ok(settings) => found.extend(settings.widenings(&config.settings)),
            Err(error) => found.push(format!("this toolmend cannot read the settings: {error:#}")),
        }
    }

    let hooks = repository.config()?.get_string("core.hooksPath").ok();
    let mut words = config.settings.unconfined_words();
    words.extend(hooks.as_deref());
    let of_builds = toolbox.languages().iter().flat_map(|it| it.conventions().read_only).copied();
    let own = [".env", ".toolmend", LOCAL_SETTINGS, OWN_SETTINGS];
    let guarded = Vec::from_iter(of_builds.chain(own).filter(|path| *path != file));
    for path in &changed {
        // macOS takes `.ENV` for `.env`.
        if guarded.iter().any(|top| is_within(&path.to_lowercase(), top)) {
            found.push(format!("{path} changes, which decides what runs on this machine"));
        } else if words.iter().any(|word| is_run_by(word, path, toolbox.root())) {
            found.push(format!("{path} changes, which a command outside the sandbox uses"));
        }
    }

    for commit in standing_fixes(git::commits_between(&repository, head, to)?).values() {
        let asked = Trailers(&commit.message).request().grants;
        found.extend(grants_in_words(&missing_grants(toolbox, &asked)));
    }
    Ok(found.iter().map(|words| one_line(&config.secrets.mask(words), 2000)).collect())
}

pub fn grants_in_words(grants: &GrantsByPack) -> impl Iterator<Item = String> {
    let words = |(pack, it): (_, &toolmend_core::request::Grants)| {
        one_line(&format!("a fix needs the {pack} pack to be granted {}", it.brief()), 2000)
    };
    grants.iter().map(words)
}

fn content_at(repository: &Repository, commit: Oid, path: &str) -> Option<Vec<u8>> {
    let entry = repository.find_commit(commit).ok()?.tree().ok()?.get_path(path.as_ref()).ok()?;
    Some(repository.find_blob(entry.id()).ok()?.content().to_vec())
}

/// Whether a command's word names this file, its folder, or a script beside it. At the toolbox's
/// top, only scripts of one kind count as beside each other.
fn is_run_by(word: &str, path: &str, root: &Path) -> bool {
    // The part after `--file=` or `${workspaceFolder}`.
    let word = word.rsplit("}/").next().unwrap_or(word).rsplit('=').next().unwrap_or(word);
    let (path, given) = (Path::new(path), root.join(word));
    let is_at_top = path.parent() == Some(Path::new(""));
    let uses = |named: PathBuf| match named.strip_prefix(root) {
        Err(_) => false,
        Ok(top) if top == "" => is_at_top && is_script(path),
        Ok(file) if named.is_file() => match file.parent().filter(|folder| *folder != "") {
            Some(folder) => path.starts_with(folder),
            None => is_at_top && path.extension() == file.extension(),
        },
        // Python's `-m` names a file without its ending.
        Ok(other) => path.starts_with(other) || is_script(path) && path.with_extension("") == other,
    };
    !word.is_empty() && given.canonicalize().into_iter().chain([given]).any(uses)
}

fn is_script(path: &Path) -> bool {
    path.extension()
        .is_some_and(|it| ["py", "js", "mjs", "cjs", "ts", "sh"].iter().any(|kind| it == *kind))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_uses_the_files_that_it_names_and_those_beside_them() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("bin")).unwrap();
        for file in ["bin/tell", "top.sh"] {
            std::fs::write(root.path().join(file), "").unwrap();
        }
        std::os::unix::fs::symlink("bin/tell", root.path().join("link")).unwrap();
        let absolute = root.path().join("bin/tell");
        for (word, path, is_used) in [
            ("./bin/tell", "bin/tell", true),
            (absolute.to_str().unwrap(), "bin/helper", true),
            ("--script=${workspaceFolder}/bin/tell", "bin/tell", true),
            ("bin", "bin/deep/file", true),
            ("top.sh", "top.sh", true),
            ("top.sh", "tools/a/main.py", false),
            (".", "tools/a/main.py", false),
            ("top.sh", "helper.sh", true),
            ("top.sh", "README.md", false),
            ("./link", "bin/tell", true),
            ("server", "server.py", true),
            (".", "server.py", true),
            (".", "settings.json", false),
            ("", "top.sh", false),
            ("/usr/bin/tell", "bin/tell", false),
        ] {
            assert_eq!(is_run_by(word, path, root.path()), is_used, "{word} {path}");
        }
    }
}
