//! One request to the model, through the meter and with a few retries.

use std::time::Duration;

use toolmend_core::fault::{Blame, Fault};
use toolmend_core::money::Shortfall;
use toolmend_model::{
    Cause, Client, Conversation, Meter, ModelError, ModelReply, Reservation, Unaffordable,
};
use toolmend_runtime::failpoint::Failpoint;
use toolmend_store::Spender;

use super::job::{Halt, Job};

const RETRIES: u32 = 3;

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

pub async fn ask(
    job: &Job<'_>,
    client: &Client,
    conversation: &mut Conversation,
    most_tokens: u64,
) -> Result<ModelReply, Halt> {
    let (meter, mut retries) = (meter(job), 0);
    loop {
        let reserved = meter.reserve(client, conversation, most_tokens).await?;
        let Reservation { charge, max_tokens } =
            reserved.map_err(|why| cannot_afford(&meter, why))?;
        Failpoint::RequestReserved.reach();
        let before = job.clock.elapsed();
        let answered = client.respond(conversation, max_tokens).await;
        meter.settle(charge, client, &answered).await?;
        let error = match answered {
            Ok(reply) => {
                if !reply.text.trim().is_empty() {
                    job.transcript.record("Model", &reply.text);
                }
                return Ok(reply);
            }
            Err(error) => error,
        };
        job.clock.turn_back_to(before);
        job.transcript.record("Request failed", &error.message);
        let backoff = Duration::from_millis(500) * 2_u32.pow(retries);
        let pause = match error.cause {
            Cause::Passing(asked) => Some(asked.unwrap_or(backoff)),
            Cause::Garbled => Some(backoff),
            Cause::Setup | Cause::NoTools | Cause::BadRequest => None,
        };
        match pause.filter(|pause| *pause <= LONGEST_PAUSE && retries < RETRIES) {
            Some(pause) => tokio::time::sleep(pause).await,
            None => return Err(halt_of(error)),
        }
        retries += 1;
    }
}

fn halt_of(ModelError { cause, message, .. }: ModelError) -> Halt {
    let providers = |remedy| Fault::new(Blame::Provider, &message, remedy);
    match cause {
        Cause::NoTools => Halt::NoTools(message),
        Cause::Passing(asked) => {
            Halt::Outage { fault: providers("If that lasts, check the provider's status"), asked }
        }
        Cause::Setup => {
            let fault = Fault::setup(message, "Work goes on when the settings or .env change");
            Halt::Outage { fault, asked: None }
        }
        Cause::Garbled => Halt::Lasting(providers("Check `model.provider` and `model.base_url`")),
        Cause::BadRequest => Halt::Lasting(Fault::setup(
            message,
            "Check `model` in the settings, and that its context is long enough",
        )),
    }
}
