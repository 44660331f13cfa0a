//! Keeps `.toolmend/` bounded.

use std::time::Duration;

use anyhow::Result;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::Workshop;
use toolmend_runtime::disk::{self, FileLock};

const KEPT_TRANSCRIPTS: usize = 200;

/// Above this, a build cache is cheaper to make again than to keep.
const MAX_CACHE_BYTES: u64 = 12 << 30;
const MEASURING_INTERVAL: Duration = Duration::from_secs(86_400);

/// Returns false, having done nothing, while a repair or a build may be using the files.
pub fn tidy(toolbox: &Toolbox) -> Result<bool> {
    let repair = FileLock::try_acquire(&toolbox.data(crate::repairs::LOCK))?;
    let (Some(_repair), Some(workshop), false) =
        (repair, Workshop::try_enter(toolbox)?, toolbox.landing_path().exists())
    else {
        return Ok(false);
    };
    workshop.prune()?;
    disk::keep_newest(&toolbox.data("transcripts"), KEPT_TRANSCRIPTS)?;
    disk::remove(&toolbox.data("checkout/src"))?;

    let measured = toolbox.data("build/measured");
    let age = measured
        .metadata()
        .and_then(|found| found.modified())
        .ok()
        .and_then(|time| time.elapsed().ok());
    if age.is_none_or(|age| age > MEASURING_INTERVAL) {
        let caches = ["build/target", "checkout/target"].map(|path| toolbox.data(path));
        caches
            .iter()
            .filter(|cache| disk::size(cache) > MAX_CACHE_BYTES)
            .try_for_each(|cache| disk::remove(cache))?;
        disk::write_atomically(&measured, b"", 0o644)?;
    }
    Ok(true)
}
