//! Recognises a bug report that no patch can help, and gives the remedy. It runs nothing.

use std::path::{Path, PathBuf};

use toolmend_core::ItemKind;
use toolmend_core::case::Case;
use toolmend_core::evidence::Evidence;
use toolmend_core::item::Item;
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_core::sighting::Sighting;
use toolmend_core::text::{one_line, suggestion};
use toolmend_sandbox::SandboxMode;

use crate::listing::is_read_only;
use crate::release::{Release, Releases};
use crate::{Toolbox, granted};

/// What the system says to a program that the sandbox stops, in C's words and in Node's.
const DENIALS: [&str; 4] = ["permission denied", "operation not permitted", "eacces", READ_ONLY];
const READ_ONLY: &str = "read-only file system";
const OFFLINE: [&str; 5] = [
    "network is unreachable",
    "temporary failure in name resolution",
    "enetunreach",
    "eai_again",
    "connection refused",
];

/// So many words of a call and of its reply are looked up as paths.
const MAX_WORDS: usize = 200;

/// The remedy for the first call, if each of the item's calls has one.
pub fn remedy(toolbox: &Toolbox, item: &Item) -> Option<String> {
    let evidence = item.evidence.as_ref().filter(|_| applies_to(item))?;
    let remedies = evidence.calls().map(|case| for_call(toolbox, evidence, case));
    remedies.collect::<Option<Vec<_>>>()?.into_iter().next()
}

pub fn applies_to(item: &Item) -> bool {
    item.kind == ItemKind::Bug && !item.is_insisted_on
}

fn for_call(toolbox: &Toolbox, evidence: &Evidence, case: &Case) -> Option<String> {
    let settings = &toolbox.config().settings;
    let Some(release) = Releases::of(toolbox).offering(&case.tool, evidence.pack(), settings)
    else {
        return unknown_tool(toolbox, evidence.pack(), &case.tool);
    };
    let sighting = evidence.sighting_of(case);
    let failure = sighting.and_then(Sighting::reply);
    if failure.as_ref().is_some_and(Reply::is_defect) || case.error {
        return None;
    }
    missing_arguments(&release, case)
        .or_else(|| for_reply(toolbox, &release, case, sighting, &failure?))
}

/// The remedy that a call's reply points to.
pub fn for_reply(
    toolbox: &Toolbox,
    release: &Release,
    case: &Case,
    sighting: Option<&Sighting>,
    reply: &Reply,
) -> Option<String> {
    let properties =
        release.listing.tool(&case.tool).and_then(|it| it.input_schema.get("properties"));
    let takes_some = properties.and_then(|it| it.as_object()).is_some_and(|it| !it.is_empty());
    if takes_some && case.arguments.is_empty() && reply.kind == ReplyKind::BadInput && !case.error {
        return Some(format!(
            "the call is missing arguments, and `{}` asks for them. Update the item with the \
             `arguments` that you gave",
            case.tool
        ));
    }
    denial(toolbox, release, case, sighting, reply)
}

/// A pack that is not served may have the tool, and a tool that has vanished is a bug.
fn unknown_tool(toolbox: &Toolbox, named: Option<&str>, tool: &str) -> Option<String> {
    let (releases, settings) = (Releases::of(toolbox), &toolbox.config().settings);
    let mut packs = toolbox.pack_names();
    packs.retain(|pack| named.map_or(settings.is_enabled(pack), |named| named == pack));
    let is_sound = |pack: &&String| releases.state(pack).any_problem().is_none();
    let live = packs.iter().map(|pack| releases.live(Some(pack).filter(is_sound)?));
    let live: Vec<Release> = live.collect::<Option<_>>()?;
    if packs.iter().flat_map(|pack| releases.earlier(pack)).any(|earlier| earlier.offers(tool)) {
        return None;
    }
    let known = live.iter().flat_map(|release| &release.listing.tools).map(|tool| &*tool.name);
    Some(format!(
        "there is no tool `{}`.{} Update the item with a name that `find_tools` shows, or ask for \
         a new tool with `type` \"feature\"",
        one_line(tool, 80),
        suggestion(tool, known)
    ))
}

