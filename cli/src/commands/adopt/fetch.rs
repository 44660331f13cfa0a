//! Fetches a server while a person waits.

use anyhow::Result;
use toolmend_languages::registry::Fetched;
pub use toolmend_languages::registry::Wanted;
use toolmend_runtime::Toolbox;

use super::step::Step;

pub async fn fetch(toolbox: &Toolbox, wanted: &Wanted) -> Result<Fetched> {
    let _step = Step::begin(&format!("Fetching {}", wanted.source));
    toolmend_fixer::fetch::fetch(toolbox, wanted).await
}
