//! Pairs each kind of batch with the kind of sink that takes it, so that one queue and one worker serve both.

use crate::model::{Edits, Records, Result};
use crate::sink::{MessageSink, RowSink, Sink};

pub trait SinkBatch: Default + Send + 'static {
    type Sink: Sink + ?Sized;

    /// The number of records or edits.
    fn count(&self) -> usize;

    /// The memory in use, in bytes.
    fn size(&self) -> usize;

    fn clear(&mut self);

    /// Called while the batch is still queued behind others.
    fn prepare(&self, _sink: &mut Self::Sink) {}

    fn needs_commit_first(&self, _sink: &mut Self::Sink) -> Result<bool> {
        Ok(false)
    }

    fn write_to(&self, sink: &mut Self::Sink) -> Result<()>;
}

impl SinkBatch for Records {
    type Sink = dyn MessageSink;

    fn count(&self) -> usize {
        self.len()
    }

    fn size(&self) -> usize {
        Records::size(self)
    }

    fn clear(&mut self) {
        Records::clear(self);
    }

    fn prepare(&self, sink: &mut Self::Sink) {
        sink.prepare(self);
    }

    fn write_to(&self, sink: &mut Self::Sink) -> Result<()> {
        sink.write(self)
    }
}

impl SinkBatch for Edits {
    type Sink = dyn RowSink;

    fn count(&self) -> usize {
        self.len()
    }

    fn size(&self) -> usize {
        Edits::size(self)
    }

    fn clear(&mut self) {
        Edits::clear(self);
    }

    fn needs_commit_first(&self, sink: &mut Self::Sink) -> Result<bool> {
        sink.must_commit_before(self)
    }

    fn write_to(&self, sink: &mut Self::Sink) -> Result<()> {
        sink.write(self)
    }
}