fn missing_arguments(release: &Release, case: &Case) -> Option<String> {
    let required = release.listing.tool(&case.tool)?.input_schema.get("required")?.as_array()?;
    let names = required.iter().filter_map(|name| name.as_str());
    let missing = names.filter(|name| !case.arguments.contains_key(*name));
    let missing: Vec<_> = missing.map(|name| format!("`{}`", one_line(name, 60))).collect();
    (!missing.is_empty()).then(|| {
        format!(
            "the call is missing arguments that `{}` requires: {}. Update the item with the \
             `arguments` that you gave, or ask for a default with `type` \"feature\"",
            case.tool,
            missing.join(", ")
        )
    })
}

/// The grant that a call lacks, if this reply is the sandbox's doing.
fn denial(
    toolbox: &Toolbox,
    release: &Release,
    case: &Case,
    sighting: Option<&Sighting>,
    reply: &Reply,
) -> Option<String> {
    let (pack, settings) = (&release.pack, &toolbox.config().settings);
    let own = settings.pack(pack);
    let is_confined = own.sandbox.unwrap_or(settings.sandbox) != SandboxMode::Off;
    if !is_confined || reply.is_defect() || case.error || case.needs_workspace() {
        return None;
    }
    let toolbox =
        &toolbox.in_workspace(sighting.map_or(toolbox.workspace(), |it| Path::new(&it.workspace)));
    let rules = granted::rules(toolbox, pack).ok()?;
    let locate = |word: &str| {
        let path = match word.strip_prefix("~/") {
            Some(rest) => toolbox.config().home()?.join(rest),
            None => granted::as_path(word, toolbox.workspace())?,
        };
        let (real, exists) = match path.canonicalize() {
            Ok(real) => (real, true),
            Err(_) => (path.parent()?.canonicalize().ok()?.join(path.file_name()?), false),
        };
        let is_readable = rules.may_read(&real) || rules.list.contains(&real);
        Some(Target { is_writable: rules.may_write(&real), is_readable, exists, real })
    };
    let reach = Reach {
        locate: &locate,
        has_network: own.network,
        has_paths: !(own.read.is_empty() && own.write.is_empty()),
        only_reads: release.listing.as_served(&own).tool(&case.tool).is_some_and(is_read_only),
    };
    let (what, setting) = match reach.lack(&case.argument_texts(), reply)? {
        Lack::Network => {
            ("use the network".to_owned(), format!("set `packs.{pack}.network` to true"))
        }
        Lack::Read(path) => {
            (format!("read {}", shown(&path)), format!("add it to `packs.{pack}.read`"))
        }
        Lack::Write(path) => {
            (format!("write {}", shown(&path)), format!("add its folder to `packs.{pack}.write`"))
        }
    };
    Some(format!(
        "the sandbox does not let the {pack} pack {what}, and no patch can grant that. A person \
         can {setting} in the settings"
    ))
}

fn shown(path: &Path) -> String {
    one_line(&path.to_string_lossy(), 300)
}

#[derive(Debug, PartialEq)]
enum Lack {
    Read(PathBuf),
    Write(PathBuf),
    Network,
}

/// A path on this machine, and what a pack may do with it.
struct Target {
    real: PathBuf,
    exists: bool,
    is_readable: bool,
    is_writable: bool,
}

struct Reach<'a> {
    locate: &'a dyn Fn(&str) -> Option<Target>,
    has_network: bool,
    has_paths: bool,
    only_reads: bool,
}

