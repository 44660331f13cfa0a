//! How a Node pack is built, and how it and its tests are started.

use std::path::{Path, PathBuf};

use toolmend_core::fault::Fault;
use toolmend_core::process::Command;
use toolmend_core::tree::{File, FileMode, Tree};

use super::manifest::Manifest;
use super::{CONVENTIONS, runner};
use crate::interpreted::suite::{self, Runner};
use crate::interpreted::{self, APP, Interpreter};
use crate::{Built, DataCopy, Launch, Purpose, SuitePlan, Target};

pub const START_UP: [&str; 2] = [include_str!("boot/start.mjs"), include_str!("boot/wire.mjs")];

/// `--import` takes a URL, and a path may hold `#` or `%`.
const IMPORT_START_UP: &str = "--import=data:text/javascript,\
    import {pathToFileURL} from 'node:url'; await import(pathToFileURL(process.env.TOOLMEND_START))";

const USUAL_ENTRIES: [&str; 6] =
    ["index.js", "index.mjs", "server.js", "server.mjs", "dist/index.js", "build/index.js"];

/// A folder of links, since compilers and runners keep caches in `node_modules`.
const LINK_PACKAGES: &str = r#"
rm -rf node_modules && mkdir node_modules || exit 1
for package in "$TOOLMEND_PACKAGES"/* "$TOOLMEND_PACKAGES"/.bin; do
    [ ! -e "$package" ] || ln -s "$package" node_modules/
done
"#;

/// Its arguments are the sources, the output, the build's line, and the folders to leave out.
const COMPILE: &str = r#"
rm -rf "$2" && cp -R "$1" "$2" && cd "$2" || exit 1
line=$3
shift 3
rm -rf "$@"
{{link}}
sh -c "$line" >&2 || exit 1
rm -rf node_modules
"#;

fn manifest(target: &Target) -> Result<Manifest, Fault> {
    Manifest::at(&target.files, CONVENTIONS.manifest)
}

fn is_typescript(files: &Tree) -> bool {
    let is_source = |path: &String| {
        let endings = [".ts", ".mts", ".cts", ".tsx"];
        endings.iter().any(|end| path.ends_with(end) && !path.ends_with(&format!(".d{end}")))
            && !path.starts_with("cases/")
    };
    files.files.contains_key("tsconfig.json") && files.files.keys().any(is_source)
}

fn packages(target: &Target) -> PathBuf {
    interpreted::environment_folder(target, "").join("node_modules")
}

fn programs(target: &Target) -> Vec<PathBuf> {
    vec![packages(target).join(".bin"), Interpreter::of(target.unit).bin().to_owned()]
}

/// Where the files are that run: the build's output, or for JavaScript the sources.
fn runnable(target: &Target, purpose: Purpose) -> PathBuf {
    match (is_typescript(&target.files), purpose) {
        (true, Purpose::Serving) => target.site.cache.join("served"),
        (true, Purpose::Testing) => target.site.cache.join("tested"),
        (false, _) => target.site.sources.join(&target.unit.folder),
    }
}

/// JavaScript is only parsed, since a start would miss a mistake in a module that loads later.
pub fn build(target: &Target, purpose: Purpose) -> Result<Command, Fault> {
    let (manifest, sources) = (manifest(target)?, target.site.sources.join(&target.unit.folder));
    if !is_typescript(&target.files) {
        let check = ["--experimental-vm-modules", "--no-warnings", "--input-type=module", "-e"];
        return Ok((Command::new(Interpreter::of(target.unit).program).args(check))
            .args([include_str!("boot/check_syntax.mjs")])
            .args([format!("{}/{}", target.unit.folder, entry_of(target, &sources)?)])
            .cwd(&target.site.sources));
    }
    let left_out: &[&str] =
        if purpose == Purpose::Serving { &["cases", "tests"] } else { &["cases"] };
    let script = COMPILE.replace("{{link}}", LINK_PACKAGES);
    Ok((suite::shell(target, &script, &programs(target))
        .args([sources, runnable(target, purpose)]))
    .args([manifest.script("build").unwrap_or("tsc --sourceMap")])
    .args(left_out)
    .env("TOOLMEND_PACKAGES", packages(target)))
}

/// `exists` is asked about paths in the pack.
fn entry(
    manifest: &Manifest,
    wanted: Option<&str>,
    exists: impl Fn(&str) -> bool,
) -> Option<String> {
    let bins = manifest.bins();
    let candidates: Vec<String> = match wanted {
        Some(wanted) => {
            let bin = bins.iter().find(|(name, _)| name == wanted).map(|(_, file)| file.clone());
            bin.map_or_else(|| compiled_from(wanted), |file| vec![file])
        }
        None if bins.is_empty() => {
            manifest.text("main").into_iter().chain(USUAL_ENTRIES).map(String::from).collect()
        }
        None => Vec::from_iter(interpreted::sole_choice(&bins, manifest.unscoped_name())),
    };
    let inside = candidates.iter().map(|path| path.trim_start_matches("./"));
    let mut inside = inside.filter(|path| !path.starts_with('/') && !path.contains(".."));
    inside.find(|path| exists(path)).map(String::from)
}

/// Where the compiler usually puts a TypeScript file. Any other file is itself.
fn compiled_from(path: &str) -> Vec<String> {
    let Some(stem) = path.trim_start_matches("./").strip_suffix(".ts") else {
        return vec![path.into()];
    };
    let stems = [stem, stem.trim_start_matches("src/")];
    let places = ["dist/", "build/", "lib/", "out/", ""].into_iter();
    places.flat_map(|place| stems.map(|stem| format!("{place}{stem}.js"))).collect()
}

fn entry_of(target: &Target, folder: &Path) -> Result<String, Fault> {
    let manifest = manifest(target)?;
    entry(&manifest, target.entry.as_deref(), |path| folder.join(path).is_file()).ok_or_else(|| {
        let problem = match &target.entry {
            Some(entry) => format!("the pack has no bin or file {entry:?}"),
            None => "it is not clear what starts this server, or that file is missing".to_owned(),
        };
        interpreted::unknown_entry(target, &problem, &manifest.bins())
    })
}

/// A `bin` may be a native program, or a script for another interpreter.
fn is_for_node(file: &File) -> bool {
    let first = file.bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let first = String::from_utf8_lossy(first);
    !first.contains('\0') && (!first.starts_with("#!") || first.contains("node"))
}

pub fn release(target: &Target) -> Result<Built, Fault> {
    let from = runnable(target, Purpose::Serving);
    let entry = entry_of(target, &from)?;
    let (files, mut written) = match is_typescript(&target.files) {
        true => (vec![(from, APP.to_owned())], Tree::default()),
        false => (Vec::new(), interpreted::app_files(target)),
    };
    written.write("boot/start.mjs", START_UP[0]);
    written.write("boot/wire.mjs", START_UP[1]);
    let link = packages(target).into_os_string().into_encoded_bytes().into();
    written.files.insert(format!("{APP}/node_modules"), File { bytes: link, mode: FileMode::Link });

    let (mut program, mut args) = (
        Interpreter::of(target.unit).program,
        vec![IMPORT_START_UP.into(), format!("{{copy}}/{entry}")],
    );
    if let Some(file) =
        written.files.get_mut(&format!("{APP}/{entry}")).filter(|file| !is_for_node(file))
    {
        (file.mode, program, args) =
            (FileMode::Executable, Path::new(APP).join(&entry), Vec::new());
    }
    let variables = [
        ("TOOLMEND_START", "{release}/boot/start.mjs"),
        ("TOOLMEND_COPY", "{copy}"),
        ("TOOLMEND_FOLDER", &target.unit.folder),
    ];
    let code = [".js", ".mjs", ".cjs", "package.json", "node_modules", &entry].map(String::from);
    let launch = Launch {
        program,
        args,
        read: [vec![interpreted::environment_folder(target, "")], target.unit.needs.clone()]
            .concat(),
        env: variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
        path: programs(target),
        copy: Some(DataCopy { folder: APP.into(), code: code.into(), is_run: true }),
    };
    Ok(Built { files, written, launch })
}

pub fn tests(target: &Target) -> Result<Option<SuitePlan>, Fault> {
    let runner = match &target.test {
        Some(words) => Runner::Other(words.clone()),
        None if runner::has_tests(&target.files) => runner::of(&manifest(target)?),
        None => return Ok(None),
    };
    let (from, prepare) =
        (runnable(target, Purpose::Testing), [LINK_PACKAGES, runner::NODE_TEST].concat());
    let mut plan = suite::plan(target, &from, &prepare, runner, &programs(target));
    plan.command = plan.command.env("TOOLMEND_PACKAGES", packages(target));
    Ok(Some(plan))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entry_is_the_named_one_or_the_only_one() {
        let two = r#"{"name": "@s/p", "bin": {"x": "./x.js", "y": "y.js"}}"#;
        for (manifest, wanted, expected) in [
            (r#"{"bin": "./x.js", "main": "y.js"}"#, None, Some("x.js")),
            (r#"{"name": "@s/p", "bin": {"x": "x.js", "p": "y.js"}}"#, None, Some("y.js")),
            (r#"{"main": "absent.js"}"#, None, Some("dist/index.js")),
            (r#"{"bin": "../x.js"}"#, None, None),
            (two, None, None),
            (two, Some("y"), Some("y.js")),
            (two, Some("src/index.ts"), Some("dist/index.js")),
            (two, Some("z"), None),
        ] {
            let exists = |path: &str| ["x.js", "y.js", "../x.js", "dist/index.js"].contains(&path);
            let found = entry(&Manifest::read(manifest).unwrap(), wanted, exists);
            assert_eq!(found.as_deref(), expected, "{manifest}");
        }
    }
}
