//! `upgrade NAME`. All is worked out in memory, so one that cannot finish changes no file.

use anyhow::{Result, anyhow, bail, ensure};
use toolmend_core::fault::{Fault, separate};
use toolmend_core::text::{numbers, one_line, suggestion};
use toolmend_core::tree::{Tree, is_source, is_within};
use toolmend_core::upgrade;
use toolmend_fixer::fetch::{lifted_pins, news};
use toolmend_fixer::{RepairLock, dropped};
use toolmend_languages::pack::{self, Pack};
use toolmend_languages::registry::{Fetched, Origin, Source};
use toolmend_runtime::build::BuildDir;
use toolmend_runtime::git::{self, Base};
use toolmend_runtime::release::Release;
use toolmend_runtime::{Toolbox, launch};

use super::approval::{keep_cured_calls, settle};
use super::consent::Consent;
use super::local_fix::LocalFix;
use super::merge::{Conflict, merge};
use super::proof::{Proof, trial_of};
use super::{code_of, files_of, pristine};
use crate::commands::adopt::fetch::{Wanted, fetch};
use crate::commands::adopt::record;
use crate::commands::adopt::trial::{forget_lock, gist};
use crate::commands::{App, WrongUsage};
use crate::terminal::indented;

struct Upgrade<'a> {
    toolbox: &'a Toolbox,
    head: &'a Base,
    pack: &'a Pack,
    origin: &'a Origin,
    /// The release that the pack is on now, with no local change.
    ancestor: Tree,
    fixes: &'a [LocalFix],
    proof: Proof<'a>,
    consent: Consent,
}

/// A new release with the local changes, which starts.
struct Merged<'a> {
    origin: Origin,
    /// The toolbox with the release as it came, and as it is merged.
    pristine: Tree,
    tree: Tree,
    release: Release,
    dropped: Vec<&'a LocalFix>,
}

/// The release to merge.
#[derive(Clone, Copy)]
pub(super) enum Target<'a> {
    /// With no version, the newest.
    Asked(Option<&'a str>),
    /// The newest at the time of a hold. Nobody chose it, so later ones are still tried.
    Held(&'a upgrade::Upgrade),
}

pub async fn run(app: &App, name: &str, version: Option<&str>, yes: bool) -> Result<bool> {
    app.mention_running_repair();
    let lock = RepairLock::acquire(&app.toolbox, &app.store).await?;
    merge_release(app, &lock, name, Target::Asked(version), Consent::new(yes)).await?;
    settle(app, &lock).await.map(|_| true)
}

pub(super) async fn merge_release(
    app: &App,
    lock: &RepairLock,
    name: &str,
    target: Target<'_>,
    consent: Consent,
) -> Result<()> {
    let toolbox = &app.toolbox;
    let version = match target {
        Target::Asked(version) => version,
        Target::Held(held) => Some(&*held.to),
    };
    let head = &Base::head(toolbox)?;
    let (pack, origin) = &adopted(toolbox, head, name)?;
    record::check_can_commit(toolbox)?;
    let edited = git::uncommitted(toolbox, &[pack.folder.clone(), Origin::path(name)])?;
    ensure!(
        edited.is_empty(),
        "the {name} pack has uncommitted work in {}. Commit or stash it, then upgrade",
        toolbox.folders().in_words(&edited.join(", "))
    );

    let ancestor = pristine(toolbox, name, origin).await?;
    let mut wanted = Wanted::like(origin, version);
    if matches!(target, Target::Held(held) if held.is_unpinned) {
        wanted.pins.clear();
    }
    let fetched = target.fetch(toolbox, &wanted).await?;
    if is_no_news(pack, origin, &ancestor, &fetched, version) {
        say!("{name} has {} already.", release_name(origin));
        return Ok(());
    }
    let fixes = &LocalFix::all(toolbox, head.commit, pack)?;
    let proof = Proof::beside_head(toolbox, pack, &head.tree).await;
    let mut upgrade = Upgrade { toolbox, head, pack, origin, ancestor, fixes, proof, consent };
    let mut merged = upgrade.find_what_starts(target, wanted, fetched).await?;
    let (passed, broken) = upgrade.proof.cases(&merged.release).await?;
    ensure!(
        broken.is_empty(),
        "{} fails cases that pass now:\n{}\nNothing was changed. Choose another version with \
         --to, or correct or delete a case that is out of date, commit, and upgrade again. {}",
        release_name(&merged.origin),
        indented(&toolbox.folders().in_words(&broken.join("\n"))),
        about_pins(name, &merged.origin).unwrap_or_default()
    );
    keep_cured_calls(app, &upgrade.proof, &merged.release, &mut merged.tree).await?;
    upgrade.land(lock, &merged).await?;
    upgrade.tell(&merged, passed);
    Ok(())
}

impl Target<'_> {
    /// A held upgrade is locked as it was when it passed, since those packages were shown.
    fn allows(self, shape: &Fetched) -> bool {
        match self {
            Self::Asked(_) => true,
            Self::Held(held) => held.is_dated == shape.origin.locked_as_of.is_some(),
        }
    }

    async fn fetch(self, toolbox: &Toolbox, wanted: &Wanted) -> Result<Fetched> {
        let mut fetched = fetch(toolbox, wanted).await?;
        if let Self::Held(held) = self {
            ensure!(
                fetched.origin.version == held.to,
                "{} came in place of the version that was held, so nothing was changed",
                release_name(&fetched.origin)
            );
            fetched.origin.version_given = false;
        }
        Ok(fetched)
    }
}

