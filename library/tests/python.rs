//! Runs the Python helpers' tests, in `tests/python/`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use library::python::FILES;

/// One test for each Python file, since the gate compares results by name.
macro_rules! unittests {
    ($($module:ident),*) => {
        const MODULES: &[&str] = &[$(stringify!($module)),*];
        $(#[test] fn $module() { run_unittest(stringify!($module)) })*
    };
}

unittests![test_app_store, test_blob, test_images, test_manual, test_service, test_xcode];

#[test]
fn every_python_file_is_embedded_or_run() {
    for name in python_files("python/library") {
        let path = format!("library/{name}.py");
        assert!(FILES.iter().any(|file| file.0 == path), "add {name}.py to src/python.rs");
    }
    for name in python_files("tests/python").iter().filter(|name| name.starts_with("test_")) {
        assert!(MODULES.contains(&name.as_str()), "add {name} to `unittests!`");
    }
}

fn python_files(folder: &str) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
    names.filter_map(|name| Some(name.to_str()?.strip_suffix(".py")?.to_owned())).collect()
}

fn run_unittest(module: &str) {
    let output = Command::new(working_python())
        .args(["-B", "-m", "unittest", module])
        .env("PYTHONPATH", Path::new("python").canonicalize().unwrap())
        .current_dir("tests/python")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !report.contains("Ran 0 tests"), "{report}");
}

/// The first on `PATH` may be a version manager's shim that the gate's sandbox cannot run.
fn working_python() -> PathBuf {
    let works = |python: &PathBuf| {
        Command::new(python).args(["-c", ""]).output().is_ok_and(|run| run.status.success())
    };
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&path).map(|folder| folder.join("python3"));
    candidates.find(works).expect("these tests need python3 on PATH")
}
