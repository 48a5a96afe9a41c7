//! The one error type: what went wrong, what to do about it, and whether trying again can help.

use std::sync::Arc;
use std::{fmt, io};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Only a person can fix it, so the run ends.
    Fatal,
    /// A cut connection, a restarting server, a deadlock: worth another try after a pause.
    Transient,
    /// The server no longer has the log from the stored position on.
    PositionLost,
    /// Another instance has taken this one's place. The run ends, since starting again would fence that one.
    Fenced,
}

/// Which error it is. A caller that treats some errors apart matches this, and never the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorCode {
    /// PostgreSQL's SQLSTATE.
    Postgres([u8; 5]),
    /// MySQL's or MariaDB's error number.
    Mysql(u16),
    /// The broker's error code, or a negative one of librdkafka's own.
    Kafka(i16),
    RocketMq(i16),
    /// AMQP's reply code.
    Amqp(u16),
    /// An HTTP status.
    Http(u16),
    Io(io::ErrorKind),
    /// A server cannot be reached, or its connection was cut or went silent.
    Connection,
    /// Certificates cannot be loaded, or the TLS handshake failed.
    Tls,
    /// The client cannot log in as the server asks. A login that the server turns down has the server's code.
    Login,
    Undecodable,
    /// Any other condition that rowtide has found by itself.
    General,
}

/// A library's error that an [`Error`] may keep as its source. Implement it only where the text holds no secret.
pub trait ErrorSource: std::error::Error + Send + Sync + 'static {
    fn code(&self) -> Option<ErrorCode> {
        None
    }
}

impl ErrorSource for io::Error {
    fn code(&self) -> Option<ErrorCode> {
        Some(ErrorCode::Io(self.kind()))
    }
}

/// Neither `cause` nor `remedy` may hold a secret or the text of an account statement.
#[derive(Clone)]
pub struct Error {
    pub kind: ErrorKind,
    pub code: ErrorCode,
    /// What went wrong, with whatever the source says.
    pub cause: String,
    pub remedy: String,
    /// Boxed twice to be one word wide, since every step of a row returns a `Result`.
    source: Option<Arc<Box<dyn std::error::Error + Send + Sync>>>,
}

impl Error {
    pub fn new(kind: ErrorKind, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), remedy: remedy.into(), code: ErrorCode::General, source: None }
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
        ).with_code(ErrorCode::Undecodable)
    }

    pub fn with_code(self, code: ErrorCode) -> Self {
        Self { code, ..self }
    }

    /// Keeps the underlying error, and takes its code unless one was set before.
    pub fn caused_by(self, source: impl ErrorSource) -> Self {
        let code = source.code().filter(|_| self.code == ErrorCode::General).unwrap_or(self.code);
        Self { code, source: Some(Arc::new(Box::new(source))), ..self }
    }

    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub fn with_remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: remedy.into(), ..self }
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

/// Leaves the source out, whose fields no one has checked for secrets.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} ({:?}): {self}", self.kind, self.code)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&***self.source.as_ref()?)
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    #[test]
    fn the_source_gives_the_code_and_is_kept_but_not_printed() {
        let source = io::Error::new(io::ErrorKind::StorageFull, "hunter2");
        let error = Error::fatal("cannot write", "Free some room").caused_by(source).during("storing");
        assert_eq!(error.code, ErrorCode::Io(io::ErrorKind::StorageFull));
        assert!(error.source().unwrap().is::<io::Error>());
        assert!(!format!("{error} {error:?}").contains("hunter2"));
    }

    #[test]
    fn an_error_fits_a_cache_line() {
        assert!(size_of::<Result<()>>() <= 64);
    }
}
