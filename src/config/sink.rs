//! The sink options.

use super::{Connector, Options};

#[derive(Clone, Debug)]
pub struct SinkSettings {}

impl SinkSettings {
    pub fn read(_options: &mut Options, _connector: &Connector) -> Self {
        Self {}
    }
}
