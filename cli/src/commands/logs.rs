//! `logs`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use toolmend_core::ItemId;
use toolmend_core::text::{one_line, suggestion};
use toolmend_fixer::transcript_path;
use toolmend_runtime::logs::{self, Follower, MOUNT_PREFIX};

use super::App;
use super::serve::until_stopped;
use crate::arguments::Logs;
use crate::terminal::{note, safe};

const USUAL_LINES: usize = 200;
const GLANCE: Duration = Duration::from_millis(200);

impl App {
    pub(super) async fn logs(&self, options: Logs) -> Result<()> {
        let shown = async {
            let subject = options.subject.as_deref();
            match subject.filter(|_| self.log_sources(subject).is_empty()) {
                None => self.source_logs(&options).await,
                Some(other) => {
                    let id = self.store.resolve(self.item_named(other)?).await?;
                    self.attempt_log(id, &options).await
                }
            }
        };
        until_stopped(shown).await.or_else(|error| match error.downcast_ref::<io::Error>() {
            Some(gone) if gone.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            _ => Err(error),
        })
    }

    /// The packs and mounted servers of this name, or all.
    fn log_sources(&self, name: Option<&str>) -> Vec<String> {
        let config = self.toolbox.config();
        let mounts = config.settings.mcp_servers.keys().map(|it| format!("{MOUNT_PREFIX}{it}"));
        let is_named = |source: &String| {
            name.is_none_or(|name| {
                source == name || source.strip_prefix(MOUNT_PREFIX) == Some(name)
            })
        };
        self.toolbox.pack_names().into_iter().chain(mounts).filter(is_named).collect()
    }

    fn item_named(&self, name: &str) -> Result<ItemId> {
        let Ok(id) = name.parse() else {
            let known = self.log_sources(None);
            let hint = suggestion(name, known.iter().map(|it| it.trim_start_matches(MOUNT_PREFIX)));
            bail!(
                "there is no pack or mounted server `{}`.{hint} `toolmend status` lists them, and \
                 an item's id looks like FB-007",
                one_line(name, 60)
            );
        };
        Ok(id)
    }

    async fn source_logs(&self, options: &Logs) -> Result<()> {
        let (subject, mut followers) = (options.subject.as_deref(), BTreeMap::new());
        let mut most = Some(options.lines.unwrap_or(USUAL_LINES));
        loop {
            let (sources, mut lines) = (self.log_sources(subject), Vec::new());
            let is_labelled = subject.is_none() || sources.len() > 1;
            for source in sources {
                let text = followers.get_mut(&source).map(Follower::read_on).unwrap_or_else(|| {
                    let (so_far, follower) = logs::read(&self.toolbox, &source);
                    followers.insert(source.clone(), follower);
                    so_far
                });
                let label = if is_labelled {
                    format!("{}: ", one_line(&source, 70))
                } else {
                    String::new()
                };
                let stamped = text.lines().filter_map(|line| line.split_once(' '));
                lines.extend(
                    stamped.map(|(time, line)| (time.to_owned(), format!("{label}{line}"))),
                );
            }
            if lines.is_empty() && most.is_some() {
                note("Nothing is logged yet. A pack starts with its first call.");
            }
            lines.sort_by(|one, other| one.0.cmp(&other.0));
            let text =
                String::from_iter(lines.iter().map(|(time, line)| format!("{time} {line}\n")));
            print_last(&text, most.take())?;
            if !options.follow {
                return Ok(());
            }
            tokio::time::sleep(GLANCE).await;
        }
    }

    async fn attempt_log(&self, id: ItemId, options: &Logs) -> Result<()> {
        self.recover().await;
        let (mut followers, mut most) = (BTreeMap::new(), options.lines);
        let first = self.store.attempts(id).await?.pop().map_or(0, |latest| latest.id);
        let mut is_first_look = true;
        loop {
            // The item is read first, so that all that led to its end is printed.
            let item = self.store.item(id).await?;
            let is_at_work =
                toolmend_fixer::step::current(&self.toolbox).is_some_and(|at| at.id == id);
            let mut text = String::new();
            for attempt in self.store.attempts(id).await?.iter().filter(|it| it.id >= first) {
                let new = || Follower::of(transcript_path(&self.toolbox, id, attempt.id));
                text += &followers.entry(attempt.id).or_insert_with(new).read_on();
            }
            print_last(&text, most.take())?;
            let is_over = !options.follow
                || ((item.status.is_settled() || item.needs_person()) && !is_at_work);
            if is_over || (is_first_look && text.is_empty()) {
                let worker = self.store.attempts(id).await?.pop().and_then(|last| last.by);
                let lack = match worker {
                    _ if !(is_first_look && text.is_empty()) => String::new(),
                    Some(person) => format!(
                        ", and its transcript is on the machine of {}",
                        one_line(&person, 80)
                    ),
                    None => ", and has no transcript".into(),
                };
                note(&format!("{id} is {}{lack}. {}", item.status, self.next_step(&item).await));
            }
            if is_over {
                return Ok(());
            }
            is_first_look = false;
            tokio::time::sleep(GLANCE).await;
        }
    }
}

fn print_last(text: &str, most_lines: Option<usize>) -> io::Result<()> {
    let lines = Vec::from_iter(text.split_inclusive('\n'));
    let first = lines.len().saturating_sub(most_lines.unwrap_or(usize::MAX));
    // Masked again, since a secret may have become known after it was logged.
    io::stdout().write_all(safe(&lines[first..].concat()).as_bytes())
}
