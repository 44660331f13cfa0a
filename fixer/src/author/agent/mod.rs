//! The tool-calling loop.

mod edit;
pub(super) mod excerpt;
mod tools;

use toolmend_core::tree::Tree;
use toolmend_gate::Submission;
use toolmend_model::{Client, Conversation, FinishReason, ToolCall};

use self::tools::{Draft, Step};
use super::ask::ask;
use super::job::{Halt, Job};
use super::prompt::{self, fill};

const MAX_OUTPUT_TOKENS: u64 = 16_000;
const MAX_IDLE_REPLIES: u32 = 3;

/// After so many refusals a fresh start does better than a long conversation.
const MAX_SUBMISSIONS: usize = 3;

const CUT_SHORT: &str = "your reply was cut short, so this call was not made. Take smaller steps";
const NOT_MADE: &str = "this call came after `submit`, so it was not made";
const NUDGE: &str = "Go on by calling a tool. Call `submit` when the fix is ready, or `give_up`.";

type Results = Vec<Result<String, String>>;

/// A conversation and its draft. It lasts through the gate's refusals.
pub struct Session {
    conversation: Conversation,
    tree: Tree,
    steps: u32,
    submissions: Vec<Submission>,
    /// The reply that submitted, and the results of its calls before that one.
    unanswered: (Vec<ToolCall>, Results),
}

impl Session {
    pub fn open(job: &Job<'_>) -> Self {
        let system =
            fill(include_str!("../../../prompts/agent.md"), &[("rules", &prompt::rules(job))]);
        let mut conversation = Conversation::new(system, tools::specs());
        let task = prompt::task(job);
        job.transcript.record("Task", &task);
        conversation.say(&task);
        let tree = job.base.tree.clone();
        Self {
            conversation,
            tree,
            steps: 0,
            submissions: Vec::new(),
            unanswered: Default::default(),
        }
    }

    pub fn may_submit_again(&self) -> bool {
        self.submissions.len() < MAX_SUBMISSIONS
    }

    fn has_submitted(&self, new: &Submission) -> bool {
        self.submissions.iter().any(|old| old.tree == new.tree && old.request == new.request)
    }

    /// Answers the last `submit`.
    pub fn refuse(&mut self, client: &Client, reason: &str) {
        let (calls, mut results) = std::mem::take(&mut self.unanswered);
        let left = (MAX_SUBMISSIONS - self.submissions.len()).to_string();
        let values = [("reason", &*toolmend_core::text::fenced(reason)), ("left", &left)];
        results.push(Err(fill(include_str!("../../../prompts/refused.md"), &values)));
        results.resize(calls.len(), Err(NOT_MADE.to_owned()));
        client.answer(&mut self.conversation, &Vec::from_iter(calls.iter().zip(results)));
    }

    pub async fn run(&mut self, job: &Job<'_>, client: &Client) -> Result<Submission, Halt> {
        let (max_steps, mut idle_replies) = (job.toolbox.config().settings.budget.max_steps, 0);
        while self.steps < max_steps {
            self.steps += 1;
            let reply = ask(job, client, &mut self.conversation, MAX_OUTPUT_TOKENS).await?;
            if reply.stop == FinishReason::Refused {
                return Err(Halt::GaveUp("the model's provider refused the request".into()));
            }
            if reply.calls.is_empty() {
                idle_replies += 1;
                if idle_replies == MAX_IDLE_REPLIES {
                    return Err(Halt::Exhausted(
                        "the model stopped calling tools without submitting a fix".into(),
                    ));
                }
                self.conversation.say(NUDGE);
                continue;
            }
            idle_replies = 0;

            let mut results = Vec::new();
            for call in &reply.calls {
                let step = match reply.stop {
                    FinishReason::CutShort => Step::Result(Err(CUT_SHORT.to_owned())),
                    _ => Draft { job, tree: &mut self.tree }.perform(call).await,
                };
                match step {
                    Step::Result(result) => results.push(result),
                    Step::Submit(submission) if self.has_submitted(&submission) => {
                        return Err(Halt::Exhausted("the model submitted the same again".into()));
                    }
                    Step::Submit(submission) => {
                        self.submissions.push(submission.clone());
                        self.unanswered = (reply.calls, results);
                        return Ok(submission);
                    }
                    Step::Stop(halt) => return Err(halt),
                }
            }
            client.answer(&mut self.conversation, &Vec::from_iter(reply.calls.iter().zip(results)));
        }
        Err(Halt::Exhausted(format!("the model submitted no fix in {max_steps} steps")))
    }
}
