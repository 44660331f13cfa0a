//! `act` and `extract`: a model reads the snapshot in the caller's place.

use std::time::Duration;

use library::{Failure, Kind, Value, context};
use serde::Deserialize;

use crate::actions::pointer::{self, Button, Direction};
use crate::actions::{forms, keyboard};
use crate::error::{Error, Result};
use crate::model::Model;
use crate::options::Options;
use crate::outline::Outline;
use crate::page::Element;
use crate::session::Browser;
use crate::strings::excerpt;

const MAX_STEPS: usize = 10;
/// No step begins with less than this left of the call.
const STEP_TIME: Duration = Duration::from_secs(12);
const ACT_BYTES: usize = 20_000;
const EXTRACT_BYTES: usize = 100_000;

/// All that the model can do. It reads untrusted pages, so it gets no script, file or address bar.
#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
enum Step {
    Click { r#ref: String },
    Type { r#ref: String, text: String, submit: Option<bool> },
    Select { r#ref: String, value: String },
    Press { key: String },
    Scroll { direction: Direction },
    Find { text: String },
    Done { text: String },
    Fail { text: String },
}

/// Carries out an instruction, and leaves an account of the steps for the answer.
pub fn act(browser: &mut Browser, options: &Options, instruction: &str) -> Result<()> {
    let model = configured(options)?;
    let mut log: Vec<String> = Vec::new();
    let mut sought: Option<String> = None;
    let ending = loop {
        if !browser.state.dialogs.is_empty() {
            break "Stopped at a dialog, which is yours to answer.".to_owned();
        }
        if log.len() == MAX_STEPS || browser.time_left() < STEP_TIME {
            break "Not finished: out of steps or time. `act` again goes on from here.".to_owned();
        }
        let outline = Outline::take(browser)?;
        let page = match sought.take() {
            Some(text) => outline.search(&text, 0, ACT_BYTES),
            None => outline.around_viewport(ACT_BYTES),
        };
        let steps = if log.is_empty() { "none".to_owned() } else { log.join("\n") };
        let question =
            format!("Instruction: {instruction}\n\nSteps so far:\n{steps}\n\nPage:\n{page}");
        let reply = ask(browser, model, include_str!("act.md"), &question)
            .map_err(|failure| with_steps(failure, &log))?;

        let json = json_in(&reply).unwrap_or_else(|| excerpt(&reply, 200).into());
        let outcome = match Step::deserialize(&json) {
            Ok(Step::Done { text }) => break format!("The model says it is done: {text}"),
            Ok(Step::Fail { text }) => {
                let failure = Failure::bad_input(format!("The model could not do it: {text}"));
                return Err(with_steps(failure, &log).into());
            }
            Ok(step) => perform(browser, step, &mut sought).map_err(Failure::from),
            Err(error) => Err(Failure::bad_input(format!("That is no step: {error}."))),
        };
        log.push(match outcome {
            Ok(()) => json.to_string(),
            Err(failure) if failure.kind() == Kind::BadInput => format!("{json} failed: {failure}"),
            Err(failure) => return Err(with_steps(failure, &log).into()),
        });
    };
    log.push(ending);
    browser.state.note(log.join("\n"));
    Ok(())
}

fn perform(browser: &mut Browser, step: Step, sought: &mut Option<String>) -> Result<()> {
    match step {
        Step::Click { r#ref } => {
            let element = Element::named(browser, &r#ref)?;
            pointer::click(browser, &element, Button::Left, false)
        }
        Step::Type { r#ref, text, submit } => {
            let field = Element::named(browser, &r#ref)?;
            keyboard::type_text(browser, Some(&field), &text, submit.unwrap_or_default())
        }
        Step::Select { r#ref, value } => {
            let list = Element::named(browser, &r#ref)?;
            forms::select(browser, &list, &[value])
        }
        Step::Press { key } => keyboard::press(browser, None, &key),
        Step::Scroll { direction } => pointer::scroll(browser, None, Some(direction)),
        Step::Find { text } => {
            *sought = Some(text);
            Ok(())
        }
        Step::Done { .. } | Step::Fail { .. } => Ok(()),
    }
}

/// The caller must learn what has already been done to the page.
fn with_steps(failure: Failure, log: &[String]) -> Failure {
    let message = format!("{failure}\nSteps taken before that:\n{}", log.join("\n"));
    match failure.kind() {
        Kind::BadInput if !log.is_empty() => Failure::bad_input(message),
        Kind::Upstream if !log.is_empty() => Failure::upstream(message),
        _ => failure,
    }
}

/// The data that a request describes, as JSON.
pub fn extract(
    browser: &mut Browser,
    options: &Options,
    within: Option<&Element>,
    request: &str,
    offset: Option<usize>,
) -> Result<String> {
    let model = configured(options)?;
    let outline = Outline::take(browser)?.within(within)?;
    let (page, unread) = outline.starting_at(offset.unwrap_or(0), EXTRACT_BYTES)?;
    let question = format!("Request: {request}\n\nPage:\n{page}");
    let reply = ask(browser, model, include_str!("extract.md"), &question)?;
    let data = json_in(&reply).ok_or_else(|| {
        Error::upstream(format!("The model gave no JSON. It said: {}", excerpt(&reply, 300)))
    })?;
    Ok(match unread {
        None => data.to_string(),
        Some(next) => {
            format!("{data}\n\nThat is from part of the page. For more, use offset={next}.")
        }
    })
}

fn configured(options: &Options) -> Result<&Model> {
    options.model.as_ref().ok_or_else(|| {
        Error::upstream(
            "`act` and `extract` need a model: set `provider` and `name` in this pack's \
             `options.model`. Without one, use `snapshot` and the other actions.",
        )
    })
}

fn ask(browser: &Browser, model: &Model, system: &str, question: &str) -> library::Result<String> {
    if context::is_cancelled() {
        return Err(Failure::bad_input("The call was cancelled."));
    }
    model.ask(system, question, browser.time_left().saturating_sub(Duration::from_secs(3)))
}

/// Models wrap JSON in fences and remarks.
fn json_in(reply: &str) -> Option<Value> {
    let body = reply.split("```").nth(1).map_or(reply, |fenced| fenced.trim_start_matches("json"));
    serde_json::from_str(body).ok().or_else(|| {
        let start = &body[body.find(['{', '['])?..];
        serde_json::Deserializer::from_str(start).into_iter().next()?.ok()
    })
}
