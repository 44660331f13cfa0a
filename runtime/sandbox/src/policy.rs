//! Turns grants into the paths that the kernel is told about.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolmend_core::request::Grants;

use super::repository::Repository;
use super::toolchains::Toolchains;

/// As a `read` grant: the programs of the user's version managers.
pub const TOOLCHAINS: &str = "{toolchains}";

/// As a `read` grant: what git needs from outside the workspace.
pub const REPOSITORY: &str = "{repository}";

/// A change of network rewrites these.
const RESOLVER: [&str; 2] = ["/etc/resolv.conf", "/etc/hosts"];

/// The variables that come with the `network` grant.
pub const NETWORK_VARIABLES: &[&str] = &[
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "ALL_PROXY",
    "all_proxy",
    "NO_PROXY",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

/// What any program needs in order to run. `/etc` is listed piece by piece: root can read all of it.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /opt/homebrew /proc \
    /sys/devices/system/cpu /sys/fs/cgroup /dev/zero /dev/random /dev/urandom \
    /etc/alternatives /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/localtime \
    /etc/os-release /etc/passwd /etc/group /etc/nsswitch.conf /etc/hosts /etc/host.conf \
    /etc/resolv.conf /etc/gai.conf /etc/services /etc/protocols /etc/mime.types /etc/gitconfig \
    /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/ca-trust \
    /etc/ca-certificates /etc/debian_version /etc/fonts /var/cache/fontconfig";

/// In the toolbox, and never opened by a grant.
const PRIVATE: &[&str] = &[".toolmend", ".env", "settings.local.json"];

/// In the toolbox, and never written: each decides what runs with more rights than a pack.
const READ_ONLY: &[&str] = &[".git", "settings.json", "toolmend.json"];

/// In the home folder, and opened only by a grant that names them.
const CREDENTIALS: &str = ".ssh .gnupg .aws .azure .kube .docker .netrc .npmrc .pypirc .pgpass \
    .git-credentials .password-store .config/gh .config/gcloud .claude .claude.json .codex \
    .local/share/keyrings Library/Keychains";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SandboxMode {
    #[default]
    Auto,
    NoNamespaces,
    Off,
}

/// The places that grants are read against, and those that they must not open.
#[derive(Debug, Clone)]
pub struct Surroundings {
    pub toolbox: PathBuf,
    /// The real toolbox, where `toolbox` only stands in for it.
    pub original: Option<PathBuf>,
    pub workspace: PathBuf,
    pub home: Option<PathBuf>,
    /// What the CA variables name.
    pub certificates: Vec<PathBuf>,
    /// Every pack's `write` grants.
    pub writable: Vec<String>,
    /// What [`TOOLCHAINS`] stands for.
    pub toolchains: Toolchains,
    /// What the languages add to [`READ_ONLY`] and [`CREDENTIALS`].
    pub read_only: Vec<&'static str>,
    pub credentials: Vec<&'static str>,
}

/// What a jail is for: the user's grants, and the folders that toolmend itself hands over.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Policy {
    pub mode: SandboxMode,
    pub grants: Grants,
    /// Unlike grants, these may lie inside `.toolmend/`.
    pub own_read: Vec<PathBuf>,
    pub own_write: Vec<PathBuf>,
    /// Whether modes and times may change even where only seccomp could prevent it.
    pub changes_metadata: bool,
    /// Folders that no `read` grant opens.
    pub hidden: Vec<PathBuf>,
}

/// A policy as the launcher enforces it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Rules {
    pub confined: bool,
    pub namespaces: bool,
    pub scratch: PathBuf,
    pub list: Vec<PathBuf>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Folders to hide even from listings, where mounts can.
    pub cover: Vec<PathBuf>,
    /// Files to show as empty, where mounts can. Their programs fail on a denial.
    pub blank: Vec<PathBuf>,
    /// The paths that are granted by name, whether or not they exist.
    pub named: Vec<PathBuf>,
    pub network: bool,
    pub sockets: bool,
    pub changes_metadata: bool,
}

impl Policy {
    /// No confinement, only the promise that nothing outlives toolmend.
    pub fn trusted() -> Self {
        Self { mode: SandboxMode::Off, ..Self::default() }
    }

    /// For a pack's tests and replays. Of `read` it keeps what a pack needs in order to run, such
    /// as an interpreter, but no workspace and no credential.
    pub fn for_replay(around: &Surroundings, mode: SandboxMode, mut read: Vec<String>) -> Self {
        let is_users = |grant: &str| grant.contains("{workspace}") || grant == REPOSITORY;
        read.retain(|grant| !is_users(grant) && !around.is_credential(grant));
        Self { mode, grants: Grants { read, ..Grants::default() }, ..Self::default() }
    }

