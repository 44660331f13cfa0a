//! What a served pack can reach, and which of the user's paths a call names.

use std::path::{Path, PathBuf};

use anyhow::Result;
use toolmend_core::case::{Case, WORKSPACE, name_workspace};
use toolmend_core::digest;
use toolmend_core::request::Grants;
use toolmend_core::sighting::Originals;
use toolmend_sandbox::{Policy, Rules, SandboxMode};

use crate::Toolbox;
use crate::settings::Settings;

/// Longer texts are content, and no path.
const MAX_PATH_BYTES: usize = 4096;

/// A larger file is known by its size and time.
const MAX_HASHED_BYTES: u64 = 16 << 20;
const MAX_HASHED_FILES: usize = 20;

/// A pack with its own `"sandbox": "off"` needs none, and is taken to have the workspace.
pub fn grants(toolbox: &Toolbox, pack: &str) -> Grants {
    grants_in(&toolbox.config().settings, pack)
}

pub fn grants_in(settings: &Settings, pack: &str) -> Grants {
    let Some(settings) = settings.packs.get(pack) else { return Grants::default() };
    let mut grants = settings.grants();
    grants.write.extend((settings.sandbox == Some(SandboxMode::Off)).then(|| WORKSPACE.into()));
    grants
}

pub fn rules(toolbox: &Toolbox, pack: &str) -> Result<Rules> {
    let grants = grants(toolbox, pack);
    Policy { grants, ..Policy::default() }.resolve(&toolbox.surroundings(), false)
}

/// What a text would name if it were a path.
pub fn as_path(text: &str, workspace: &Path) -> Option<PathBuf> {
    let text = text.trim_start_matches("file://").replace(WORKSPACE, workspace.to_str()?);
    (!text.is_empty() && text.len() <= MAX_PATH_BYTES).then(|| workspace.join(text))
}

/// The files and folders that a call's arguments name.
pub fn named_paths(case: &Case, workspace: &Path) -> Vec<PathBuf> {
    let paths = case.argument_texts().into_iter().filter_map(|text| as_path(&text, workspace));
    paths.filter_map(|path| path.canonicalize().ok()).collect()
}

/// Whether they name more than the workspace itself.
pub fn names_files(case: &Case, workspace: &Path) -> bool {
    named_paths(case, workspace).iter().any(|path| path != workspace)
}

/// Whether a call with an `after` check names none of the workspace's files, and so may well mean
/// an empty one.
pub fn needs_new_workspace(case: &Case, workspace: &Path) -> bool {
    case.after.is_some() && !names_files(case, workspace)
}

/// Changes when a file that a call names does, unless a replay has its original.
pub fn hash_of_files(case: &Case, workspace: &Path, originals: &Originals) -> String {
    let hash = |path: PathBuf| {
        let found =
            path.metadata().ok().filter(|found| found.is_file() && !path.starts_with("/proc"))?;
        Some(match found.len() > MAX_HASHED_BYTES {
            true => format!("{} {:?}", found.len(), found.modified().ok()),
            false => digest([std::fs::read(path).ok()?]),
        })
    };
    let mut paths = named_paths(case, workspace);
    paths.retain(|path| !originals.contains_key(&*path.to_string_lossy()));
    digest(paths.into_iter().filter_map(hash).take(MAX_HASHED_FILES))
}

/// Writes `{workspace}` for that path in a text, also where the call reaches it through a link.
pub fn naming(case: &Case, workspace: &Path) -> impl Fn(&str) -> String + use<> {
    let mut spellings = vec![workspace.to_string_lossy().into_owned()];
    for text in
        case.argument_texts().iter().filter(|it| it.starts_with('/') && it.len() <= MAX_PATH_BYTES)
    {
        let leads_there =
            |folder: &&Path| folder.canonicalize().is_ok_and(|real| real == workspace);
        let link = Path::new(text).ancestors().filter(leads_there).last();
        spellings
            .extend(link.map(|folder| folder.to_string_lossy().trim_end_matches('/').to_owned()));
    }
    move |text| spellings.iter().fold(text.to_owned(), |text, path| name_workspace(&text, path))
}

/// What holds a reporter's own data: their workspace, each granted folder that their call names,
/// and each that the pack is started on and may write.
pub fn private_folders(
    toolbox: &Toolbox,
    pack: &str,
    case: &Case,
    workspace: &Path,
) -> Vec<PathBuf> {
    let (settings, around) = (toolbox.config().settings.pack(pack), toolbox.surroundings());
    let named = named_paths(case, workspace);
    let holds_named = |folder: &PathBuf| named.iter().any(|path| path.starts_with(folder));
    let is_argument = |folder: &PathBuf| settings.args.iter().any(|word| Path::new(word) == folder);
    let folders = |grants: &[String]| -> Vec<PathBuf> {
        let fixed = grants.iter().filter(|grant| grant.starts_with(['/', '~']));
        fixed.filter_map(|grant| around.expand(grant)).filter(|path| path.is_dir()).collect()
    };
    let read = folders(&settings.read).into_iter().filter(holds_named);
    let written =
        folders(&settings.write).into_iter().filter(|it| holds_named(it) || is_argument(it));
    read.chain(written)
        .chain([workspace.to_owned()])
        .filter(|path| path != toolbox.root())
        .collect()
}
