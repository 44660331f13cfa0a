//! Writes the grants that a person approved into `settings.local.json`, keeping its comments, and
//! takes them out again when their fix is rolled back.

use anyhow::Result;
use jsonc_parser::cst::CstObject;
use toolmend_runtime::Toolbox;
use toolmend_runtime::settings::INHERITED;
use toolmend_runtime::settings::local::{self, set};
use toolmend_runtime::team::{Following, GrantsByPack};

/// With `follow`, a rollback may come from any machine, so each knows what it has granted.
pub fn note_for(toolbox: &Toolbox, uuid: &str, granted: &GrantsByPack) -> Result<()> {
    if granted.is_empty() || !toolbox.config().settings.follow {
        return Ok(());
    }
    Following::change(toolbox, |it| drop(it.granted.insert(uuid.to_owned(), granted.clone())))
}

pub fn change(toolbox: &Toolbox, grant: &GrantsByPack, revoke: &GrantsByPack) -> Result<()> {
    if grant.is_empty() && revoke.is_empty() {
        return Ok(());
    }
    local::edit(toolbox, |settings| {
        change_in(&settings.object_value_or_set("packs"), grant, revoke)
    })
}

fn change_in(packs: &CstObject, grant: &GrantsByPack, revoke: &GrantsByPack) {
    let changes =
        grant.iter().map(|change| (change, true)).chain(revoke.iter().map(|c| (c, false)));
    for ((name, changed), is_granted) in changes {
        let pack = packs.object_value_or_set(name);
        for (key, entries) in
            [("read", &changed.read), ("write", &changed.write), ("env", &changed.env)]
        {
            if !entries.is_empty() {
                let mut all = own_list(&pack, key).unwrap_or(vec![INHERITED.to_owned()]);
                all.retain(|grant| !entries.contains(grant));
                all.extend(entries.iter().filter(|_| is_granted).cloned());
                set(&pack, key, all.into());
            }
        }
        for (key, is_changed) in [("network", changed.network), ("sockets", changed.sockets)] {
            if is_changed {
                set(&pack, key, is_granted.into());
            }
        }
    }
}

fn own_list(pack: &CstObject, key: &str) -> Option<Vec<String>> {
    serde_json::from_value(pack.get(key)?.to_serde_value()?).ok()
}