    pub fn resolve(&self, around: &Surroundings, namespaces: bool) -> Result<Rules> {
        let scratch_root = scratch_root()?;
        let scratch = scratch_root.join(format!("{:010x}", RandomState::new().hash_one(0) >> 24));
        let paths = |grants: &[String]| -> Vec<PathBuf> {
            grants.iter().filter_map(|grant| around.expand(grant)).collect()
        };
        let mut write = paths(&self.grants.write);
        // Root could change the kernel's settings there, even with no capabilities.
        write.retain(|path| !(path.starts_with("/proc") && rustix::process::geteuid().is_root()));
        let mut read = [paths(&self.grants.read), write.clone()].concat();
        let grants = self.grants.read.iter().chain(&self.grants.write);
        let mut named: Vec<_> = grants.filter_map(|grant| around.spell_out(grant)).collect();
        let is_granted = |name: &str| self.grants.read.iter().any(|grant| grant == name);
        let repository = is_granted(REPOSITORY)
            .then(|| Repository::around(&around.workspace, around.home.as_deref()))
            .flatten();
        read.extend(repository.iter().flat_map(|found| found.readable.clone()));
        let toolchains =
            if is_granted(TOOLCHAINS) { around.toolchains.find() } else { Default::default() };
        named.extend(
            toolchains.open.iter().chain(&toolchains.withheld).filter(|it| it.is_file()).cloned(),
        );
        read.extend(toolchains.open);
        let by_the_user = read.len();
        read.extend(SYSTEM.split_whitespace().filter_map(|path| fs::canonicalize(path).ok()));
        read.extend(python_settings());
        if self.grants.network {
            read.extend(around.certificates.iter().filter_map(|path| fs::canonicalize(path).ok()));
            read.extend(RESOLVER.iter().filter_map(|path| as_granted(path.as_ref())));
            named.extend(RESOLVER.map(PathBuf::from));
        }

        let mut private = both_spellings(PRIVATE.iter().map(|name| around.toolbox.join(name)));
        private.push(scratch_root);
        let read_only = READ_ONLY.iter().chain(&around.read_only);
        let read_only = both_spellings(read_only.map(|name| around.toolbox.join(name)));
        let credentials = [credentials(around), toolchains.closed].concat();
        let off_limits = |grant: &Path, always: &[PathBuf]| -> Vec<PathBuf> {
            let unnamed = credentials.iter().filter(|secret| !grant.starts_with(secret));
            let original = around.original.iter().filter(|_| !grant.starts_with(&around.toolbox));
            always.iter().chain(unnamed).chain(original).cloned().collect()
        };

        let mut rules = Rules {
            confined: self.mode != SandboxMode::Off,
            namespaces,
            read: self.own_read.clone(),
            write: [self.own_write.clone(), vec![scratch.clone(), "/dev/null".into()]].concat(),
            scratch,
            list: repository
                .map(|it| it.top)
                .filter(|it| *it != around.workspace)
                .into_iter()
                .collect(),
            named,
            network: self.grants.network,
            sockets: self.grants.sockets,
            changes_metadata: self.changes_metadata || !self.grants.write.is_empty(),
            ..Rules::default()
        };
        for (at, grant) in read.iter().enumerate() {
            let hidden = if at < by_the_user { &self.hidden[..] } else { &[] };
            let excluded = off_limits(grant, &[&private, hidden].concat());
            grant_around(grant, &excluded, &mut rules.read, &mut rules.list);
        }
        for grant in &write {
            let excluded = off_limits(grant, &[&private[..], &read_only].concat());
            grant_around(grant, &excluded, &mut rules.write, &mut Vec::new());
        }
        let opened = |secret: &PathBuf| {
            rules.read.iter().chain(&rules.write).any(|path| path.starts_with(secret))
        };
        rules.cover = credentials.iter().filter(|secret| !opened(secret)).cloned().collect();
        rules.blank = toolchains.withheld.into_iter().filter(|it| !rules.may_read(it)).collect();
        Ok(rules)
    }
}

impl Rules {
    pub fn may_read(&self, path: &Path) -> bool {
        self.read.iter().any(|open| path.starts_with(open)) || self.may_write(path)
    }

    pub fn may_write(&self, path: &Path) -> bool {
        self.write.iter().any(|open| path.starts_with(open))
    }

    /// Whether something inside this folder may be read.
    pub fn leads_through(&self, folder: &Path) -> bool {
        self.read.iter().chain(&self.list).any(|open| open.starts_with(folder))
    }
}

impl Surroundings {
    /// The real path that a grant names, if it exists. A relative one starts at the toolbox.
    pub fn expand(&self, grant: &str) -> Option<PathBuf> {
        let written = self.spell_out(grant)?;
        let real = written.canonicalize().ok()?;
        let mut links = written.ancestors().filter(|part| part.is_symlink());
        (!links.any(|link| self.could_be_planted(link, &real))).then_some(real)
    }

