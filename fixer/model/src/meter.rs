//! The one meter: no request leaves without its worst case reserved in the ledger.

use toolmend_core::money::{Allowance, Micros, Shortfall};
use toolmend_store::{Charge, Result, Spender, Store};

use crate::{Client, Conversation, Cost, ModelError, ModelReply};

/// A reply with less room than this is not worth paying for.
const LEAST_OUTPUT_TOKENS: u64 = 512;

pub struct Meter<'a> {
    pub store: &'a Store,
    pub spender: Spender,
    pub allowance: Allowance,
}

pub struct Reservation {
    pub charge: Charge,
    /// The output cap that it pays for.
    pub max_tokens: u64,
}

pub struct Unaffordable {
    pub shortfall: Shortfall,
    /// What the smallest useful request could cost.
    pub least: Micros,
}

impl Meter<'_> {
    /// Shrinks the output cap to what the budget has left.
    pub async fn reserve(
        &self,
        client: &Client,
        conversation: &Conversation,
        max_tokens: u64,
    ) -> Result<Result<Reservation, Unaffordable>> {
        let (input, per_token) = client.worst_case(conversation);
        let with_output = |tokens: u64| Micros(input.0 + (tokens as f64 * per_token).ceil() as i64);
        let least = with_output(LEAST_OUTPUT_TOKENS.min(max_tokens));
        Ok(self.reserve_money(least, with_output(max_tokens)).await?.map(|charge| {
            let max_tokens = match per_token {
                0.0 => max_tokens,
                _ => max_tokens.min((charge.amount.less(input).0 as f64 / per_token) as u64),
            };
            Reservation { charge, max_tokens }
        }))
    }

    pub async fn reserve_money(
        &self,
        least: Micros,
        most: Micros,
    ) -> Result<Result<Charge, Unaffordable>> {
        let reserved = self.store.reserve(self.spender, self.allowance, least..=most).await?;
        Ok(reserved.map_err(|shortfall| Unaffordable { shortfall, least }))
    }

    /// Returns what the request counts as. Where its usage is unknown, that is its worst case.
    pub async fn settle(
        &self,
        charge: Charge,
        client: &Client,
        answered: &Result<ModelReply, ModelError>,
    ) -> Result<Micros> {
        let cost = match answered {
            Ok(reply) => reply.usage.map(|usage| client.price.cost(&usage)),
            Err(error) => match error.cost {
                Cost::Nothing => Some(Micros(0)),
                Cost::Used(usage) => Some(client.price.cost(&usage)),
                Cost::Unknown => None,
            },
        };
        let Some(cost) = cost else { return Ok(charge.amount) };
        self.store.settle(charge, cost).await?;
        Ok(cost)
    }
}
