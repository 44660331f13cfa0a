//! The grants that let a server go on doing what it did outside the sandbox.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use toolmend_languages::registry::Needs;
use toolmend_runtime::settings::PackSettings;

use crate::commands::adopt::options::WORKSPACE;

/// How the name of an option or a variable for a path ends.
const PATH_ENDINGS: [&str; 9] =
    ["path", "paths", "dir", "dirs", "directory", "folder", "file", "root", "repository"];

/// Words that are not paths, even in a project that has a folder of that name.
const SUBCOMMANDS: [&str; 6] = ["serve", "server", "start", "run", "mcp", "stdio"];

/// In the name of a variable or an option for a file that is only read.
const READ_ONLY_WORDS: [&str; 4] = ["cred", "cert", "key", "pem"];

const SYSTEM_FOLDERS: [&str; 5] = ["/usr", "/bin", "/etc", "/opt", "/Applications"];

/// Where the host started the server.
pub struct Places<'a> {
    pub workspace: &'a Path,
    pub home: &'a Path,
    /// What its relative paths start from, as a grant spells it.
    pub current: &'a str,
}

impl Places<'_> {
    /// Grants what the settings name and the code needs, and makes their paths mean what they
    /// meant in the host. Returns the folders to create. An error says why no grant would do.
    pub fn grant(&self, settings: &mut PackSettings, needs: Needs) -> Result<Vec<PathBuf>> {
        let (mut named, mut option) = (Vec::new(), String::new());
        for word in &mut settings.args {
            let before = std::mem::take(&mut option);
            match word.split_once('=').filter(|_| word.starts_with('-')) {
                Some((flag, value)) => {
                    *word = format!("{flag}={}", self.anchor(flag, value, &mut named))
                }
                None if word.starts_with('-') => option.clone_from(word),
                None => *word = self.anchor(&before, word, &mut named),
            }
        }
        let has_own_folder = named.iter().any(|(_, path)| self.real(path).is_dir());
        for (name, value) in &mut settings.set_env {
            *value = self.anchor(name, value, &mut named);
        }

        let (mut missing, may_want_more) = (Vec::new(), named.is_empty() || needs.takes_paths);
        for (label, path) in named {
            self.grant_one(settings, &label, &path, &mut missing)?;
        }
        // It may be handed any of the project's files in a call.
        if needs.files && may_want_more && !has_own_folder && !self.home.starts_with(self.workspace)
        {
            settings.write.push(WORKSPACE.to_owned());
        }
        let mut given = settings.args.iter().chain(settings.set_env.values());
        settings.network = needs.network
            || given.any(|text| text.contains("http://") || text.contains("https://"));
        for list in [&mut settings.read, &mut settings.write] {
            list.sort();
            list.dedup_by(|inner, outer| Path::new(inner).starts_with(outer));
        }
        Ok(missing)
    }

    /// The value with its paths made whole. Each is added to `named`, with its label.
    fn anchor(&self, label: &str, value: &str, named: &mut Vec<(String, String)>) -> String {
        let label = label.to_lowercase();
        if let Some((scheme, rest)) = value.split_once("://") {
            // In `sqlite:///a.db`, the path follows the third slash.
            let is_database = scheme.starts_with("sqlite") || scheme == "duckdb";
            let start = if is_database { rest.strip_prefix('/') } else { Some(rest) };
            return match start.filter(|it| is_database || it.starts_with(['/', '{'])) {
                Some(path) => {
                    value[..value.len() - path.len()].to_owned() + &self.anchor("path", path, named)
                }
                None => value.to_owned(),
            };
        }
        let is_list = |separator: &char| {
            value.contains(*separator)
                && value.split(*separator).all(|it| it.starts_with(['/', '~', '{', '.']))
        };
        if let Some(separator) = [',', ':', ';'].into_iter().find(is_list) {
            let parts: Vec<_> =
                value.split(separator).map(|it| self.anchor(&label, it, named)).collect();
            return parts.join(&separator.to_string());
        }

        let path = if value.starts_with('/') || value.starts_with(WORKSPACE) {
            value.to_owned()
        } else if let Ok(rest) = Path::new(value).strip_prefix("~") {
            joined(self.home, rest)
        } else {
            let path = joined(Path::new(self.current), Path::new(value));
            let is_labelled = PATH_ENDINGS.iter().any(|ending| label.ends_with(ending));
            let is_plain = label.is_empty() || value.contains(['/', '.']);
            let is_path = value == "."
                || value.starts_with("./")
                || value.starts_with("../")
                || (is_labelled && value.contains(['/', '.']) && !value.contains(['$', '*']))
                || ((is_labelled || is_plain) && self.real(&path).exists());
            if !is_path || value.is_empty() || SUBCOMMANDS.contains(&value) {
                return value.to_owned();
            }
            path
        };
        // What has no folder on this machine, such as `/api/v1`, is a path of another kind.
        if self
            .real(&path)
            .ancestors()
            .any(|at| at.exists() && (at.parent().is_some() || path == "/"))
        {
            named.push((label, path.clone()));
        }
        path
    }

    fn grant_one(
        &self,
        settings: &mut PackSettings,
        label: &str,
        path: &str,
        missing: &mut Vec<PathBuf>,
    ) -> Result<()> {
        let real = self.real(path);
        let parent = Path::new(path)
            .parent()
            .map(|it| it.to_string_lossy().into_owned())
            .unwrap_or_default();
        let is_too_wide = self.home.starts_with(self.real(&parent));
        let is_only_read = SYSTEM_FOLDERS.iter().any(|folder| real.starts_with(folder))
            || READ_ONLY_WORDS
                .iter()
                .any(|word| label.contains(word) || path.ends_with(&format!(".{word}")));
        let is_file = Path::new(path).extension().is_some() || label.ends_with("file");
        match real.metadata() {
            Ok(found) if found.is_dir() => settings.write.push(path.to_owned()),
            Ok(found) if found.file_type().is_socket() => {
                settings.write.push(path.to_owned());
                settings.sockets = true;
            }
            Ok(_) if is_only_read => settings.read.push(path.to_owned()),
            Ok(found) if !found.is_file() => settings.write.push(path.to_owned()),
            Err(_) if is_only_read => {}
            // A database keeps its journal beside it, and a careful program saves by renaming.
            _ if is_file || real.exists() => {
                if is_too_wide {
                    bail!(
                        "it keeps a file in {parent}, which is too much to grant. Give the file a folder"
                    );
                }
                missing.extend(Some(self.real(&parent)).filter(|folder| !folder.exists()));
                settings.write.push(parent);
            }
            _ => {
                missing.push(real);
                settings.write.push(path.to_owned());
            }
        }
        Ok(())
    }

    fn real(&self, path: &str) -> PathBuf {
        path.replace(WORKSPACE, &self.workspace.to_string_lossy()).into()
    }
}

