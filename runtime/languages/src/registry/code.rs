//! What a server's code shows without being run.

use toolmend_core::tree::Tree;

use super::Unrepairable;
use super::files::is_test;

const ENDINGS: [&str; 8] = [".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".tsx"];

/// A server's own code names its SDK or speaks the protocol, unless it only starts another's.
const SPEAKS_MCP: [&str; 7] = [
    "@modelcontextprotocol/",
    "fastmcp",
    "from mcp",
    "import mcp",
    "tools/list",
    "inputSchema",
    "ool(",
];
const LARGEST_SHIM: usize = 20_000;

/// ELF, and Mach-O for one or several processors.
const NATIVE_STARTS: [&[u8]; 3] = [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];

/// Packages that open no connection and none of the user's files unless the server's code does.
const SELF_CONTAINED: &str = "mcp fastmcp pydantic pydantic-settings anyio click typer rich \
    tzdata tzlocal pytz python-dateutil pyyaml typing-extensions python-dotenv jsonschema \
    @modelcontextprotocol/sdk @modelcontextprotocol/server zod zod-to-json-schema ajv chalk \
    commander yargs dotenv uuid yaml js-yaml diff minimatch glob";

/// The standard libraries' ways to start a program, which may then do anything.
const STARTS_PROGRAMS: [&str; 4] = ["subprocess", "child_process", "os.system", "os.exec"];

const CONNECTS: &str = "socket urllib urllib3 httpx httpx2 requests aiohttp smtplib imaplib ftplib \
    xmlrpc open_connection connect_tcp HTTPConnection HTTPSConnection as_proxy \
    fetch WebSocket createConnection";
const CONNECTING_MODULES: [&str; 8] =
    ["http", "https", "http2", "net", "tls", "dgram", "dns", "undici"];

const OPENS_FILES: &str = "open pathlib shutil glob listdir scandir walk sqlite3 fs";

const PATH_NAMES: [&str; 9] =
    ["path", "file", "filename", "dir", "directory", "folder", "uri", "source", "repo"];

/// What a server seems to use. In doubt it does, since a missing grant breaks its calls.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Needs {
    pub network: bool,
    pub files: bool,
    /// Whether it has a field or a parameter that is named like a path.
    pub takes_paths: bool,
    /// Whether it asks for its current folder.
    pub current_folder: bool,
}

impl Needs {
    pub(super) fn of(files: &Tree, dependencies: &[String], is_opaque: bool) -> Self {
        let mentions = |marks: &[&str]| {
            code(files).any(|(_, text)| marks.iter().any(|mark| text.contains(mark)))
        };
        let names = |wanted: &str| {
            let wanted: Vec<_> = wanted.split_whitespace().collect();
            let is_break = |c: char| !c.is_alphanumeric() && c != '_';
            code(files).flat_map(|(_, text)| text.split(is_break)).any(|w| wanted.contains(&w))
        };
        let imports = |module: &&str| {
            let quoted = code(files).flat_map(|(_, text)| text.split(['"', '\'']));
            quoted.map(|text| text.trim_start_matches("node:")).any(|text| text == *module)
        };
        let mut lines = code(files).flat_map(|(_, text)| text.lines());
        let connects = lines.any(|line| CONNECTS.split_whitespace().any(|name| uses(line, name)));
        let is_known = |name: &String| SELF_CONTAINED.split_whitespace().any(|known| known == name);
        let unknown = is_opaque || !dependencies.iter().all(is_known) || mentions(&STARTS_PROGRAMS);
        Self {
            network: unknown || connects || CONNECTING_MODULES.iter().any(imports),
            files: unknown || names(OPENS_FILES),
            takes_paths: is_opaque || code(files).any(|(_, text)| has_path_field(text)),
            current_folder: names("cwd getcwd"),
        }
    }
}

/// Whether a line imports, calls or looks into a name, which may be an English word too.
fn uses(line: &str, name: &str) -> bool {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let is_import = ["import ", "from "].iter().any(|start| line.trim_start().starts_with(start));
    line.match_indices(name).any(|(at, _)| {
        let (before, after) = (&line[..at], &line[at + name.len()..]);
        let is_used = is_import
            || before.ends_with('.')
            || after.starts_with('(')
            || after.strip_prefix('.').is_some_and(|rest| rest.starts_with(is_in_name));
        is_used && !before.ends_with(is_in_name) && !after.starts_with(is_in_name)
    })
}

