//! Direct mode, for models that cannot call tools: the host chooses what code to show, and
//! splices the reply in. Small models lose their way in long prompts, so each try starts afresh.

mod by_function;
mod by_line;
mod contrast;
mod locate;
mod problem;

use toolmend_gate::Submission;
use toolmend_languages::pack;
use toolmend_model::Client;
use toolmend_runtime::release::Releases;
use toolmend_runtime::settings::Edits;

use self::locate::Target;
use super::job::{Halt, Job};

pub async fn run(job: &Job<'_>, client: &Client, edits: Edits) -> Result<Submission, Halt> {
    let target = target(job)
        .map_err(|why| Halt::GaveUp(format!("direct mode {why}. Use a model with tools")))?;
    if let (Edits::Lines, Some(call)) = (edits, job.findings.reproduced()) {
        let suspects = locate::suspects(job, &target).await?;
        if !suspects.is_empty() {
            return by_line::run(job, client, &target, call, &suspects).await;
        }
    }
    by_function::run(job, client, &target).await
}

/// The reported tool and its pack, or else the first tool that the report mentions.
fn target(job: &Job<'_>) -> Result<Target, &'static str> {
    let reported = job.findings.pack.clone().zip(job.findings.case().map(|case| case.tool.clone()));
    let mentioned = || {
        let (live, text) =
            (Releases::of(job.toolbox).all_live(), &job.findings.claim(job.item).words);
        text.split(|c: char| !c.is_alphanumeric() && c != '_').find_map(|word| {
            Some((live.iter().find(|release| release.offers(word))?.pack.clone(), word.to_owned()))
        })
    };
    let (name, tool) =
        reported.or_else(mentioned).ok_or("repairs existing tools, and the report names none")?;
    let packs = pack::in_tree(job.toolbox.languages(), &job.base.tree);
    let pack = packs
        .into_iter()
        .find(|pack| pack.name == name)
        .ok_or("needs the tool's pack to be committed")?;
    let editing = pack.language.editing().ok_or("cannot edit this pack's language")?;
    Ok(Target { pack, tool, editing })
}
