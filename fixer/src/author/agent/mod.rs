//! The tool-calling loop.

mod edit;
mod excerpt;
mod tools;

use toolmend_gate::Submission;
use toolmend_model::{Client, Conversation, FinishReason};

use self::tools::{Draft, Step};
use super::ask::ask;
use super::job::{Halt, Job};
use super::prompt::{self, fill};

const MAX_OUTPUT_TOKENS: u64 = 16_000;
const MAX_IDLE_REPLIES: u32 = 3;

const CUT_SHORT: &str = "your reply was cut short, so this call was not made. Take smaller steps";
const NUDGE: &str = "Go on by calling a tool. Call `submit` when the fix is ready, or `give_up`.";

pub async fn run(job: &Job<'_>, client: &Client) -> Result<Submission, Halt> {
    let system = fill(include_str!("../../../prompts/agent.md"), &[("rules", &prompt::rules(job))]);
    let mut conversation = Conversation::new(system, tools::specs());
    let task = prompt::task(job);
    job.transcript.record("Task", &task);
    conversation.say(&task);

    let mut draft = Draft::new(job);
    let mut idle_replies = 0;
    let max_steps = job.toolbox.config().settings.budget.max_steps;
    for _ in 0..max_steps {
        let reply = ask(job, client, &mut conversation, MAX_OUTPUT_TOKENS).await?;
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
            conversation.say(NUDGE);
            continue;
        }
        idle_replies = 0;

        let mut results = Vec::new();
        for call in &reply.calls {
            let step = match reply.stop {
                FinishReason::CutShort => Step::Result(Err(CUT_SHORT.to_owned())),
                _ => draft.perform(call).await,
            };
            match step {
                Step::Result(result) => results.push((call, result)),
                Step::Submit(submission) => return Ok(submission),
                Step::GiveUp(reason) => {
                    return Err(Halt::GaveUp(format!("the fixer gave up: {reason}")));
                }
            }
        }
        client.answer(&mut conversation, &results);
    }
    Err(Halt::Exhausted(format!("the model submitted no fix in {max_steps} steps")))
}
