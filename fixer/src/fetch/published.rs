//! Releases from PyPI and npm.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::Url;
use sha2::{Digest, Sha256};
use toolmend_languages::registry::pypi::{Archive, Published};
use toolmend_languages::registry::{Fetched, MAX_BYTES, Origin, npm, pypi, too_large};
use toolmend_runtime::{disk, files, http};
use toolmend_sandbox::NETWORK_VARIABLES;

use super::{Job, archive, failed};

const UNKNOWN: &str = "Check its name and version, and that this machine reaches the registry";
const MAX_REDIRECTS: usize = 10;
const SILENCE: Duration = Duration::from_secs(120);

impl Job<'_> {
    pub(super) async fn npm(&self, name: &str, origin: Origin) -> Result<Fetched> {
        let config = self.toolbox.config();
        let site = self.toolbox.site(&config, "build");
        let plan = npm::Download::plan(&site, self.folder, name, self.version)?;
        files::write(&plan.files, self.folder)?;
        let (packed, times) = tokio::try_join!(self.run(plan.pack), self.run(plan.times))?;
        ensure!(packed.succeeded(), failed("npm", &packed, UNKNOWN));
        let mut entries = fs::read_dir(self.folder)?.flatten().map(|entry| entry.path());
        let packed = entries.find(|path| path.extension().is_some_and(|ending| ending == "tgz"));
        let bytes = read_file(&packed.context("npm left no archive")?)?;
        npm::from_archive(archive::unpack(&bytes)?, &times.stdout, origin)
    }

    pub(super) async fn pypi(&self, name: &str, origin: Origin) -> Result<Fetched> {
        let config = self.toolbox.config();
        let site = self.toolbox.site(&config, "build");
        let plan = pypi::Download::plan(&site, self.folder, name, self.version)?;
        files::write(&plan.files, self.folder)?;
        let [(find, mut python), (find_later, later)] = plan.find();
        let mut found = self.run(find).await?;
        if !found.succeeded() {
            let again = self.run(find_later).await?;
            ensure!(again.succeeded(), failed("uv", &found, UNKNOWN));
            (found, python) = (again, later);
        }
        let release = Published::read(&found.stdout)?;

        let mut wheel = None;
        if !release.wheels.is_empty() {
            ensure!(release.wheels.iter().any(is_within_limit), too_large());
            let into = self.folder.join("wheel");
            let unpacked = self.run(plan.unpack(&release, python, &into)).await?;
            ensure!(unpacked.succeeded(), failed("uv", &unpacked, UNKNOWN));
            ensure!(disk::size(&into) <= MAX_BYTES, too_large());
            wheel = Some(files::read_all(&into));
        }
        let (mut source, mut note) = (None, None);
        if let Some(sdist) = &release.sdist {
            match self.download(sdist).await {
                Ok(bytes) => source = Some(archive::unpack(checked(&bytes, sdist)?)?),
                // An index that wants a password has given it only to uv.
                Err(error) if wheel.is_some() => {
                    note = Some(format!("It has only its wheel's files, and no tests: {error:#}"));
                }
                Err(error) => return Err(error),
            }
        }
        let mut fetched = release.shape(wheel, source, origin)?;
        fetched.notes.extend(note);
        Ok(fetched)
    }

    async fn download(&self, sdist: &Archive) -> Result<Vec<u8>> {
        let download = async {
            ensure!(is_within_limit(sdist), too_large());
            let place = sdist.url.as_ref().or(sdist.path.as_ref()).context("it has no address")?;
            ensure!(!place.ends_with(".zip"), "it is a zip file");
            let Ok(url) = Url::parse(place) else { return read_file(&self.folder.join(place)) };
            match url.scheme() {
                "file" => read_file(&url.to_file_path().unwrap_or_else(|()| PathBuf::new())),
                _ => self.get(url).await,
            }
        };
        download.await.context("cannot get its source archive")
    }

    async fn get(&self, mut url: Url) -> Result<Vec<u8>> {
        let variables = self.toolbox.config().variables(NETWORK_VARIABLES);
        for _ in 0..MAX_REDIRECTS {
            let client = http::client_for(&url, &variables)?.read_timeout(SILENCE).build()?;
            let sent = client.get(url.clone()).send().await;
            // An address may hold a token.
            let mut response = sent.map_err(reqwest::Error::without_url)?;
            let status = response.status();
            if let Some(next) =
                response.headers().get("location").filter(|_| status.is_redirection())
            {
                url = url.join(next.to_str()?)?;
                continue;
            }
            ensure!(status.is_success(), "the server answered {status}");
            let mut bytes = Vec::new();
            while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
                bytes.extend_from_slice(&chunk);
                ensure!(bytes.len() as u64 <= MAX_BYTES, too_large());
            }
            return Ok(bytes);
        }
        bail!("the server redirects without end")
    }
}

fn is_within_limit(archive: &Archive) -> bool {
    archive.size.is_none_or(|size| size <= MAX_BYTES)
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    ensure!(path.metadata()?.len() <= MAX_BYTES, too_large());
    Ok(fs::read(path)?)
}

fn checked<'a>(bytes: &'a [u8], archive: &Archive) -> Result<&'a [u8]> {
    let hash: String = Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    let is_right = archive.hashes.sha256.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(&hash));
    let wrong =
        || anyhow!("its source archive does not have the hash that the index gives. Try again");
    is_right.then_some(bytes).ok_or_else(wrong)
}
