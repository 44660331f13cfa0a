//! What the model can do. Its files are in memory, so no path leads anywhere else.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use toolmend_core::case::Case;
use toolmend_core::fault::Fault;
use toolmend_core::request::Request;
use toolmend_core::text::{one_line, shorten};
use toolmend_core::tree::Tree;
use toolmend_gate::{Submission, check_path};
use toolmend_languages::pack;
use toolmend_model::{ToolCall, ToolSpec};

use super::edit::{replace_once, with_line_ends_of};
use super::excerpt::{around_matches, lines_from};
use crate::author::job::{Halt, Job};
use crate::author::prompt::SHOWN_OF_REPLY;
use crate::author::{try_draft, try_report};

const MAX_MATCHES: usize = 60;
const MAX_RESULT_BYTES: usize = 20_000;

pub fn specs() -> Vec<ToolSpec> {
    let declared: Vec<Value> =
        serde_json::from_str(include_str!("../../../prompts/tools.json")).expect("valid JSON");
    let spec = |tool: &Value| ToolSpec {
        name: tool["name"].as_str().unwrap_or_default().to_owned(),
        description: tool["description"].as_str().unwrap_or_default().to_owned(),
        schema: json!({"type": "object", "properties": tool["properties"], "required": tool["required"]}),
    };
    declared.iter().map(spec).collect()
}

#[derive(Deserialize)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case")]
enum Action {
    ReadFile { path: String, start_line: Option<usize> },
    Search { pattern: String, path: Option<String> },
    EditFile { path: String, old: String, new: String },
    WriteFile { path: String, content: String },
    NewPack { name: String },
    RunTests {},
    CallTool(Trial),
    Submit { approach: String, dependencies: Option<Vec<String>>, grants: Option<Value> },
    NotABug { explanation: String },
    GiveUp { reason: String },
}

/// How a call differs from the reported one.
#[derive(Deserialize)]
struct Trial {
    tool: Option<String>,
    arguments: Option<Value>,
    pack: Option<String>,
    case: Option<Value>,
}

pub enum Step {
    Result(Result<String, String>),
    Submit(Submission),
    Stop(Halt),
}

/// The model's draft.
pub struct Draft<'a> {
    pub job: &'a Job<'a>,
    pub tree: &'a mut Tree,
}

