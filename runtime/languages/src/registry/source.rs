//! What a person asks `adopt` for.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Origin, npm, pypi};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Source {
    /// The name may end in extras, as in `name[a,b]`.
    Pypi {
        name: String,
    },
    Npm {
        name: String,
    },
    Git {
        url: String,
        folder: Option<String>,
    },
    Folder {
        path: PathBuf,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub struct Wanted {
    pub source: Source,
    /// A version or a range; for git a branch, tag or commit. `None` is the newest.
    pub version: Option<String>,
    /// Versions that its direct and indirect dependencies must have.
    pub pins: Vec<String>,
    /// Dependencies beyond its own.
    pub with: Vec<String>,
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pypi { name } => write!(formatter, "pypi:{name}"),
            Self::Npm { name } => write!(formatter, "npm:{name}"),
            Self::Git { url, folder } => {
                let folder = folder.as_ref().map(|folder| format!("#{folder}"));
                write!(formatter, "{}{}", without_credentials(url), folder.unwrap_or_default())
            }
            Self::Folder { path } => write!(formatter, "{}", path.display()),
        }
    }
}

impl Source {
    /// A name for a server whose manifest has none.
    pub(super) fn last_word(&self) -> String {
        let whole = self.to_string();
        let last = whole.trim_end_matches('/').rsplit(['/', ':', '#']).next().unwrap_or_default();
        plain_name(last.trim_end_matches(".git"))
    }
}

impl Wanted {
    /// Whatever is not a package or a URL is taken for a folder.
    pub fn parse(text: &str) -> Result<Self> {
        let is_ssh = text.split_once(':').is_some_and(|(host, _)| {
            host.contains('@') && !host.contains('/') && !host.starts_with('-')
        });
        let (source, version) = if let Some(package) = text.strip_prefix("pypi:") {
            let (name, version) = pypi::parse_package(package)?;
            (Source::Pypi { name }, version)
        } else if let Some(package) = text.strip_prefix("npm:") {
            let (name, version) = npm::parse_package(package)?;
            (Source::Npm { name }, version)
        } else if let Some(path) = text.strip_prefix("github:") {
            let (path, reference) =
                path.split_once('#').map_or((path, None), |(p, r)| (p, Some(r)));
            let url = format!("https://github.com/{path}");
            (Source::Git { url, folder: None }, reference.map(str::to_owned))
        } else if text.contains("://") || is_ssh {
            parse_git(text)?
        } else {
            (Source::Folder { path: text.into() }, None)
        };
        Ok(Self::of(source, version))
    }

    pub fn of(source: Source, version: Option<String>) -> Self {
        Self { source, version, pins: Vec::new(), with: Vec::new() }
    }

    /// Another release of an adopted server.
    pub fn like(origin: &Origin, version: Option<&str>) -> Self {
        let (pins, with) = (origin.pins.clone(), origin.with.clone());
        Self { source: origin.source.clone(), version: version.map(str::to_owned), pins, with }
    }
}

/// `URL[@REF][#FOLDER]`, pip's `git+URL#subdirectory=FOLDER`, or the address of a folder's page.
fn parse_git(text: &str) -> Result<(Source, Option<String>)> {
    let text = text.trim_start_matches("git+");
    let (url, fragment) = text.split_once('#').unwrap_or((text, ""));
    let scheme = url.split_once("://").map(|(scheme, _)| scheme);
    ensure!(
        scheme.is_none_or(|scheme| ["https", "http", "ssh", "git", "file"].contains(&scheme)),
        "a git URL starts with https://, http://, ssh://, git:// or file://"
    );
    let mut folder = match fragment.contains('=') {
        true => fragment.split('&').find_map(|pair| pair.strip_prefix("subdirectory=")),
        false => Some(fragment),
    };
    let after_scheme = scheme.map_or(0, |scheme| scheme.len() + 3);
    let path = url[after_scheme..].find(if scheme.is_some() { '/' } else { ':' });
    let path = path.map_or(url.len(), |at| after_scheme + at);
    let at = url[path..].rfind('@').map(|at| path + at).filter(|&at| !url[..at].ends_with('/'));
    let (mut url, mut reference) = at.map_or((url, None), |at| (&url[..at], Some(&url[at + 1..])));
    if url.starts_with("https://github.com/")
        && let Some((repository, page)) = url.split_once("/tree/")
    {
        let (branch, inside) = page.split_once('/').unwrap_or((page, ""));
        (url, reference, folder) = (repository, Some(branch), Some(inside));
    }
    let folder = super::resolve_path("", folder.unwrap_or_default())
        .context("the folder after # must lie inside the repository")?;
    let folder = Some(folder).filter(|folder| !folder.is_empty());
    Ok((Source::Git { url: url.to_owned(), folder }, reference.map(str::to_owned)))
}

