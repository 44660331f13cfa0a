//! A coding agent's CLI as the author, in a checkout where the kernel lets it write only
//! `tools/` and `library/`.

mod program;
mod said;
mod test_scripts;

use std::time::Duration;

use toolmend_core::fault::Fault;
use toolmend_core::money::Micros;
use toolmend_core::process::Command;
use toolmend_core::text::{one_line, shorten};
use toolmend_gate::Submission;
use toolmend_languages::pack;
use toolmend_model::Price;
use toolmend_runtime::build::{BuildDir, Project};
use toolmend_runtime::settings::Model;
use toolmend_runtime::{disk, files};
use toolmend_sandbox::{Jail, NETWORK_VARIABLES, Policy};

use self::said::Said;
use super::ask;
use super::job::{Halt, Job};
use super::prompt::{self, fill};
use crate::breaker;

const ONE_CENT: Micros = Micros(10_000);

/// In its cache. Writing it is how a program without our tools says so.
const NOT_A_BUG: &str = "not-a-bug.txt";

pub async fn run(job: &Job<'_>, model: &Model) -> Result<Submission, Halt> {
    let (toolbox, config) = (job.toolbox, job.toolbox.config());
    let name = &model.command[0];
    let program = program::find(toolbox, name)?;
    let build_dir = BuildDir::enter(toolbox).await?;
    let resolved = build_dir.resolve(job.base.tree.clone()).await?;
    let locks = Vec::from_iter(resolved.projects.iter().map(Project::lock_path));

    // Its own cache: what it builds is never trusted.
    let site = toolbox.site(&config, "checkout");
    let checkout = &site.sources;
    let mut sources = resolved.locked_tree();
    pack::make_room(toolbox.languages(), &mut sources);
    files::mirror(&sources, checkout)?;
    std::fs::create_dir_all(&site.cache)?;
    for folder in pack::EDITABLE {
        std::fs::create_dir_all(checkout.join(folder))?;
    }
    let before = files::read_folder(checkout);
    let mut policy = Policy {
        mode: config.settings.sandbox,
        grants: model.grants(),
        own_read: [program::installed_files(toolbox, &program)?, vec![checkout.clone()]].concat(),
        own_write: pack::EDITABLE.map(|folder| checkout.join(folder)).into(),
        changes_metadata: true,
        hidden: Vec::new(),
    };
    policy.own_write.push(site.cache.clone());
    // A package manager stops if it cannot bring its lock file up to date.
    policy.own_write.extend(locks.iter().map(|lock| checkout.join(lock)).filter(|it| it.exists()));
    let (mut command, mut tests) = (Command::new(program).env("PATH", config.path()), Vec::new());
    for language in job.languages() {
        let toolchain = language.toolchain(&site)?;
        policy.own_read.extend(toolchain.readable);
        command = command.envs(toolchain.variables);
        tests.extend(language.conventions().test_command.map(|line| format!("`{line}` works.")));
    }
    let sources = (&build_dir, &resolved);
    tests.extend(test_scripts::write(job, sources, &site.cache, &mut policy.own_read).await?);
    drop(build_dir);
    let jail = Jail::start(&toolbox.surroundings(), &policy).await?;

    let meter = ask::meter(job);
    let charge = meter.reserve_money(ONE_CENT, Micros(i64::MAX)).await?;
    let charge = charge.map_err(|why| ask::cannot_afford(&meter, why))?;
    let budget = format!("{:.2}", (charge.amount.0 / ONE_CENT.0) as f64 / 100.0);
    let command = command
        .args(model.command[1..].iter().map(|argument| argument.replace("{budget_usd}", &budget)))
        .env("GIT_CEILING_DIRECTORIES", toolbox.data("checkout"))
        .env("CLAUDE_CODE_TMPDIR", &site.cache)
        .envs(config.variables(if model.network { NETWORK_VARIABLES } else { &[] }))
        .envs(config.variables(&model.env))
        .cwd(checkout);
    let verdict = site.cache.join(NOT_A_BUG);
    disk::remove(&verdict)?;
    let (rules, tests, task) = (prompt::rules(job), tests.join(" "), prompt::task(job));
    let task = fill(
        include_str!("../../../prompts/command.md"),
        &[
            ("rules", &rules),
            ("tests", &tests),
            ("verdict", &verdict.to_string_lossy()),
            ("task", &task),
        ],
    );
    job.transcript.record("Task", &task);
    if !job.store.mark_sent(&charge).await? {
        return Err(Halt::Unwanted);
    }
    // The attempt's own clock ends it sooner.
    let output = jail.spawn(command)?.output(&task, Duration::from_secs(86_400), |_| {}).await;
    jail.close().await;
    let output = match output {
        Ok(output) => output,
        Err(not_started) => {
            job.store.settle(charge, Micros(0)).await?;
            return Err(not_started.into());
        }
    };
    job.transcript
        .record("Output", &shorten(&format!("{}{}", output.stdout, output.stderr), 100_000));

    let said = Said::read(&output.stdout, Price::configured(model));
    let mut after = files::read_folder(checkout);
    locks.iter().for_each(|lock| after.copy_from(&before, lock));
    let tree = job.base.tree.clone().with_changes(&before, &after);
    let has_failed = !output.succeeded() && tree == job.base.tree;
    let has_not_started = has_failed && !said.has_reached_model;
    let price = Price::configured(model).filter(|_| said.has_met_outage);
    let estimate =
        price.map(|it| said.estimate(it, task.len() + output.stdout.len()).min(charge.amount));
    if let Some(cost) = said.cost.or(has_not_started.then_some(Micros(0))).or(estimate) {
        job.store.settle(charge, cost).await?;
    }
    if has_failed {
        let last_words =
            one_line(&shorten(&format!("{} {}", said.summary, output.stderr), 400), 500);
        let problem = format!("{name} {} and changed nothing: {last_words}", output.exit);
        let problem = problem.trim_end_matches([':', ' ']);
        let remedy = match said.has_met_outage {
            true => "If that lasts, check the provider's status and the account's credit",
            false => "Check `model.command`, its login and its grants",
        };
        let fault = Fault::setup(problem, remedy);
        return Err(match has_not_started || said.has_met_outage {
            true => Halt::ProviderDown { fault, asked: None },
            false => Halt::Lasting(fault),
        });
    }
    breaker::close(toolbox);
    // A link could lead to a file that only the host may read.
    if tree == job.base.tree && verdict.symlink_metadata().is_ok_and(|found| found.is_file()) {
        let explanation = shorten(&String::from_utf8_lossy(&std::fs::read(verdict)?), 4000);
        return Err(job
            .not_a_bug(&explanation)
            .unwrap_or_else(|why| Halt::GaveUp(why.to_string())));
    }
    Ok(Submission::new(tree, said.summary))
}
