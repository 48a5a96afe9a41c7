//! The snapshot options.

use super::{Connector, Options};

#[derive(Clone, Debug)]
pub struct SnapshotSettings {}

impl SnapshotSettings {
    pub fn read(_options: &mut Options, _connector: &Connector) -> Self {
        Self {}
    }
}
