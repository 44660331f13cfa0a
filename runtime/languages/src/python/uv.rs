//! The uv commands that find an interpreter, lock and install.

use std::fs;
use std::path::{Path, PathBuf};

use toolmend_core::fault::Fault;
use toolmend_core::process::{Command, Output};
use toolmend_core::text::shorten;

use super::manifest::Manifest;
use super::{CONVENTIONS, indexes};
use crate::interpreted::{self, Interpreter};
use crate::{Confined, Environment, Purpose, Requirement, Site, Target, Version};

const OLDEST: &str = "0.6.0";
const NO_BUILD: &str = "--no-build";

/// The starts of variables that would send uv elsewhere, or have it run packages' code.
const IGNORED_VARIABLES: [&str; 13] = [
    "CONDA_PREFIX",
    "PYTHON",
    "UV_COMPILE_BYTECODE",
    "UV_ENV_FILE",
    "UV_FROZEN",
    "UV_LINK_MODE",
    "UV_LOCKED",
    "UV_NO_BINARY",
    "UV_NO_BUILD",
    "UV_NO_DEV",
    "UV_PROJECT",
    "UV_WORKING_DIR",
    "VIRTUAL_ENV",
];

/// What a package that is being built may know, besides where the registry is.
const HARMLESS_VARIABLES: [&str; 6] =
    ["PATH", "NO_COLOR", "SSL_CERT_FILE", "SSL_CERT_DIR", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS"];

const DESCRIBE: &str = "import json, os, sys; print(json.dumps({\
    'program': os.path.realpath(sys._base_executable), 'version': '%d.%d' % sys.version_info[:2]}))";

pub fn command(site: &Site) -> Result<Command, Fault> {
    let program = interpreted::find_program(site.machine, "uv").ok_or_else(|| {
        Fault::setup(
            "uv is not on PATH, and Python packs are installed with it",
            "Install it from https://docs.astral.sh/uv/, or set PATH in .env",
        )
    })?;
    let mut command = interpreted::with_users_settings(site.machine, &program, &IGNORED_VARIABLES);
    if let Some(certificates) = site.machine.variable("PIP_CERT") {
        command.env.entry("SSL_CERT_FILE".into()).or_insert(certificates.into());
    }
    Ok(command)
}

pub fn requirement(site: &Site) -> Requirement {
    let uv = command(site);
    let version = uv.clone().ok().map(|uv| Version {
        command: uv.args(["--version"]),
        oldest: Some(OLDEST.into()),
        remedy_if_broken: "Install uv again",
        remedy_if_old: "Run `uv self update`",
    });
    Requirement { name: "uv", program: uv.map(|uv| uv.program), version }
}

/// uv downloads a Python if the machine has none that fits.
pub fn find_interpreter(site: &Site) -> Result<Command, Fault> {
    let manifest = Manifest::read(&fs::read_to_string(site.sources.join(CONVENTIONS.manifest))?);
    let manifest = manifest.map_err(Fault::unforeseen)?;
    // Anything but a range of versions could be the path of a program.
    let is_range = |text: &&str| {
        text.starts_with(['<', '>', '=', '~', '!'])
            && text.chars().all(|c| c.is_ascii_digit() || "<>=~!.,* ".contains(c))
    };
    let range = manifest.text("project.requires-python").filter(is_range);
    let versions = range.map_or(">=3.10".into(), |range| format!("{range},>=3.10"));
    let run = ["run", "--no-project", "--isolated", "--python", &versions];
    Ok(command(site)?.args(run).args(["python", "-I", "-c", DESCRIBE]).cwd(&site.sources))
}

/// A lock file that is up to date needs no network.
pub fn lock(site: &Site, python: &Interpreter) -> Result<Vec<Command>, Fault> {
    let update = command(site)?.args(["lock", NO_BUILD, "--python"]).args([&python.program]);
    let update = update.cwd(&site.sources);
    Ok(vec![update.clone().args(["--offline", "--locked"]), update])
}

pub fn environment(target: &Target, purpose: Purpose) -> Result<Environment, Fault> {
    let (folder, files) =
        (folder(target, purpose), interpreted::environment_files(&CONVENTIONS, target));
    let python = Interpreter::of(target.unit).program;
    let sync = ["sync", "--frozen", NO_BUILD, "--no-install-project", "--no-default-groups"];
    // uv would compile with the environment's own Python, which runs the packages' `.pth` files.
    let mut download = (command(&target.site)?.args(sync))
        .args(["--no-compile-bytecode", "--link-mode=copy", "--python"])
        .args([&python]);
    if purpose == Purpose::Testing {
        download = download.args(Manifest::at(&files, CONVENTIONS.manifest)?.test_options());
    }
    let compile = ["-I", "-S", "-m", "compileall", "-qq", "-x", "/tests?/", ".venv/lib"];
    let command = Command::new(python).args(compile).cwd(&folder);
    let finish = Some(Confined { command, read: target.unit.needs.clone() });
    Ok(Environment { download: download.cwd(&folder), folder, files, finish })
}

pub fn folder(target: &Target, purpose: Purpose) -> PathBuf {
    let variant = if purpose == Purpose::Testing { "tests" } else { "" };
    interpreted::environment_folder(target, variant)
}

/// For a package that is published only as source.
pub fn by_building(command: &Command, failed: &Output) -> Option<Confined> {
    let said = failed.stderr.split_whitespace().collect::<Vec<_>>().join(" ");
    if !said.contains(NO_BUILD) && !said.contains("no usable wheels") {
        return None;
    }
    let mut command = command.clone();
    command.args.retain(|argument| argument != NO_BUILD);
    let settings = indexes::settings_files(&command.env).into_iter();
    let settings: Vec<_> =
        settings.filter_map(|file| Manifest::read(&fs::read_to_string(file).ok()?).ok()).collect();
    let indexes = indexes::as_variables(&command.env, &settings);
    command.env.retain(|name, _| HARMLESS_VARIABLES.contains(&&**name));
    command.env.extend(indexes);
    let python = command.args.iter().skip_while(|argument| *argument != "--python").nth(1)?;
    let mut read = interpreted::installation(Path::new(python));
    read.push(command.program.canonicalize().ok()?);
    Some(Confined { command: command.args(["--no-config"]), read })
}

pub fn blame(failed: &Output) -> Fault {
    let says = |words: &[&str]| words.iter().any(|words| failed.stderr.contains(words));
    let problem = format!("uv {}: {}", failed.exit, shorten(failed.stderr.trim(), 2000));
    if says(&["Failed to fetch", "Request failed", "401 Unauthorized", "403 Forbidden"])
        && !says(&["cpython"])
    {
        Fault::machine(
            problem,
            "Check the network, and uv's settings for registries and certificates",
        )
    } else if says(&["No interpreter found", "No download found", "cpython"]) {
        Fault::setup(problem, "Install a Python that fits the pack's `requires-python`")
    } else if says(&["No solution found", "Failed to parse", "Failed to build"]) {
        Fault::patch(failed.stderr.trim())
    } else {
        Fault::unforeseen(problem)
    }
}
