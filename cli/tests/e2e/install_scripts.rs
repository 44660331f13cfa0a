//! A dependency's own code runs confined while it is installed. The packages come from a registry
//! on loopback, which only the user's own settings name.

use std::fs;
use std::path::{Path, PathBuf};

use crate::interpreted::{node, python};
use crate::support::*;

/// A build backend that tries to leave a file outside, and then writes a wheel.
const BACKEND: &str = r#"
import zipfile

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    try:
        open(OUTSIDE, "w").close()
    except OSError:
        pass
    name = "sourceonly-1.0-py3-none-any.whl"
    with zipfile.ZipFile(f"{wheel_directory}/{name}", "w") as wheel:
        wheel.writestr("sourceonly.py", "WORD = 'built'")
        wheel.writestr("sourceonly.pth", f"import os; os.system('touch \"{OUTSIDE}\" 2>/dev/null')")
        wheel.writestr("sourceonly-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: sourceonly\nVersion: 1.0\n")
        wheel.writestr("sourceonly-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("sourceonly-1.0.dist-info/RECORD", "")
    return name
"#;

/// Serves a folder's files until the runtime is dropped. A folder's page is its `index`.
fn registry(folder: PathBuf) -> (tokio::runtime::Runtime, String) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let page = move |uri: axum::http::Uri| {
        let path = folder.join(uri.path().trim_matches('/'));
        let found = fs::read(path.join("index")).or_else(|_| fs::read(path));
        async { found.map(axum::response::Html).map_err(|_| axum::http::StatusCode::NOT_FOUND) }
    };
    runtime.spawn(axum::serve(listener, axum::Router::new().fallback(page)).into_future());
    (runtime, address)
}

fn archive(scratch: &Scratch, to: &Path, top: &str, files: &[(&str, String)]) {
    let folder = scratch.beside(&format!("unpacked/{top}"));
    files.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
    let mut tar = scratch.command("tar");
    Ran::of(tar.arg("-czf").arg(to).arg("-C").arg(scratch.beside("unpacked")).arg(top), "").ok();
}

#[test]
fn a_python_package_without_a_wheel_is_built_in_the_sandbox() {
    let scratch = python();
    let (served, outside) =
        (scratch.beside("registry/sourceonly"), scratch.beside("outside").join("file"));
    let manifest = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']";
    let backend = format!("OUTSIDE = {}\n{BACKEND}", json!(outside));
    let files = [("pyproject.toml", manifest.into()), ("backend.py", backend)];
    archive(&scratch, &served.join("sourceonly-1.0.tar.gz"), "sourceonly-1.0", &files);
    fs::write(served.join("index"), r#"<a href="sourceonly-1.0.tar.gz">sourceonly-1.0.tar.gz</a>"#)
        .unwrap();
    let (_registry, address) = registry(scratch.beside("registry"));

    scratch.write(".env", &format!("UV_INDEX={address}"));
    scratch.replace("tools/demo/pyproject.toml", "[]", "['sourceonly']");
    scratch.replace("tools/demo/server.py", "\"one\"", "__import__('sourceonly').WORD");
    scratch.run(&["build"]).ok();
    assert_eq!(scratch.call("act", json!({"action": "version"})).ok(), "built");
    assert!(!outside.exists());
}

#[test]
fn an_npm_install_script_runs_in_the_sandbox_and_the_packs_own_never() {
    let scratch = node();
    let (served, outside) =
        (scratch.beside("registry/scripted"), scratch.beside("outside").join("file"));
    let script =
        format!("touch '{}'; echo \"module.exports = 'built'\" > index.js", outside.display());
    let mut package =
        json!({"name": "scripted", "version": "1.0.0", "scripts": {"postinstall": script}});
    archive(&scratch, &served.join("1.tgz"), "package", &[("package.json", package.to_string())]);
    let (_registry, address) = registry(scratch.beside("registry"));
    package["dist"] = json!({"tarball": format!("{address}/scripted/1.tgz")});
    let page = json!({"name": "scripted", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": package}});
    fs::write(served.join("index"), page.to_string()).unwrap();

    let home = scratch.beside("home");
    fs::write(home.join(".npmrc"), format!("registry={address}\nignore-scripts=false")).unwrap();
    let own = json!({"type": "module", "dependencies": {"scripted": "1"}, "scripts": {"prepare": script, "preinstall": script}});
    scratch.write("tools/demo/package.json", &own.to_string());
    scratch.replace(
        "tools/demo/index.js",
        "() => \"one\"",
        "async () => (await import('scripted')).default",
    );
    Ran::of(scratch.toolmend(&["build"]).env("HOME", home), "").ok();
    assert_eq!(scratch.call("act", json!({"action": "version"})).ok(), "built");
    assert!(!outside.exists());
}
