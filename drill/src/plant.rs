//! Tries one pack's mutations in a seeded order, until one makes a fault that can be reported.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use toolmend_runtime::build::{BuildFailure, Progress, Silent, Workshop};
use toolmend_runtime::case::Case;
use toolmend_runtime::disk::digest;
use toolmend_runtime::tree::Tree;

use crate::conceal;
use crate::ground::Ground;
use crate::mutation::{self, Kind, Mutation};
use crate::oracle::Oracle;

/// Many mutations do not compile or change no answer. After so many, another kind has its turn.
const TRIES_FOR_KIND: usize = 6;

pub struct Fault {
    pub mutation: Mutation,
    /// The faulty sources, without the cases and tests that would expose the fault.
    pub tree: Tree,
    pub report: Case,
}

pub struct Planter<'a> {
    sources: &'a Tree,
    pack: String,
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
        ground: &Ground,
        sources: &'a Tree,
        pack: &str,
        seed: u64,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let own_seed = u64::from_str_radix(&digest([pack, &seed.to_string()])[..16], 16)?;
        let mut random = fastrand::Rng::with_seed(own_seed);
        let mut untried = mutation::all_in(sources, pack);
        random.shuffle(&mut untried);
        let turn = random.usize(..Kind::ALL.len());

        let workshop = Workshop::enter(&ground.toolbox).await?;
        let loaded = workshop.load(sources.clone()).await?;
        loaded.layout.pack(pack).context("it is not committed, and a drill starts from HEAD")?;
        let sound = workshop.release(&loaded, pack, progress).await?;
        let oracle = Oracle::learn(&ground.toolbox, sources, sound, &mut random).await?;
        Ok(Self { sources, pack: pack.to_owned(), oracle, untried, tries: BTreeMap::new(), turn })
    }

    pub fn pack(&self) -> &str {
        &self.pack
    }

    pub fn oracle(&self) -> &Oracle {
        &self.oracle
    }

    /// `None` once every mutation has been tried.
    pub async fn next(&mut self, ground: &Ground) -> Result<Option<Fault>> {
        while !self.untried.is_empty() {
            self.turn += 1;
            let kind = Kind::ALL[self.turn % Kind::ALL.len()];
            for _ in 0..TRIES_FOR_KIND {
                let Some(mutation) = self.take(kind) else { break };
                match self.plant(ground, mutation).await {
                    Ok(Some(fault)) => return Ok(Some(fault)),
                    Err(error) if !error.is::<BuildFailure>() => return Err(error),
                    Ok(None) | Err(_) => {}
                }
            }
        }
        Ok(None)
    }

    /// From the file that has been tried least, or else one long parser would get most faults.
    fn take(&mut self, kind: Kind) -> Option<Mutation> {
        let candidates = self.untried.iter().enumerate().filter(|(_, each)| each.kind == kind);
        let (at, _) = candidates.min_by_key(|(_, each)| self.tries.get(&each.path))?;
        let mutation = self.untried.remove(at);
        *self.tries.entry(mutation.path.clone()).or_default() += 1;
        Some(mutation)
    }

    async fn plant(&self, ground: &Ground, mutation: Mutation) -> Result<Option<Fault>> {
        let tree = mutation.applied_to(self.sources);
        if conceal::is_revealed(&tree, &mutation) {
            return Ok(None);
        }
        let toolbox = &ground.toolbox;
        let workshop = Workshop::enter(toolbox).await?;
        let loaded = workshop.load(tree).await?;
        let faulty = workshop.release(&loaded, &self.pack, &Silent).await?;
        let Some(report) = self.oracle.report_on(toolbox, faulty.clone()).await? else {
            tracing::debug!("no call shows `{}`", mutation.planted);
            return Ok(None);
        };
        let tree = conceal::without_witnesses(toolbox, &workshop, loaded, faulty).await?;
        Ok(tree.map(|tree| Fault { mutation, tree, report }))
    }
}
