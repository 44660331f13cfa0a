//! What no fix may touch. These rules apply before anything is built.

use toolmend_core::refusal::Refusal;
use toolmend_core::request::Request;
use toolmend_core::tree::{FileMode, Tree, is_source};
use toolmend_languages::{Languages, pack};
use toolmend_runtime::secrets::{MASK, Secrets};

use crate::submission::Submission;

const MAX_FILE_BYTES: usize = 2 << 20;
const MAX_GROWTH_BYTES: usize = 100_000;

pub fn check(
    languages: Languages,
    secrets: &Secrets,
    base: &Tree,
    Submission { tree, request, .. }: &Submission,
) -> Result<(), Refusal> {
    if base == tree {
        return Err(Refusal::Empty);
    }
    check_boundary(languages, secrets, base, tree, request)
}

/// The rules that need only a path. `tree` says whose language it is in.
pub fn check_path(languages: Languages, tree: &Tree, path: &str) -> Result<(), Refusal> {
    // Lower case, because some file systems ignore it.
    let lower = path.to_lowercase();
    let parts: Vec<&str> = lower.split('/').collect();
    let odd = |part: &&str| {
        matches!(*part, "" | "." | "..") || part.contains(|c: char| c.is_control() || c == '\\')
    };
    let why = if !pack::is_editable(path) || parts.len() < 2 || parts.iter().any(odd) {
        Some("is outside tools/ and library/")
    } else if parts.iter().any(|part| part.starts_with(".git")) {
        Some("configures git")
    } else if !is_source(path) {
        Some("has a name that the build would not see as it is")
    } else {
        let languages = pack::languages_at(languages, tree, path);
        languages.iter().find_map(|language| language.forbids_path(path))
    };
    why.map_or(Ok(()), |why| Err(forbidden(path, why)))
}

pub fn check_boundary(
    languages: Languages,
    secrets: &Secrets,
    base: &Tree,
    candidate: &Tree,
    request: &Request,
) -> Result<(), Refusal> {
    let count_secrets = |tree: &Tree, path: &str| {
        let text = tree.text(path).unwrap_or_default();
        secrets.mask(text).matches(MASK).count().saturating_sub(text.matches(MASK).count())
    };
    for path in base.changed_paths(candidate) {
        check_path(languages, base, &path)?;
        check_path(languages, candidate, &path)?;
        let mut files = base.files.get(&path).into_iter().chain(candidate.files.get(&path));
        if files.any(|file| matches!(file.mode, FileMode::Link | FileMode::Submodule)) {
            return Err(forbidden(&path, "is a symlink or submodule"));
        }
        // A published bundle may be large already.
        let [before, after] =
            [base, candidate].map(|tree| tree.files.get(&path).map_or(0, |file| file.bytes.len()));
        if after > MAX_FILE_BYTES.max(before + MAX_GROWTH_BYTES) {
            return Err(forbidden(&path, &format!("is over {} MB", MAX_FILE_BYTES >> 20)));
        }
        if count_secrets(candidate, &path) > count_secrets(base, &path) {
            return Err(Refusal::Secret { path });
        }
    }
    match languages.iter().find_map(|language| language.forbids_change(base, candidate, request)) {
        Some((path, why)) => Err(Refusal::Forbidden { path, why }),
        None => Ok(()),
    }
}

fn forbidden(path: &str, why: &str) -> Refusal {
    Refusal::Forbidden { path: path.to_owned(), why: why.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MANIFEST: &str = "[package]\nname = \"p\"\n[dependencies]\n";

    fn base() -> Tree {
        Tree::from_iter([
            ("Cargo.toml", "[workspace.dependencies]\nregex = \"1\""),
            ("Cargo.lock", ""),
            ("library/macros/Cargo.toml", "[package]\nname = \"m\"\n[lib]\nproc-macro = true"),
            ("tools/p/Cargo.toml", MANIFEST),
            ("tools/p/src/main.rs", "fn main() {}"),
        ])
    }

    fn judge(change: impl FnOnce(&mut Tree)) -> Result<(), Refusal> {
        let mut tree = base();
        change(&mut tree);
        let secrets = Secrets::new(["dummy-4f9a1c7e2b", "stable"]);
        check(toolmend_languages::SHIPPED, &secrets, &base(), &Submission::new(tree, String::new()))
    }

    #[test]
    fn each_forbidden_file_is_refused_and_bans_nothing() {
        let with = |more: &str| format!("{MANIFEST}{more}");
        for (path, text, why) in [
            ("server/lib.rs", "".into(), "is outside"),
            ("settings.json", "{}".into(), "is outside"),
            ("Cargo.lock", "\n".into(), "is outside"),
            ("tools/p/../../x", "".into(), "is outside"),
            ("tools/p/build.rs", "".into(), "is a build script"),
            ("tools/p/Build.RS", "".into(), "is a build script"),
            ("library/macros/src/lib.rs", "".into(), "part of a proc macro"),
            ("tools/p/.cargo/config.toml", "".into(), "configures cargo"),
            ("tools/p/rust-toolchain.toml", "".into(), "configures cargo"),
            ("tools/p/.gitattributes", "".into(), "configures git"),
            ("tools/p/src/main.rs~", "".into(), "would not see"),
            ("tools/p/big.txt", "x".repeat(3 << 20), "is over 2 MB"),
            ("tools/p/src/main.rs", "// dummy-4f9a1c7e2b".into(), "value of a secret"),
            ("tools/p/Cargo.toml", with("[[bin]]\ntest = false"), "more than its dependencies"),
            ("tools/p/Cargo.toml", with("itoa = \"1\""), "does not declare"),
            ("tools/new/Cargo.toml", "[package]\n[lib]\nproc-macro = true".into(), "sets `lib`"),
        ] {
            let refusal = judge(|tree| tree.write(path, text)).unwrap_err();
            assert!(refusal.to_string().contains(why) && !refusal.bans(), "{path}: {refusal}");
        }
        assert_eq!(judge(|_| {}), Err(Refusal::Empty));
        let link =
            judge(|tree| tree.files.get_mut("tools/p/src/main.rs").unwrap().mode = FileMode::Link);
        assert!(link.unwrap_err().to_string().contains("symlink"));
    }

    #[test]
    fn a_declared_dependency_and_a_name_that_contains_a_password_pass() {
        let manifest = format!("{MANIFEST}regex.workspace = true");
        assert_eq!(judge(|tree| tree.write("tools/p/Cargo.toml", manifest)), Ok(()));
        assert_eq!(judge(|tree| tree.write("tools/p/src/main.rs", "v.sort_unstable()")), Ok(()));
    }
}