fn adopted(toolbox: &Toolbox, head: &Base, name: &str) -> Result<(Pack, Origin)> {
    let known = toolbox.pack_names();
    if !known.iter().any(|pack| pack == name) {
        let hint = suggestion(name, known.iter().map(String::as_str));
        bail!(WrongUsage(format!("there is no pack {name:?}.{hint}")));
    }
    let pack = pack::in_tree(toolbox.languages(), &head.tree).into_iter().find(|p| p.name == name);
    pack.zip(Origin::read(&head.tree, name)).ok_or_else(|| {
        anyhow!(
            "{name} was not adopted, so it has no releases to merge. `toolmend upgrade` with no \
             name updates the packs that come with toolmend"
        )
    })
}

fn is_no_news(pack: &Pack, old: &Origin, files: &Tree, new: &Fetched, asked: Option<&str>) -> bool {
    let (had, has) = (&old.version, &new.origin.version);
    match old.source {
        // A folder changes without a new version.
        Source::Folder { .. } => new
            .shapes(old.form)
            .iter()
            .any(|shape| files_of(&shape.in_toolbox(&pack.name), pack) == files_of(files, pack)),
        Source::Git { .. } => had == has,
        // A pre-release may be ahead of the newest release.
        _ => had == has || (asked.is_none() && numbers(has) < numbers(had)),
    }
}

fn about_pins(pack: &str, origin: &Origin) -> Option<String> {
    let (pins, file) = (one_line(&origin.pins.join(", "), 500), Origin::path(pack));
    (!pins.is_empty()).then(|| format!("Upgrades keep the pins {pins}, until you edit {file}."))
}

fn release_name(origin: &Origin) -> String {
    one_line(&origin.label(), 120)
}

