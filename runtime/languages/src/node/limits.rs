//! What a fix may do to the files that npm, the compiler or a test runner run or obey.

use toolmend_core::tree::Tree;

use super::CONVENTIONS;
use super::manifest::{DEPENDENCY_KEYS, Manifest, is_from_registry};
use crate::interpreted::parts_in_pack;
use crate::pack;

const LOCK_FILES: [&str; 4] =
    ["package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml"];

/// The starts of their names.
const CONFIGURATION: [&str; 17] = [
    ".babelrc",
    ".mocharc",
    ".npmrc",
    ".swcrc",
    "__mocks__",
    "babel.config.",
    "binding.gyp",
    "esbuild.config.",
    "jest.",
    "node.config.",
    "rollup.config.",
    "setuptests.",
    "tsdown.config.",
    "tsup.config.",
    "vite.config.",
    "vitest.",
    "webpack.config.",
];

/// All that the scripts of a pack that a fix creates may be.
const PLAIN_SCRIPTS: [&str; 3] = ["tsc", "node --test", "node --test dist/tests/*.test.js"];

pub fn forbids_path(path: &str) -> Option<&'static str> {
    let parts = parts_in_pack(path);
    let name = parts.last()?;
    if LOCK_FILES.contains(&&**name) {
        Some("is a lock file, which toolmend updates when the dependencies change")
    } else if parts.iter().any(|part| CONFIGURATION.iter().any(|start| part.starts_with(start)))
        || (name == CONVENTIONS.manifest && parts.len() > 1)
    {
        Some("configures npm, the build or the tests, like a build script")
    } else if name.ends_with(".node") || name.ends_with(".wasm") {
        Some("is compiled code, which nobody can review")
    } else {
        None
    }
}

pub fn check_manifest(path: &str, base: &Tree, fix: &Tree) -> Result<(), String> {
    let mut new = Manifest::at(fix, path).map_err(|_| "is removed, or is not valid JSON")?;
    let old = Manifest::at(base, path).ok();
    let known = old.as_ref().map(Manifest::dependencies).unwrap_or_default();
    let is_foreign =
        |entry: &(String, String)| !is_from_registry(&entry.1) && !known.contains(entry);
    if let Some((name, _)) = new.dependencies().into_iter().find(is_foreign) {
        return Err(format!("takes {name} from somewhere other than the registry"));
    }
    let Some(mut old) = old else {
        let is_plain = new.pairs("scripts").all(|(_, line)| PLAIN_SCRIPTS.contains(&&*line));
        return match is_plain && !new.0.contains_key("overrides") {
            true => Ok(()),
            false => Err("has scripts or overrides that a new pack may not".into()),
        };
    };
    for manifest in [&mut old, &mut new] {
        manifest.0.retain(|key, _| !DEPENDENCY_KEYS.contains(&&**key));
    }
    if old.0 == new.0 { Ok(()) } else { Err("changes more than its dependencies".into()) }
}

/// A changed file that steers its pack's build: the compiler's settings, or what `build` runs.
pub fn changed_script(base: &Tree, fix: &Tree) -> Option<(String, String)> {
    let steers_build = |path: &String| {
        let folder = pack::owning_folder(path)?;
        let manifest = Manifest::at(base, &format!("{folder}/{}", CONVENTIONS.manifest)).ok()?;
        let inside = &path[folder.len() + 1..];
        let words: Vec<_> =
            manifest.script("build").unwrap_or_default().split_whitespace().collect();
        let is_run = |pair: &[&str]| {
            ["node", "tsx", "sh", "bash"].contains(&pair[0])
                && pair[1].trim_start_matches("./") == inside
        };
        Some(inside.starts_with("tsconfig") || words.windows(2).any(is_run))
    };
    let path = base.changed_paths(fix).into_iter().find(|path| steers_build(path) == Some(true))?;
    Some((path, "steers the build, like a build script".into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Language, Node};

    #[test]
    fn a_fix_may_change_code_and_dependencies_from_the_registry() {
        let manifest =
            |more: &str| format!(r#"{{"scripts": {{"build": "node ./make.js src/a.ts"}}{more}}}"#);
        let base = Tree::from_iter([("tools/p/package.json", manifest(""))]);
        for (path, text, why) in [
            ("src/a.ts", "".into(), ""),
            ("cases/workspace/package.json", "".into(), ""),
            ("package.json", manifest(r#", "dependencies": {"ms": "^2"}"#), ""),
            ("package.json", manifest(r#", "dependencies": {"ms": "npm:other@1"}"#), "registry"),
            ("package.json", manifest(r#", "dependencies": {"ms": "someone/ms"}"#), "registry"),
            ("package.json", manifest(r#", "jest": {"testMatch": []}"#), "more than"),
            ("package.json", r#"{"scripts": {"test": "true"}}"#.into(), "more than"),
            ("package-lock.json", "".into(), "lock file"),
            ("tests/package.json", "".into(), "configures"),
            ("Vitest.config.ts", "".into(), "configures"),
            ("tsconfig.json", "".into(), "steers"),
            ("make.js", "".into(), "steers"),
        ] {
            let (path, mut fix) = (format!("tools/p/{path}"), base.clone());
            fix.write(&path, text);
            let by_content = Node.forbids_change(&base, &fix, &Default::default()).map(|why| why.1);
            let found = forbids_path(&path).map(String::from).or(by_content).unwrap_or_default();
            assert!(found.contains(why) && found.is_empty() == why.is_empty(), "{path}: {found}");
        }
    }
}
