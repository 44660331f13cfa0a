//! The packs that a release archive ships beside the binary.

use anyhow::Result;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::Workshop;

use super::sources;

/// Makes live those that match the toolbox's sources, and returns their names.
pub async fn adopt(toolbox: &Toolbox) -> Result<Vec<String>> {
    // A link on PATH leads back to the unpacked archive.
    let mut archive = std::env::current_exe()?.canonicalize()?;
    archive.pop();
    let mut shipped = sources::all_packs();
    shipped.retain(|pack| archive.join("releases").join(pack).is_dir());
    if shipped.is_empty() {
        return Ok(Vec::new());
    }
    Workshop::enter(toolbox).await?.adopt(&archive, sources::toolbox(&shipped)?)
}
