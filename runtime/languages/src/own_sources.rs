//! Which files of a server's own repository are its sources and tests. Much of the rest runs
//! unconfined, on its author's machine or in CI, so no fix may touch it.

use toolmend_core::tree::Tree;

use crate::Languages;

pub const NOT_A_SOURCE: &str = "is not among the server's sources and tests";

const CODE: &str = "py pyi js mjs cjs jsx ts mts cts tsx";

/// Top folders that hold sources or tests, even where they are new.
const SOURCE_FOLDERS: &str = "src lib test tests __tests__ cases";

/// Top folders whose code serves the project and not the server.
const CHORE_FOLDERS: &str = "scripts script ci hooks githooks git-hooks docs doc examples deploy \
    infra docker packaging node_modules";

/// Files that a task runner runs, by their name up to the first dot.
const TASK_FILES: &str = "makefile gnumakefile justfile taskfile dockerfile containerfile \
    jenkinsfile noxfile fabfile gulpfile gruntfile dangerfile hatch_build pdm_build";

/// Why no fix may write `path`, which is inside the pack at `folder`.
pub fn forbids(
    languages: Languages,
    base: &Tree,
    folder: &str,
    path: &str,
) -> Option<&'static str> {
    let inside = &path[folder.len() + 1..];
    let lower = inside.to_lowercase();
    let name = lower.rsplit('/').next().unwrap_or_default();
    let manifests = || languages.iter().map(|language| language.conventions().manifest);
    let has_code = |top: &str| base.under(&format!("{folder}/{top}")).any(|(at, _)| is_code(at));
    let is_other_project = || {
        let mut above = path.match_indices('/').map(|(at, _)| at).filter(|&at| at > folder.len());
        above.any(|at| {
            manifests().any(|own| base.files.contains_key(&format!("{}/{own}", &path[..at])))
        })
    };
    let is_source = match inside.split_once('/') {
        _ if lower.split('/').any(|part| part.starts_with('.')) => false,
        _ if is_among(TASK_FILES, name.split('.').next().unwrap_or_default()) => false,
        None => manifests().any(|own| own == inside) || is_code(name) && !name.contains(".config."),
        Some((top, _)) if is_among(SOURCE_FOLDERS, top) => true,
        Some((top, _)) if is_among(CHORE_FOLDERS, top) || is_other_project() => false,
        // Where there is a `src/`, the server is in it.
        Some((top, _)) => has_code(top) && (top == "bin" || !has_code("src")),
    };
    (!is_source).then_some(NOT_A_SOURCE)
}

fn is_code(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, ending)| is_among(CODE, ending))
}

fn is_among(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fix_may_edit_sources_and_tests_and_nothing_else() {
        let manifest = crate::SHIPPED[0].conventions().manifest;
        let other = format!("other/{manifest}");
        let flat = ["server.py", "tools/search.py", "scripts/release.py", &other, "other/a.py"];
        let nested = ["src/p/server.py", "tools/release.py"];
        for (files, path, is_allowed) in [
            (&flat[..], "server.py", true),
            (&flat, manifest, true),
            (&flat, "tools/search.py", true),
            (&flat, "tools/words.json", true),
            (&flat, "tests/test_new.py", true),
            (&flat, "cases/new.jsonl", true),
            (&flat, "scripts/release.py", false),
            (&flat, "other/a.py", false),
            (&flat, "library/new.py", false),
            (&flat, "Makefile", false),
            (&flat, "tests/Makefile", false),
            (&flat, "install.sh", false),
            (&flat, "noxfile.py", false),
            (&flat, "eslint.config.js", false),
            (&flat, "settings.json", false),
            (&flat, ".husky/pre-commit", false),
            (&flat, "src/.envrc", false),
            (&nested, "src/p/hooks/new.py", true),
            (&nested, "tools/release.py", false),
        ] {
            let base: Tree = files.iter().map(|file| (format!("tools/p/{file}"), "")).collect();
            let why = forbids(crate::SHIPPED, &base, "tools/p", &format!("tools/p/{path}"));
            assert_eq!(why.is_none(), is_allowed, "{path}");
        }
    }
}
