//! A binlog file that ends inside a transaction, because the server crashed while it wrote that.
//!
//! MySQL cuts such a transaction off when it recovers, and MariaDB leaves it. A file that was damaged later looks the
//! same, but has lost what did commit. The GTIDs at the head of the next file tell the two apart.

use std::sync::Arc;

use crate::model::Error;
use crate::source::mysql::gtid::{Gtid, GtidSet};
use crate::source::mysql::position::position_lost;

pub struct TornFile {
    pub file: Arc<str>,
    /// The GTID of the unfinished transaction, if its first event is whole.
    pub gtid: Option<Gtid>,
    /// Whether it has captured rows of an engine that cannot roll them back.
    pub has_non_transactional_rows: bool,
}

impl TornFile {
    /// What is lost with it, if anything. `committed` are the GTIDs before the next file, and `read` those that were read.
    pub fn loss(&self, committed: Option<&GtidSet>, read: Option<&GtidSet>) -> Option<Error> {
        let missing = match (committed, read, &self.gtid) {
            (Some(committed), Some(read), _) => committed.without(read),
            (Some(committed), None, Some(gtid)) => {
                let mut torn = GtidSet::default();
                torn.insert(gtid);
                torn.without(&torn.without(committed))
            }
            _ => return Some(self.lost("no GTIDs show that nothing after that committed")),
        };
        if !missing.is_empty() {
            return Some(self.lost(&format!("the server has committed more ({missing})")));
        }
        self.has_non_transactional_rows.then(|| self.lost("its rows are in a table that knows no rollback"))
    }

    pub fn lost(&self, why: &str) -> Error {
        position_lost(format_args!("{} ends in the middle of a transaction, and {why}", self.file))
    }
}
