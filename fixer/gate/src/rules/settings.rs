//! What the settings leave to a person.

use std::collections::BTreeSet;

use toolmend_core::hold::Hold;
use toolmend_languages::pack;
use toolmend_runtime::build::ResolvedTree;
use toolmend_runtime::settings::{Deploy, Settings};

pub fn holds(settings: &Settings, old: &ResolvedTree, changed: &[String]) -> Vec<Hold> {
    let edited = changed.iter().filter_map(|path| pack::name_at(path)).collect();
    for_packs(settings, edited, old.affected(changed).filter_map(|part| part.pack).collect())
}

fn for_packs(settings: &Settings, edited: BTreeSet<&str>, affected: Vec<&str>) -> Vec<Hold> {
    let (enabled, disabled): (Vec<_>, Vec<_>) =
        edited.into_iter().partition(|p| settings.is_enabled(p));
    let mut holds: Vec<_> =
        disabled.iter().map(|&pack| Hold::DisabledPack { pack: pack.into() }).collect();
    if settings.deploy == Deploy::Review {
        holds.push(Hold::DeployReview { pack: None });
        return holds;
    }
    let mut served = affected.into_iter().filter(|pack| settings.is_enabled(pack)).chain(enabled);
    let careful = served.find(|pack| settings.pack(pack).deploy == Some(Deploy::Review));
    holds.extend(careful.map(|pack| Hold::DeployReview { pack: Some(pack.into()) }));
    holds
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn review_and_an_edit_to_a_disabled_pack_hold_a_fix() {
        let review =
            |pack: Option<&str>| vec![Hold::DeployReview { pack: pack.map(str::to_owned) }];
        let off = |pack: &str| json!({"packs": {pack: {"enabled": false, "deploy": "review"}}});
        for (settings, expected) in [
            (json!({}), vec![]),
            (json!({"deploy": "review"}), review(None)),
            (json!({"packs": {"edited": {"deploy": "review"}}}), review(Some("edited"))),
            (json!({"packs": {"affected": {"deploy": "review"}}}), review(Some("affected"))),
            (json!({"packs": {"other": {"deploy": "review"}}}), vec![]),
            (off("edited"), vec![Hold::DisabledPack { pack: "edited".into() }]),
            (off("affected"), vec![]),
        ] {
            let parsed = serde_json::from_value(settings.clone()).unwrap();
            assert_eq!(
                for_packs(&parsed, ["edited"].into(), vec!["affected"]),
                expected,
                "{settings}"
            );
        }
    }
}
