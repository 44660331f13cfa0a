//! Rebuilds packs when their files are saved.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use toolmend_runtime::build::{self, Progress};
use toolmend_runtime::release::Releases;
use toolmend_runtime::settings::Settings;
use toolmend_runtime::{Toolbox, git, working_tree};

use crate::complaint::Complaint;
use crate::saves::Saves;

/// A save is often several writes.
const SETTLE: Duration = Duration::from_millis(25);

/// How soon a new HEAD, or a release that was found damaged, is noticed.
const GLANCE: Duration = Duration::from_millis(500);

/// The most that a lost notification delays a rebuild.
const RESCAN: Duration = Duration::from_secs(15);

/// After a build that the machine failed. It doubles each time.
const FIRST_RETRY: Duration = Duration::from_secs(2);
const MOST_DOUBLINGS: u32 = 8;

/// All that a rebuild depends on. Finding it reads no source file.
#[derive(PartialEq)]
struct Inputs {
    files: String,
    settings: Settings,
    pointers: Pointers,
}

/// HEAD, and the releases' generation.
type Pointers = (Option<String>, u64);

pub async fn follow(toolbox: &Toolbox, progress: &dyn Progress) {
    let saved = Arc::new(Notify::new());
    let mut saves = Saves::new(saved.clone());
    let (mut complaint, mut unwatched) = (Complaint::default(), Complaint::default());
    complaint
        .update(build::discard_damaged(toolbox, |_| true).err().map(|error| format!("{error:#}")));
    // Remembered, so that sources which do not build are not compiled again and again.
    let (mut built, mut retry_at, mut failures) = (None, None::<Instant>, 0);
    loop {
        let problem = saves.subscribe(toolbox).err();
        unwatched.update(
            problem.map(|error| format!("saves will be noticed only every {RESCAN:?}: {error}")),
        );
        let before = Inputs::of(toolbox);
        if built.as_ref() != Some(&before) || retry_at.is_some_and(|time| time <= Instant::now()) {
            let rebuilt = build::rebuild(toolbox, |_| true, progress).await;
            complaint
                .update(rebuilt.as_ref().err().map(|fault| format!("cannot rebuild: {fault}")));
            let outcomes =
                rebuilt.iter().flatten().filter_map(|outcome| outcome.result.as_ref().err());
            let may_pass =
                rebuilt.as_ref().err().into_iter().chain(outcomes).any(|f| !f.is_patchs());
            retry_at = may_pass
                .then(|| Instant::now() + FIRST_RETRY * 2_u32.pow(failures.min(MOST_DOUBLINGS)));
            failures = if may_pass { failures + 1 } else { 0 };
            // The rebuild's own changes to the releases call for no other.
            built = Some(Inputs {
                pointers: (before.pointers.0, Releases::of(toolbox).generation()),
                ..before
            });
            continue;
        }
        let until = retry_at.into_iter().fold(Instant::now() + RESCAN, Instant::min);
        while Instant::now() < until && pointers(toolbox) == before.pointers {
            if tokio::time::timeout(GLANCE, saved.notified()).await.is_ok() {
                break;
            }
        }
        tokio::time::sleep(SETTLE).await;
    }
}

impl Inputs {
    fn of(toolbox: &Toolbox) -> Self {
        let (pointers, settings) = (pointers(toolbox), toolbox.config().settings.clone());
        Self { files: working_tree::stamp(toolbox), settings, pointers }
    }
}

fn pointers(toolbox: &Toolbox) -> Pointers {
    (git::head(toolbox).ok().map(|commit| commit.to_string()), Releases::of(toolbox).generation())
}
