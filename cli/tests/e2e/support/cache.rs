//! A lasting toolbox whose build cache each scratch toolbox starts from, so that
//! dependencies are compiled once and not once for each test.

use std::fs;
use std::path::{Path, PathBuf};

use toolmend_core::digest;
use toolmend_languages::SHIPPED;
use toolmend_runtime::build::copy_cache;
use toolmend_runtime::disk::FileLock;
use toolmend_runtime::files;

use super::scratch::{SCRIPTED, command_in, pack_name, sources};

fn template() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("template")
}

/// Gives a new toolbox the cache, and the releases of `packs` as they are in the repository.
pub fn seed(root: &Path, packs: &[&str]) {
    let packs: Vec<_> = packs.iter().copied().filter(|pack| *pack != SCRIPTED).collect();
    if packs.is_empty() {
        return;
    }
    let _lock = FileLock::acquire_now(&template().with_extension("lock")).unwrap();
    for pack in &packs {
        let files = sources(&[pack]).files;
        let parts = files.iter().flat_map(|(path, file)| [path.as_bytes(), &file.bytes]);
        let (stamp, path) = (digest(parts), template().join(format!(".toolmend/{pack}.warmed")));
        if !fs::read_to_string(&path).is_ok_and(|last| last == stamp) {
            warm(pack);
            fs::write(path, stamp).unwrap();
        }
    }
    let (from, to) = (template().join(".toolmend"), root.join(".toolmend"));
    copy_cache(SHIPPED, &from.join("build"), &to.join("build")).unwrap();
    for pack in packs.into_iter().map(pack_name) {
        let state = fs::read(from.join(format!("releases/{pack}/state.json"))).unwrap();
        let state: serde_json::Value = serde_json::from_slice(&state).unwrap();
        let release = format!("releases/{pack}/{}", state["history"][0].as_str().unwrap());
        copy_cache(SHIPPED, &from.join(&release), &to.join(&release)).unwrap();
    }
}

fn warm(pack: &str) {
    let root = template();
    for folder in ["tools", "library"] {
        let _ = fs::remove_dir_all(root.join(folder));
    }
    for (path, file) in sources(&[pack]).files {
        fs::create_dir_all(root.join(&path).parent().unwrap()).unwrap();
        fs::write(root.join(path), &file.bytes).unwrap();
    }
    let built = command_in(&root, env!("CARGO_BIN_EXE_toolmend")).arg("build").output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));

    // A known release is not built again, so the bench may still hold another pack.
    let bench = root.join(".toolmend/build/src");
    let mut placed = sources(&[pack]);
    placed.files.remove("settings.json");
    files::mirror(&placed, &bench).unwrap();
    // A fix to the library runs its tests too, and they need the HTTP helper's crates.
    for package in [format!("pack-{}", pack_name(pack)).as_str(), "library"] {
        let mut tests = command_in(&bench, "cargo");
        tests.args(["test", "--no-run", "--offline", "--profile", "pack", "-p", package]);
        let compiled =
            tests.env("CARGO_TARGET_DIR", root.join(".toolmend/build/target")).output().unwrap();
        assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
    }

    // Each toolbox links its own programs, so copying these would only take time.
    let built = root.join(".toolmend/build/target/pack");
    for entry in [built.join("deps"), built].iter().flat_map(|at| fs::read_dir(at).unwrap()) {
        let path = entry.unwrap().path();
        if path.is_file() && path.extension().is_none() {
            fs::remove_file(path).unwrap();
        }
    }
}
