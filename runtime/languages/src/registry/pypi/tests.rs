use toml::Table;

use super::*;
use crate::registry::Wanted;

const CODE: &str = "from mcp import server\r\n";

const METADATA: &str = "Name: notes\nVersion: 1.0\nRequires-Python: >=3.8,<4\n\
    Project-URL: Source, https://git.example/notes\nRequires-Dist: mcp[cli] (>=1.6)\n\
    Requires-Dist: lxml; os_name == 'posix' and extra == 'html'\n\nRequires-Dist: prose";

fn origin(source: &str, pins: &[&str]) -> Origin {
    let pins = pins.iter().map(|pin| pin.to_string()).collect();
    Origin::new(&Wanted { pins, ..Wanted::parse(source).unwrap() })
}

fn release(module: &str, source: &[(&str, &str)], origin: Origin) -> Fetched {
    let printed = "[[packages]]\nname = 'notes'\nversion = '1.0'\n\
                   wheels = [{ url = 'u', upload-time = 2025-04-25T08:27:27Z }]";
    let wheel = Tree::from_iter([
        ("notes/__init__.py", module),
        ("notes/_version.py", ""),
        ("bin/notes", ""),
        ("notes-1.0.dist-info/METADATA", METADATA),
        ("notes-1.0.dist-info/licenses/LICENSE", ""),
        ("notes-1.0.dist-info/entry_points.txt", "[console_scripts]\nnotes = notes:main\n"),
    ]);
    let source = Some(Tree::from_iter(source.iter().copied()));
    Published::read(printed).unwrap().shape(Some(wheel), source, origin).unwrap()
}

fn checkout(files: &[(&str, &str)]) -> Result<Fetched> {
    shape(Tree::from_iter(files.iter().copied()), None, origin("./notes", &[]))
}

fn manifest(fetched: &Fetched) -> Table {
    toml::from_str(fetched.files.text(MANIFEST).unwrap()).unwrap()
}

fn paths(fetched: &Fetched) -> String {
    fetched.files.files.keys().map(String::as_str).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_source_archive_is_kept_with_the_pins_and_without_its_own_index_or_lock() {
    let own = "[project]\nname = 'notes'\ndynamic = ['version']\ndependencies = ['MCP[cli]<1']\n\
               [tool.uv]\ndev-dependencies = ['pytest']\n[[tool.uv.index]]\nurl = 'elsewhere'\n";
    let source =
        [(MANIFEST, own), ("src/notes/__init__.py", CODE), ("tests/a.py", ""), ("uv.lock", "")];
    let fetched = release(CODE, &source, origin("pypi:notes", &["mcp==1.30.0", "anyio<5"]));
    assert_eq!(
        paths(&fetched),
        ".gitignore pyproject.toml src/notes/__init__.py src/notes/_version.py tests/a.py"
    );
    let dated = fetched.as_of_release().unwrap();
    let expected = toml::toml! {
        [project]
        name = "notes"
        version = "1.0"
        requires-python = ">=3.10,<4"
        dependencies = ["mcp[cli]==1.30.0"]
        optional-dependencies = { html = ["lxml; os_name == 'posix'"] }
        scripts = { notes = "notes:main" }
        [tool.uv]
        dev-dependencies = ["pytest"]
        constraint-dependencies = ["mcp==1.30.0", "anyio<5"]
        exclude-newer = "2025-04-25T23:59:59Z"
    };
    assert_eq!(manifest(&dated), expected);
    assert!(!dated.plainer().unwrap().files.text(MANIFEST).unwrap().contains("pytest"));
    assert_eq!(dated.origin.repository.as_deref(), Some("https://git.example/notes"));
}

#[test]
fn the_wheel_is_taken_when_the_archive_holds_other_code() {
    let fetched = release(CODE, &[("notes/__init__.py", "other")], origin("pypi:notes[html]", &[]));
    assert_eq!(
        paths(&fetched),
        ".gitignore LICENSE notes/__init__.py notes/_version.py pyproject.toml"
    );
    assert_eq!(fetched.files.text("notes/__init__.py"), Some(CODE));
    assert_eq!(dependencies(&fetched.files), ["mcp", "lxml"]);
    assert_eq!(fetched.origin.form, Form::Installed);
}

#[test]
fn native_code_is_depended_on_and_not_copied() {
    let fetched = release("\x7fELF", &[], origin("pypi:notes", &[]));
    assert_eq!(paths(&fetched), ".gitignore LICENSE pyproject.toml");
    assert_eq!(manifest(&fetched)["project"]["dependencies"][0].as_str(), Some("notes==1.0"));
    assert_eq!(fetched.origin.unrepairable, Some(Unrepairable::Native));
}

#[test]
fn dependencies_are_found_wherever_they_are_data() {
    let poetry = "[tool.poetry.dependencies]\npython = '^3.11'\n\
                  mcp = { version = '^1.6', extras = ['cli'] }\nx = { version = '1', optional = true }";
    let dynamic = "[project]\nname = 'a'\ndynamic = ['dependencies']\n\
                   [tool.setuptools.dynamic]\ndependencies = { file = ['in/a.txt'] }";
    let listed = "# Ours\n--index-url https://elsewhere\nmcp[cli]>=1.6,<2 \\\n  --hash=sha256:0\n";
    for files in [
        &[(MANIFEST, poetry)][..],
        &[(MANIFEST, dynamic), ("in/a.txt", "-r b.txt"), ("in/b.txt", listed)],
        &[("setup.cfg", "[options]\ninstall_requires =\n    mcp[cli]>=1.6,<2  # why\n")],
        &[("setup.py", "setup()"), ("requirements.txt", listed)],
    ] {
        let project = &manifest(&checkout(files).unwrap())["project"];
        assert_eq!(project["dependencies"], vec!["mcp[cli]>=1.6,<2"].into(), "{files:?}");
    }
}

#[test]
fn dependencies_that_only_code_could_tell_are_refused() {
    for (files, message) in [
        (("setup.py", "setup(install_requires=find())"), "runs no stranger's build"),
        ((MANIFEST, "[project]\ndynamic = ['dependencies']"), "runs no stranger's build"),
        ((MANIFEST, "[tool.poetry.dependencies]\ncore = { path = '..' }"), "core from no index"),
        (("requirements.txt", "-r requirements.txt"), "includes itself"),
    ] {
        let error = checkout(&[files]).err().unwrap().to_string();
        assert!(error.contains(message), "{error}");
    }
}