impl<'a> Upgrade<'a> {
    /// Tries today's dependencies and then those of the release's date, first under the old pins
    /// and then without them.
    async fn find_what_starts(
        &mut self,
        target: Target<'_>,
        wanted: Wanted,
        mut fetched: Fetched,
    ) -> Result<Merged<'a>> {
        let mut first_fault = None;
        loop {
            let shapes = fetched.shapes(self.origin.form).into_iter();
            for candidate in shapes.filter(|shape| target.allows(shape)) {
                match self.merge_and_start(&candidate).await? {
                    Ok(merged) => return Ok(merged),
                    Err(fault) => {
                        tracing::info!("it does not start so: {}", gist(&fault.problem));
                        first_fault.get_or_insert(fault);
                    }
                }
            }
            if fetched.origin.pins.is_empty() {
                break;
            }
            let unpinned = Wanted { pins: Vec::new(), ..wanted.clone() };
            fetched = target.fetch(self.toolbox, &unpinned).await?;
        }
        bail!(
            "{} cannot be started:\n{}\nNothing was changed. If it needs another `entry`, `args` \
             or `env`, set that under `packs.{}`. Otherwise choose another version with --to",
            release_name(&fetched.origin),
            indented(&first_fault.map(|fault| fault.to_string()).unwrap_or_default()),
            self.pack.name
        )
    }

    /// The inner error is one that other dependencies may cure.
    async fn merge_and_start(&mut self, fetched: &Fetched) -> Result<Result<Merged<'a>, Fault>> {
        let (toolbox, pack, origin) = (self.toolbox, self.pack, fetched.origin.clone());
        let mut theirs = self.head.tree.clone();
        theirs.files.retain(|path, _| !is_within(path, &pack.folder) || *path == pack.lock_path());
        let arrived = fetched.in_toolbox(&pack.name).files.into_iter();
        theirs.files.extend(arrived.filter(|(path, _)| is_source(path)));
        // The old lock file keeps what need not move, but it may hold packages newer than a date.
        if origin.locked_as_of.is_some() {
            theirs.files.remove(&pack.lock_path());
        }
        let pristine = match self.lock_and_ask(theirs, &origin).await? {
            Ok(locked) => locked,
            Err(fault) => return Ok(Err(fault)),
        };
        let by_itself = trial_of(toolbox, &pack.name, &pristine).await?;

        let (mut ours, mut dropped) = (self.head.tree.clone(), Vec::new());
        let repository = git::open(toolbox)?;
        for fix in self.fixes.iter().filter(|fix| fix.stands_alone) {
            let Ok(release) = &by_itself else { break };
            let (code, [with, without]) =
                (code_of(&ours, pack), [&fix.after, &fix.before].map(|tree| code_of(tree, pack)));
            // One that a later change builds on stays.
            if self.proof.is_needless(fix, release).await?
                && let Ok(reverted) = merge(&repository, with, without, &code)?
            {
                ours = ours.with_changes(&code, &reverted);
                dropped.push(fix);
            }
        }
        let [ancestor, ours, theirs] =
            [&self.ancestor, &ours, &pristine].map(|t| files_of(t, pack));
        let tree = match (merge(&repository, ancestor, ours, &theirs)?, by_itself) {
            (Ok(files), _) => pristine.clone().with_changes(&theirs, &files),
            // No fix could be tried on it, so the conflict may be with one that is needless.
            (Err(_), Err(fault)) => return Ok(Err(fault)),
            (Err(conflicts), Ok(_)) => bail!(self.explain(&conflicts, &dropped, &origin)),
        };
        let tree = match self.lock_and_ask(tree, &origin).await? {
            Ok(locked) => locked,
            Err(fault) => return Ok(Err(fault)),
        };
        let started = trial_of(toolbox, &pack.name, &tree).await?;
        Ok(started.map(|release| Merged { origin, pristine, tree, release, dropped }))
    }

    /// Locking runs none of the packages' code. What they are is shown before anything does.
    async fn lock_and_ask(&mut self, mut tree: Tree, new: &Origin) -> Result<Result<Tree, Fault>> {
        let Pack { name, language, .. } = self.pack;
        let build_dir = BuildDir::enter(self.toolbox).await?;
        forget_lock(self.toolbox, name)?;
        let resolved = build_dir.resolve(tree.clone()).await?;
        drop(build_dir);
        let Some(part) = resolved.pack(name) else {
            bail!("{} is not a {} project", release_name(new), language.conventions().name)
        };
        if let Some(fault) = &part.project.problem {
            return Ok(separate(Err(fault.clone()))?);
        }
        tree.write(&self.pack.lock_path(), &part.project.layout.lock);
        let mut asked = lifted_pins(self.origin, new);
        asked.extend(news(self.pack, &self.head.tree, &tree));
        self.consent.ask(asked).await?;
        Ok(Ok(tree))
    }

    fn explain(&self, conflicts: &[Conflict], dropped: &[&LocalFix], new: &Origin) -> String {
        let mut text = format!("{} changes lines that were changed here too.\n", release_name(new));
        for Conflict { path, lines } in conflicts {
            let fixes = self.fixes.iter().filter(|fix| dropped.iter().all(|d| d.uuid != fix.uuid));
            let fixes = fixes.filter(|fix| fix.changed_code(self.pack).contains(path));
            let ids: Vec<_> = fixes.map(|fix| fix.id.to_string()).collect();
            let by = if ids.is_empty() { "your own commits".to_owned() } else { ids.join(", ") };
            let lines = if lines.is_empty() { "One side adds or removes the file." } else { lines };
            text += &format!("{}, changed by {by}:\n{}\n", one_line(path, 200), indented(lines));
        }
        self.toolbox.folders().in_words(&text)
            + "Nothing was changed. Take the local change out, with `toolmend rollback ID` for a \
               fix or `git revert` for an edit, and upgrade again. `toolmend retry ID` then has \
               the fix made anew"
    }

    async fn land(&self, lock: &RepairLock, merged: &Merged<'_>) -> Result<()> {
        let (name, Merged { origin, pristine, .. }) = (&self.pack.name, merged);
        let mut message = format!(
            "Upgrade {name} to {}\n\nIt was {}.\n",
            one_line(&origin.version, 40),
            release_name(self.origin)
        );
        let trailers = merged.dropped.iter().map(|fix| dropped::trailer(fix.id, &fix.uuid) + "\n");
        if !merged.dropped.is_empty() {
            message += "The new release passes the cases of these fixes by itself.\n\n";
            message.extend(trailers);
        }
        let mut recorded = files_of(pristine, self.pack);
        recorded.copy_from(pristine, &self.pack.lock_path());
        recorded.copy_from(pristine, &Origin::path(name));

        let _builds = BuildDir::enter(self.toolbox).await?;
        // The branch keeps every release, so it may be ahead if the commit below fails.
        record::record_upstream(&git::open(self.toolbox)?, name, &recorded, origin)?;
        let live = vec![(name.clone(), merged.release.key.clone())];
        lock.commit(self.head, &merged.tree, &message, live).map(drop)
    }

    fn tell(&self, Merged { origin, dropped, tree, release, .. }: &Merged, passed: usize) {
        let old = release_name(self.origin);
        say!("Upgraded {} from {old} to {}.", self.pack.name, release_name(origin));
        if let Some(date) = &origin.locked_as_of {
            say!("It does not start with today's dependencies, so it is locked as of {date}.");
        }
        if let Some(pins) = about_pins(&self.pack.name, origin) {
            say!("{pins}");
        }
        for LocalFix { id, uuid, .. } in self.fixes.iter().rev() {
            match dropped.iter().any(|fix| fix.uuid == *uuid) {
                true => say!("Dropped the fix of {id}: the release passes its case by itself."),
                false => say!("Kept the fix of {id}."),
            }
        }
        let changed = self.head.tree.changed_paths(tree);
        for path in launch::overwritten_files(self.toolbox, release) {
            if changed.contains(&format!("{}/{path}", self.pack.folder)) {
                let own = one_line(&format!(".toolmend/data/{}/app/{path}", self.pack.name), 300);
                say!("The server keeps its own {own}. Move that away to get the release's.");
            }
        }
        say!("Cases passed: {passed}.");
        if let Some(why) = &origin.unrepairable {
            say!("This release cannot be repaired, since {why}.");
        }
    }
}
