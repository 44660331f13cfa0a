//! A coding agent's CLI as the author, in a checkout where the kernel lets it write only
//! `tools/` and `library/`.

mod test_scripts;

use std::time::Duration;

use serde_json::Value;
use toolmend_core::fault::Fault;
use toolmend_core::money::Micros;
use toolmend_core::process::Command;
use toolmend_core::text::{one_line, shorten};
use toolmend_gate::Submission;
use toolmend_languages::pack;
use toolmend_model::{Price, Usage};
use toolmend_runtime::settings::Model;
use toolmend_runtime::{disk, files};
use toolmend_sandbox::{Jail, NETWORK_VARIABLES, Policy};

use super::ask;
use super::job::{Halt, Job};
use super::prompt::{self, fill};

const ONE_CENT: Micros = Micros(10_000);

/// In its cache. Writing it is how a program without our tools says so.
const NOT_A_BUG: &str = "not-a-bug.txt";

pub async fn run(job: &Job<'_>, model: &Model) -> Result<Submission, Halt> {
    let (toolbox, config) = (job.toolbox, job.toolbox.config());
    let name = &model.command[0];
    let program =
        config.find_program(name).or(Some(toolbox.root().join(name)).filter(|path| path.is_file()));
    let program = program.ok_or_else(|| {
        let problem = format!("`model.command` names {name}, which is not on PATH");
        Fault::setup(problem, "Install it, or set PATH in .env")
    })?;

    // Its own cache: what it builds is never trusted.
    let site = toolbox.site(&config, "checkout");
    let checkout = &site.sources;
    files::mirror(&job.base.tree, checkout)?;
    std::fs::create_dir_all(&site.cache)?;
    for folder in pack::EDITABLE {
        std::fs::create_dir_all(checkout.join(folder))?;
    }
    let before = files::read_folder(checkout);
    let mut policy = Policy {
        mode: config.settings.sandbox,
        grants: model.grants(),
        own_read: vec![checkout.clone(), program.canonicalize()?],
        own_write: pack::EDITABLE.map(|folder| checkout.join(folder)).into(),
        changes_metadata: true,
        hidden: Vec::new(),
    };
    policy.own_write.push(site.cache.clone());
    let (mut command, mut tests) = (Command::new(program).env("PATH", config.path()), Vec::new());
    for language in job.languages() {
        let toolchain = language.toolchain(&site)?;
        policy.own_read.extend(toolchain.readable);
        command = command.envs(toolchain.variables);
        tests.extend(language.conventions().test_command.map(|line| format!("`{line}` works.")));
    }
    tests.extend(test_scripts::write(job, &site.cache, &mut policy.own_read).await?);
    let jail = Jail::start(&toolbox.surroundings(), &policy).await?;

    let meter = ask::meter(job);
    let charge = meter.reserve_money(ONE_CENT, Micros(i64::MAX)).await?;
    let charge = charge.map_err(|why| ask::cannot_afford(&meter, why))?;
    let budget = format!("{:.2}", (charge.amount.0 / ONE_CENT.0) as f64 / 100.0);
    let command = command
        .args(model.command[1..].iter().map(|argument| argument.replace("{budget_usd}", &budget)))
        .env("GIT_CEILING_DIRECTORIES", toolbox.data("checkout"))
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
    if let Some(cost) = said.cost {
        job.store.settle(charge, cost).await?;
    }
    let tree = job.base.tree.clone().with_changes(&before, &files::read_folder(checkout));
    if !output.succeeded() && tree == job.base.tree {
        let last_words =
            one_line(&shorten(&format!("{} {}", said.summary, output.stderr), 400), 500);
        let problem = format!("{name} {} and changed nothing: {last_words}", output.exit);
        return Err(Halt::Lasting(Fault::setup(
            problem,
            "Check `model.command`, its login and its grants",
        )));
    }
    // A link could lead to a file that only the host may read.
    if tree == job.base.tree && verdict.symlink_metadata().is_ok_and(|found| found.is_file()) {
        let explanation = shorten(&String::from_utf8_lossy(&std::fs::read(verdict)?), 4000);
        return Err(job
            .not_a_bug(&explanation)
            .unwrap_or_else(|why| Halt::GaveUp(why.to_string())));
    }
    Ok(Submission::new(tree, said.summary))
}

/// What `claude -p --output-format json` or `codex exec --json` reported.
#[derive(Debug, PartialEq)]
struct Said {
    summary: String,
    cost: Option<Micros>,
}

impl Said {
    fn read(stdout: &str, price: Option<Price>) -> Self {
        let events = match serde_json::from_str(stdout) {
            Ok(Value::Array(events)) => events,
            Ok(event) => vec![event],
            Err(_) => stdout.lines().filter_map(|line| serde_json::from_str(line).ok()).collect(),
        };
        let summary = events
            .iter()
            .rev()
            .find_map(|event| event["result"].as_str().or(event["item"]["text"].as_str()));
        let stated = events.iter().rev().find_map(|event| event["total_cost_usd"].as_f64());
        let turns =
            events.iter().filter(|event| event["type"] == "turn.completed").filter_map(|event| {
                let (input, output) =
                    (&event["usage"]["input_tokens"], &event["usage"]["output_tokens"]);
                Some(price?.cost(&Usage {
                    input: input.as_u64()?,
                    output: output.as_u64()?,
                    ..Usage::default()
                }))
            });
        let cost = (stated.filter(|dollars| (0.0..1e6).contains(dollars)).map(Micros::from_usd))
            .or(turns.reduce(|sum, turn| Micros(sum.0 + turn.0)))
            .or(price.filter(Price::is_free).map(|_| Micros(0)));
        Self {
            summary: summary.or(stdout.trim().lines().last()).unwrap_or_default().to_owned(),
            cost,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cost_is_what_was_stated_or_priced_and_otherwise_unknown() {
        let claude = r#"{"type": "result", "result": "Fixed.", "total_cost_usd": 0.25}"#;
        assert_eq!(
            Said::read(claude, None),
            Said { summary: "Fixed.".into(), cost: Some(Micros(250_000)) }
        );

        let codex = r#"{"type": "item.completed", "item": {"type": "agent_message", "text": "Done."}}
{"type": "turn.completed", "usage": {"input_tokens": 1000, "output_tokens": 100}}"#;
        let priced = Model {
            input_usd_per_mtok: Some(1.0),
            output_usd_per_mtok: Some(5.0),
            ..Model::default()
        };
        let said = Said::read(codex, Price::configured(&priced));
        assert_eq!(said, Said { summary: "Done.".into(), cost: Some(Micros(1500)) });
        assert_eq!(Said::read(codex, None).cost, None);
    }
}
