//! The tool: its arguments, and which of them start a session.

use library::{Answer, Failure, Result, context, tool};

use crate::request::{Action, Request};
use crate::session::Session;
use crate::{interpreter, sources};

const MAX_CODE_BYTES: usize = 4 << 20;
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;

/// Runs Python in a lasting session, like a notebook: variables and imports stay between calls.
/// It works in the workspace, shows printed output and the last expression's value, returns
/// matplotlib figures as images, and allows top-level `await`.
///
/// Work that is still running after 45 s gives its output so far; repeat the action with no
/// `code` or `package` to go on waiting. For image generation, Vercel Blob and App Store helpers,
/// run `import library; library.man()`.
#[tool(writes)]
pub fn repl(
    /// `run` code, `install` a package, list `vars`, `clear` them, `interrupt` what is running,
    /// or `close` the session. Optional with `code` or `package`.
    action: Option<Action>,
    /// For `run`: plain Python, without `!` or `%` commands.
    #[default]
    code: String,
    /// For `install`: what would follow `pip install`, such as `pandas httpx>=0.27` or a wheel.
    #[default]
    package: String,
    /// The session. Each has its own process and variables.
    #[default("default")]
    name: String,
    /// Seconds after which the work is interrupted. Variables are kept.
    #[default(60.0)]
    timeout: f64,
    /// An existing virtual environment to start the session in, such as `.venv`, in place of the
    /// tool's own.
    #[default]
    venv: String,
) -> Result<Answer> {
    let action = action.map_or_else(|| implied_action(&code, &package), Ok)?;
    let request = Request {
        action,
        input: input_for(action, code, package)?,
        timeout: checked_timeout(timeout)?,
        venv: (!venv.is_empty()).then(|| interpreter::find_venv(&venv)).transpose()?,
        sources: sources::unpack()?,
        options: context::options()?,
    };
    let session = Session::named(&name)?;
    if !request.input.is_empty() {
        return session.connect_or_start(&request)?.ask(&request);
    }
    if matches!(action, Action::Close) {
        session.forget();
    }
    match (session.connect(), action) {
        (Some(keeper), _) => keeper.ask(&request),
        (None, Action::Run | Action::Install) => Err(Failure::bad_input(format!(
            "Session `{name}` is not open, so there is nothing to wait for. \
             Give `code` to run or a `package` to install."
        ))),
        (None, _) => Ok(format!("Session `{name}` is not open, and has no variables.").into()),
    }
}

fn implied_action(code: &str, package: &str) -> Result<Action> {
    match (code.trim(), package.trim()) {
        ("", "") => Err(Failure::bad_input("Give `code` to run, or an `action`.")),
        ("", _) => Ok(Action::Install),
        _ => Ok(Action::Run),
    }
}

fn input_for(action: Action, code: String, package: String) -> Result<String> {
    if code.len() > MAX_CODE_BYTES {
        return Err(Failure::bad_input(format!(
            "The code is over the limit of {} MB. Read large data from a file.",
            MAX_CODE_BYTES >> 20
        )));
    }
    let given = |text: String| Some(text).filter(|text| !text.trim().is_empty());
    match (action, given(code), given(package)) {
        (Action::Run, Some(input), None) | (Action::Install, None, Some(input)) => Ok(input),
        (_, None, None) => Ok(String::new()),
        _ => Err(Failure::bad_input(
            "`code` goes only with the action `run`, and `package` only with `install`. \
             Make one call for each.",
        )),
    }
}

fn checked_timeout(seconds: f64) -> Result<f64> {
    if seconds > 0.0 && seconds <= MAX_TIMEOUT_SECONDS {
        return Ok(seconds);
    }
    Err(Failure::bad_input(format!(
        "Give `timeout` in seconds, above 0 and at most {MAX_TIMEOUT_SECONDS}."
    )))
}
