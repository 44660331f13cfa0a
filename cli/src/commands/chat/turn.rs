//! One question, from the first request to the last word of its answer.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use toolmend_model::{Cause, FinishReason, ModelReply, Reservation};

use super::Session;
use super::screen::{StreamedText, remark};

/// Before each new try of a request, unless the server names its own.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

impl Session {
    /// However it ends, the conversation is fit for the next question.
    pub(super) async fn answer(&mut self, question: &str) -> Result<()> {
        let stop = CancellationToken::new();
        let _end_listener = stop.clone().drop_guard();
        if self.keyboard.is_terminal() {
            cancel_on_interrupt(stop.clone())?;
        }
        self.conversation.say(&self.toolbox.config().secrets.mask(question));
        let answered = self.work(&stop).await;
        self.conversation.retract();
        let (spent, cap) = (self.budget.spent, self.budget.cap);
        if stop.is_cancelled() {
            remark(format!("\nStopped. {spent} of {cap} spent"));
            if answered.is_err() && !self.client.price.is_free() {
                remark("An unfinished request counts at the most that it could have cost.");
            }
            return Ok(());
        }
        remark(format!("{spent} of {cap} spent"));
        answered
    }

    async fn work(&mut self, stop: &CancellationToken) -> Result<()> {
        let max_steps = self.toolbox.config().settings.budget.max_steps;
        for _ in 0..max_steps {
            let reply = self.request(stop).await?;
            let mut results = Vec::new();
            for call in &reply.calls {
                let result = match reply.stop {
                    FinishReason::Finished if !stop.is_cancelled() => {
                        self.perform(call, stop).await
                    }
                    _ => Err("the reply was stopped, so this call was not made".to_owned()),
                };
                results.push((call, result));
            }
            if !results.is_empty() {
                self.client.answer(&mut self.conversation, &results);
            }
            match reply.stop {
                FinishReason::Refused => bail!("the model's provider refused the request"),
                FinishReason::CutShort => {
                    bail!("the reply was cut short. Ask for less, or for the rest")
                }
                FinishReason::Finished if results.is_empty() || stop.is_cancelled() => {
                    return Ok(());
                }
                FinishReason::Finished => {}
            }
        }
        bail!(
            "there is no answer after {max_steps} requests. Ask it to go on, or raise `budget.max_steps`"
        )
    }

    /// A request that is stopped, or whose usage is unknown, stays charged at its worst case.
    async fn request(&mut self, stop: &CancellationToken) -> Result<ModelReply> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let Reservation { charge, max_tokens } =
                self.budget.reserve(&self.client, &self.conversation).await?;
            let mut text = StreamedText::default();
            let show = |piece: &str| text.show(piece);
            let streaming = self.client.stream(&mut self.conversation, max_tokens, show);
            let streamed = stop.run_until_cancelled(streaming).await.context("stopped")?;
            drop(text);
            self.budget.settle(charge, &self.client, &streamed).await;

            let error = match streamed {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let pause = match error.cause {
                Cause::Passing(asked) => pauses.next().map(|usual| asked.unwrap_or(usual)),
                _ => None,
            };
            let Some(pause) = pause.filter(|pause| *pause <= LONGEST_PAUSE) else { bail!(error) };
            remark(self.toolbox.config().secrets.mask(&format!("Trying again: {error}")));
            stop.run_until_cancelled(tokio::time::sleep(pause)).await.context("stopped")?;
        }
    }
}

fn cancel_on_interrupt(stop: CancellationToken) -> Result<()> {
    let mut interrupts = signal(SignalKind::interrupt())?;
    tokio::spawn(async move {
        stop.run_until_cancelled(interrupts.recv()).await;
        stop.cancel();
    });
    Ok(())
}
