//! Lists the files that the binary carries for `init` and `upgrade`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{env, fs, io};

const EMBEDDED: [&str; 12] = [
    "library",
    "tools",
    "Cargo.toml",
    "Cargo.lock",
    "settings.json",
    "rustfmt.toml",
    "LICENSE",
    ".gitignore",
    ".env.example",
    ".github/workflows/toolmend-review.yml",
    "docs/settings.schema.json",
    // It credits the data that the library and the packs bundle.
    "docs/packs/web.md",
];

/// What builds, editors and people leave in a checkout.
const LITTER: [&str; 5] = ["target", "__pycache__", ".DS_Store", ".env", ".toolmend"];

fn main() -> io::Result<()> {
    let folder = |variable| env::var_os(variable).expect("cargo sets it");
    let root = Path::new(&folder("CARGO_MANIFEST_DIR")).join("..");
    let mut entries = Vec::new();
    for path in EMBEDDED.into_iter().filter(|path| root.join(path).exists()) {
        println!("cargo::rerun-if-changed=../{path}");
        list(&root, path, &mut entries)?;
    }
    entries.sort();
    fs::write(Path::new(&folder("OUT_DIR")).join("sources.rs"), format!("&[{}]", entries.concat()))
}

fn list(root: &Path, path: &str, entries: &mut Vec<String>) -> io::Result<()> {
    let found = root.join(path).metadata()?;
    if found.is_file() {
        let executable = found.permissions().mode() & 0o100 != 0;
        let file = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/../", {path:?})"#);
        entries.push(format!("({path:?}, {executable}, include_bytes!({file})),\n"));
        return Ok(());
    }
    for entry in fs::read_dir(root.join(path))? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let is_temporary = name.starts_with(".#") || name.ends_with('~') || name.ends_with(".swp");
        if !is_temporary && !LITTER.contains(&name.as_str()) {
            list(root, &format!("{path}/{name}"), entries)?;
        }
    }
    Ok(())
}