impl Reach<'_> {
    /// The system's words alone are not enough: a log that a tool reads may hold them.
    fn lack(&self, arguments: &[String], reply: &Reply) -> Option<Lack> {
        let text = reply.in_full();
        let denied: Vec<_> = text.lines().filter(|line| says(line, &DENIALS)).collect();
        let denied = denied.join("\n");
        let quoted: Vec<&str> = words(&denied).take(MAX_WORDS).collect();
        let whole = arguments.iter().map(String::as_str);
        let given: Vec<&str> =
            whole.chain(arguments.iter().flat_map(|it| words(it))).take(MAX_WORDS).collect();
        let is_absolute = |word: &&&str| word.starts_with(['/', '~']) && word.len() > 1;
        let is_blamed = |word: &&&str| {
            let name = word.rsplit('/').next().unwrap_or_default();
            quoted.iter().any(|other| other.rsplit('/').next() == Some(name))
        };
        let locate = |word: &&str| (self.locate)(word);

        let mut suspects: Vec<&&str> = given.iter().filter(is_blamed).collect();
        if reply.is_error() {
            suspects.extend(quoted.iter().filter(is_absolute));
            // A tool may refuse a path itself, or not say which one it was denied.
            let named = given.iter().take(arguments.len());
            suspects.extend(named.filter(|it| {
                !denied.is_empty() || (self.has_paths && is_absolute(it) && text.contains(**it))
            }));
        }
        if let Some(closed) =
            suspects.into_iter().filter_map(locate).find(|it| it.exists && !it.is_readable)
        {
            return Some(Lack::Read(closed.real));
        }
        let has_tried_writing =
            says(&denied, &[READ_ONLY]) || (reply.is_error() && !self.only_reads);
        let mut written =
            given.iter().filter(is_blamed).filter_map(locate).filter(|_| has_tried_writing);
        if let Some(closed) = written.next_back().filter(|it| !it.is_writable) {
            return Some(Lack::Write(closed.real));
        }
        (reply.is_error() && !self.has_network && sounds_offline(&text)).then_some(Lack::Network)
    }
}

/// Whether a text has the system's words for a missing network.
pub fn sounds_offline(text: &str) -> bool {
    says(text, &OFFLINE)
}

/// A phrase that stands alone in quotes is data.
fn says(text: &str, phrases: &[&str]) -> bool {
    let (text, quotes) = (text.to_lowercase(), ['\'', '"']);
    let mut found = phrases.iter().flat_map(|phrase| text.match_indices(phrase));
    found.any(|(at, phrase)| {
        !(text[..at].ends_with(quotes) && text[at + phrase.len()..].starts_with(quotes))
    })
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.split(|c: char| c.is_whitespace() || "'\"`‘’()<>,;:=|".contains(c));
    parts.map(|word| word.trim_end_matches('.')).filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use toolmend_core::reply::ReplyKind::{Answer, Unmarked};

    use super::*;

    /// `/w` is the workspace. It has `log`, and `out` may be written. `/far/a` exists too.
    fn locate(word: &str) -> Option<Target> {
        let real = Path::new("/w").join(word);
        let exists = ["/w/log", "/far/a"].iter().any(|known| real == Path::new(known));
        let (is_readable, is_writable) = (real.starts_with("/w"), real.starts_with("/w/out"));
        Some(Target { real, exists, is_readable, is_writable })
    }

    #[test]
    fn a_denial_needs_a_path_that_the_grants_lack() {
        let (read, write) = (
            |path: &str| Some(Lack::Read(path.into())),
            |path: &str| Some(Lack::Write(path.into())),
        );
        for (argument, kind, text, lack) in [
            ("/far/a", Unmarked, "Permission denied (os error 13)", read("/far/a")),
            ("/far/a", Unmarked, "/far/a is outside the workspace.", read("/far/a")),
            ("/far/a", Unmarked, "invalid literal for int(): '1.5'", None),
            ("log", Unmarked, "invalid literal for int(): 'connection refused'", None),
            ("cat /far/a", Answer, "cat: /far/a: Permission denied", read("/far/a")),
            ("", Unmarked, "EACCES: permission denied, open '/far/a'", read("/far/a")),
            (
                "touch new",
                Answer,
                "touch: cannot touch 'new': Read-only file system",
                write("/w/new"),
            ),
            ("new", Unmarked, "[Errno 30] Read-only file system: '/w/new'", write("/w/new")),
            ("", Unmarked, "getaddrinfo EAI_AGAIN example.org", Some(Lack::Network)),
            ("out/new", Unmarked, "Read-only file system: '/w/out/new'", None),
            ("log", Answer, "log:3: open /far/a: Permission denied", None),
            ("log", Answer, "connection refused", None),
            ("a.txt", Unmarked, "Permission denied: '/wrongly/joined'", None),
            ("/far/absent", Unmarked, "No such file", None),
        ] {
            let reach =
                Reach { locate: &locate, has_network: false, has_paths: true, only_reads: true };
            assert_eq!(reach.lack(&[argument.to_owned()], &Reply::new(kind, text)), lack, "{text}");
        }
    }
}
