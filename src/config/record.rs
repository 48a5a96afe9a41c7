//! The record options.

use super::{Connector, Options};

#[derive(Clone, Debug)]
pub struct RecordSettings {}

impl RecordSettings {
    pub fn read(_options: &mut Options, _connector: &Connector) -> Self {
        Self {}
    }
}
