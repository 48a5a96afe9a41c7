//! Records to the program that embeds the connector. They are durable once its handler has returned.

use super::{Ack, MessageSink, OpenSink, Sink, SinkContext, SinkFactory};
use crate::config::sink::Handler;
use crate::model::{Records, Result};

impl SinkFactory for Handler {
    fn open(&self, _: &SinkContext<'_>) -> Result<OpenSink> {
        Ok(OpenSink::messages(self.clone()))
    }
}

impl MessageSink for Handler {
    fn write(&mut self, records: &Records) -> Result<()> {
        if records.is_empty() { Ok(()) } else { self.0(records) }
    }
}

impl Sink for Handler {
    fn ack(&mut self) -> Result<Ack> {
        Ok(Ack::DONE)
    }
}
