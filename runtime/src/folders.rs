//! Where the packs' folders really are. In a [`Tree`], every pack is `tools/NAME`. This maps paths
//! as they are read from git or the disk, and back as they are written or shown.

use std::path::{Component, Path};

use anyhow::{Result, bail, ensure};
use toolmend_core::refusal::Refusal;
use toolmend_core::tree::{Tree, is_source, is_within};
use toolmend_languages::{Languages, own_sources, pack};

use crate::settings::Settings;

/// The settings of a toolbox that `init` made.
pub const SETTINGS: &str = "settings.json";

/// The settings in a server's own repository, where the packs are those that have a `path`.
pub const OWN_SETTINGS: &str = "toolmend.json";

/// In a tree, the place of a file that is in no pack and whose own path would put it in one.
const ASIDE: &str = ".aside";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Folders {
    /// Each pack with a `path`, and that path. The root is the empty one.
    moved: Vec<(String, String)>,
    is_own_repository: bool,
}

impl Folders {
    /// A `path` that [`Self::check`] refuses counts for nothing.
    pub fn new(settings: &Settings, settings_file: &str) -> Self {
        let paths = settings.packs.iter().filter_map(|(name, pack)| {
            Some((name.clone(), normalised(name, pack.path.as_ref()?).ok()?))
        });
        Self { moved: paths.collect(), is_own_repository: settings_file == OWN_SETTINGS }
    }

    /// Whether each `path` is a folder of its own inside the repository at `root`.
    pub fn check(settings: &Settings, settings_file: &str, root: &Path) -> Result<()> {
        let mut earlier = Vec::<(&String, String)>::new();
        for (name, pack) in &settings.packs {
            let Some(path) = &pack.path else { continue };
            let (folder, setting) = (normalised(name, path)?, format!("`packs.{name}.path`"));
            let is_usual = folder == pack::folder_of(name);
            ensure!(
                settings_file == OWN_SETTINGS
                    || is_usual
                    || !(folder.is_empty() || pack::is_editable(&folder)),
                "{setting} is {path:?}, which overlaps tools/ or library/. Name a folder beside \
                 them, or use `toolmend init --in-place` in the server's own repository"
            );
            let overlaps = |other: &str| is_within(&folder, other) || is_within(other, &folder);
            if let Some((other, _)) = earlier.iter().find(|(_, other)| overlaps(other)) {
                bail!("{setting} overlaps `packs.{other}.path`. Give each pack its own folder");
            }
            let place = root.join(&folder);
            ensure!(
                !place.canonicalize().is_ok_and(|real| real != place),
                "{setting} leads through a symlink. Name the folder itself, in this repository"
            );
            earlier.push((name, folder));
        }
        Ok(())
    }

    /// Whether `tools/` and `library/` are the author's own affair.
    pub fn is_own_repository(&self) -> bool {
        self.is_own_repository
    }

    /// Each pack with a `path`, and its folder from the root.
    pub fn moved(&self) -> &[(String, String)] {
        &self.moved
    }

    /// The path that a real file has in a tree.
    pub fn in_tree(&self, real: &str) -> String {
        for (name, folder) in &self.moved {
            if let Some(inside) = below(real, folder).filter(|_| !stays_outside(real)) {
                return joined(&pack::folder_of(name), inside);
            }
        }
        let is_taken = self.moved.iter().any(|(name, _)| is_within(real, &pack::folder_of(name)));
        match is_taken || is_within(real, ASIDE) || (self.is_own_repository && is_ours(real)) {
            true => joined(ASIDE, real),
            false => real.to_owned(),
        }
    }

    /// The real path of a file or folder in a tree. The root is the empty one.
    pub fn real(&self, path: &str) -> String {
        let in_pack = |(name, folder): &(String, String)| {
            Some(joined(folder, below(path, &pack::folder_of(name))?))
        };
        let aside = || below(path, ASIDE).unwrap_or(path).to_owned();
        self.moved.iter().find_map(in_pack).unwrap_or_else(aside)
    }

