//! The settings of the `stdout` sink, which has no options of its own.

use super::SinkDeclaration;
use crate::config::record::RecordSettings;

#[derive(Clone, Copy, Debug)]
pub struct StdoutSettings {
    pub keys_are_json: bool,
    pub values_are_json: bool,
}

impl StdoutSettings {
    pub(super) fn of(record: &RecordSettings) -> Self {
        Self { keys_are_json: record.key_converter.is_json(), values_are_json: record.value_converter.is_json() }
    }
}

impl SinkDeclaration for StdoutSettings {
    fn name(&self) -> &'static str {
        "stdout"
    }

    fn describe(&self) -> String {
        "stdout".into()
    }
}
