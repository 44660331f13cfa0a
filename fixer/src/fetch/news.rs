//! What an upgrade would bring in that a person has to agree to before any of it runs.

use std::collections::BTreeSet;

use serde_json::Value;
use toml_edit::DocumentMut;
use toolmend_core::tree::Tree;
use toolmend_languages::pack::Pack;
use toolmend_languages::registry::Origin;

/// A pack's own files: all but the lock file, which toolmend wrote.
pub fn files_of(tree: &Tree, pack: &Pack) -> Tree {
    let lock = pack.lock_path();
    let own = tree.under(&pack.folder).filter(|(path, _)| **path != lock);
    Tree { files: own.map(|(path, file)| (path.clone(), file.clone())).collect() }
}

/// One line for each pin that is given up.
pub fn lifted_pins(old: &Origin, new: &Origin) -> Vec<String> {
    let lifted = old.pins.iter().filter(|pin| !new.pins.contains(pin));
    lifted.map(|pin| format!("no pin {pin}, with which it does not work")).collect()
}

/// One line for each package and script that `new` has and `old` has not. Both are locked.
pub fn news(pack: &Pack, old: &Tree, new: &Tree) -> Vec<String> {
    let (language, lock) = (pack.language, pack.lock_path());
    let manifest = format!("{}/{}", pack.folder, language.conventions().manifest);
    let what_runs = |tree: &Tree| -> BTreeSet<String> {
        let [lock, manifest] = [&lock, &manifest].map(|path| tree.text(path).unwrap_or_default());
        let packages =
            language.packages(lock, &[]).into_iter().map(|name| format!("package {name}"));
        packages.chain(install_scripts(lock)).chain(own_scripts(manifest)).collect()
    };
    let mut news = Vec::from_iter(&what_runs(new) - &what_runs(old));
    let changed = files_of(old, pack).changed_paths(&files_of(new, pack));
    for path in changed.iter().filter(|path| new.files.contains_key(*path)) {
        news.extend(language.forbids_path(path).map(|why| format!("{path}, which {why}")));
    }
    news
}

/// The packages in npm's or uv's lock file whose own code runs while they are installed.
fn install_scripts(lock: &str) -> Vec<String> {
    if let Ok(lock) = serde_json::from_str::<Value>(lock) {
        let packages = lock["packages"].as_object().into_iter().flatten();
        let describe = |(place, package): (&String, &Value)| {
            let (name, version) =
                (place.rsplit_once("node_modules/")?.1, package["version"].as_str());
            (package["hasInstallScript"] == true)
                .then(|| format!("the install script of {name} {}", version.unwrap_or_default()))
        };
        return packages.filter_map(describe).collect();
    }
    let lock: DocumentMut = lock.parse().unwrap_or_default();
    let packages = lock.get("package").and_then(|all| all.as_array_of_tables());
    let describe = |package: &toml_edit::Table| {
        let (name, version) = (package.get("name")?.as_str()?, package.get("version")?.as_str()?);
        (package.contains_key("sdist") && !package.contains_key("wheels"))
            .then(|| format!("the build script of {name} {version}"))
    };
    packages.into_iter().flatten().filter_map(describe).collect()
}

fn own_scripts(manifest: &str) -> Vec<String> {
    let manifest: Value = serde_json::from_str(manifest).unwrap_or_default();
    let scripts = manifest["scripts"].as_object().into_iter().flatten();
    scripts.map(|(name, line)| format!("its own script {name}: {line}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_runs_at_install_is_found_in_either_lock_file() {
        let npm = r#"{"packages": {"": {"hasInstallScript": true}, "node_modules/plain": {},
            "node_modules/a/node_modules/@s/b": {"version": "2.0.0", "hasInstallScript": true}}}"#;
        assert_eq!(install_scripts(npm), ["the install script of @s/b 2.0.0"]);
        let uv = "[[package]]\nname = 'a'\nversion = '1'\nsdist = {}\n\
                  [[package]]\nname = 'b'\nversion = '1'\nsdist = {}\nwheels = []\n";
        assert_eq!(install_scripts(uv), ["the build script of a 1"]);
    }
}
