//! Records to the program that embeds the connector. They are durable once its handler has returned.

use super::{Receipt, Sink};
use crate::config::sink::Handler;
use crate::model::{Records, Result};

impl Sink for Handler {
    fn write(&mut self, records: &Records) -> Result<()> {
        if records.is_empty() { Ok(()) } else { self.0(records) }
    }

    fn receipt(&mut self) -> Receipt {
        Box::new(|| Ok(()))
    }
}
