//! Decides whether a change may go live. It needs no model and believes none.
//!
//! Cheap checks run first. Something counts against a candidate only if the old code passed
//! it in the same sandbox.

mod boundary;
mod calls;
mod holds;
mod interface;
mod manifest;
mod receipt;
mod runner;
mod source;
mod test_results;
mod tuning;

use anyhow::Result;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::{BuildFailure, Layout, Loaded, Package, Silent, Workshop};
use toolmend_runtime::case::Case;
use toolmend_runtime::disk::digest;
use toolmend_runtime::release::Release;
use toolmend_runtime::tree::Tree;
use toolmend_store::{Ban, Item, Kind, Store};

pub use self::boundary::{check_boundary, check_path, is_editable};
pub use self::manifest::Request;
pub use self::receipt::{Binary, Receipt};
pub use self::runner::Runner;
use self::source::Change;
pub use self::source::is_test_item;

/// What an author hands in.
#[derive(Clone)]
pub struct Submission {
    pub tree: Tree,
    pub approach: String,
    pub request: Request,
}

/// What the change is supposed to do.
pub struct Claim {
    pub kind: Kind,
    /// Names the case file and the branch.
    pub slug: String,
    /// The report's words, for the tools that they name.
    pub words: String,
    pub case: Option<Case>,
    /// Whether `case` must come out right, as opposed to being proof if it does.
    pub binding: bool,
}

pub enum Verdict {
    Refused(Refusal),
    Held { tree: Tree, receipt: Receipt },
    Passed(Verified),
}

/// Proof that these files passed. Only this module can make one.
pub struct Verified {
    tree: Tree,
    receipt: Receipt,
}

impl Verified {
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn receipt(&self) -> &Receipt {
        &self.receipt
    }
}

#[derive(Debug)]
pub struct Refusal {
    pub reason: String,
    pub output: String,
    /// Whether the change to non-test code is itself at fault, and so must not be tried again.
    pub bans: bool,
}

impl Refusal {
    fn of_change(reason: String) -> Self {
        Self { reason, output: String::new(), bans: true }
    }

    fn of_proof(reason: String) -> Self {
        Self { bans: false, ..Self::of_change(reason) }
    }
}

/// Why the checks stopped early.
enum Stop {
    Refused(Refusal),
    Broken(anyhow::Error),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Broken(error.into())
    }
}

/// Who is asking, which decides what a hold means.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Unattended,
    /// A person has seen the holds and the request.
    Approved,
    /// CI, from git alone: list the holds, and ignore the state of the work tree.
    Review,
}

pub struct Gate<'a> {
    pub toolbox: &'a Toolbox,
    pub workshop: &'a Workshop,
    /// Where the journal is, if there is one.
    pub store: Option<&'a Store>,
    pub claim: &'a Claim,
    pub occasion: Occasion,
}

/// One pack before and after. Either side may be missing.
struct Pair {
    pack: String,
    old: Option<Release>,
    new: Option<Release>,
}

