//! The packs that a release archive ships beside the binary.

use anyhow::Result;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::BuildDir;

use super::sources;

/// Makes live those that match the toolbox's sources, and returns their names.
pub async fn take(toolbox: &Toolbox) -> Result<Vec<String>> {
    // A link on PATH leads back to the unpacked archive.
    let mut archive = std::env::current_exe()?.canonicalize()?;
    archive.pop();
    let mut shipped = sources::all_packs();
    shipped.retain(|pack| archive.join("releases").join(pack).is_dir());
    if shipped.is_empty() {
        return Ok(Vec::new());
    }
    BuildDir::enter(toolbox).await?.take_prebuilt(&archive, &sources::toolbox(&shipped)?)
}
