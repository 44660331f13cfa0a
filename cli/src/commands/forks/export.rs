//! `export`: a fix as a patch for the server's own repository. Nothing is sent.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, bail, ensure};
use git2::{DiffFormat, DiffOptions, Oid, Repository};
use toolmend_core::attempt::last_held;
use toolmend_core::hold::Hold;
use toolmend_core::item::Item;
use toolmend_core::text::printable;
use toolmend_core::tree::Tree;
use toolmend_core::{ItemId, Status};
use toolmend_fixer::dropped::upgrade_that_dropped;
use toolmend_languages::pack::{self, Pack};
use toolmend_languages::registry::{Form, Origin, Source};
use toolmend_runtime::Toolbox;
use toolmend_runtime::git::{self, Base};

use super::description::{self, Description};
use super::local_fix::LocalFix;
use super::merge::merge;
use super::{code_of, pristine};
use crate::commands::App;
use crate::commands::setup::upstream::write_tree;

/// Files as the patch finds them and as it leaves them, by the paths that it names.
#[derive(Default)]
struct Change {
    before: Tree,
    after: Tree,
    /// What the maintainer should know, in our own words.
    notes: Vec<String>,
}

pub async fn run(app: &App, id: ItemId) -> Result<()> {
    let toolbox = &app.toolbox;
    app.recover().await;
    let mut item = app.store.item(id).await?;
    // Another item's fix may have cured it.
    if let Some(commit) = item.fix.as_ref().and_then(|fix| fix.commit.as_ref()) {
        item = app.store.item(commit.item).await?;
    }
    let (commit, is_dropped) = commit_of(app, &item).await?;
    let fix = LocalFix::at(toolbox, commit, item.id, &item.uuid)
        .with_context(|| format!("git no longer has commit {commit:.10}, the fix of {id}"))?;
    let mut packs = pack::in_tree(toolbox.languages(), &fix.after);
    packs.retain(|pack| Some(&*pack.name) == item.pack() || !fix.changed_code(pack).is_empty());
    packs.sort_by_key(|pack| Some(&*pack.name) != item.pack());
    let pack = packs.first().with_context(|| format!("the fix of {id} changes no pack"))?;

    let origin = Origin::read(&fix.after, &pack.name);
    let folder = origin.is_some().then(|| format!("{}/", pack.folder));
    let mut change = match origin {
        Some(origin) => for_upstream(toolbox, &fix, pack, origin, is_dropped).await?,
        None => as_committed(toolbox, &fix, &packs),
    };
    let diff = diff(&git::open(toolbox)?, &change.before, &change.after)?;
    let (secrets, text) = (&toolbox.config().secrets, String::from_utf8_lossy(&diff));
    ensure!(
        !text.lines().any(|line| line.starts_with('+') && secrets.mask(line) != line),
        "the patch would hold the value of a secret. Take it out of the {} pack first",
        pack.name
    );
    if text.contains("\r\n") {
        change.notes.push("The sources have CRLF line ends, so `git am` needs --keep-cr.".into());
    }

    let attempts = app.store.attempts(item.id).await?;
    let made = attempts.iter().rfind(|attempt| attempt.receipt.is_some());
    let calls = description::calls(toolbox, &fix, pack).await?;
    let description = Description { item: &item, made, folder, calls, notes: change.notes };
    let mut patch = description.as_mail(&git::open(toolbox)?, secrets).into_bytes();
    patch.extend(&diff);
    // A pipe gets the exact bytes; a terminal would obey their control characters.
    if io::stdout().is_terminal() {
        patch = printable(&String::from_utf8_lossy(&patch)).into_bytes();
    }
    match io::stdout().write_all(&patch) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// The commit of an item's fix, and whether an upgrade has dropped it.
async fn commit_of(app: &App, item: &Item) -> Result<(Oid, bool)> {
    let (id, repository) = (item.id, git::open(&app.toolbox)?);
    let history = git::commits_since(&repository, git::head(&app.toolbox)?, item.created_at)?;
    let is_dropped = upgrade_that_dropped(&history, &item.uuid).is_some();
    let standing = toolmend_core::history::standing_fixes(history).remove(&item.uuid);
    let hash = match (&item.fix, standing) {
        _ if item.status == Status::NeedsReview => {
            tracing::warn!("this fix of {id} is held, and nobody has approved it yet");
            let attempts = app.store.attempts(id).await?;
            let held = last_held(&attempts);
            let mut holds = held.iter().flat_map(|it| &it.receipt).flat_map(|it| &it.holds);
            ensure!(
                !holds.any(|hold| matches!(hold, Hold::CopiedData { .. })),
                "this fix of {id} may hold its reporter's data. Read it with `toolmend show {id}`, \
                 and approve it before you export it"
            );
            held.and_then(|held| held.git_commit.clone())
        }
        // A rebase changes the hash that the item remembers.
        (_, Some(commit)) => Some(commit.hash),
        (Some(fix), None) => match &fix.commit {
            Some(commit) => Some(commit.hash.clone()),
            None => bail!(
                "an edit or an upgrade cured {id}, and not a fix. `git format-patch` exports a commit"
            ),
        },
        (None, None) => None,
    };
    let hash = hash.with_context(|| {
        format!("{id} is {}, and has no fix to export. See `toolmend show {id}`", item.status)
    })?;
    Ok((hash.parse()?, is_dropped))
}

/// For a pack that was not adopted, the repository is this one or a copy of it.
fn as_committed(toolbox: &Toolbox, fix: &LocalFix, packs: &[Pack]) -> Change {
    let mut after = fix.after.clone();
    for pack in packs {
        let cases = format!("{}/cases", pack.folder);
        let ours = fix.before.under(&cases).chain(fix.after.under(&cases)).map(|(path, _)| path);
        ours.chain([&pack.lock_path()]).for_each(|path| after.copy_from(&fix.before, path));
    }
    let [before, after] = [&fix.before, &after].map(|tree| toolbox.folders().real_tree(tree));
    Change { before, after, notes: Vec::new() }
}

/// The fix alone, on the release that the pack has now, or else on the one that it was made for.
async fn for_upstream(
    toolbox: &Toolbox,
    fix: &LocalFix,
    pack: &Pack,
    made_for: Origin,
    is_dropped: bool,
) -> Result<Change> {
    if is_dropped {
        tracing::warn!(
            "a later release has no need of this fix, so its maintainers may not either"
        );
    }
    // The manifest holds toolmend's own edits, so no diff of it would apply.
    let manifest = format!("{}/{}", pack.folder, pack.language.conventions().manifest);
    let sources = |tree: &Tree| {
        let mut code = code_of(tree, pack);
        code.files.remove(&manifest);
        code
    };
    let current = Origin::read(&Base::head(toolbox)?.tree, &pack.name);
    let current = current.filter(|now| !is_dropped && now.version != made_for.version);
    let (mut change, mut origin) = (Change::default(), made_for.clone());
    for release in current.into_iter().chain([made_for]) {
        change.before = sources(&pristine(toolbox, &pack.name, &release).await?);
        origin = release;
        let (before, after) = (sources(&fix.before), sources(&fix.after));
        let carried = merge(&git::open(toolbox)?, before, after.clone(), &change.before)?;
        let builds_on_others = "It builds on earlier local changes, which the patch includes.";
        change.notes = Vec::from_iter(carried.is_err().then(|| builds_on_others.to_owned()));
        change.after = carried.unwrap_or(after);
        if change.notes.is_empty() {
            break;
        }
    }
    let [old, new] = [&fix.before, &fix.after].map(|tree| tree.text(&manifest).unwrap_or_default());
    let added: Vec<_> = new.lines().filter(|line| !old.contains(line)).map(str::trim).collect();
    if !added.is_empty() {
        let name = pack.language.conventions().manifest;
        change.notes.push(format!("The patch leaves out {name}, which needs: {}", added.join(" ")));
    }
    change.notes.splice(..0, notes_on(&origin));

    let folder = match &origin.source {
        Source::Git { folder: Some(folder), .. } => format!("{}/", folder.trim_matches('/')),
        _ => String::new(),
    };
    let relocated = |tree: Tree| {
        let moved =
            |(path, file): (String, _)| (folder.clone() + &path[pack.folder.len() + 1..], file);
        Tree { files: tree.files.into_iter().map(moved).collect() }
    };
    Ok(Change { before: relocated(change.before), after: relocated(change.after), ..change })
}

fn notes_on(origin: &Origin) -> Vec<String> {
    let mut notes = vec![format!("The patch is for {}.", origin.label())];
    match origin.form {
        Form::Source => {}
        Form::Installed => notes.push(
            "Its paths are those of the installed package. The repository may keep them in src/."
                .into(),
        ),
        Form::Compiled => notes.push(
            "It changes compiled JavaScript, so it must be carried over to the TypeScript.".into(),
        ),
    }
    if let (Some(folder), Source::Pypi { .. } | Source::Npm { .. }) =
        (&origin.repository_folder, &origin.source)
    {
        notes.push(format!("In the repository, its paths start at {folder}."));
    }
    notes
}

/// As `git diff --binary` prints it.
fn diff(repository: &Repository, before: &Tree, after: &Tree) -> Result<Vec<u8>> {
    let (before, after) = (write_tree(repository, before)?, write_tree(repository, after)?);
    let mut options = DiffOptions::new();
    options.show_binary(true).old_prefix("a/").new_prefix("b/");
    let diff = repository.diff_tree_to_tree(Some(&before), Some(&after), Some(&mut options))?;
    let mut bytes = Vec::new();
    diff.print(DiffFormat::Patch, |_, _, line| {
        bytes.extend(Some(line.origin() as u8).filter(|mark| b"+- ".contains(mark)));
        bytes.extend(line.content());
        true
    })?;
    Ok(bytes)
}
