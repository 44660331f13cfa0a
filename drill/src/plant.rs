//! Tries one pack's mutations in a seeded order, until one makes a fault that can be reported.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use toolmend_core::case::Case;
use toolmend_core::digest;
use toolmend_core::fault::{Fault, separate};
use toolmend_core::tree::Tree;
use toolmend_languages::editing::{Editing, Mutation, MutationKind};
use toolmend_runtime::build::{BuildDir, Progress, Silent};
use toolmend_runtime::replay::Reach;

use crate::conceal;
use crate::drill_toolbox::DrillToolbox;
use crate::oracle::Oracle;

/// Many mutations do not compile or change no answer. After so many, another kind has its turn.
const TRIES_FOR_KIND: usize = 6;

pub struct PlantedFault {
    pub mutation: Mutation,
    /// The faulty sources, without the cases and tests that would expose the fault.
    pub tree: Tree,
    pub report: Case,
}

pub struct Planter<'a> {
    sources: &'a Tree,
    pack: String,
    editing: &'static dyn Editing,
    oracle: Oracle,
    /// Shuffled.
    untried: Vec<Mutation>,
    /// By file.
    tries: BTreeMap<String, usize>,
    /// Kinds take turns, or else a table of constants would supply most faults.
    turn: usize,
}

impl<'a> Planter<'a> {
    /// A pack's faults depend on the seed and its sources, and not on the other packs.
    pub async fn study(
        copy: &DrillToolbox,
        sources: &'a Tree,
        pack: &str,
        seed: u64,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let build_dir = BuildDir::enter(&copy.toolbox).await?;
        let resolved = build_dir.resolve(sources.clone()).await?;
        let part =
            resolved.pack(pack).context("it is not committed, and a drill starts from HEAD")?;
        let editing =
            part.project.language.editing().context("no fault can be planted in its language")?;

        let own_seed = u64::from_str_radix(&digest([pack, &seed.to_string()])[..16], 16)?;
        let mut random = fastrand::Rng::with_seed(own_seed);
        let mut untried = editing.mutations(sources, &part.unit.folder);
        random.shuffle(&mut untried);
        let turn = random.usize(..MutationKind::ALL.len());

        let sound = build_dir.release(&resolved, pack, Reach::Granted, progress).await?;
        let oracle = Oracle::learn(&copy.toolbox, sources, sound, &mut random).await?;
        Ok(Self {
            sources,
            pack: pack.to_owned(),
            editing,
            oracle,
            untried,
            tries: BTreeMap::new(),
            turn,
        })
    }

    pub fn pack(&self) -> &str {
        &self.pack
    }

    pub fn oracle(&self) -> &Oracle {
        &self.oracle
    }

    /// `None` once every mutation has been tried.
    pub async fn next(&mut self, copy: &DrillToolbox) -> Result<Option<PlantedFault>> {
        while !self.untried.is_empty() {
            self.turn += 1;
            let kind = MutationKind::ALL[self.turn % MutationKind::ALL.len()];
            for _ in 0..TRIES_FOR_KIND {
                let Some(mutation) = self.take(kind) else { break };
                if let Ok(Some(fault)) = separate(self.plant(copy, mutation).await)? {
                    return Ok(Some(fault));
                }
            }
        }
        Ok(None)
    }

    /// From the file that has been tried least, or else one long parser would get most faults.
    fn take(&mut self, kind: MutationKind) -> Option<Mutation> {
        let candidates = self.untried.iter().enumerate().filter(|(_, each)| each.kind == kind);
        let (at, _) = candidates.min_by_key(|(_, each)| self.tries.get(&each.path))?;
        let mutation = self.untried.remove(at);
        *self.tries.entry(mutation.path.clone()).or_default() += 1;
        Some(mutation)
    }

    async fn plant(
        &self,
        copy: &DrillToolbox,
        mutation: Mutation,
    ) -> Result<Option<PlantedFault>, Fault> {
        let tree = mutation.applied_to(self.sources);
        if conceal::is_revealed(&tree, &mutation) {
            return Ok(None);
        }
        let toolbox = &copy.toolbox;
        let build_dir = BuildDir::enter(toolbox).await?;
        let resolved = build_dir.resolve(tree).await?;
        let faulty = build_dir.release(&resolved, &self.pack, Reach::Granted, &Silent).await?;
        let Some(report) = self.oracle.report_on(toolbox, faulty.clone()).await? else {
            tracing::debug!("no call shows `{}`", mutation.planted);
            return Ok(None);
        };
        let tree =
            conceal::without_witnesses(toolbox, &build_dir, resolved, faulty, self.editing).await?;
        Ok(tree.map(|tree| PlantedFault { mutation, tree, report }))
    }
}
