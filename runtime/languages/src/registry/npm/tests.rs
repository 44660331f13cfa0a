use serde_json::json;

use super::*;
use crate::registry::Wanted;

const CODE: &str = "import '@modelcontextprotocol/sdk';\r\n";

fn origin(pins: &[&str]) -> Origin {
    let pins = pins.iter().map(|pin| pin.to_string()).collect();
    Origin::new(&Wanted { pins, ..Wanted::parse("npm:notes").unwrap() })
}

fn package(more: &[(&str, &str)]) -> Tree {
    let manifest = json!({
        "name": "notes", "version": "1.0.0", "bin": {"notes": "dist/index.js"},
        "scripts": {"build": "tsc", "prepare": "npm run build", "postinstall": "node get.js"},
        "dependencies": {"zod": "^3"},
        "devDependencies": {"typescript": "^5", "sibling": "workspace:*"},
    });
    let mut files = Tree::from_iter(more.iter().copied());
    files.write(MANIFEST, manifest.to_string());
    files.write("dist/index.js", CODE);
    files
}

fn manifest(files: &Tree) -> Value {
    serde_json::from_str(files.text(MANIFEST).unwrap()).unwrap()
}

fn paths(files: &Tree) -> Vec<&str> {
    files.files.keys().map(String::as_str).collect()
}

#[test]
fn a_compiled_package_keeps_its_bytes_and_loses_what_only_its_authors_use() {
    let files = package(&[(".gitignore", "dist"), (".npmrc", ""), ("npm-shrinkwrap.json", "")]);
    let times = r#"[{"1.0.0": "2025-04-25T08:27:24.000Z"}]"#;
    let fetched = from_archive(files, times, origin(&["zod@3.25.0", "@a/b@1.0.0"])).unwrap();
    assert_eq!(paths(&fetched.files), [".gitignore", "dist/index.js", MANIFEST]);
    assert_eq!(fetched.files.text(".gitignore"), Some("node_modules/\n"));
    assert_eq!(fetched.files.text("dist/index.js"), Some(CODE));
    assert_eq!((fetched.origin.form, fetched.notes.len()), (Form::Compiled, 1));
    assert_eq!(
        manifest(&fetched.as_of_release().unwrap().files),
        json!({
            "name": "notes", "version": "1.0.0", "bin": {"notes": "dist/index.js"},
            "dependencies": {"zod": "3.25.0"},
            "overrides": {"zod": "3.25.0", "@a/b": "1.0.0"},
            "toolmend": {"before": "2025-04-25T23:59:59Z"},
        })
    );
}

#[test]
fn shipped_typescript_is_served_and_its_output_is_the_fallback() {
    let config = "{/* why */ \"compilerOptions\": {\"outDir\": \"./dist\"}}";
    let files = package(&[("src/index.ts", CODE), ("tsconfig.json", config)]);
    let fetched = from_archive(files, "", origin(&[])).unwrap();
    assert_eq!(paths(&fetched.files), [".gitignore", MANIFEST, "src/index.ts", "tsconfig.json"]);
    assert_eq!(manifest(&fetched.files)["scripts"], json!({"build": "tsc"}));
    assert_eq!(manifest(&fetched.files)["devDependencies"].get("sibling"), None);
    let plainer = fetched.plainer().unwrap();
    assert_eq!(paths(&plainer.files), [".gitignore", "dist/index.js", MANIFEST]);
    assert_eq!((fetched.origin.form, plainer.origin.form), (Form::Source, Form::Compiled));
}

#[test]
fn a_configuration_from_further_up_is_copied_in_and_without_it_the_output_is_served() {
    let files = package(&[("index.ts", CODE), ("tsconfig.json", r#"{"extends": "../base"}"#)]);
    let outer = Tree::from_iter([("../base.json", "{}")]);
    let around = |path: &str| outer.files.get(path).cloned();
    let checkout = from_checkout(files.clone(), &around, origin(&[])).unwrap().files;
    assert_eq!(checkout.text("tsconfig.json"), Some(r#"{"extends": "./tsconfig.inherited.json"}"#));
    assert_eq!(checkout.text("tsconfig.inherited.json"), Some("{}"));
    assert_eq!(from_archive(files, "", origin(&[])).unwrap().origin.form, Form::Compiled);
}

#[test]
fn a_dependency_on_a_sibling_folder_needs_a_pin() {
    let files = Tree::from_iter([(MANIFEST, r#"{"dependencies": {"core": "workspace:^"}}"#)]);
    let shape = |pins| from_checkout(files.clone(), &|_| None, origin(pins));
    assert!(format!("{:#}", shape(&[]).err().unwrap()).contains("--pin core@VERSION"));
    assert!(shape(&["core==1"]).is_err());
    assert_eq!(manifest(&shape(&["core@1.2.0"]).unwrap().files)["dependencies"]["core"], "1.2.0");
}
