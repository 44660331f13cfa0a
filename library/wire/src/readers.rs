//! Two threads that take turns to read the input.
//!
//! Waking another thread costs more than a small call does, so the reader runs a plain function
//! itself. If that takes long, the other thread reads on, and hands further calls to the pool.

use std::io::{self, BufRead};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::lock;
use crate::session::{Job, Session};

/// A slow call keeps the next message waiting for one to two of these.
const TICK: Duration = Duration::from_millis(1);

const KEPT_BUFFER_BYTES: usize = 1 << 16;

type Input = Box<dyn BufRead + Send>;

#[derive(Default)]
struct Readers {
    state: Mutex<State>,
    call_began: Condvar,
}

#[derive(Default)]
struct State {
    /// The input, while its reader runs a call.
    laid_down: Option<Input>,
    calls: u64,
    other: Other,
    has_ended: bool,
}

/// What the thread does that is not the reader.
#[derive(Default, PartialEq)]
enum Other {
    #[default]
    Busy,
    Watching,
    /// No call has begun for a tick, and an idle pack should use no time.
    Asleep,
}

/// Returns when the input ends.
pub async fn read_all(session: &Arc<Session>, input: Input) -> io::Result<()> {
    let (readers, (ended, mut end)) = (Arc::<Readers>::default(), tokio::sync::mpsc::channel(1));
    for first in [Some(input), None] {
        let (readers, ended, own) = (readers.clone(), ended.clone(), session.clone());
        session.hand_off(Box::new(move || {
            if let Some(read) = readers.take_turns(&own, first) {
                lock(&readers.state).has_ended = true;
                readers.call_began.notify_one();
                let _ = ended.try_send(read);
            }
        }));
    }
    drop(ended);
    end.recv().await.unwrap_or(Ok(()))
}

impl Readers {
    /// `None` if the other thread met the end of the input.
    fn take_turns(&self, session: &Arc<Session>, first: Option<Input>) -> Option<io::Result<()>> {
        let (mut input, mut line) = (first.or_else(|| self.watch())?, Vec::new());
        loop {
            if let end @ (Ok(0) | Err(_)) = input.read_until(b'\n', &mut line) {
                return Some(end.map(drop));
            }
            let job = session.receive(&line);
            line.clear();
            line.shrink_to(KEPT_BUFFER_BYTES);
            if let Some(job) = job {
                input = self.run(session, job, input).or_else(|| self.watch())?;
            }
        }
    }

    /// Gives the input back, unless the other thread has taken it meanwhile.
    fn run(&self, session: &Session, job: Job, input: Input) -> Option<Input> {
        let mut state = lock(&self.state);
        match state.other {
            Other::Busy => {
                session.hand_off(job);
                return Some(input);
            }
            Other::Asleep => self.call_began.notify_one(),
            Other::Watching => {}
        }
        (state.laid_down, state.calls, state.other) =
            (Some(input), state.calls + 1, Other::Watching);
        drop(state);
        job();
        lock(&self.state).laid_down.take()
    }

    /// Waits until one call has lasted for a whole tick, and takes the input.
    fn watch(&self) -> Option<Input> {
        let mut state = lock(&self.state);
        state.other = Other::Watching;
        while !state.has_ended {
            let seen = state.calls;
            state =
                self.call_began.wait_timeout(state, TICK).unwrap_or_else(PoisonError::into_inner).0;
            if state.calls != seen {
                continue;
            }
            if let Some(input) = state.laid_down.take() {
                state.other = Other::Busy;
                return Some(input);
            }
            state.other = Other::Asleep;
            let is_idle = |state: &mut State| state.other == Other::Asleep && !state.has_ended;
            state =
                self.call_began.wait_while(state, is_idle).unwrap_or_else(PoisonError::into_inner);
        }
        None
    }
}
