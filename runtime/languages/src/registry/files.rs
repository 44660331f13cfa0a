//! Which of a stranger's files go into a pack, and how many.

use anyhow::{Result, anyhow, ensure};
use toolmend_core::tree::{File, FileMode, Tree, is_source};

use super::Around;

/// For a download, and for what it unpacks to. Dependencies do not count.
pub const MAX_BYTES: u64 = 100 << 20;
const MAX_FILES: usize = 20_000;

/// At any depth: what tools leave behind, and what would steer git, uv or npm on this machine.
const FOREIGN: &str = ".git .gitattributes .gitignore .gitmodules .toolmend .env .envrc .npmrc \
    .yarnrc .yarnrc.yml .yarn .pypirc .netrc uv.toml .python-version node_modules .venv .tox \
    __pycache__ .pytest_cache .mypy_cache .ruff_cache .ds_store";

/// At the top. uvx and npx would not use a shipped lock file either.
const FOREIGN_AT_TOP: &str = "uv.lock poetry.lock pdm.lock package-lock.json npm-shrinkwrap.json \
    yarn.lock pnpm-lock.yaml bun.lock bun.lockb pkg-info venv cargo.toml";

const LICENCES: [&str; 5] = ["LICENSE", "LICENSE.md", "LICENSE.txt", "LICENCE", "COPYING"];

/// Whether a file belongs in a pack.
pub fn is_own_file(path: &str) -> bool {
    let lower = path.to_lowercase();
    let lists = |names: &str, name: &str| names.split_whitespace().any(|listed| listed == name);
    let is_sample =
        |name: &str| ["example", "sample", "template"].iter().any(|s| name.ends_with(s));
    let is_foreign = |name: &str| {
        lists(FOREIGN, name)
            || name.ends_with(".egg-info")
            || (name.starts_with(".env.") && !is_sample(name))
    };
    !lower.split('/').any(is_foreign)
        && !lists(FOREIGN_AT_TOP, lower.split('/').next().unwrap_or_default())
        && is_source(&format!("pack/{path}"))
}

/// `path` as seen from `folder`, with no `.` or `..`. `None` if it leaves the root of both.
pub fn resolve_path(folder: &str, path: &str) -> Option<String> {
    if path.starts_with('/') || path.contains(['\\', '\0']) {
        return None;
    }
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            name => parts.push(name),
        }
    }
    Some(parts.join("/"))
}

pub fn too_large() -> anyhow::Error {
    anyhow!(
        "it is past the limit of {} MB or {MAX_FILES} files. \
         Mount it under `mcpServers` in the settings instead",
        MAX_BYTES >> 20
    )
}

/// Gathers a server's files, up to the limits.
#[derive(Default)]
pub struct Collector {
    tree: Tree,
    bytes: u64,
    count: usize,
}

impl Collector {
    /// Counts a file before it is read.
    pub fn admit(&mut self, bytes: u64) -> Result<()> {
        (self.bytes, self.count) = (self.bytes.saturating_add(bytes), self.count + 1);
        ensure!(self.bytes <= MAX_BYTES && self.count <= MAX_FILES, too_large());
        Ok(())
    }

    pub fn insert(&mut self, path: String, file: File) {
        self.tree.files.insert(path, file);
    }

    /// A link to one of the files becomes a copy of it, and any other link is left out.
    pub fn finish(mut self) -> Result<Tree> {
        let links: Vec<_> = self.tree.files.extract_if(.., |_, file| file.is_link()).collect();
        for (path, link) in links {
            let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
            let target = resolve_path(folder, &String::from_utf8_lossy(&link.bytes));
            if let Some(file) = target.and_then(|target| self.tree.files.get(&target).cloned()) {
                self.admit(file.bytes.len() as u64)?;
                self.insert(path, file);
            }
        }
        for path in self.tree.files.keys() {
            ensure!(self.tree.under(path).next().is_none(), "{path} is both a file and a folder");
        }
        Ok(self.tree)
    }
}

/// Leaves out what is foreign, and writes ignore rules that hide none of the code.
pub(super) fn tidy(files: &mut Tree, ignored: &[&str]) {
    files.files.retain(|path, file| is_own_file(path) && file.mode != FileMode::Submodule);
    files.write(".gitignore", ignored.iter().map(|rule| format!("{rule}\n")).collect::<String>());
}

/// A repository of many servers has one licence, at its top.
pub(super) fn bring_licence(files: &mut Tree, around: Around) {
    if LICENCES.iter().any(|name| files.files.contains_key(*name)) {
        return;
    }
    let places = (1..=4).flat_map(|depth| LICENCES.map(|name| ("../".repeat(depth), name)));
    let mut found = places.filter_map(|(up, name)| Some((name.to_owned(), around(&(up + name))?)));
    files.files.extend(found.next());
}

/// Writes an edited manifest with the line ends that it had.
pub(super) fn rewrite(files: &mut Tree, path: &str, text: &str) {
    let had_crlf = files.text(path).is_some_and(|old| old.contains("\r\n"));
    let text = text.replace("\r\n", "\n");
    files.write(path, if had_crlf { text.replace('\n', "\r\n") } else { text });
}

pub(super) fn is_test(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    path.split('/').any(|part| ["test", "tests", "__tests__"].contains(&part))
        || name.starts_with("test_")
        || [".test.", ".spec.", "_test."].iter().any(|mark| name.contains(mark))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_settings_and_leftovers_stay_behind() {
        let own = ["dist/index.js", ".env.example", "tests/data/uv.lock", "target/a.py"];
        assert!(own.into_iter().all(is_own_file));
        for path in [".env", "a/.env.local", "a/.GIT/config", ".npmrc", "uv.lock", "a.egg-info/b"] {
            assert!(!is_own_file(path), "{path}");
        }
    }

    #[test]
    fn a_link_becomes_its_file_or_nothing() {
        let mut collector = Collector::default();
        for (path, bytes, mode) in [
            ("a", "text", FileMode::Plain),
            ("in/near", "../a", FileMode::Link),
            ("far", "../a", FileMode::Link),
            ("absolute", "/a", FileMode::Link),
        ] {
            collector.insert(path.into(), File { bytes: bytes.as_bytes().into(), mode });
        }
        let expected = Tree::from_iter([("a", "text"), ("in/near", "text")]);
        assert_eq!(collector.finish().unwrap(), expected);
    }
}
