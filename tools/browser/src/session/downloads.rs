//! Chromium saves a download under its id. Once it is whole, it gets a name that is free.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use library::Value;

use super::state::State;
use crate::strings::text;

pub(super) fn begin(state: &mut State, params: &Value) {
    let suggested = Path::new(text(&params["suggestedFilename"])).file_name();
    let name = suggested.map_or("download".into(), |name| name.to_string_lossy());
    state.downloads.insert(text(&params["guid"]).to_owned(), name.into_owned());
}

pub(super) fn advance(state: &mut State, params: &Value) {
    if params["state"] == "inProgress" {
        return;
    }
    let Some((id, name)) = state.downloads.remove_entry(text(&params["guid"])) else { return };
    if params["state"] != "completed" {
        return state.note(format!("The download of {name:?} failed."));
    }
    let saved = state.download_folder.join(id);
    let path = rename(&saved, &name).unwrap_or(saved);
    let bytes = params["receivedBytes"].as_f64().unwrap_or_default();
    state.note(format!("Downloaded {} ({bytes} bytes).", path.display()));
}

fn rename(saved: &Path, name: &str) -> io::Result<PathBuf> {
    let mut path = saved.with_file_name(name);
    for copy in 2.. {
        match File::create_new(&path) {
            Ok(_) => break,
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            Err(_) => path.set_file_name(format!("{copy}-{name}")),
        }
    }
    fs::rename(saved, &path).map(|()| path)
}