    /// Whether a pack could have made this link, to reach what it may not write already.
    fn could_be_planted(&self, link: &Path, target: &Path) -> bool {
        let Some(Ok(folder)) = link.parent().map(Path::canonicalize) else { return true };
        let (secrets, place) =
            (credentials(self), folder.join(link.file_name().unwrap_or_default()));
        let is_secret = |path: &Path| secrets.iter().any(|secret| path.starts_with(secret));
        if is_secret(&place) {
            return false;
        }
        let writable =
            self.writable.iter().filter_map(|it| self.spell_out(it)?.canonicalize().ok());
        writable
            .filter(|top| folder.starts_with(top))
            .any(|top| is_secret(target) || !target.starts_with(top))
    }

    fn spell_out(&self, grant: &str) -> Option<PathBuf> {
        let path = match Path::new(grant).strip_prefix("~") {
            _ if [TOOLCHAINS, REPOSITORY].contains(&grant) => return None,
            Ok(rest) => self.home.as_ref()?.join(rest),
            Err(_) => grant.replace("{workspace}", self.workspace.to_str()?).into(),
        };
        Some(self.toolbox.join(path))
    }

    pub fn is_credential(&self, grant: &str) -> bool {
        let path = self.expand(grant).unwrap_or_default();
        credentials(self).iter().any(|secret| path.starts_with(secret))
    }
}

/// The kernel can only allow a whole subtree. So a folder that holds an excluded path is
/// merely listed, and its other children are granted one by one.
fn grant_around(
    path: &Path,
    excluded: &[PathBuf],
    whole: &mut Vec<PathBuf>,
    listed: &mut Vec<PathBuf>,
) {
    if excluded.iter().any(|off| path.starts_with(off)) || path.to_str().is_none() {
        return;
    }
    if !excluded.iter().any(|off| off.starts_with(path)) {
        return whole.push(path.to_owned());
    }
    listed.push(path.to_owned());
    for child in fs::read_dir(path).into_iter().flatten().flatten() {
        // A rule follows links, so a link to `.env` would open it.
        if child.file_type().is_ok_and(|kind| !kind.is_symlink()) {
            grant_around(&child.path(), excluded, whole, listed);
        }
    }
}

/// The path to grant for a file. A resolver's file comes with its folder where that is the
/// network manager's own, so that its next version can be read too.
pub(super) fn as_granted(path: &Path) -> Option<PathBuf> {
    if !RESOLVER.iter().any(|known| path == *known) {
        return Some(path.to_owned());
    }
    let real = path.canonicalize().ok()?;
    Some(managers_folder(&real).unwrap_or(&real).to_owned())
}

fn managers_folder(file: &Path) -> Option<&Path> {
    file.parent().filter(|folder| folder.starts_with("/run") && *folder != "/run")
}

/// Debian's Python complains at every start unless it can read `/etc/python3.N`.
fn python_settings() -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir("/etc").into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("python3"))
        .map(|entry| entry.path())
}

fn credentials(around: &Surroundings) -> Vec<PathBuf> {
    let Some(home) = around.home.as_ref().and_then(|home| home.canonicalize().ok()) else {
        return Vec::new();
    };
    let names = CREDENTIALS.split_whitespace().chain(around.credentials.iter().copied());
    both_spellings(names.map(|name| home.join(name)))
}

/// Each path as given, and where it leads if it is a link.
fn both_spellings(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let target = |path: &PathBuf| path.canonicalize().ok().filter(|target| target != path);
    paths.flat_map(|path| [target(&path), Some(path)]).flatten().collect()
}

/// The folder of the jails' scratch folders, which no grant opens. It is short, because socket
/// paths inside it are limited to about a hundred bytes.
pub fn scratch_root() -> Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let temporary = Some(std::env::temp_dir()).filter(|folder| folder.as_os_str().len() < 20);
    let temporary = temporary.unwrap_or_else(|| "/tmp".into()).canonicalize()?;
    let root = temporary.join(format!("toolmend-{user}"));
    let _ = fs::DirBuilder::new().mode(0o700).create(&root);
    let found =
        root.symlink_metadata().with_context(|| format!("cannot create {}", root.display()))?;
    ensure!(
        found.is_dir() && found.uid() == user && found.mode() & 0o077 == 0,
        "{} is not a private folder of this user. Remove it, or set TMPDIR",
        root.display()
    );
    Ok(root)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resolvers_folder_is_granted_only_below_run() {
        for (file, folder) in [
            ("/run/systemd/resolve/stub-resolv.conf", Some("/run/systemd/resolve")),
            ("/run/NetworkManager/resolv.conf", Some("/run/NetworkManager")),
            ("/run/resolv.conf", None),
            ("/etc/resolv.conf", None),
        ] {
            assert_eq!(managers_folder(file.as_ref()), folder.map(Path::new));
        }
    }
}
