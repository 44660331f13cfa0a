//! What a fix may do to the files that Python, uv or pytest run or obey at their start.

use toml::{Table, Value};
use toolmend_core::tree::Tree;

use super::manifest::Manifest;
use crate::interpreted::parts_in_pack;

const START_UP_FILES: [&str; 3] = ["conftest.py", "sitecustomize", "usercustomize"];
const RUNNER: [&str; 3] = ["pytest", "_pytest", "pluggy"];
const CONFIGURATION: [&str; 8] = [
    ".pytest.ini",
    ".pytest.toml",
    ".python-version",
    "pytest.ini",
    "pytest.toml",
    "setup.cfg",
    "tox.ini",
    "uv.toml",
];

pub fn forbids_path(path: &str) -> Option<&'static str> {
    let parts = parts_in_pack(path);
    let name = parts.last()?;
    let has = |names: &[&str]| {
        parts
            .iter()
            .any(|part| names.contains(&&**part) || names.contains(&part.trim_end_matches(".py")))
    };
    let ends =
        |endings: &[&str]| parts.iter().any(|part| endings.iter().any(|end| part.ends_with(end)));
    if name == "uv.lock" {
        Some("is the lock file, which toolmend updates when the dependencies change")
    } else if parts == ["setup.py"]
        || has(&START_UP_FILES)
        || has(&RUNNER)
        || ends(&[".pth", ".dist-info", ".egg-info"])
    {
        Some("runs when Python or the tests start, like a build script")
    } else if has(&CONFIGURATION) || (name == "pyproject.toml" && parts.len() > 1) {
        Some("configures Python, uv or the tests")
    } else if ends(&[".pyc", ".so", ".pyd", ".dylib"]) {
        Some("is compiled code, which nobody can review")
    } else {
        None
    }
}

pub fn check_manifest(path: &str, base: &Tree, fix: &Tree) -> Result<(), String> {
    let new = Manifest::at(fix, path).map_err(|_| "is removed, or is not valid TOML")?;
    let old = Manifest::at(base, path).ok();
    let known = old.as_ref().map(Manifest::requirements).unwrap_or_default();
    let is_foreign = |line: &&str| line.contains(['@', '/']) && !known.contains(line);
    if let Some(line) = new.requirements().into_iter().find(is_foreign) {
        return Err(format!("takes {line:?} from somewhere other than the registry"));
    }
    match old.map(without_dependencies) {
        Some(old) if old == without_dependencies(new.clone()) => Ok(()),
        Some(_) => Err("changes more than its dependencies".into()),
        None if new.get("tool.uv").is_some() => {
            Err("sets `tool.uv`, which a new pack may not".into())
        }
        None => Ok(()),
    }
}

fn without_dependencies(Manifest(mut manifest): Manifest) -> Table {
    manifest.remove("dependency-groups");
    if let Some(Value::Table(project)) = manifest.get_mut("project") {
        project.retain(|key, _| key != "dependencies" && key != "optional-dependencies");
    }
    manifest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_runs_at_a_start_is_forbidden_and_ordinary_code_is_not() {
        let forbidden = "tests/conftest.py Conftest.py setup.py src/a.pth src/sitecustomize.py \
            pytest.py src/_pytest/main.py a.dist-info/entry_points.txt tox.ini tests/pyproject.toml \
            uv.lock src/a.pyc";
        let allowed = "pyproject.toml src/a/setup.py tests/test_setup.py cases/workspace/setup.py";
        for (paths, is_forbidden) in [(forbidden, true), (allowed, false)] {
            for path in paths.split(' ') {
                assert_eq!(
                    forbids_path(&format!("tools/p/{path}")).is_some(),
                    is_forbidden,
                    "{path}"
                );
            }
        }
    }

    #[test]
    fn a_manifest_may_change_only_its_dependencies_from_the_registry() {
        let tree = |text: &str| Tree::from_iter([("m", format!("[project]\nname = 'a'\n{text}"))]);
        for (new, why) in [
            ("dependencies = ['six']\n[dependency-groups]\ndev = ['pytest']", ""),
            ("dependencies = ['six @ https://example.org/six.zip']", "other than the registry"),
            ("[tool.pytest.ini_options]\naddopts = '-k nothing'", "more than its dependencies"),
            ("scripts = {a = 'other:main'}", "more than its dependencies"),
            ("=", "not valid TOML"),
        ] {
            let found = check_manifest("m", &tree(""), &tree(new)).err().unwrap_or_default();
            assert!(found.contains(why) && found.is_empty() == why.is_empty(), "{new}: {found}");
        }
    }
}
