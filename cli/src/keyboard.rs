//! Lines from standard input, with editing and history when it is a terminal.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};

const REMEMBERED_LINES: usize = 1000;

pub enum Typed {
    Line(String),
    /// Ctrl-C.
    Interrupt,
    /// Ctrl-D, or the end of a pipe.
    End,
}

pub struct Keyboard {
    editor: Option<Arc<Mutex<DefaultEditor>>>,
    history: Option<PathBuf>,
}

impl Keyboard {
    pub fn open(history: Option<PathBuf>) -> Result<Self> {
        if !io::stdin().is_terminal() {
            return Ok(Self { editor: None, history });
        }
        // Prompts go to the terminal itself, so that they show when the output is redirected.
        let config = Config::builder().behavior(Behavior::PreferTerm);
        let mut editor =
            DefaultEditor::with_config(config.max_history_size(REMEMBERED_LINES)?.build())?;
        if let Some(Err(error)) = history.as_ref().map(|path| editor.load_history(path)) {
            tracing::debug!("no history was loaded: {error}");
        }
        Ok(Self { editor: Some(Arc::new(Mutex::new(editor))), history })
    }

    pub fn is_terminal(&self) -> bool {
        self.editor.is_some()
    }

    /// Waits on another thread, so that workers and the journal go on meanwhile.
    pub async fn read(&self, prompt: &str) -> Result<Typed> {
        let (editor, prompt) = (self.editor.clone(), prompt.to_owned());
        let read = move || match editor {
            Some(editor) => edit_line(&mut lock(&editor), &prompt),
            None => piped_line(),
        };
        tokio::task::spawn_blocking(read).await?.context("cannot read standard input")
    }

    /// The trimmed answer to a question, or `None` if the person backs out. Keys that were
    /// pressed before the question appeared do not count.
    pub async fn ask(&self, question: &str) -> Result<Option<String>> {
        if self.is_terminal() {
            // SAFETY: `tcflush` takes no pointers.
            unsafe { libc::tcflush(libc::STDIN_FILENO, libc::TCIFLUSH) };
        } else {
            say!("{}", question.trim_end());
        }
        Ok(match self.read(question).await? {
            Typed::Line(line) => Some(line.trim().to_owned()),
            Typed::Interrupt | Typed::End => None,
        })
    }

    /// True only for a yes. The question stays off standard output, which may be JSON.
    pub async fn confirm(&self, question: &str) -> Result<bool> {
        let question = format!("{question} [y/N] ");
        let answer = if self.is_terminal() {
            self.ask(&question).await?
        } else {
            crate::terminal::note(question.trim_end());
            if let Typed::Line(line) = self.read("").await? { Some(line) } else { None }
        };
        Ok(answer.is_some_and(|answer| ["y", "yes"].contains(&answer.to_lowercase().trim())))
    }

    pub fn remember(&self, line: &str) {
        let (Some(editor), Some(path)) = (&self.editor, &self.history) else { return };
        let mut editor = lock(editor);
        if let Err(error) = editor.add_history_entry(line).and_then(|_| editor.append_history(path))
        {
            tracing::warn!("cannot write {}: {error}", path.display());
        }
    }
}

fn lock(editor: &Mutex<DefaultEditor>) -> MutexGuard<'_, DefaultEditor> {
    editor.lock().unwrap_or_else(PoisonError::into_inner)
}

fn edit_line(editor: &mut DefaultEditor, prompt: &str) -> Result<Typed> {
    match editor.readline(prompt) {
        Ok(line) => Ok(Typed::Line(line)),
        Err(ReadlineError::Interrupted) => Ok(Typed::Interrupt),
        Err(ReadlineError::Eof) => Ok(Typed::End),
        Err(error) => Err(error.into()),
    }
}

fn piped_line() -> Result<Typed> {
    Ok(io::stdin().lines().next().transpose()?.map_or(Typed::End, Typed::Line))
}