impl Draft<'_> {
    pub async fn perform(&mut self, call: &ToolCall) -> Step {
        let shown =
            call.arguments.as_ref().map_or_else(Clone::clone, |arguments| format!("{arguments:#}"));
        self.job.transcript.record(&format!("Call of {}", one_line(&call.name, 40)), &shown);
        let step = self
            .dispatch(call)
            .await
            .unwrap_or_else(|error| Step::Result(Err(format!("{error:#}"))));
        let Step::Result(mut result) = step else { return step };
        let (Ok(text) | Err(text)) = &mut result;
        *text = shorten(&self.job.mask(text), MAX_RESULT_BYTES);
        self.job.transcript.record("Result", text);
        Step::Result(result)
    }

    async fn dispatch(&mut self, call: &ToolCall) -> Result<Step> {
        let arguments = call.arguments.clone().map_err(anyhow::Error::msg)?;
        let text = match Action::deserialize(json!({"name": call.name, "arguments": arguments}))? {
            Action::ReadFile { path, start_line } => {
                self.read(tidy(&path), start_line.unwrap_or(1))?
            }
            Action::Search { pattern, path } => {
                self.search(&pattern, tidy(&path.unwrap_or_default()))?
            }
            Action::EditFile { path, old, new } => {
                let path = tidy(&path);
                let current =
                    self.tree.text(path).with_context(|| format!("there is no file {path}"))?;
                self.write(path, &replace_once(current, &old, &new)?)?
            }
            Action::WriteFile { path, content } => {
                let current = self.tree.text(tidy(&path)).unwrap_or_default();
                self.write(tidy(&path), &with_line_ends_of(current, &content))?
            }
            Action::NewPack { name } => {
                let made = pack::add(self.job.languages()[0], self.tree, &name)?.files;
                let shown = made.iter().filter_map(|(path, _)| self.read(path, 1).ok());
                format!("Created these files.\n\n{}", shown.collect::<Vec<_>>().join("\n\n"))
            }
            Action::RunTests {} => self.on_host(try_report::tests(self.job, self.tree)).await?,
            Action::CallTool(trial) => self.call(trial).await?,
            Action::Submit { approach, dependencies, grants } => {
                let request = Request::parse(&dependencies.unwrap_or_default(), object(grants)?)?;
                return Ok(Step::Submit(Submission { tree: self.tree.clone(), approach, request }));
            }
            Action::NotABug { explanation } => {
                return self.job.not_a_bug(&explanation).map(Step::Stop);
            }
            Action::GiveUp { reason } => {
                return Ok(Step::Stop(Halt::GaveUp(format!("the fixer gave up: {reason}"))));
            }
        };
        Ok(Step::Result(Ok(text)))
    }

    fn read(&self, path: &str, start_line: usize) -> Result<String> {
        let Some(text) = self.tree.text(path) else {
            let listed: Vec<_> = self.files_in(path).collect();
            ensure!(!listed.is_empty(), "there is no text file or folder {path}");
            return Ok(listed.join("\n"));
        };
        Ok(format!("{path}, {}", lines_from(text, start_line)))
    }

    fn files_in<'p>(&'p self, path: &'p str) -> impl Iterator<Item = &'p str> {
        let wanted = move |file: &&str| match path {
            "" => pack::is_editable(file),
            _ => std::path::Path::new(file).starts_with(path),
        };
        self.tree.files.keys().map(String::as_str).filter(wanted)
    }

    fn search(&self, pattern: &str, path: &str) -> Result<String> {
        let regex =
            regex::Regex::new(pattern).or_else(|_| regex::Regex::new(&regex::escape(pattern)))?;
        let packs = pack::in_tree(self.job.toolbox.languages(), self.tree);
        let locks: Vec<_> = packs.iter().map(pack::Pack::lock_path).collect();
        let mut files: Vec<_> = self.files_in(path).collect();
        // The reported pack comes first, and what no fix edits last.
        files.sort_by_key(|file| {
            let is_other = pack::name_at(file) != self.job.findings.pack.as_deref();
            (locks.iter().any(|lock| lock == file), is_other)
        });
        let mut found = Vec::new();
        for file in files {
            for (number, line) in (1..).zip(self.tree.text(file).unwrap_or_default().lines()) {
                let passages = around_matches(line, &regex).into_iter();
                found.extend(passages.map(|passage| format!("{file}:{number}: {passage}")));
            }
        }
        let total = found.len();
        found.truncate(MAX_MATCHES);
        Ok(format!("{total} matching lines, {} shown:\n{}", found.len(), found.join("\n")))
    }

    fn write(&mut self, path: &str, content: &str) -> Result<String> {
        let (languages, folders) = (self.job.toolbox.languages(), self.job.toolbox.folders());
        let allowed = folders.check_path(languages, &self.job.base.tree, path);
        if let Err(refusal) = allowed.and_then(|()| check_path(languages, self.tree, path)) {
            bail!("refused: {refusal}");
        }
        let clashes = self.tree.under(path).next().is_some()
            || path.match_indices('/').any(|(at, _)| self.tree.files.contains_key(&path[..at]));
        ensure!(!clashes, "{path} is a folder, or lies inside a file");
        self.tree.write(path, content);
        Ok(format!("Saved {path}."))
    }

    async fn call(&self, trial: Trial) -> Result<String> {
        let case = trial.into_case(self.job.findings.case())?;
        let is_reported =
            |own: &Case| own.is_same_call(&case) && (!case.states_answer() || own.keeps(&case));
        if self.job.findings.case().is_some_and(is_reported) {
            return self
                .on_host(try_report::report(self.job, self.tree, case.pack.as_deref()))
                .await;
        }
        let reply = self.on_host(try_draft::call(self.job, self.tree, &case)).await?;
        let verdict = match (case.states_answer(), case.accepts(&reply)) {
            (false, _) => String::new(),
            (true, true) => "\nThat passes the case.".to_owned(),
            (true, false) => format!("\nThat fails the case: it should {}", case.expectation()),
        };
        Ok(format!("{case} {}{verdict}", reply.in_words(SHOWN_OF_REPLY)))
    }

    /// The conversation is paid for, so it goes on even if the machine fails.
    async fn on_host<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T> {
        self.job.clock.paused(work).await.map_err(|fault| match fault.is_patchs() {
            true => anyhow!("{fault}"),
            false => {
                anyhow!("the machine failed, not your change, which you can still submit: {fault}")
            }
        })
    }
}

impl Trial {
    /// Another call keeps the reported one's world, and none of its checks.
    fn into_case(self, reported: Option<&Case>) -> Result<Case> {
        let mut given = object(self.case)?;
        given.extend(self.tool.map(|tool| ("tool".to_owned(), tool.into())));
        given.extend(self.pack.map(|pack| ("pack".to_owned(), pack.into())));
        if self.arguments.is_some() {
            given.insert("arguments".to_owned(), object(self.arguments)?.into());
        }
        let base = match reported {
            Some(case) if given.keys().all(|field| field == "pack") => case.clone(),
            Some(case) if given.contains_key("tool") => {
                Case { arguments: Map::new(), ..case.bare_call() }
            }
            Some(case) => case.bare_call(),
            None if given.contains_key("tool") => Case::default(),
            None => bail!("the report gives no call, so name a tool"),
        };
        let mut fields = object(Some(json!(base)))?;
        fields.extend(given);
        serde_json::from_value(fields.into()).context("`case` is not a case")
    }
}

fn tidy(path: &str) -> &str {
    let path = path.trim().trim_start_matches("./").trim_end_matches('/');
    if path == "." { "" } else { path }
}

/// A JSON object, given as itself or inside a string.
fn object(value: Option<Value>) -> Result<Map<String, Value>> {
    match value {
        None => Ok(Map::new()),
        Some(Value::String(text)) if text.trim().is_empty() => Ok(Map::new()),
        Some(Value::String(text)) => Ok(serde_json::from_str(&text)?),
        Some(Value::Object(fields)) => Ok(fields),
        Some(other) => Err(anyhow!("expected a JSON object, not {other}")),
    }
}
