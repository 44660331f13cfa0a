//! `restart` and `login`.

use std::io::IsTerminal;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::mpsc;
use toolmend_core::text::printable;
use toolmend_server::mounts::{self, Login};

use super::App;

const LOGIN_PATIENCE: Duration = Duration::from_secs(600);

impl App {
    pub(super) async fn restart(&self, name: &str) -> Result<()> {
        let tools = mounts::restart(&self.toolbox, name).await?;
        say!(
            "{} is ready, with {tools} tool{}.",
            printable(name),
            if tools == 1 { "" } else { "s" }
        );
        Ok(())
    }

    pub(super) async fn login(&self, name: &str, forget: bool) -> Result<()> {
        if forget {
            match mounts::forget_login(&self.toolbox, name)? {
                true => say!("Deleted the tokens for {}.", printable(name)),
                false => say!("There were no tokens for {}.", printable(name)),
            }
            return Ok(());
        }
        let login = Login::begin(&self.toolbox, name).await?;
        say!("Sign in at:\n\n{}\n", login.page());
        say!("If your browser is on another machine, paste here the address that it ends at.");
        self.open_in_browser(login.page());

        let (typed, pasted) = mpsc::channel(1);
        // A plain thread, because the runtime would wait for one of its own at exit.
        std::thread::spawn(move || {
            std::io::stdin()
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| typed.blocking_send(line))
        });
        let finished = tokio::time::timeout(LOGIN_PATIENCE, login.finish(pasted)).await;
        finished.ok().context("nobody signed in for 10 minutes. Run the command again")??;
        say!("Signed in.");
        self.restart(name).await
    }

    /// The address is printed too, so a failure needs no word.
    fn open_in_browser(&self, page: &str) {
        let config = self.toolbox.config();
        let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
        let name = config.variable("BROWSER").or(std::io::stdout().is_terminal().then_some(usual));
        if let Some(program) = name.and_then(|name| config.find_program(name)) {
            let mut browser = std::process::Command::new(program);
            let _ = browser
                .arg(page)
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn();
        }
    }
}
