//! The mysql options.

use super::{Connector, Options};

#[derive(Clone, Debug)]
pub struct MysqlSettings {}

impl MysqlSettings {
    pub fn read(_options: &mut Options, _connector: &Connector) -> Self {
        Self {}
    }
}