/// As in `repo_path: str`, `"file": {` or `outputDir?: string`.
fn has_path_field(code: &str) -> bool {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    code.match_indices(':').any(|(at, _)| {
        let before = code[..at].trim_end_matches(['"', '\'', '?']);
        let (lead, name) = before.split_at(before.trim_end_matches(is_in_name).len());
        let name = name.trim_end_matches('s').to_ascii_lowercase();
        // After a word, it ends a sentence or a statement.
        !lead.trim_end_matches(' ').ends_with(is_in_name)
            && PATH_NAMES.iter().any(|ending| name.ends_with(ending))
    })
}

fn code(files: &Tree) -> impl Iterator<Item = (&String, &str)> {
    let is_code = |path: &&String| ENDINGS.iter().any(|end| path.ends_with(end)) && !is_test(path);
    let is_script = |path: &&String| files.files[*path].bytes.starts_with(b"#!/usr/bin/env node");
    let paths = files.files.keys().filter(move |path| is_code(path) || is_script(path));
    paths.filter_map(|path| Some((path, files.text(path)?)))
}

pub(super) fn has_native_code(files: &Tree) -> bool {
    files.files.values().any(|file| NATIVE_STARTS.iter().any(|start| file.bytes.starts_with(start)))
}

/// Why no fix could sensibly edit this server.
pub(super) fn obstacle(files: &Tree) -> Option<Unrepairable> {
    let speaks = |text: &str| SPEAKS_MCP.iter().any(|mark| text.contains(mark));
    // Minified code elsewhere, such as a web page's, is not the server.
    let server: Vec<_> = code(files).filter(|(_, text)| speaks(text)).collect();
    if !server.is_empty() {
        let is_python = server.iter().any(|(path, _)| path.ends_with(".py"));
        let is_dense =
            |line: &&str| line.len() > 1000 && line.matches('(').count() > line.len() / 100;
        let dense = server.iter().flat_map(|(_, text)| text.lines()).filter(is_dense);
        let whole: usize = server.iter().map(|(_, text)| text.len()).sum();
        let is_minified = !is_python && dense.map(str::len).sum::<usize>() > whole / 2;
        return is_minified.then_some(Unrepairable::Minified);
    }
    if has_native_code(files) {
        return Some(Unrepairable::Native);
    }
    let size: usize = code(files).map(|(_, text)| text.len()).sum();
    (size < LARGEST_SHIM).then_some(Unrepairable::Shim)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_that_no_fix_could_edit_is_told_from_ordinary_code() {
        let ordinary = "import { Server } from '@modelcontextprotocol/sdk';\nserve();\n";
        let minified = format!("x('tools/list');{}", "a=b(c,d);".repeat(500));
        let wordy = format!("{ordinary}const help = '{}';\n", "Some words. ".repeat(500));
        for (files, expected) in [
            (vec![("index.js", ordinary)], None),
            (vec![("index.js", &wordy)], None),
            (vec![("index.js", ordinary), ("page.js", &"a=b(c,d);".repeat(500))], None),
            (vec![("index.js", &minified)], Some(Unrepairable::Minified)),
            (vec![("cli.js", "require('other/cli');")], Some(Unrepairable::Shim)),
            (vec![("cli.js", "run('./it');"), ("it", "\x7fELF")], Some(Unrepairable::Native)),
        ] {
            assert_eq!(obstacle(&Tree::from_iter(files)), expected);
        }
    }

    #[test]
    fn a_field_for_a_path_is_told_from_prose_about_one() {
        let fields = ["def a(repo_path: str)", "{\"files\": {}}", "  outputDir?: string"];
        assert!(fields.into_iter().all(has_path_field));
        assert!(
            !["log('No such file: ')", "with open(a) as file:"].into_iter().any(has_path_field)
        );
    }

    #[test]
    fn a_server_needs_what_its_code_or_an_unknown_dependency_may_use() {
        for (code, dependency, network, files) in [
            ("from datetime import datetime", "tzlocal", false, false),
            ("# Handle requests. Then fetch rows", "mcp", false, false),
            ("await fetch(url)", "zod", true, false),
            ("import urllib.request", "mcp", true, false),
            ("import { get } from 'node:https'", "zod", true, false),
            ("import fs from 'fs/promises'", "zod", false, true),
            ("import subprocess", "mcp", true, true),
            ("import slack_sdk", "slack-sdk", true, true),
        ] {
            let needs = Needs::of(&Tree::from_iter([("a.js", code)]), &[dependency.into()], false);
            assert_eq!((needs.network, needs.files), (network, files), "{code}");
        }
    }
}
