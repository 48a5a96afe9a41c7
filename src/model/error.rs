//! The one error type: what went wrong, what to do about it, and whether trying again can help.

use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Only a person can mend it, so the run ends.
    Fatal,
    /// A cut connection, a restarting server, a deadlock: worth another try after a pause.
    Transient,
    /// The server no longer has the log from the stored position on.
    PositionLost,
    /// Another instance has taken this one's place. The run ends, and only whoever knows that it should run starts it again.
    Fenced,
}

/// Neither part may hold a secret or the text of an account statement.
#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub cause: String,
    pub remedy: String,
    /// PostgreSQL's SQLSTATE or MySQL's error number, where a server refused.
    pub code: Option<Box<str>>,
}

impl Error {
    pub fn new(kind: ErrorKind, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), remedy: remedy.into(), code: None }
    }

    pub fn fatal(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(ErrorKind::Fatal, cause, remedy)
    }

    pub fn transient(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(ErrorKind::Transient, cause, remedy)
    }

    pub fn position_lost(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(ErrorKind::PositionLost, cause, remedy)
    }

    pub fn fenced(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(ErrorKind::Fenced, cause, remedy)
    }

    /// Input from a server that no decoder of ours understands.
    pub fn undecodable(what: impl fmt::Display) -> Self {
        Self::fatal(
            format!("cannot decode {what}"),
            "Nothing was skipped. Report this message with the server's version, and keep the state for a corrected release",
        )
    }

    pub fn with_code(self, code: impl fmt::Display) -> Self {
        Self { code: Some(code.to_string().into()), ..self }
    }

    /// Says what was being done, in front of the cause.
    pub fn during(mut self, doing: impl fmt::Display) -> Self {
        self.cause = format!("{doing}: {}", self.cause);
        self
    }

    pub fn is_transient(&self) -> bool {
        self.kind == ErrorKind::Transient
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.cause.trim_end_matches('.'), self.remedy)
    }
}

impl std::error::Error for Error {}