    pub fn tree_of(&self, real: Tree) -> Tree {
        Tree { files: real.files.into_iter().map(|(at, file)| (self.in_tree(&at), file)).collect() }
    }

    pub fn real_tree(&self, tree: &Tree) -> Tree {
        Tree { files: tree.files.iter().map(|(at, file)| (self.real(at), file.clone())).collect() }
    }

    /// A text that names files of a tree, with their real paths.
    pub fn in_words(&self, text: &str) -> String {
        let is_in_path = |c: char| c.is_alphanumeric() || "/._-".contains(c);
        let with_real = |text: String, (name, folder): &(String, String)| {
            let (usual, mut words) = (pack::folder_of(name) + "/", String::new());
            let real = if folder.is_empty() { String::new() } else { format!("{folder}/") };
            let mut from = 0;
            for (at, _) in text.match_indices(&usual) {
                if !text[..at].ends_with(is_in_path) {
                    words.extend([&text[from..at], &real]);
                    from = at + usual.len();
                }
            }
            words + &text[from..]
        };
        self.moved.iter().fold(text.to_owned(), with_real)
    }

    /// What no fix may touch because of where the packs are. The gate's other rules hold too.
    pub fn check_change(
        &self,
        languages: Languages,
        base: &Tree,
        fix: &Tree,
    ) -> Result<(), Refusal> {
        base.changed_paths(fix).iter().try_for_each(|path| self.check_path(languages, base, path))
    }

    pub fn check_path(&self, languages: Languages, base: &Tree, path: &str) -> Result<(), Refusal> {
        let real = self.real(path);
        let name = real.rsplit('/').next().unwrap_or_default();
        let is_moved = |pack: &&str| self.moved.iter().any(|(name, _)| name == pack);
        let why = if name.eq_ignore_ascii_case(OWN_SETTINGS) {
            Some("holds toolmend's settings")
        } else if self.in_tree(&real) != path {
            Some(own_sources::NOT_A_SOURCE)
        } else if self.is_own_repository {
            let folder = pack::name_at(path).filter(is_moved).map(pack::folder_of);
            let judge = |folder: String| own_sources::forbids(languages, base, &folder, path);
            folder.map_or(Some(own_sources::NOT_A_SOURCE), judge)
        } else {
            None
        };
        why.map_or(Ok(()), |why| Err(Refusal::Forbidden { path: real, why: why.to_owned() }))
    }
}

/// Whether a tree gives this path a meaning.
fn is_ours(path: &str) -> bool {
    pack::is_editable(path) || is_within(path, "origins")
}

/// What is no part of a pack, even of one that is the whole repository.
fn stays_outside(real: &str) -> bool {
    let top = real.split('/').next().unwrap_or_default();
    top == OWN_SETTINGS || top.starts_with(".git") || top.starts_with(".env.") || !is_source(top)
}

fn normalised(pack: &str, path: &str) -> Result<String> {
    let (setting, mut parts) = (format!("`packs.{pack}.path`"), Vec::new());
    ensure!(
        !pack.is_empty() && !pack.starts_with('.') && !pack.contains('/'),
        "{pack:?} cannot name a pack. Use letters, digits, - and _"
    );
    for part in Path::new(path).components() {
        match part {
            Component::CurDir => {}
            Component::Normal(name) if name != "~" => parts.push(name.to_string_lossy()),
            _ => bail!(
                "{setting} is {path:?}. It must be a folder inside this repository, named from \
                 its root, such as \".\" or \"servers/mine\". `toolmend adopt` copies one from \
                 elsewhere"
            ),
        }
    }
    let folder = parts.join("/");
    ensure!(!stays_outside(&folder), "{setting} is {path:?}, which cannot hold a pack");
    Ok(folder)
}

/// What follows `folder` in a path that is at or inside it.
fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    match path.strip_prefix(folder)? {
        rest if rest.is_empty() || folder.is_empty() => Some(rest),
        rest => rest.strip_prefix('/'),
    }
}

