//! Where an adopted pack came from. It is committed outside `tools/`, where no fix can edit it.

use std::fmt;

use serde::{Deserialize, Serialize};
use toolmend_core::text::numbers;
use toolmend_core::tree::Tree;
use toolmend_core::upgrade::Upgrade;

use super::source::without_credentials;
use super::{Source, Wanted};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub source: Source,
    /// Its own name.
    pub package: String,
    /// For git, the commit's hash.
    pub version: String,
    /// The hash of a folder's files, which change without a new version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    /// Whether a person chose that version.
    #[serde(default)]
    pub version_given: bool,
    #[serde(default)]
    pub pins: Vec<String>,
    /// Dependencies beyond its own.
    #[serde(default)]
    pub with: Vec<String>,
    /// In RFC 3339, like the next.
    pub released: Option<String>,
    /// No package that is newer than this is locked.
    pub locked_as_of: Option<String>,
    pub repository: Option<String>,
    /// The server's folder in that repository.
    pub repository_folder: Option<String>,
    pub form: Form,
    pub unrepairable: Option<Unrepairable>,
}

/// How a pack's files relate to those in the server's repository.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// They are laid out alike.
    Source,
    /// They are a wheel's. The repository may keep them under `src/`.
    Installed,
    /// They are JavaScript that was built from TypeScript.
    Compiled,
}

/// Why a server's code cannot sensibly be edited.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unrepairable {
    Minified,
    Shim,
    Native,
}

impl fmt::Display for Unrepairable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Minified => "its code is minified",
            Self::Shim => "it is a shim that starts another package",
            Self::Native => "it is a native binary",
        })
    }
}

impl Origin {
    /// What is known before anything is read.
    pub fn new(wanted: &Wanted) -> Self {
        let mut origin = Self {
            source: wanted.source.clone(),
            package: String::new(),
            version: String::new(),
            content: None,
            version_given: wanted.version.is_some(),
            pins: wanted.pins.clone(),
            with: wanted.with.clone(),
            released: None,
            locked_as_of: None,
            repository: None,
            repository_folder: None,
            form: Form::Source,
            unrepairable: None,
        };
        if let Source::Git { url, folder } = &mut origin.source {
            *url = without_credentials(url);
            (origin.repository, origin.repository_folder) = (Some(url.clone()), folder.clone());
        }
        origin
    }

    /// In a toolbox.
    pub fn path(pack: &str) -> String {
        format!("origins/{pack}.json")
    }

    /// `None` for a pack that was not adopted.
    pub fn read(tree: &Tree, pack: &str) -> Option<Self> {
        serde_json::from_str(tree.text(&Self::path(pack))?).ok()
    }

    pub fn is_same_release(&self, other: &Self) -> bool {
        (&self.source, &self.version, &self.content)
            == (&other.source, &other.version, &other.content)
    }

    /// Whether a newer release may be tried unasked. A folder has no releases, only work in progress.
    pub fn follows_releases(&self) -> bool {
        !self.version_given && !matches!(self.source, Source::Folder { .. })
    }

    /// Whether this, the newest release, is one to upgrade to. A pre-release may be ahead of it.
    pub fn succeeds(&self, old: &Self) -> bool {
        let (had, has) = (&old.version, &self.version);
        // It is the server's own word, and is later asked of a registry.
        let is_plain = has.chars().all(|c| c.is_ascii_alphanumeric() || ".+-!".contains(c));
        let is_later = matches!(self.source, Source::Git { .. })
            || (!numbers(has).is_empty() && numbers(has) >= numbers(had));
        had != has && is_plain && is_later
    }

    /// Whether the pack is still on the release that the upgrade was found for.
    pub fn is_start_of(&self, upgrade: &Upgrade) -> bool {
        (&self.package, &self.version) == (&upgrade.package, &upgrade.from)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }

    /// Its name and version, with a commit's hash shortened.
    pub fn label(&self) -> String {
        match self.source {
            Source::Git { .. } => format!("{} {:.10}", self.package, self.version),
            _ => format!("{} {}", self.package, self.version),
        }
    }

