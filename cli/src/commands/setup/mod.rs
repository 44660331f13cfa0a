//! The commands that make, update, connect and check a toolbox. Some run before there is one.

pub(super) mod connect;
mod doctor;
mod in_place;
mod init;
pub(super) mod prebuilt;
mod settings_merge;
pub(super) mod sources;
mod upgrade;
pub(super) mod upstream;

use std::path::Path;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use toolmend_languages::Languages;

use super::{App, forks};
use crate::arguments::{Cli, Setup};

pub async fn run(root: Option<&Path>, command: Setup, languages: Languages) -> Result<bool> {
    match command {
        Setup::Init { folder, packs, in_place, args } => {
            let folder = folder.as_deref().or(root).unwrap_or(Path::new("."));
            match in_place {
                true => in_place::run(folder, args, languages).await,
                false => init::run(folder, &packs, languages).await.map(|()| true),
            }
        }
        Setup::Upgrade { pack, to, yes, add } => {
            let app = App::open(root, None, languages)?;
            match pack {
                Some(pack) => {
                    let upgrade = Box::pin(forks::upgrade(&app, &pack, to.as_deref(), yes));
                    app.notifying(Box::pin(app.sharing(upgrade))).await
                }
                None => app.sharing(Box::pin(app.upgrade(&add))).await,
            }
        }
        Setup::Connect(options) => {
            let app = App::open(root, options.workspace.workspace.as_deref(), languages)?;
            app.connect(&options).await.map(|()| true)
        }
        Setup::Doctor { workspace, format } => {
            Ok(doctor::run(App::open(root, workspace.workspace.as_deref(), languages), format)
                .await)
        }
        Setup::Completions { shell } => {
            print_completions(shell);
            Ok(true)
        }
    }
}

fn print_completions(shell: Shell) {
    // Written straight to a closed pipe, it would panic.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "toolmend", &mut script);
    say!("{}", String::from_utf8_lossy(&script).trim_end());
}
