//! Judges the calls near a reported one. They have no right answers, so only a new crash counts.

use toolmend_core::receipt::Receipt;
use toolmend_core::refusal::Refusal;

use super::calls::Replies;

pub fn judge(seen: &[Replies], receipt: &mut Receipt) -> Result<(), Refusal> {
    if let Some(crash) = seen.iter().find(|replies| replies.crashes_anew()) {
        return Err(Refusal::NearbyCallCrashes(crash.wrong()));
    }
    let changed = seen.iter().filter(|replies| !replies.after[0].agrees_with(&replies.before[0]));
    receipt.nearby_calls += seen.len();
    receipt.nearby_changes.extend(changed.map(|Replies { case, before, after }| {
        format!("{case}: before, it {}; now it {}", before[0].in_words(300), after[0].in_words(300))
    }));
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::calls::tests::replies;
    use super::*;

    #[test]
    fn only_a_crash_that_is_new_and_steady_refuses() {
        for (story, changes) in [
            ("1 > 1", Some(0)),
            ("1 > 2", Some(1)),
            ("! > !", Some(0)),
            ("1 1 > ! 1", Some(1)),
            ("1 ! > ! !", Some(1)),
            ("1 2 > ! !", None),
            ("? ? > ! !", None),
        ] {
            let mut receipt = Receipt::default();
            let judged = judge(&[replies(json!({"tool": "t"}), story)], &mut receipt);
            assert_eq!(judged.ok().map(|()| receipt.nearby_changes.len()), changes, "{story}");
        }
    }
}
