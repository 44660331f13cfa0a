//! The gate's rules. Each is a function of what was observed, and runs nothing.

pub mod boundary;
pub mod calls;
pub mod interface;
pub mod packages;
pub mod settings;
pub mod source;
mod special_cases;
pub mod tests;
mod text_files;

use toolmend_core::ItemKind;
use toolmend_core::hold::Hold;
use toolmend_core::receipt::Receipt;
use toolmend_core::refusal::Refusal;

pub fn require_evidence(kind: ItemKind, receipt: &mut Receipt) -> Result<(), Refusal> {
    match (receipt.evidence.is_empty(), kind) {
        (true, ItemKind::Improvement) => receipt.holds.push(Hold::UnprovenImprovement {}),
        (true, _) => return Err(Refusal::NoEvidence),
        (false, _) => {}
    }
    Ok(())
}
