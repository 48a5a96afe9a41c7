//! An open binlog: the dump connection joined to the decoder.

use std::sync::Arc;

use super::binlog::{Decoder, Pause};
use super::dump::Dump;
use super::lookback::Lookback;
use super::position::{BinlogPosition, Mark};
use crate::model::{Batch, Origin, Result, Table, TableName};
use crate::source::Log;

pub struct Binlog {
    pub(super) dump: Dump,
    pub(super) decoder: Decoder,
    pub(super) lookback: Lookback,
}

impl Log for Binlog {
    type Position = BinlogPosition;

    async fn wait(&mut self) -> Result<()> {
        if self.decoder.has_ended() {
            return std::future::pending().await;
        }
        if self.decoder.has_work() { Ok(()) } else { self.dump.wait().await }
    }

    async fn read(&mut self, batch: &mut Batch, limit: Option<&Mark>) -> Result<()> {
        while let Pause::NeedsPrepared(xid) = self.decoder.decode(|| self.dump.next(), batch, limit)? {
            let (file, offset) = self.decoder.taken_in();
            let rows = self.lookback.prepared_rows(&xid, file, offset).await?;
            self.decoder.found_prepared(xid, rows);
        }
        Ok(())
    }

    fn position(&self) -> BinlogPosition {
        self.decoder.position()
    }

    fn origin(&self) -> Origin {
        self.decoder.origin(jiff::Timestamp::now().as_microsecond())
    }

    /// The server sends all that a mark can lie behind unasked.
    fn expect(&mut self, _mark: &Mark) {}

    fn end_at(&mut self, time: i64) {
        self.decoder.end_at(time);
    }

    fn has_ended(&self) -> bool {
        self.decoder.has_ended()
    }

    fn table(&mut self, name: &TableName) -> Option<Arc<Table>> {
        self.decoder.table(name)
    }

    /// The server keeps no position for us, so there is nothing to confirm.
    async fn close(self) {}
}
