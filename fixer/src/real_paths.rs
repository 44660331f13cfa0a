//! The gate names a pack's files as `tools/NAME/…`. People are shown where they really are.

use toolmend_core::hold::Hold;
use toolmend_core::receipt::{Proof, Receipt};
use toolmend_core::tree::Tree;
use toolmend_gate::GateMode;
use toolmend_runtime::Toolbox;
use toolmend_runtime::folders::Folders;

use crate::commits;

pub fn diff(toolbox: &Toolbox, before: &Tree, after: &Tree) -> String {
    let folders = toolbox.folders();
    commits::diff(&folders.real_tree(before), &folders.real_tree(after))
}

pub fn receipt(folders: &Folders, mut receipt: Receipt) -> Receipt {
    let in_evidence = receipt.evidence.iter_mut().filter_map(|proof| match proof {
        Proof::OwnCase { place } | Proof::OwnTest { suite: place, .. } => Some(place),
        _ => None,
    });
    for path in receipt.holds.iter_mut().filter_map(path_in).chain(in_evidence) {
        let real = folders.real(path);
        *path = if real.is_empty() { ".".to_owned() } else { real };
    }
    receipt
}

/// The holds that a person was shown, also as the gate will find them.
pub fn for_gate(folders: &Folders, mode: GateMode) -> GateMode {
    let GateMode::Approved { shown } = mode else { return mode };
    let mut as_found = shown.clone();
    for path in as_found.iter_mut().filter_map(path_in) {
        *path = folders.in_tree(if path == "." { "" } else { path });
    }
    GateMode::Approved { shown: [shown, as_found].concat() }
}

fn path_in(hold: &mut Hold) -> Option<&mut String> {
    match hold {
        Hold::TestEdited { path, .. }
        | Hold::TestSilenced { suite: path, .. }
        | Hold::Unparsed { path }
        | Hold::CopiedData { path }
        | Hold::TunedNumber { path, .. }
        | Hold::UncommittedEdits { path }
        | Hold::LockDiffers { file: path } => Some(path),
        _ => None,
    }
}
