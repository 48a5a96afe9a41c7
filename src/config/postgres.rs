//! The postgres options.

use super::{Connector, Options};

#[derive(Clone, Debug)]
pub struct PostgresSettings {}

impl PostgresSettings {
    pub fn read(_options: &mut Options, _connector: &Connector) -> Self {
        Self {}
    }
}
