use std::panic::Location;
use std::{fmt, io};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Answer;

/// The `_meta` key under which a failure's kind reaches the host.
pub(crate) const FAILURE_KEY: &str = "toolmend/failure";

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Whose problem a failure is. Only a defect starts a repair.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    BadInput,
    Upstream,
    Defect,
}

/// Why a tool has no answer. The message names the cause and the caller's next step.
#[derive(Debug, Clone, PartialEq)]
pub struct Failure {
    kind: Kind,
    message: String,
    /// Where a defect arose. The host files one bug for each place.
    cause: Option<String>,
}

impl Failure {
    /// The caller can do better: a malformed value, a limit passed, a name that does not exist.
    pub fn bad_input(message: impl Into<String>) -> Self {
        Self { kind: Kind::BadInput, message: message.into(), cause: None }
    }

    /// Something outside the tool is down, missing or refusing: a service, a key, a program.
    pub fn upstream(message: impl Into<String>) -> Self {
        Self { kind: Kind::Upstream, message: message.into(), cause: None }
    }

    /// The tool's own code is wrong or out of date.
    #[track_caller]
    pub fn defect(message: impl Into<String>) -> Self {
        Self::defect_at(Location::caller(), message.into())
    }

    pub(crate) fn defect_at(place: &Location<'_>, message: String) -> Self {
        let cause = format!("{}:{}", place.file(), place.line());
        Self { kind: Kind::Defect, message, cause: Some(cause) }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub(crate) fn into_result(self, exchanges: Vec<Value>) -> Value {
        let mut mark = json!({"version": 1, "kind": self.kind});
        if let Some(cause) = self.cause {
            mark["cause"] = cause.into();
            mark["http"] = exchanges.into();
        }
        let mut result = Answer::from(self.message).into_result(true);
        result["_meta"][FAILURE_KEY] = mark;
        result
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

/// For `?`. A path or content that is wrong is the caller's to mend, and the rest the machine's.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        match error.kind() {
            NotFound | AlreadyExists | NotADirectory | IsADirectory | DirectoryNotEmpty
            | InvalidFilename | InvalidInput | InvalidData => Self::bad_input(error.to_string()),
            _ => Self::upstream(error.to_string()),
        }
    }
}

/// For `?` on text that does not parse.
macro_rules! bad_input_from {
    ($($error:ty),*) => {$(
        impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Self::bad_input(error.to_string())
            }
        }
    )*};
}

bad_input_from!(
    serde_json::Error,
    std::num::ParseIntError,
    std::num::ParseFloatError,
    std::str::Utf8Error,
    std::string::FromUtf8Error
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_mark_blames_the_caller_or_the_machine_and_files_no_bug() {
        let read = |text: io::Result<&str>| -> Result<u8> { Ok(serde_json::from_str(text?)?) };
        let kind = |text| read(text).unwrap_err().kind();
        assert_eq!(kind(Ok("x")), Kind::BadInput);
        assert_eq!(kind(Err(io::ErrorKind::NotFound.into())), Kind::BadInput);
        assert_eq!(kind(Err(io::ErrorKind::StorageFull.into())), Kind::Upstream);
    }
}
