//! The `toolmend` command: parse, wire up, print.

#[macro_use]
mod terminal;
mod arguments;
mod commands;
mod keyboard;
mod markdown;
#[cfg(test)]
mod reference;

use std::process::ExitCode;

use clap::Parser;
use toolmend_languages::Languages;

/// Parsing and walking deeply nested Rust takes more stack than a thread usually has.
const STACK_BYTES: usize = 64 << 20;

/// Call it first, while there is only one thread.
pub fn main(languages: Languages) -> ExitCode {
    toolmend_sandbox::run_if_launcher();
    return_large_blocks();
    let cli = arguments::Cli::parse();
    terminal::start_logging();
    let ran = on_own_thread(move || commands::run(cli, languages))
        .join()
        .unwrap_or(Ok(ExitCode::FAILURE));
    ran.unwrap_or_else(|error| {
        terminal::print_error(&error);
        if error.is::<commands::WrongUsage>() { ExitCode::from(2) } else { ExitCode::FAILURE }
    })
}

/// Left to itself, glibc would keep as much free memory as the largest file ever read, twice over.
fn return_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes no pointers.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
    }
}

/// Runs a future on a thread and event loop of its own.
fn on_own_thread<T, F>(
    work: impl FnOnce() -> F + Send + 'static,
) -> std::thread::JoinHandle<anyhow::Result<T>>
where
    T: Send + 'static,
    F: Future<Output = anyhow::Result<T>>,
{
    let run = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(work());
        // A read of standard input may never return.
        runtime.shutdown_background();
        outcome
    };
    std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(run)
        .expect("the system starts a thread")
}
