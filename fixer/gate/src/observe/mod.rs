//! Builds and runs the old and the new code. It decides only what is worth running next.

mod calls;
mod nearby;
mod reported;
mod tests;
mod tuning;
mod work_tree;
mod workspace;

use std::collections::BTreeSet;

use toolmend_core::fault::{Fault, separate};
use toolmend_core::refusal::Refusal;
use toolmend_core::tree::{Tree, is_within};
use toolmend_languages::pack;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::{BuildDir, ResolvedTree, Silent};
use toolmend_runtime::release::{Release, Releases};
use toolmend_runtime::replay::Reach;

pub use self::nearby::{center, nearby_calls};
pub use self::reported::{Round, place_under};
pub use self::workspace::Comparison;
use crate::claim::Claim;
pub use crate::rules::interface::Pair;

/// Why the gate stops before its last check.
pub enum EarlyEnd {
    Refused(Box<Refusal>),
    /// The holds so far must be approved before it can go on.
    Held,
    /// It failed, and may have for want of the grants that this pack was denied.
    Untried {
        pack: String,
    },
    Failed(Fault),
}

impl From<Refusal> for EarlyEnd {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal.into())
    }
}

impl From<Fault> for EarlyEnd {
    fn from(fault: Fault) -> Self {
        match fault.is_patchs() {
            true => Refusal::DoesNotBuild { output: fault.problem }.into(),
            false => Self::Failed(fault),
        }
    }
}

impl From<anyhow::Error> for EarlyEnd {
    fn from(error: anyhow::Error) -> Self {
        Fault::from(error).into()
    }
}

pub struct Observer<'a> {
    toolbox: &'a Toolbox,
    build_dir: &'a BuildDir,
    old: &'a ResolvedTree,
    new: &'a ResolvedTree,
    changed: &'a [String],
    pub reach: Reach,
}

/// What is wrong with the base is no fault of a patch.
pub async fn resolve_base(build_dir: &BuildDir, base: &Tree) -> Result<ResolvedTree, Fault> {
    separate(build_dir.resolve(base.clone()).await)?.map_err(|broken| {
        Fault::setup(
            format!("the committed manifests are broken: {broken}"),
            "Mend them, and commit",
        )
    })
}

/// Also brings the tree's lock files up to date, where it keeps any and a manifest has changed.
pub async fn resolve_change(
    build_dir: &BuildDir,
    base: &Tree,
    tree: &mut Tree,
) -> Result<ResolvedTree, Fault> {
    let (mut resolved, changed) =
        (build_dir.resolve(tree.clone()).await?, base.changed_paths(tree));
    for project in &resolved.projects {
        let manifest = format!("/{}", project.language.conventions().manifest);
        let is_its_manifest =
            |path: &String| path.ends_with(&manifest) && is_within(path, &project.folder);
        let is_new = !project.folder.is_empty() && base.under(&project.folder).next().is_none();
        let keeps_lock = is_new || base.files.contains_key(&project.lock_path());
        if keeps_lock && project.problem.is_none() && changed.iter().any(is_its_manifest) {
            let (path, new) = (project.lock_path(), &project.layout.lock);
            tree.write(&path, project.language.lock_like(new, base.text(&path).unwrap_or(new)));
        }
    }
    resolved.tree = tree.clone();
    Ok(resolved)
}

impl<'a> Observer<'a> {
    pub fn new(
        toolbox: &'a Toolbox,
        build_dir: &'a BuildDir,
        old: &'a ResolvedTree,
        new: &'a ResolvedTree,
        changed: &'a [String],
    ) -> Self {
        Self { toolbox, build_dir, old, new, changed, reach: Reach::Bare }
    }

    pub fn live(&self) -> Vec<Release> {
        Releases::of(self.toolbox).all_live()
    }

    /// Each enabled pack that the change affects, before and after. All the old ones come first,
    /// so that what packs share is compiled once for each side.
    pub async fn releases(&self) -> Result<Vec<Pair>, EarlyEnd> {
        let mut olds = Vec::new();
        for pack in self.affected_packs() {
            olds.push((pack, self.release(self.old, pack).await?));
        }
        let mut pairs = Vec::new();
        for (pack, old) in olds {
            let new = match self.release(self.new, pack).await? {
                Err(_) if old.is_err() && !self.edits(&pack::folder_of(pack)) => continue,
                built => built?,
            };
            let was_dead = old.is_err() && Releases::of(self.toolbox).live(pack).is_none();
            pairs.push(Pair { pack: pack.to_owned(), old: old.ok().flatten(), new, was_dead });
        }
        Ok(pairs)
    }

    /// The inner error is the sources'. `None` if they have no such pack.
    async fn release(
        &self,
        sources: &ResolvedTree,
        pack: &str,
    ) -> Result<Result<Option<Release>, Fault>, EarlyEnd> {
        if sources.pack(pack).is_none() {
            return Ok(Ok(None));
        }
        match separate(self.build_dir.release(sources, pack, self.reach, &Silent).await) {
            Ok(built) => Ok(built.map(Some)),
            Err(_) if self.runs_confined_only_here(pack) => {
                Err(EarlyEnd::Untried { pack: pack.into() })
            }
            Err(fault) => Err(EarlyEnd::Failed(fault)),
        }
    }

    /// A fair comparison stands. What only the new code was asked to do may need its grants.
    pub fn unless_withheld(&self, end: EarlyEnd, claim: &Claim) -> EarlyEnd {
        let edited = self.changed.iter().filter_map(|path| pack::name_at(path));
        let mut concerned = edited.chain(claim.pack.as_deref());
        let withheld = concerned.find(|pack| self.reach.withholds_from(self.toolbox, pack));
        match (withheld, &end) {
            (Some(pack), EarlyEnd::Refused(refusal)) if refusal.is_lack_of_proof() => {
                EarlyEnd::Untried { pack: pack.to_owned() }
            }
            _ => end,
        }
    }

    fn runs_confined_only_here(&self, pack: &str) -> bool {
        self.reach.policy(self.toolbox, pack).mode != Reach::Granted.policy(self.toolbox, pack).mode
    }

    fn affected_packs(&self) -> BTreeSet<&'a str> {
        let parts = self.old.affected(self.changed).chain(self.new.affected(self.changed));
        parts.filter_map(|part| part.pack).filter(|pack| self.is_enabled(pack)).collect()
    }

    fn is_enabled(&self, pack: &str) -> bool {
        self.toolbox.config().settings.is_enabled(pack)
    }

    fn edits(&self, folder: &str) -> bool {
        self.changed.iter().any(|path| is_within(path, folder))
    }
}
