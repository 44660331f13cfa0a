use library::Failure;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a step did not finish. Callers recover from all but `Failed`.
#[derive(Debug)]
pub enum Error {
    /// A dialog is open, and the page stands still until it is answered.
    Dialog,
    /// Chromium did not answer in time.
    Silent,
    /// Chromium declined a command, as it does when a frame or node has gone.
    Declined(String),
    Failed(Failure),
}

impl Error {
    pub fn bad_input(message: impl Into<String>) -> Self {
        Self::Failed(Failure::bad_input(message))
    }

    pub fn upstream(message: impl Into<String>) -> Self {
        Self::Failed(Failure::upstream(message))
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::upstream(format!(
            "Cannot use the browser's files: {error}. Check the disk and this pack's grants."
        ))
    }
}

impl From<serde_json::Error> for Error {
    #[track_caller]
    fn from(error: serde_json::Error) -> Self {
        Failure::defect(format!("Chromium answered in an unexpected shape: {error}.")).into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Dialog => Self::bad_input("A dialog is open. Answer it with `dialog` first."),
            Error::Silent => Self::upstream(
                "The page did not answer in time. Try `wait`. If a script of its own is stuck, \
                 `refresh` stops it.",
            ),
            Error::Declined(why) => Self::upstream(format!(
                "Chromium declined: {why}. The page may have changed; take a `snapshot`."
            )),
            Error::Failed(failure) => failure,
        }
    }
}
