//! No request leaves without its worst case reserved in the ledger.

use std::time::Duration;

use toolmend_store::{Charge, Micros, Reservation};

use super::{Halt, Job};
use crate::allowance;
use crate::model::{Cause, Client, Conversation, Reply};

/// A reply with less room than this is not worth paying for.
const LEAST_OUTPUT_TOKENS: u64 = 512;
const RETRIES: u32 = 3;

/// A longer wait is the queue's job, so that it does not hold the repair lock.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

impl Job<'_> {
    pub(super) async fn reserve(&self, least: Micros, most: Micros) -> Result<Charge, Halt> {
        let allowance = allowance(&self.toolbox.config().settings, self.item);
        match self.store.reserve(self.ticket, allowance, least, most).await? {
            Reservation::Granted(charge) => Ok(charge),
            Reservation::DailySpent { until } => Err(Halt::DailyCap { until }),
            Reservation::ItemSpent { spent } => Err(Halt::OverBudget(format!(
                "its budget is spent: {spent} of {}, and the next request could cost {least}",
                allowance.item
            ))),
        }
    }

    /// One reply, with the output cap shrunk to what the budget has left.
    pub(super) async fn ask(
        &self,
        client: &Client,
        conversation: &mut Conversation,
        max_tokens: u64,
    ) -> Result<Reply, Halt> {
        let (input, per_token) = client.worst_case(conversation);
        let with_output = |tokens: u64| Micros(input.0 + (tokens as f64 * per_token).ceil() as i64);
        let mut retries = 0;
        loop {
            let least = with_output(LEAST_OUTPUT_TOKENS.min(max_tokens));
            let charge = self.reserve(least, with_output(max_tokens)).await?;
            tracing::debug!("{}: request reserved at {}", self.item.id, charge.amount);
            let affordable = match per_token {
                0.0 => max_tokens,
                _ => max_tokens.min(((charge.amount.0 - input.0) as f64 / per_token) as u64),
            };
            let error = match client.respond(conversation, affordable).await {
                Ok(reply) => {
                    if let Some(usage) = &reply.usage {
                        self.store.settle(charge, client.price.cost(usage)).await?;
                    }
                    if !reply.text.trim().is_empty() {
                        self.transcript.record("Model", &reply.text);
                    }
                    return Ok(reply);
                }
                Err(error) => error,
            };
            self.transcript.record("Request failed", &error.message);
            if !error.may_have_cost {
                self.store.settle(charge, Micros(0)).await?;
            }
            let backoff = Duration::from_millis(500) * 2_u32.pow(retries);
            let pause = match error.cause {
                Cause::Passing(asked) => Some(asked.unwrap_or(backoff)),
                Cause::Garbled => Some(backoff),
                Cause::Setup | Cause::NoTools | Cause::BadRequest => None,
            };
            match pause.filter(|pause| *pause <= LONGEST_PAUSE && retries < RETRIES) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return Err(Halt::Model(error)),
            }
            retries += 1;
        }
    }
}
