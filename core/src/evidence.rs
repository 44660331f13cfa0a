//! The calls that a report is about, and how a later report adds to them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::case::Case;
use crate::sighting::Sighting;
use crate::{ItemKind, Origin};

/// Whose tool was called.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Owner {
    /// The tool does not exist yet, or the item is from before packs were recorded.
    #[default]
    Unknown,
    Pack(String),
    /// A mounted server or toolmend itself, which no fix can edit.
    Foreign(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub owner: Owner,
    pub call: Case,
    /// Other calls that were reported for the same item. A fix must cure them too.
    pub more: Vec<Case>,
    /// By [`Case::call_key`].
    pub sightings: BTreeMap<String, Sighting>,
}

/// What an agent, a person or a defect files.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Report {
    pub kind: ItemKind,
    pub origin: Origin,
    pub title: String,
    pub description: String,
    pub context: String,
    pub evidence: Option<Evidence>,
    /// Equal for reports of the same call, or of the same defect.
    pub keys: Vec<String>,
    /// Keys that name no pack or no workspace. They find earlier items, and are not given to this one.
    pub packless_keys: Vec<String>,
    /// In a team, the person on whose machine it was made.
    pub by: Option<String>,
    /// Whether it was made without the fix of the item that it joins.
    pub predates_fix: bool,
}

/// Where a defect arose, as its pack said it and in a form that edits elsewhere do not change.
pub struct DefectPlace {
    pub reported: String,
    pub lasting: String,
}

impl Evidence {
    pub fn new(owner: Owner, call: Case) -> Self {
        Self { owner, call, more: Vec::new(), sightings: BTreeMap::new() }
    }

    pub fn seen_as(mut self, sighting: Sighting) -> Self {
        self.sightings.insert(self.call.call_key(), sighting);
        self
    }

    pub fn sighting_of(&self, call: &Case) -> Option<&Sighting> {
        self.sightings.get(&call.call_key())
    }

    pub fn calls(&self) -> impl Iterator<Item = &Case> {
        [&self.call].into_iter().chain(&self.more)
    }

    pub fn pack(&self) -> Option<&str> {
        match &self.owner {
            Owner::Pack(pack) => Some(pack),
            Owner::Unknown | Owner::Foreign(_) => None,
        }
    }

    /// This with a second reporter's call. A call with a right answer comes first.
    pub fn joined_by(&self, later: &Self) -> Self {
        let mut calls: Vec<Case> = self.calls().cloned().collect();
        match calls.iter_mut().find(|known| known.is_same_call(&later.call)) {
            Some(known) => *known = known.updated_by(&later.call),
            None if later.call.states_answer() && !self.call.states_answer() => {
                calls.insert(0, later.call.clone());
            }
            None => calls.push(later.call.clone()),
        }
        let owner = if later.owner == Owner::Unknown { &self.owner } else { &later.owner };
        let mut sightings = self.sightings.clone();
        for (key, new) in &later.sightings {
            let known = sightings.entry(key.clone()).or_insert_with(|| new.clone());
            if (&known.machine, &known.workspace) == (&new.machine, &new.workspace) {
                let failure = known.failure.take().filter(|_| new.answer.is_none());
                *known = Sighting { failure: new.failure.clone().or(failure), ..new.clone() };
            // A right answer stays with the workspace that it was stated for.
            } else if later.call.states_answer() || !self.states_answer_to(&later.call) {
                *known = new.clone();
            }
        }
        Self { owner: owner.clone(), call: calls.remove(0), more: calls, sightings }
    }

    fn states_answer_to(&self, call: &Case) -> bool {
        self.calls().any(|known| known.is_same_call(call) && known.states_answer())
    }

    /// This with its reporter's correction: another call takes the place of the first.
    pub fn corrected_by(&self, later: &Self) -> Self {
        if self.calls().any(|known| known.is_same_call(&later.call)) {
            return self.joined_by(later);
        }
        let more = if later.owner == self.owner { self.more.clone() } else { Vec::new() };
        let kept =
            more.iter().filter_map(|call| Some((call.call_key(), self.sighting_of(call)?.clone())));
        let sightings = kept.chain(later.sightings.clone()).collect();
        Self { more, sightings, ..later.clone() }
    }