impl Gate<'_> {
    /// An error means that the machine failed, and says nothing about the change.
    pub async fn judge(&self, base: &Tree, submission: &Submission) -> Result<Verdict> {
        match self.check(base, submission).await {
            Ok(verdict) => Ok(verdict),
            Err(Stop::Refused(refusal)) => Ok(Verdict::Refused(refusal)),
            Err(Stop::Broken(error)) => Err(error),
        }
    }

    async fn check(&self, base: &Tree, submission: &Submission) -> Result<Verdict, Stop> {
        let changed = base.changed_paths(&submission.tree);
        if changed.is_empty() {
            return Err(Refusal::of_proof("the patch changes nothing".into()).into());
        }
        // The fingerprint may not cover the offending file, and then a ban would hit the honest rest.
        check_boundary(base, &submission.tree, &submission.request).map_err(Refusal::of_proof)?;
        boundary::check_secrets(&self.toolbox.config().secrets, base, &submission.tree)
            .map_err(Refusal::of_proof)?;

        let mut receipt = Receipt { request: submission.request.clone(), ..Receipt::default() };
        receipt.holds = holds::in_source(&Change::between(base, &submission.tree), self.claim);
        receipt
            .holds
            .extend(submission.request.describe().iter().map(|wish| format!("it asks for {wish}")));
        let tree = submission.request.declared_in(submission.tree.clone())?;
        if !submission.request.dependencies.is_empty() && self.occasion == Occasion::Unattended {
            return Ok(Verdict::Held { tree, receipt });
        }

        let old = self.workshop.load(base.clone()).await?;
        let mut new = self.workshop.load(tree).await.map_err(refuse_if_unbuildable)?;
        if base.files.contains_key("Cargo.lock")
            && changed.iter().any(|path| path.ends_with("/Cargo.toml"))
        {
            new.tree.write("Cargo.lock", &new.layout.lock);
        }
        let pairs = self.build(&old, &new, &changed).await?;
        self.check_calls(&old, &mut new, &pairs, &mut receipt).await?;
        self.check_tests(&old, &new, &changed, &mut receipt).await?;
        self.require_evidence(&mut receipt)?;

        receipt.holds.extend(self.check_tuning(base, &new, &pairs).await?);
        receipt.binaries = pairs.iter().map(Binary::of).collect();
        receipt.holds.extend(interface::holds(self.toolbox, &pairs, self.claim.kind));
        receipt.holds.extend(holds::in_settings(self.toolbox, &pairs));
        if self.occasion == Occasion::Unattended {
            receipt.holds.extend(holds::in_work_tree(
                self.toolbox,
                &pairs,
                &base.changed_paths(&new.tree),
            )?);
        }
        Ok(match receipt.holds.is_empty() || self.occasion == Occasion::Approved {
            true => Verdict::Passed(Verified { tree: new.tree, receipt }),
            false => Verdict::Held { tree: new.tree, receipt },
        })
    }

    async fn build(
        &self,
        old: &Loaded,
        new: &Loaded,
        changed: &[String],
    ) -> Result<Vec<Pair>, Stop> {
        let touched = affected(&old.layout, changed).chain(affected(&new.layout, changed));
        let packs: std::collections::BTreeSet<&str> = touched.filter_map(Package::pack).collect();
        let mut pairs = Vec::new();
        for pack in packs.into_iter().filter(|pack| self.toolbox.config().settings.is_enabled(pack))
        {
            let mut pair = Pair { pack: pack.to_owned(), old: None, new: None };
            let mut was_broken = false;
            if old.layout.pack(pack).is_some() {
                pair.old =
                    unless_unbuildable(self.workshop.release(old, pack, &Silent).await)?.ok();
                was_broken = pair.old.is_none();
            }
            if new.layout.pack(pack).is_some() {
                let edited = changed.iter().any(|path| path.starts_with(&format!("tools/{pack}/")));
                match unless_unbuildable(self.workshop.release(new, pack, &Silent).await)? {
                    Ok(release) => pair.new = Some(release),
                    Err(_) if was_broken && !edited => continue,
                    Err(failure) => return Err(refuse_if_unbuildable(failure.into())),
                }
            }
            pairs.push(pair);
        }
        Ok(pairs)
    }

    fn require_evidence(&self, receipt: &mut Receipt) -> Result<(), Refusal> {
        if !receipt.evidence.is_empty() {
            return Ok(());
        }
        if self.claim.kind == Kind::Improvement {
            receipt.holds.push("no test shows the improvement".into());
            return Ok(());
        }
        Err(Refusal::of_proof(
            "there is no evidence: the reported call, a new case or a new integration test \
             must fail on the old code and pass on the new"
                .into(),
        ))
    }
}

/// The packages that are built from, or tested by, any of these paths.
pub fn affected<'a>(
    layout: &'a Layout,
    changed: &'a [String],
) -> impl Iterator<Item = &'a Package> {
    let touches =
        |folder: &String| changed.iter().any(|path| std::path::Path::new(path).starts_with(folder));
    layout
        .packages
        .iter()
        .filter(move |package| is_editable(&package.folder) && package.folders.iter().any(touches))
}

/// How a change is recognised if it comes again for this item, its evidence and this base.
pub fn ban_for(item: &Item, base: &Tree, changed: &Tree) -> Option<Ban> {
    let evidence = item.evidence.as_ref().map(ToString::to_string).unwrap_or_default();
    let files = base.under("library").chain(base.under("tools"));
    let parts = files.flat_map(|(path, file)| [path.as_bytes(), &file.bytes]);
    let scope = digest([evidence.as_bytes()].into_iter().chain(parts));
    Some(Ban { fingerprint: Change::between(base, changed).fingerprint()?, scope })
}

/// Separates sources that do not build from a machine that cannot.
fn unless_unbuildable<T>(built: Result<T>) -> Result<Result<T, BuildFailure>> {
    match built {
        Ok(value) => Ok(Ok(value)),
        Err(error) => error.downcast().map(Err),
    }
}

fn refuse_if_unbuildable(error: anyhow::Error) -> Stop {
    match error.downcast::<BuildFailure>() {
        Ok(failure) => {
            let output = failure.to_string();
            let reason =
                format!("it does not build: {}", toolmend_runtime::text::shorten(&output, 1200));
            Refusal { output, ..Refusal::of_change(reason) }.into()
        }
        Err(error) => Stop::Broken(error),
    }
}