    /// Takes what a manifest says of itself, unless more is known already.
    pub(super) fn identify(&mut self, name: Option<&str>, version: Option<&str>) {
        if self.package.is_empty() {
            self.package = name.map_or_else(|| self.source.last_word(), str::to_owned);
        }
        if self.version.is_empty() {
            version.unwrap_or("0.0.0").clone_into(&mut self.version);
        }
    }

    /// Takes a manifest's link to its repository, in any of the usual spellings.
    pub(super) fn link(&mut self, link: &str, folder: Option<&str>) {
        if self.repository.is_some() {
            return;
        }
        let link = link.trim_start_matches("git+").split('#').next().unwrap_or_default();
        let place = match (link.split_once("://"), link.split_once(':')) {
            (Some((_, place)), _) => place.to_owned(),
            (None, Some(("github", path))) => format!("github.com/{path}"),
            (None, Some(("gitlab", path))) => format!("gitlab.com/{path}"),
            (None, Some((host, path))) => format!("{host}/{path}"),
            (None, None) => format!("github.com/{link}"),
        };
        let is_user = |(user, _): &(&str, &str)| !user.contains('/');
        let place = place.split_once('@').filter(is_user).map_or(&*place, |(_, place)| place);
        let (place, in_branch) = place.split_once("/tree/").unwrap_or((place, ""));
        let place = place.trim_end_matches("/-").trim_end_matches('/').trim_end_matches(".git");
        self.repository = Some(format!("https://{place}"));
        let folder = folder.or(in_branch.split_once('/').map(|(_, folder)| folder));
        let folder = folder.and_then(|folder| super::resolve_path("", folder));
        self.repository_folder = folder.filter(|folder| !folder.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_to_a_repository_is_read_in_each_spelling() {
        for (link, folder) in [
            ("git+https://github.com/a/b.git", None),
            ("git+ssh://git@github.com/a/b.git", None),
            ("git@github.com:a/b.git", None),
            ("github:a/b", None),
            ("a/b", None),
            ("https://github.com/a/b#readme", None),
            ("https://github.com/a/b/tree/main/src/c/", Some("src/c")),
        ] {
            let mut origin = Origin::new(&Wanted::parse("npm:c").unwrap());
            origin.link(link, None);
            assert_eq!(origin.repository.as_deref(), Some("https://github.com/a/b"), "{link}");
            assert_eq!(origin.repository_folder.as_deref(), folder, "{link}");
        }
    }

    #[test]
    fn a_newer_release_is_tried_unless_a_person_chose_the_version() {
        let origin = |source: &str| Origin::new(&Wanted::parse(source).unwrap());
        for (source, follows) in [
            ("npm:a", true),
            ("npm:a@latest", true),
            ("npm:a@1.0.0", false),
            ("pypi:a==1.0", false),
            ("https://git.example/a.git", true),
            ("github:a/b#v1", false),
            ("./folder", false),
        ] {
            assert_eq!(origin(source).follows_releases(), follows, "{source}");
        }
        for (source, had, has, succeeds) in [
            ("npm:a", "1.9.0", "1.10.0", true),
            ("npm:a", "1.9.0", "1.9.0", false),
            ("npm:a", "2.0.0-rc", "1.9.0", false),
            ("npm:a", "2.0.0-rc", "2.0.0", true),
            ("npm:a", "1.0.0", "2.0.0 || file:..", false),
            ("github:a/b", "9f", "1a", true),
        ] {
            let at = |version: &str| Origin { version: version.into(), ..origin(source) };
            assert_eq!(at(has).succeeds(&at(had)), succeeds, "{had} to {has}");
        }
    }

    #[test]
    fn a_password_in_a_git_url_is_not_recorded() {
        let origin = Origin::new(&Wanted::parse("https://me:hunter2@git.example/a.git").unwrap());
        assert!(!origin.to_json().contains("hunter2"));
        assert_eq!(origin.source.to_string(), "https://git.example/a.git");
    }
}