    /// The keys and packless keys of a [`Report`] with this evidence.
    pub fn keys(&self, defect: Option<&DefectPlace>) -> (Vec<String>, Vec<String>) {
        let spell = |prefix: &str, place: Option<&String>| -> Vec<String> {
            let defect = place.map(|place| format!("defect:{prefix}{}:{place}", self.call.tool));
            [format!("call:{prefix}{}", self.call.call_key())].into_iter().chain(defect).collect()
        };
        let mut packless = spell("", defect.map(|place| &place.reported));
        let Some(pack) = self.pack() else { return (packless, Vec::new()) };
        let mut keys = spell(&format!("{pack}/"), defect.map(|place| &place.lasting));
        let sighting = self.sighting_of(&self.call).filter(|_| !self.call.brings_world());
        if let Some(Sighting { workspace, is_local: true, .. }) = sighting {
            packless.push(keys[0].clone());
            keys[0] += &format!("@{:.16}", crate::digest([workspace]));
        }
        (keys, packless)
    }
}

impl Report {
    pub fn new(kind: ItemKind, origin: Origin, title: String) -> Self {
        Self {
            kind,
            origin,
            title,
            description: String::new(),
            context: String::new(),
            evidence: None,
            keys: Vec::new(),
            packless_keys: Vec::new(),
            by: None,
            predates_fix: false,
        }
    }

    pub fn with_evidence(self, evidence: Evidence, defect: Option<&DefectPlace>) -> Self {
        let (keys, packless_keys) = evidence.keys(defect);
        Self { evidence: Some(evidence), keys, packless_keys, ..self }
    }

    pub fn title_key(&self) -> String {
        let words: Vec<_> = self.title.split_whitespace().map(str::to_lowercase).collect();
        format!("title:{}", words.join(" "))
    }
}

impl DefectPlace {
    /// A cause such as `src/a.rs:12` becomes the text of that line, which stays when lines above
    /// it come and go. Lines that read the same are told apart by their order.
    pub fn of<'a>(cause: &str, source: impl Fn(&str) -> Option<&'a str>) -> Self {
        let lasting = || {
            let (path, number) = cause.rsplit_once(':')?;
            let (text, index) = (source(path)?, number.parse::<usize>().ok()?.checked_sub(1)?);
            let line = text.lines().nth(index)?.trim();
            let earlier = text.lines().take(index).filter(|other| other.trim() == line).count();
            Some(format!("{path}:{:.16}:{earlier}", crate::digest([line])))
        };
        Self { reported: cause.to_owned(), lasting: lasting().unwrap_or_else(|| cause.to_owned()) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn evidence(pack: &str, case: serde_json::Value) -> Evidence {
        Evidence::new(Owner::Pack(pack.into()), serde_json::from_value(case).unwrap())
    }

    #[test]
    fn a_right_answer_joins_the_recorded_exchange_of_its_call() {
        let crash = evidence("p", json!({"tool": "t", "http": [{"url": "u"}]}));
        let joined = crash.joined_by(&evidence("p", json!({"tool": "t", "expected": "4"})));
        let whole = evidence("p", json!({"tool": "t", "expected": "4", "http": [{"url": "u"}]}));
        assert_eq!(joined, whole);
        let again = evidence("p", json!({"tool": "t", "http": [{"url": "u", "body": "later"}]}));
        assert_eq!(joined.joined_by(&again), whole);
        assert_eq!(crash.joined_by(&again), crash);
    }

    #[test]
    fn a_call_that_reads_files_is_another_call_in_another_workspace() {
        let made = |workspace: &str, is_local, case| {
            let sighting = Sighting::new(workspace.into(), is_local);
            evidence("p", case).seen_as(sighting)
        };
        let keys =
            |workspace, is_local| made(workspace, is_local, json!({"tool": "t"})).keys(None).0;
        assert_ne!(keys("/a", true), keys("/b", true));
        assert_eq!(keys("/a", false), keys("/b", false));

        let stated = made("/a", true, json!({"tool": "t", "expected": "4"}));
        assert_eq!(stated.joined_by(&made("/b", true, json!({"tool": "t"}))), stated);
    }

    #[test]
    fn one_tool_name_in_two_packs_shares_no_key() {
        let place = DefectPlace::of("hang", |_| None);
        let keys = |pack| evidence(pack, json!({"tool": "search"})).keys(Some(&place)).0;
        assert!(keys("a").iter().all(|key| !keys("b").contains(key)));
    }

    #[test]
    fn a_defect_keeps_its_identity_when_lines_above_it_change() {
        let lasting = |cause, text| DefectPlace::of(cause, |_| Some(text)).lasting;
        let first = lasting("a.rs:2", "start\n  x.unwrap()\nx.unwrap()");
        assert_eq!(first, lasting("a.rs:4", "new\nnew\nstart\nx.unwrap()\nx.unwrap()"));
        assert_ne!(first, lasting("a.rs:3", "start\nx.unwrap()\nx.unwrap()"));
        assert_ne!(first, lasting("a.rs:2", "start\ny.unwrap()"));
    }
}