fn joined(folder: &str, inside: &str) -> String {
    let slash = if folder.is_empty() || inside.is_empty() { "" } else { "/" };
    format!("{folder}{slash}{inside}")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn settings(packs: Value) -> Settings {
        serde_json::from_value(json!({ "packs": packs })).unwrap()
    }

    fn folders(path: &str, file: &str) -> Folders {
        Folders::new(&settings(json!({"p": {"path": path}})), file)
    }

    #[test]
    fn each_real_file_has_one_place_in_a_tree() {
        for (path, file, real, in_tree) in [
            (".", OWN_SETTINGS, "src/a.py", "tools/p/src/a.py"),
            ("./", OWN_SETTINGS, "tools/x/a.py", "tools/p/tools/x/a.py"),
            (".", OWN_SETTINGS, "settings.json", "tools/p/settings.json"),
            (".", OWN_SETTINGS, "toolmend.json", "toolmend.json"),
            (".", OWN_SETTINGS, ".env", ".env"),
            (".", OWN_SETTINGS, ".github/ci.yml", ".github/ci.yml"),
            ("s/mine/", OWN_SETTINGS, "s/mine/a.py", "tools/p/a.py"),
            ("s/mine", OWN_SETTINGS, "s/mine2/a.py", "s/mine2/a.py"),
            ("s/mine", OWN_SETTINGS, "tools/x/a.py", ".aside/tools/x/a.py"),
            ("s/mine", OWN_SETTINGS, "library/a.py", ".aside/library/a.py"),
            ("s/mine", SETTINGS, "tools/x/a.py", "tools/x/a.py"),
            ("s/mine", SETTINGS, "tools/p/a.py", ".aside/tools/p/a.py"),
            ("s/mine", SETTINGS, ".aside/a", ".aside/.aside/a"),
        ] {
            let folders = folders(path, file);
            assert_eq!(folders.in_tree(real), in_tree);
            assert_eq!(folders.real(in_tree), real);
        }
    }

    #[test]
    fn a_path_that_is_not_a_folder_of_its_own_is_explained() {
        for (a, b, file, message) in [
            ("/srv/a", "b", OWN_SETTINGS, "inside this repository"),
            ("a/../../x", "b", OWN_SETTINGS, "inside this repository"),
            ("~/a", "b", OWN_SETTINGS, "inside this repository"),
            (".toolmend/a", "b", OWN_SETTINGS, "cannot hold a pack"),
            ("a", "./a/b", OWN_SETTINGS, "overlaps `packs.a.path`"),
            ("a", ".", OWN_SETTINGS, "overlaps `packs.a.path`"),
            (".", "b", SETTINGS, "overlaps tools/"),
            ("tools/other", "b", SETTINGS, "overlaps tools/"),
            ("tools/a", "b", SETTINGS, ""),
            ("tools/x", "library", OWN_SETTINGS, ""),
        ] {
            let settings = settings(json!({"a": {"path": a}, "b": {"path": b}}));
            let checked = Folders::check(&settings, file, Path::new("/absent"));
            let error = checked.err().map(|error| error.to_string()).unwrap_or_default();
            assert!(error.contains(message) && error.is_empty() == message.is_empty(), "{error}");
        }
    }

    #[test]
    fn a_fix_reaches_nothing_outside_the_pack_by_either_spelling() {
        let (folders, base) = (folders(".", OWN_SETTINGS), Tree::default());
        let check = |path| folders.check_path(toolmend_languages::SHIPPED, &base, path);
        assert_eq!(check("tools/p/src/a.py"), Ok(()));
        for path in [
            "toolmend.json",
            "tools/p/toolmend.json",
            "tools/p/.env",
            "tools/p/settings.local.json",
            "tools/p/target/a.py",
            ".github/workflows/ci.yml",
            "tools/new/server.py",
            "library/a.py",
        ] {
            assert!(check(path).is_err(), "{path}");
        }
    }

    #[test]
    fn people_read_real_paths() {
        let text = "tools/p/a.py:3 and /build/tools/p/a.py, (tools/p/b.py) tools/p2/c";
        assert_eq!(
            folders(".", OWN_SETTINGS).in_words(text),
            "a.py:3 and /build/tools/p/a.py, (b.py) tools/p2/c"
        );
    }
}
