//! `service`: a watcher that the user's own systemd or launchd keeps running.

mod units;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use toolmend_core::digest;
use toolmend_core::text::{one_line, printable};
use toolmend_model::{Fixer, is_provider_key};
use toolmend_runtime::disk;

use self::units::Unit;
use super::App;
use super::setup::connect::launch::Launch;
use crate::arguments::{Service, ServiceAction};
use crate::terminal::note;

const IS_LAUNCHD: bool = cfg!(target_os = "macos");

impl App {
    pub(super) fn service(&self, Service { action, print }: Service) -> Result<()> {
        match action {
            ServiceAction::Remove if print => {
                say!("{}", printable(&self.unit_path()?.to_string_lossy()))
            }
            _ if print => say!("{}", self.unit_text()?.trim_end()),
            ServiceAction::Install => self.install_service()?,
            ServiceAction::Remove => self.remove_service()?,
        }
        Ok(())
    }

    fn install_service(&self) -> Result<()> {
        let (name, path, text) = (self.service_name(), self.unit_path()?, self.unit_text()?);
        let earlier = std::fs::read(&path).ok();
        disk::write_atomically(&path, text.as_bytes(), 0o644)?;
        if let Err(error) = start(&name, &path.to_string_lossy()) {
            let Some(earlier) = earlier else {
                let _ = stop(&name);
                disk::remove(&path)?;
                anyhow::bail!(
                    "{error:#}. Nothing is installed. Run `toolmend watch` in some other way, such as in tmux"
                );
            };
            disk::write_atomically(&path, &earlier, 0o644)?;
            let _ = start(&name, &path.to_string_lossy());
            anyhow::bail!("{error:#}. The unit is as it was before");
        }
        say!("The watcher runs as {name}, from {}.", printable(&path.to_string_lossy()));
        if !IS_LAUNCHD {
            say!(
                "`journalctl --user -u {name}` shows its log. It stops when you log out, unless you run `loginctl enable-linger`."
            );
        }
        self.warn_about_fixer();
        Ok(())
    }

    fn remove_service(&self) -> Result<()> {
        let (name, path) = (self.service_name(), self.unit_path()?);
        if !path.exists() {
            say!("No service is installed for this toolbox.");
            return Ok(());
        }
        let stopped = stop(&name);
        disk::remove(&path)?;
        stopped.context("the unit is removed, but its watcher may still run")?;
        say!("{name} is stopped and removed.");
        Ok(())
    }

    /// A service has none of this shell's variables, and a unit is no place for a key.
    fn warn_about_fixer(&self) {
        let config = self.toolbox.config();
        let model = config.settings.model.clone().unwrap_or_default();
        let is_needed = |name: &&str| {
            is_provider_key(name)
                || model.api_key_env.iter().chain(&model.env).any(|own| own == name)
                || name.to_lowercase().ends_with("_proxy")
        };
        for name in config.unsaved_variables().filter(is_needed) {
            note(&format!(
                "The service does not get {} from this shell. Put it in .env.",
                printable(name)
            ));
        }
        if let Some(obstacle) = Fixer::obstacle(&config) {
            note(&format!("Reports will only queue: {obstacle}."));
        }
    }

    /// Each toolbox has its own.
    fn service_name(&self) -> String {
        let root = self.toolbox.root();
        let mut word = root.file_name().unwrap_or_default().to_string_lossy().into_owned();
        word.retain(|letter| letter.is_ascii_alphanumeric());
        format!("toolmend-{word:.30}-{:.8}", digest([root.as_os_str().as_encoded_bytes()]))
    }

    fn unit_path(&self) -> Result<PathBuf> {
        let (config, name) = (self.toolbox.config(), self.service_name());
        let home = config.home().context("there is no home folder. Set HOME")?;
        if IS_LAUNCHD {
            return Ok(home.join(format!("Library/LaunchAgents/{name}.plist")));
        }
        let folder = config.variable("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from);
        Ok(folder.join(format!("systemd/user/{name}.service")))
    }

    fn unit_text(&self) -> Result<String> {
        let launch = Launch::personal(&self.toolbox, None)?;
        ensure!(
            !launch.is_in_uv_cache(),
            "this toolmend is in uv's cache, which may be emptied. Install it with `uv tool install`"
        );
        let managers = self.toolbox.languages().iter().flat_map(|it| it.conventions().managers);
        let mut names = vec!["PATH", "SSL_CERT_FILE", "SSL_CERT_DIR"];
        names.extend(managers.filter_map(|manager| manager.variable));
        let set = |name: &str| Some((name.to_owned(), std::env::var(name).ok()?));
        let unit = Unit {
            name: self.service_name(),
            program: launch.command,
            root: self.toolbox.root().to_string_lossy().into_owned(),
            variables: names.into_iter().filter_map(set).collect(),
        };
        unit.check()?;
        Ok(if IS_LAUNCHD { unit.for_launchd() } else { unit.for_systemd() })
    }
}

fn start(name: &str, path: &str) -> Result<()> {
    if IS_LAUNCHD {
        let _ = stop(name);
        return run("launchctl", &["bootstrap", &launchd_domain(), path]);
    }
    run("systemctl", &["--user", "daemon-reload"])?;
    run("systemctl", &["--user", "enable", name])?;
    run("systemctl", &["--user", "restart", name])
}

fn stop(name: &str) -> Result<()> {
    match IS_LAUNCHD {
        true => run("launchctl", &["bootout", &format!("{}/{name}", launchd_domain())]),
        false => run("systemctl", &["--user", "disable", "--now", name]),
    }
}

fn launchd_domain() -> String {
    // SAFETY: `getuid` takes no pointers.
    format!("gui/{}", unsafe { libc::getuid() })
}

fn run(program: &str, arguments: &[&str]) -> Result<()> {
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    let said = one_line(&String::from_utf8_lossy(&output.stderr), 500);
    ensure!(output.status.success(), "`{program} {}` failed: {said}", arguments.join(" "));
    Ok(())
}
