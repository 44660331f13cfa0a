//! Makes a reported call beside its reporter's own files. No release can write them, nor its
//! pack's own data: it reads them where they are, and writes only to copies.

mod copy;
mod run;

use std::path::{Path, PathBuf};
use std::time::Duration;

use toolmend_core::case::Case;
use toolmend_core::fault::Fault;
use toolmend_core::reply::Reply;
use toolmend_core::sighting::{Originals, Sighting};
use toolmend_core::unconfirmed::Unconfirmed;
use toolmend_sandbox::SandboxMode;

use self::run::Run;
use super::Reach;
use crate::listing::is_read_only;
use crate::release::Release;
use crate::settings::Confirm;
use crate::{Toolbox, granted, team};

/// A reply, or why there is none to go by.
pub type Outcome<T = Reply> = Result<T, Unconfirmed>;

#[derive(Debug, Clone, PartialEq)]
pub struct RealWorkspace {
    pub path: PathBuf,
    pub access: Access,
    /// They are put back in a copy.
    pub originals: Originals,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    ReadOnly,
    /// What the pack may write is copied first.
    Copy,
    /// Read-only, with the pack's network and keys.
    Online,
}

impl RealWorkspace {
    /// The workspace of a call, if the settings allow a run there. It is read-only, unless the
    /// call is known to have changed it.
    pub fn open(toolbox: &Toolbox, pack: &str, sighting: Option<&Sighting>) -> Outcome<Self> {
        let settings = toolbox.config().settings.pack(pack);
        if settings.confirm == Confirm::Nowhere {
            return Err(Unconfirmed::SwitchedOff { pack: pack.to_owned() });
        } else if Reach::Bare.policy(toolbox, pack).mode == SandboxMode::Off {
            return Err(Unconfirmed::NoSandbox {});
        }
        let at = |path: &Path, originals: Originals| {
            let access = if originals.is_empty() { Access::ReadOnly } else { Access::Copy };
            Self { path: path.to_owned(), access, originals }
        };
        let own = match sighting {
            None => Err(Unconfirmed::NoWorkspace {}),
            Some(seen) if !team::is_local(toolbox, seen) => Err(Unconfirmed::OtherMachine {}),
            Some(seen) => Ok(at(seen.workspace.as_ref(), seen.originals.clone())),
        };
        match own.and_then(|workspace| workspace.check_is_there().map(|()| workspace)) {
            // Any will do for a pack that can read none.
            Err(_) if !granted::grants(toolbox, pack).has_paths() => {
                Ok(at(toolbox.root(), Originals::new()))
            }
            opened => opened,
        }
    }

    fn check_is_there(&self) -> Outcome<()> {
        match self.path.canonicalize() {
            Ok(real) if real == self.path && real.is_dir() => Ok(()),
            _ => Err(Unconfirmed::WorkspaceGone {}),
        }
    }

    /// The same with the network, if the settings and the tool's hints allow that.
    pub fn online(&self, toolbox: &Toolbox, release: &Release, tool: &str) -> Outcome<Self> {
        let (pack, settings) =
            (release.pack.clone(), toolbox.config().settings.pack(&release.pack));
        let only_reads = release.listing.as_served(&settings).tool(tool).is_some_and(is_read_only);
        if !only_reads || !self.originals.is_empty() {
            return Err(Unconfirmed::WritesOnline { pack });
        } else if settings.confirm != Confirm::Network {
            return Err(Unconfirmed::NeedsNetwork { pack });
        }
        Ok(Self { access: Access::Online, ..self.clone() })
    }

    /// The same as a copy, if that could make a difference to the call.
    pub fn copied(&self, toolbox: &Toolbox, pack: &str, case: &Case) -> Option<Self> {
        let writes = case.after.is_some() || !granted::grants(toolbox, pack).write.is_empty();
        (writes && self.access == Access::ReadOnly)
            .then(|| Self { access: Access::Copy, ..self.clone() })
    }

    /// In a new process. The reply has its secrets masked, and says `{workspace}` for the path.
    pub async fn call(
        &self,
        toolbox: &Toolbox,
        release: &Release,
        case: &Case,
        deadline: Option<Duration>,
    ) -> Result<Outcome, Fault> {
        if let Err(why) = self.check_is_there() {
            return Ok(Err(why));
        }
        let toolbox = &toolbox.in_workspace(&self.path);
        let usual = toolbox.config().settings.call_timeout_of(&release.pack);
        match Run::prepare(toolbox, release, case, self).await? {
            Ok(run) => run.call(case, deadline.map_or(usual, |own| own.min(usual))).await,
            Err(why) => Ok(Err(why)),
        }
    }

    /// What the case's `after` prints in a copy where no call is made.
    pub async fn after_alone(
        &self,
        toolbox: &Toolbox,
        release: &Release,
        case: &Case,
    ) -> Result<Option<String>, Fault> {
        let toolbox = &toolbox.in_workspace(&self.path);
        let Ok(run) = Run::prepare(toolbox, release, case, self).await? else { return Ok(None) };
        let printed = run.after(case).await.map(|it| it.map(|text| run.as_reported(&text)));
        run.clear_away().await?;
        printed
    }

    /// Changes whenever a file changes that the pack can read here.
    pub async fn stamp(&self, toolbox: &Toolbox, pack: &str, case: &Case) -> Result<String, Fault> {
        let rules = granted::rules(&toolbox.in_workspace(&self.path), pack)?;
        let (top, named) = (self.path.clone(), granted::named_paths(case, &self.path));
        let stamp = move || copy::stamp(&top, &named, &rules);
        tokio::task::spawn_blocking(stamp).await.map_err(Fault::unforeseen)
    }
}
