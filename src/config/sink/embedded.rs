//! The sink of a program that embeds the connector. No option chooses it.

use std::fmt;
use std::sync::Arc;

use super::SinkDeclaration;
use crate::model::{Records, Result};

/// Returns once the records are safe.
#[derive(Clone)]
pub struct Handler(pub Arc<Handle>);

type Handle = dyn Fn(&Records) -> Result<()> + Send + Sync;

impl fmt::Debug for Handler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Handler")
    }
}

impl SinkDeclaration for Handler {
    fn name(&self) -> &'static str {
        "program"
    }

    fn describe(&self) -> String {
        "this program".into()
    }
}
