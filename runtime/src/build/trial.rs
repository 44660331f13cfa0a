//! Makes a release of a built pack, once it has started and listed its tools.

use toolmend_core::fault::Fault;
use toolmend_core::request::Grants;

use super::{BuildDir, Progress, ResolvedTree};
use crate::launch;
use crate::listing::Listing;
use crate::release::{Release, Releases};
use crate::replay::{Reach, start_for_replay};
use crate::worker::{StartFailure, Worker};

impl BuildDir {
    /// The release of a pack for these sources. A known key is never built again.
    pub async fn release(
        &self,
        resolved: &ResolvedTree,
        pack: &str,
        reach: Reach,
        progress: &dyn Progress,
    ) -> Result<Release, Fault> {
        if let Some(known) = self.known(resolved, pack) {
            return Ok(known);
        }
        let release = self.assemble(resolved, pack, progress).await?;
        let listing = match self.list(&release, reach).await {
            Ok(listing) => listing,
            Err(failure) => self.list_again(&release, reach, failure).await?,
        };
        self.complete(release, listing, resolved)
    }

    /// Like [`Self::release`], for sources that a person chose. The inner error is why the server
    /// does not start even with its grants.
    pub async fn trial(
        &self,
        resolved: &ResolvedTree,
        pack: &str,
        progress: &dyn Progress,
    ) -> Result<Result<Release, StartFailure>, Fault> {
        if let Some(known) = self.known(resolved, pack) {
            return Ok(Ok(known));
        }
        let release = self.assemble(resolved, pack, progress).await?;
        match self.list_as_granted(&release).await {
            Ok(listing) => Ok(Ok(self.complete(release, listing, resolved)?)),
            Err(StartFailure::Machine(fault)) => Err(fault),
            Err(failure) => Ok(Err(failure)),
        }
    }

    /// For the user's saved files, which go live if they start. Servers are told beforehand, so
    /// that a slow start is waited for once and not twice.
    pub(super) async fn release_saved(
        &self,
        resolved: &ResolvedTree,
        pack: &str,
        progress: &dyn Progress,
    ) -> Result<Release, Fault> {
        if let Some(known) = self.known(resolved, pack) {
            return Ok(known);
        }
        let release = self.assemble(resolved, pack, progress).await?;
        if launch::can_start_beside_live(&self.toolbox, &release) {
            Releases::of(&self.toolbox).announce(&release)?;
        }
        let listing = match self.list_as_granted(&release).await {
            Ok(listing) => listing,
            Err(failure) => self.list_again(&release, Reach::Granted, failure).await?,
        };
        self.complete(release, listing, resolved)
    }

    fn complete(
        &self,
        release: Release,
        listing: Listing,
        resolved: &ResolvedTree,
    ) -> Result<Release, Fault> {
        let release = Release { listing, ..release };
        Releases::of(&self.toolbox).describe(&release, &resolved.tree)?;
        Ok(release)
    }

    async fn list(&self, release: &Release, reach: Reach) -> Result<Listing, StartFailure> {
        listing_of(start_for_replay(&self.toolbox, release, reach, None).await?).await
    }

    /// A published server may need its real key, its network or its files in order to start.
    async fn list_as_granted(&self, release: &Release) -> Result<Listing, StartFailure> {
        let has_grants = self.config.settings.pack(&release.pack).grants() != Grants::default();
        match self.list(release, Reach::Granted).await {
            Err(first @ (StartFailure::Program(_) | StartFailure::Defect(_)))
                if has_grants && release.launch.copy.is_some() =>
            {
                let granted = async {
                    listing_of(launch::start_without_data(&self.toolbox, release).await?).await
                };
                // An error in its own code says more than one that its surroundings then cause.
                granted.await.map_err(|last| {
                    if matches!(first, StartFailure::Defect(_)) { first } else { last }
                })
            }
            listed => listed,
        }
    }

    /// A release is at fault if its own code raised an error, or else only if it fails twice while
    /// the live one starts in between.
    async fn list_again(
        &self,
        release: &Release,
        reach: Reach,
        first: StartFailure,
    ) -> Result<Listing, Fault> {
        let pack = &release.pack;
        let blame = |failure| match failure {
            StartFailure::Program(problem) | StartFailure::Defect(problem) => {
                Fault::patch(format!("the {pack} pack does not serve MCP: {problem}"))
            }
            StartFailure::Machine(fault) => fault,
        };
        if !matches!(first, StartFailure::Program(_)) {
            return Err(blame(first));
        }
        if let Some(live) = Releases::of(&self.toolbox).live(pack) {
            self.list(&live, reach).await.map_err(|failure| failure.of_known_release(pack))?;
        }
        self.list(release, reach).await.map_err(blame)
    }
}

async fn listing_of(worker: Worker) -> Result<Listing, StartFailure> {
    worker.listing().await.map_err(StartFailure::of_listing)
}
