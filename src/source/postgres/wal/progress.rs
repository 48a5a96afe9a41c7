//! The position, as the stream's messages move it.
//!
//! Its LSN moves only between transactions, so confirming it never gives up a part of one. Inside a transaction,
//! rows are counted; after a restart the server sends the transaction again from its start, and as many are passed
//! over.

use crate::client::postgres::Lsn;
use crate::model::{Error, Result};
use crate::source::postgres::plugin::Begin;
use crate::source::postgres::position::{Mark, Unfinished, View, WalPosition};

pub struct Progress {
    pub position: WalPosition,
    /// The rows that this connection has had of the open transaction.
    counted: Option<u64>,
}

impl Progress {
    pub fn new(position: WalPosition) -> Self {
        Self { position, counted: None }
    }

    pub fn in_transaction(&self) -> bool {
        self.counted.is_some()
    }

    pub fn resumes(&self, begin: &Begin) -> bool {
        self.position.unfinished.is_some_and(|open| (open.xid, open.time) == (begin.xid, begin.time))
    }

    pub fn begin(&mut self, begin: &Begin) -> Result<()> {
        if self.counted.replace(0).is_some() {
            return Err(Error::undecodable("a transaction that begins inside another"));
        }
        if !self.resumes(begin) {
            self.position.unfinished =
                Some(Unfinished { xid: begin.xid, time: begin.time, commit: begin.commit, rows: 0 });
        }
        Ok(())
    }

    /// Counts a row, and says whether it is one that has not been read before.
    #[inline]
    pub fn count_row(&mut self) -> Result<bool> {
        let (Some(counted), Some(open)) = (&mut self.counted, &mut self.position.unfinished) else {
            return Err(Error::undecodable("a change outside any transaction"));
        };
        *counted += 1;
        let is_new = *counted > open.rows;
        open.rows = open.rows.max(*counted);
        Ok(is_new)
    }

    pub fn commit(&mut self, end: Lsn) -> Result<()> {
        self.counted.take().ok_or_else(|| Error::undecodable("a commit outside any transaction"))?;
        self.position.unfinished = None;
        self.position.last_commit = Some(end);
        self.pass(end);
        Ok(())
    }

    /// Notes that the server has nothing more to send from before `lsn`.
    pub fn pass(&mut self, lsn: Lsn) {
        if !self.in_transaction() {
            self.position.lsn = self.position.lsn.max(lsn);
            // Under another publication, the transaction that was left unfinished may not come again.
            self.position.unfinished.take_if(|open| open.commit.is_some_and(|commit| commit < lsn));
        }
    }

    /// Whether the transaction, whose first record is at `first`, is known to have committed after `mark`.
    pub fn is_beyond(&self, begin: &Begin, first: Lsn, mark: &Mark) -> bool {
        let unseen = |view: &View| !view.sees(view.widen(begin.xid));
        !self.resumes(begin)
            && match (begin.commit, &mark.view) {
                (Some(commit), _) => commit >= mark.lsn,
                (None, Some(view)) => unseen(view),
                (None, None) => first >= mark.lsn,
            }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    const BEGIN: Begin = Begin { xid: 7, time: 100, commit: Some(Lsn(50)) };

    fn after_two_rows() -> Progress {
        let mut progress = Progress::new(WalPosition::new("1".into(), 1, Lsn(10)));
        progress.begin(&BEGIN).unwrap();
        assert!(progress.count_row().unwrap() && progress.count_row().unwrap());
        progress
    }

    #[test]
    fn a_keepalive_inside_a_transaction_moves_nothing() {
        let mut progress = after_two_rows();
        progress.pass(Lsn(90));
        assert_eq!(progress.position.lsn, Lsn(10));
    }

    #[test]
    fn rows_that_were_read_are_passed_over_and_stay_counted() {
        let mut progress = Progress::new(after_two_rows().position);
        progress.pass(Lsn(50));
        progress.begin(&BEGIN).unwrap();
        assert!(!progress.count_row().unwrap());
        assert_eq!(progress.position.unfinished.unwrap().rows, 2);
        assert!(!progress.count_row().unwrap());
        assert!(progress.count_row().unwrap());
    }

    #[test]
    fn another_transaction_with_the_same_id_is_read_from_its_start() {
        let mut progress = Progress::new(after_two_rows().position);
        progress.begin(&Begin { time: 101, ..BEGIN }).unwrap();
        assert!(progress.count_row().unwrap());
    }

    #[test]
    fn a_view_places_a_transaction_that_began_before_the_mark() {
        let progress = Progress::new(WalPosition::new("1".into(), 1, Lsn(10)));
        let mark = Mark { lsn: Lsn(40), view: Some(Arc::new("7:9:7".parse().unwrap())) };
        assert!(progress.is_beyond(&Begin { commit: None, ..BEGIN }, Lsn(20), &mark));
        assert!(!progress.is_beyond(&Begin { xid: 8, commit: None, ..BEGIN }, Lsn(20), &mark));
    }
}
