//! One request to the model, through the meter and with a few retries.

use std::time::Duration;

use toolmend_core::fault::{Blame, Fault};
use toolmend_core::money::{Micros, Shortfall};
use toolmend_model::{
    Cause, Client, Conversation, Cost, Meter, ModelError, ModelReply, QUICK_FAILURE, Reservation,
    Unaffordable,
};
use toolmend_runtime::failpoint::Failpoint;
use toolmend_store::Spender;

use super::job::{Halt, Job};
use crate::breaker;

const RETRIES: u32 = 3;

/// A conversation that is paid for is worth some two minutes of waiting.
const RETRIES_ONCE_BEGUN: u32 = 10;

/// A longer wait is the queue's job, so that it does not hold the repair lock.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

pub fn meter<'a>(job: &Job<'a>) -> Meter<'a> {
    let allowance = job.toolbox.config().settings.budget.allowance(job.item);
    Meter { store: job.store, spender: Spender::Attempt(*job.ticket), allowance }
}

pub fn cannot_afford(meter: &Meter, Unaffordable { shortfall, least }: Unaffordable) -> Halt {
    match shortfall {
        Shortfall::Daily { .. } => Halt::DailyCap,
        Shortfall::Own { spent } => Halt::OverBudget(format!(
            "its budget is spent: {spent} of {}, and the next request could cost {least}",
            meter.allowance.own
        )),
    }
}

/// A new conversation is shorter, and can use what this one has to leave.
fn cannot_go_on(meter: &Meter, why: Unaffordable) -> Halt {
    match why.shortfall {
        Shortfall::Own { spent } if spent.usd() < 0.85 * meter.allowance.own.usd() => {
            Halt::Exhausted("the conversation grew too long for what is left of its budget".into())
        }
        _ => cannot_afford(meter, why),
    }
}

pub async fn ask(
    job: &Job<'_>,
    client: &Client,
    conversation: &mut Conversation,
    most_tokens: u64,
) -> Result<ModelReply, Halt> {
    let (meter, has_begun) = (meter(job), conversation.has_replies());
    let (mut retries, mut was_charged) = (0, false);
    loop {
        let reserved = meter.reserve(client, conversation, most_tokens).await?;
        let halt = if has_begun { cannot_go_on } else { cannot_afford };
        let Reservation { charge, max_tokens } = reserved.map_err(|why| halt(&meter, why))?;
        Failpoint::RequestReserved.reach();
        let before = job.clock.elapsed();
        let mark_sent =
            || Box::pin(async { job.store.mark_sent(&charge).await.unwrap_or(false) }) as _;
        let answered = client.respond(conversation, max_tokens, &mark_sent).await;
        let cost = answered.as_ref().err().map(|error| error.cost);
        let is_outages = || {
            job.clock.elapsed() - before < QUICK_FAILURE
                && breaker::is_tripped(job.toolbox, client.address())
        };
        match cost {
            // The worst case stands once for all the tries of a request, and for a whole outage.
            Some(Cost::Unknown) if was_charged || is_outages() => {
                job.store.settle(charge, Micros(0)).await?
            }
            _ => drop(meter.settle(charge, client, &answered).await?),
        }
        let error = match answered {
            Ok(reply) => return take(job, reply),
            Err(error) => error,
        };
        job.transcript.record("Request failed", &error.message);
        let is_charged = error.cost != Cost::Nothing;
        let may_retry = retries < if has_begun { RETRIES_ONCE_BEGUN } else { RETRIES };
        match pause(error.cause, retries).filter(|_| may_retry && !(is_charged && was_charged)) {
            Some(pause) => job.clock.paused(tokio::time::sleep(pause)).await,
            None => return Err(halt_of(error)),
        }
        job.clock.turn_back_to(before);
        (retries, was_charged) = (retries + 1, was_charged || is_charged);
    }
}

fn pause(cause: Cause, retries: u32) -> Option<Duration> {
    let backoff = (Duration::from_millis(500) * 2_u32.pow(retries)).min(LONGEST_PAUSE);
    match cause {
        Cause::Passing(Some(asked)) => Some(asked).filter(|asked| *asked <= LONGEST_PAUSE),
        Cause::Passing(None) | Cause::Garbled => Some(backoff),
        Cause::Setup | Cause::NoTools | Cause::BadRequest | Cause::Flagged => None,
    }
}

fn take(job: &Job<'_>, reply: ModelReply) -> Result<ModelReply, Halt> {
    breaker::close(job.toolbox);
    if reply.has_lost_context {
        return Err(Halt::Outage(Fault::setup(
            "the model's server dropped the start of the conversation, so its context is too short",
            "Give it 64,000 tokens. For Ollama, start it with OLLAMA_CONTEXT_LENGTH=64000",
        )));
    }
    if !reply.text.trim().is_empty() {
        job.transcript.record("Model", &reply.text);
    }
    Ok(reply)
}

fn halt_of(ModelError { cause, message, .. }: ModelError) -> Halt {
    let providers = |remedy| Fault::new(Blame::Provider, &message, remedy);
    match cause {
        Cause::NoTools => Halt::NoTools(message),
        Cause::Passing(asked) => {
            let fault =
                providers("If that lasts, check the provider's status and `model.base_url`");
            Halt::ProviderDown { fault, asked }
        }
        Cause::Setup => {
            let fault = Fault::setup(message, "Work goes on by itself once that is mended");
            Halt::ProviderDown { fault, asked: None }
        }
        Cause::Garbled => Halt::Lasting(providers("Check `model.provider` and `model.base_url`")),
        Cause::Flagged => {
            Halt::Lasting(providers("Its moderation refuses this item. Try another model"))
        }
        Cause::BadRequest => Halt::Lasting(Fault::setup(
            message,
            "Check `model` in the settings, and that its context is long enough",
        )),
    }
}
