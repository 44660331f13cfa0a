//! The packs that an archive or a wheel ships with the binary.

use anyhow::Result;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::BuildDir;

use super::sources;

/// From the binary's folder: in an archive, and in an installed wheel.
const PLACES: [&str; 2] = [".", "../share/toolmend"];

/// Makes live those that match the toolbox's sources, and returns their names.
pub async fn take(toolbox: &Toolbox) -> Result<Vec<String>> {
    // A link on PATH leads back to where it was unpacked or installed.
    let binary = std::env::current_exe()?.canonicalize()?;
    let places = PLACES.map(|place| binary.with_file_name(place));
    let Some(archive) = places.into_iter().find(|place| place.join("releases").is_dir()) else {
        return Ok(Vec::new());
    };
    let mut shipped = sources::all_packs();
    shipped.retain(|pack| archive.join("releases").join(pack).is_dir());
    if shipped.is_empty() {
        return Ok(Vec::new());
    }
    BuildDir::enter(toolbox).await?.take_prebuilt(&archive, &sources::toolbox(&shipped)?)
}
