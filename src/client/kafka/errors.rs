//! What librdkafka's errors mean: their codes, and which of them no retry can cure.

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use crate::model::{Error, ErrorCode, ErrorSource};

impl From<Code> for ErrorCode {
    fn from(code: Code) -> Self {
        Self::Kafka(code as i16)
    }
}

/// Its `ClientConfig` variant quotes a value, which may be a password. `create_client` never keeps that one.
impl ErrorSource for KafkaError {
    fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::AdminOp(code) => Some((*code).into()),
            other => other.rdkafka_error_code().map(ErrorCode::from),
        }
    }
}

pub fn unreadable(topic: &str, error: KafkaError) -> Error {
    Error::fatal(format!("cannot read the topic {topic}: {error}"), "Check that this user has Read on it")
        .caused_by(error)
}

/// The client retries by itself, but it would step over records that it cannot decode.
pub fn is_final(error: &KafkaError) -> bool {
    matches!(error, KafkaError::MessageConsumptionFatal(_))
        || matches!(
            error.rdkafka_error_code(),
            Some(Code::TopicAuthorizationFailed | Code::BadMessage | Code::BadCompression | Code::NotImplemented)
        )
}
