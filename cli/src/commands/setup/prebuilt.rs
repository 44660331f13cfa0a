//! The packs that an archive or a wheel ships with the binary.

use anyhow::Result;
use toolmend_runtime::build::Prebuilt;

use super::sources;

/// From the binary's folder: in an archive, and in an installed wheel.
const PLACES: [&str; 2] = [".", "../share/toolmend"];

pub fn find() -> Result<Option<Prebuilt>> {
    // A link on PATH leads back to where it was unpacked or installed, unless that is gone.
    let Ok(binary) = std::env::current_exe().and_then(|binary| binary.canonicalize()) else {
        return Ok(None);
    };
    let places = PLACES.map(|place| binary.with_file_name(place));
    let Some(archive) = places.into_iter().find(|place| place.join("releases").is_dir()) else {
        return Ok(None);
    };
    let mut shipped = sources::all_packs();
    shipped.retain(|pack| archive.join("releases").join(pack).is_dir());
    if shipped.is_empty() {
        return Ok(None);
    }
    Ok(Some(Prebuilt { folder: archive, built_from: sources::toolbox(&shipped)? }))
}
