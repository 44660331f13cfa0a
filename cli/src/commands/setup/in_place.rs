//! `init --in-place`.

use toolmend_languages::Languages;

pub async fn run(_: &std::path::Path, _: Vec<String>, _: Languages) -> anyhow::Result<bool> {
    anyhow::bail!("`init --in-place` is not available yet")
}
