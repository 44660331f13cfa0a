//! Output for people. Colour follows `NO_COLOR` and pipes; logs and errors are masked and printable.

use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use comfy_table::{ContentArrangement, Table};
use console::{StyledObject, style};
use indicatif::{ProgressBar, ProgressStyle};
use toolmend_core::Status;
use toolmend_core::fault::Fault;
pub use toolmend_core::text::indented;
use toolmend_core::text::printable;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::Progress;
use toolmend_store::now;
use tracing::Level;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::{Targets, dynamic_filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// `println!` that does not panic when the reader has gone, as after `| head`.
macro_rules! say {
    ($($argument:tt)*) => {{
        let _ = std::io::Write::write_fmt(&mut std::io::stdout(), format_args!("{}\n", format_args!($($argument)*)));
    }};
}

static SECRETS_OF: OnceLock<Toolbox> = OnceLock::new();

/// From now on, logs and errors leave out this toolbox's secrets.
pub fn mask_secrets_of(toolbox: &Toolbox) {
    let _ = SECRETS_OF.set(toolbox.clone());
}

pub fn safe(text: &str) -> String {
    printable(
        &SECRETS_OF
            .get()
            .map_or_else(|| text.to_owned(), |toolbox| toolbox.config().secrets.mask(text)),
    )
}

static LOG_FILE: OnceLock<std::fs::File> = OnceLock::new();

/// From now on, logs go to this file and leave the screen alone.
pub fn divert_logs(file: std::fs::File) {
    let _ = LOG_FILE.set(file);
}

static QUIET: AtomicBool = AtomicBool::new(false);

/// For a command with its own display of progress. `TOOLMEND_LOG` still overrides it.
pub fn log_only_warnings() {
    QUIET.store(std::env::var_os("TOOLMEND_LOG").is_none(), Ordering::Relaxed);
}

/// A line on standard error, which leaves standard output to the result.
pub fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Receives each log event whole.
struct SafeLog;

impl Write for SafeLog {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = safe(&String::from_utf8_lossy(event));
        let _ = match LOG_FILE.get() {
            Some(mut file) => file.write_all(text.as_bytes()),
            None => io::stderr().write_all(text.as_bytes()),
        };
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `TOOLMEND_LOG` sets the level of toolmend's own logs. Libraries' logs can hold whole
/// requests, so they stay off.
pub fn start_logging() {
    let level = std::env::var("TOOLMEND_LOG")
        .ok()
        .and_then(|level| level.parse().ok())
        .unwrap_or(Level::INFO);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(|| SafeLog)
        .with_ansi(false)
        .with_target(false);
    tracing_subscriber::registry()
        .with(Targets::new().with_target("toolmend", level))
        .with(lines.with_filter(dynamic_filter_fn(|event, _| {
            *event.level() <= Level::WARN || !QUIET.load(Ordering::Relaxed)
        })))
        .init();
}

pub fn print_error(error: &anyhow::Error) {
    let _ = writeln!(
        io::stderr(),
        "{} {}",
        style("error:").for_stderr().red().bold(),
        safe(&format!("{error:#}"))
    );
}

pub fn print_json(value: &impl serde::Serialize) {
    let json = serde_json::to_string_pretty(value).unwrap_or_default();
    // JSON leaves DEL, C1 and direction controls as they are.
    let escape = |c: char| match printable(c.encode_utf8(&mut [0; 4])) {
        plain if plain.starts_with(c) => plain,
        _ => format!("\\u{:04x}", c as u32),
    };
    say!("{}", if printable(&json) == json { json } else { json.chars().map(escape).collect() });
}

/// Columns without rules, wrapped to the terminal if there is one.
pub fn print_table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
    let mut table = Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic);
    table.set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    for (number, line) in table.lines().enumerate() {
        let line = style(line.trim_end());
        say!("{}", if number == 0 { line.bold() } else { line });
    }
}

pub fn print_diff(diff: &str) {
    for line in printable(diff).lines() {
        say!(
            "{}",
            match line.get(..1) {
                _ if line.starts_with("+++") || line.starts_with("---") => style(line).bold(),
                Some("+") => style(line).green(),
                Some("-") => style(line).red(),
                Some("@") => style(line).cyan(),
                _ => style(line),
            }
        );
    }
}

pub fn coloured(status: Status) -> StyledObject<Status> {
    match status {
        Status::Resolved => style(status).green(),
        Status::NeedsReview | Status::Stalled => style(status).yellow(),
        Status::Rejected => style(status).dim(),
        _ => style(status).cyan(),
    }
}

pub fn age(since: i64) -> String {
    duration(now() - since)
}

/// In the largest unit that fits.
pub fn duration(seconds: i64) -> String {
    match seconds.max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// With two or three digits that count.
pub fn latency(milliseconds: f64) -> String {
    match milliseconds {
        ..1.0 => format!("{milliseconds:.2} ms"),
        ..10.0 => format!("{milliseconds:.1} ms"),
        ..1000.0 => format!("{milliseconds:.0} ms"),
        _ => format!("{:.1} s", milliseconds / 1000.0),
    }
}

/// A spinner on a terminal, and log lines elsewhere.
#[derive(Default)]
pub struct BuildProgress(std::sync::Mutex<Option<ProgressBar>>);

impl BuildProgress {
    fn bar(&self) -> std::sync::MutexGuard<'_, Option<ProgressBar>> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

impl Progress for BuildProgress {
    fn building(&self, pack: &str) {
        let look = ProgressStyle::with_template(
            "{spinner} building {prefix}: {pos} crates, {elapsed} {wide_msg:.dim}",
        );
        let bar = ProgressBar::new_spinner()
            .with_style(look.expect("a valid template"))
            .with_prefix(printable(pack));
        match bar.is_hidden() {
            true => tracing::info!("building {pack}"),
            false => bar.enable_steady_tick(Duration::from_millis(120)),
        }
        *self.bar() = Some(bar);
    }

    fn compiled(&self, name: &str) {
        if let Some(bar) = &*self.bar() {
            bar.inc(1);
            bar.set_message(printable(name));
        }
    }

    fn finished(&self, pack: &str, result: &Result<String, Fault>) {
        let took =
            self.bar().take().inspect(ProgressBar::finish_and_clear).map(|bar| bar.elapsed());
        match result {
            Ok(key) => tracing::info!(
                "{pack} is live: release {key}, built in {:.1} s",
                took.unwrap_or_default().as_secs_f64()
            ),
            Err(problem) => tracing::warn!("{pack} was not replaced: {problem}"),
        }
    }
}