fn joined(folder: &Path, path: &Path) -> String {
    folder.join(path).components().collect::<PathBuf>().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// The arguments, the write and read grants and the folders to create, with `~` for the home.
    fn granted(args: &str, uses_files: bool) -> String {
        let home = tempfile::tempdir().unwrap();
        let (home, text) = (home.path(), home.path().to_str().unwrap());
        for folder in ["project/docs", "project/server", "notes", "more"] {
            fs::create_dir_all(home.join(folder)).unwrap();
        }
        fs::write(home.join("a.pem"), "").unwrap();
        let places = Places { workspace: &home.join("project"), home, current: WORKSPACE };
        let args = args.replace("HOME", text).split(' ').map(str::to_owned).collect();
        let mut settings = PackSettings { args, ..PackSettings::default() };
        let needs =
            Needs { network: false, files: uses_files, takes_paths: false, current_folder: false };
        let missing = match places.grant(&mut settings, needs) {
            Ok(missing) => missing.iter().map(|path| path.display().to_string()).collect(),
            Err(_) => return "none".to_owned(),
        };
        let lists: [Vec<_>; 4] = [settings.args, settings.write, settings.read, missing];
        lists.map(|list| list.join(" ")).join(" | ").replace(text, "~").replace(WORKSPACE, "W")
    }

    #[test]
    fn each_path_that_a_server_is_given_keeps_its_meaning_and_is_granted() {
        for (args, uses_files, expected) in [
            (
                "--zone Europe/Rome server /api/v1",
                false,
                "--zone Europe/Rome server /api/v1 |  |  | ",
            ),
            ("-v", true, "-v | W |  | "),
            (". docs", true, "W W/docs | W |  | "),
            ("~/notes,HOME/more", true, "~/notes,~/more | ~/more ~/notes |  | "),
            ("--db-path=a/b.db", false, "--db-path=W/a/b.db | W/a |  | ~/project/a"),
            ("sqlite:///HOME/notes/a.db", false, "sqlite:///~/notes/a.db | ~/notes |  | "),
            ("--ca ~/a.pem", false, "--ca ~/a.pem |  | ~/a.pem | "),
            ("--cache ~/.cache/it", false, "--cache ~/.cache/it | ~/.cache/it |  | ~/.cache/it"),
            ("--db ~/notes/a.db", true, "--db ~/notes/a.db | ~/notes |  | "),
            ("--db ~/a.db", false, "none"),
        ] {
            assert_eq!(granted(args, uses_files), expected, "{args}");
        }
    }
}
