//! Rebuilds packs when their files are saved.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use notify::{EventKind, RecursiveMode, Watcher};
use tokio::sync::Notify;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::{self, Progress};
use toolmend_runtime::disk::digest;
use toolmend_runtime::tree::Tree;

use crate::Complaint;

/// A save is often several writes.
const SETTLE: Duration = Duration::from_millis(25);

/// The most that a lost notification delays a rebuild.
const RESCAN: Duration = Duration::from_secs(15);

pub async fn follow(toolbox: &Toolbox, progress: &dyn Progress) {
    let saved = Arc::new(Notify::new());
    let _notifications = subscribe(toolbox, saved.clone()).inspect_err(|error| {
        tracing::warn!("saves will be noticed only every {RESCAN:?}: {error}")
    });
    let mut built = None;
    let mut complaint = Complaint::default();
    loop {
        let passed = pass(toolbox, progress, &mut built).await;
        complaint.update(passed.err().map(|error| format!("cannot rebuild: {error:#}")));
        let _ = tokio::time::timeout(RESCAN, saved.notified()).await;
        tokio::time::sleep(SETTLE).await;
    }
}

/// `built` remembers the last inputs, so that a pack that fails is not compiled again and again.
async fn pass(
    toolbox: &Toolbox,
    progress: &dyn Progress,
    built: &mut Option<String>,
) -> Result<()> {
    let inputs = || -> Result<String> {
        let (tree, settings) =
            (Tree::read_folder(toolbox.root())?, format!("{:?}", toolbox.config().settings));
        let files = tree.files.iter().flat_map(|(path, file)| [path.as_bytes(), &file.bytes]);
        Ok(digest(files.chain([settings.as_bytes()])))
    };
    let before = inputs()?;
    if built.as_ref() != Some(&before) {
        *built = None;
        build::rebuild(toolbox, |_| true, progress).await?;
        // An edit that came during the build may yet be undone.
        *built = (inputs()? == before).then_some(before);
    }
    Ok(())
}

fn subscribe(toolbox: &Toolbox, saved: Arc<Notify>) -> notify::Result<impl Watcher> {
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        // Reading the files causes events too.
        if !event.is_ok_and(|event| matches!(event.kind, EventKind::Access(_))) {
            saved.notify_one();
        }
    })?;
    watcher.watch(toolbox.root(), RecursiveMode::NonRecursive)?;
    for folder in ["tools", "library"].map(|name| toolbox.root().join(name)) {
        if folder.is_dir() {
            watcher.watch(&folder, RecursiveMode::Recursive)?;
        }
    }
    Ok(watcher)
}
