//! `docs/commands.md`, from clap's picture of the command line.

use clap::{Arg, Command, CommandFactory};

use crate::arguments::Cli;
use crate::markdown::{code, table, text};

const INTRODUCTION: &str = "Every command works with or without a running server. The exit status \
    is 0 when it is done, 1 when it failed and 2 for wrong usage. Logs go to standard error.";

pub fn blocks() -> Vec<String> {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let commands = || cli.get_subcommands().filter(|command| !command.is_hide_set());
    let link = |command: &Command| format!("[`{0}`](#toolmend-{0})", command.get_name());
    let overview: Vec<_> = commands().map(|command| [link(command), about(command)]).collect();

    let mut blocks = vec![
        INTRODUCTION.to_owned(),
        table(["Command", "What it does"], &overview),
        "All of them take:".to_owned(),
        arguments(cli.get_arguments().filter(|argument| argument.is_global_set())),
    ];
    for command in commands() {
        let usage = command.clone().render_usage().to_string();
        blocks.extend([
            format!("## toolmend {}", command.get_name()),
            format!("{}.", about(command)),
            format!("```text\n{}\n```", usage.trim_start_matches("Usage: ")),
            arguments(command.get_arguments().filter(|argument| !argument.is_global_set())),
        ]);
    }
    blocks
}

fn about(command: &Command) -> String {
    text(&command.get_about().map(ToString::to_string).unwrap_or_default())
}

fn arguments<'a>(all: impl Iterator<Item = &'a Arg>) -> String {
    let shown = all.filter(|argument| !argument.is_hide_set() && argument.get_id() != "help");
    let rows: Vec<_> = shown.map(|argument| [spelling(argument), meaning(argument)]).collect();
    if rows.is_empty() { String::new() } else { table(["Argument", "Meaning"], &rows) }
}

fn spelling(argument: &Arg) -> String {
    let short = argument.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
    code(&format!("{short}{argument}"))
}

fn meaning(argument: &Arg) -> String {
    let mut sentences = Vec::from_iter(argument.get_help().map(|help| text(&help.to_string())));
    if argument.get_action().takes_values() {
        let choices = argument.get_possible_values();
        let choices: Vec<_> = choices.iter().map(|choice| code(choice.get_name())).collect();
        if !choices.is_empty() {
            sentences.push(format!("One of {}", choices.join(", ")));
        }
        let default = argument.get_default_values().first().filter(|value| !value.is_empty());
        sentences.extend(default.map(|value| format!("Default: `{}`", value.display())));
    }
    sentences.extend(argument.get_env().map(|name| format!("Also set by `{}`", name.display())));
    sentences.join(". ")
}
