//! The pipeline options.

use super::{Connector, Options};

#[derive(Clone, Debug)]
pub struct PipelineSettings {}

impl PipelineSettings {
    pub fn read(_options: &mut Options, _connector: &Connector) -> Self {
        Self {}
    }
}