/// Over SSH, what precedes the `@` is only a user's name.
pub(crate) fn without_credentials(url: &str) -> String {
    let Some((scheme @ ("http" | "https"), rest)) = url.split_once("://") else {
        return url.to_owned();
    };
    let host_end = rest.find('/').unwrap_or(rest.len());
    format!("{scheme}://{}", &rest[rest[..host_end].rfind('@').map_or(0, |at| at + 1)..])
}

/// Any text as a pack's name.
pub fn plain_name(text: &str) -> String {
    let text = text.to_ascii_lowercase();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    let lead = if name.starts_with(|c: char| c.is_ascii_lowercase()) { "" } else { "server-" };
    format!("{:.32}", format!("{lead}{name}")).trim_end_matches('-').to_owned()
}

/// A package's name without the words that all servers share, and then in full.
pub fn short_name(package: &str) -> (String, String) {
    let telling = |text: &str| {
        let text = text.to_ascii_lowercase();
        let words = text.split(|c: char| !c.is_ascii_alphanumeric());
        let words = words.filter(|word| !["", "mcp", "server"].contains(word));
        Some(words.collect::<Vec<_>>().join("-")).filter(|name| !name.is_empty())
    };
    let (scope, own) = package.rsplit_once('/').unwrap_or(("", package));
    let short = telling(own).or_else(|| telling(scope)).unwrap_or_else(|| own.to_owned());
    let full = if plain_name(own) == short || telling(own).is_none() { package } else { own };
    (plain_name(&short), plain_name(full))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_source_is_read_with_its_version() {
        for (text, source, version) in [
            ("pypi:mcp-server-git", "pypi:mcp-server-git", None),
            ("pypi:Some_Name[a,b]==1.2", "pypi:some-name[a,b]", Some("1.2")),
            ("pypi:name@latest", "pypi:name", None),
            ("pypi:name>=1,<2", "pypi:name", Some(">=1,<2")),
            ("npm:@scope/name@1.2.3", "npm:@scope/name", Some("1.2.3")),
            ("npm:name@latest", "npm:name", None),
            ("https://git.example/a.git#src/b/", "https://git.example/a.git#src/b", None),
            ("git+ssh://git@host/a@v1#subdirectory=b", "ssh://git@host/a#b", Some("v1")),
            ("git@host:a/b.git", "git@host:a/b.git", None),
            ("https://github.com/a/b/tree/dev/c", "https://github.com/a/b#c", Some("dev")),
            ("github:a/b#v2", "https://github.com/a/b", Some("v2")),
            ("../my server", "../my server", None),
        ] {
            let wanted = Wanted::parse(text).unwrap();
            assert_eq!((&*wanted.source.to_string(), wanted.version.as_deref()), (source, version));
        }
    }

    #[test]
    fn what_a_downloader_would_take_for_an_option_a_path_or_a_url_is_no_package() {
        for text in [
            "pypi:",
            "pypi:--index-url=x",
            "pypi:a @ https://example/a.tar.gz",
            "pypi:a==1\n-e .",
            "npm:--global",
            "npm:../a",
            "npm:user/repository",
            "npm:a@git+https://example/a",
            "npm:a@b.tgz",
            "ext://a",
            "https://git.example/a#../b",
        ] {
            assert!(Wanted::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_default_name_drops_the_words_that_all_servers_share() {
        for (package, short, full) in [
            ("mcp-server-git", "git", "mcp-server-git"),
            ("@modelcontextprotocol/server-memory", "memory", "server-memory"),
            ("@playwright/mcp", "playwright", "playwright-mcp"),
            ("@acme/notes", "notes", "acme-notes"),
            ("awslabs.core-mcp-server", "awslabs-core", "awslabs-core-mcp-server"),
            ("mcp-server", "mcp-server", "mcp-server"),
            ("3d-mcp", "server-3d", "server-3d-mcp"),
        ] {
            assert_eq!(short_name(package), (short.into(), full.into()));
        }
    }
}
