//! Going on where Debezium stopped.
//!
//! Where an offset leaves a doubt whether a row was published, the row is published again.

use crate::model::{Attachments, HistoryRecord, Offset};

/// What a Debezium connector has left.
pub struct DebeziumState {
    pub offset: Offset,
    pub history: Vec<HistoryRecord>,
    /// Whether a transaction that was published in part comes again from its start, as its metadata needs.
    pub whole_transactions: bool,
    /// Whether a slot that is ahead of the offset has passed only what was published.
    pub trusts_slot: bool,
    /// Whether those who read the binlog under the connector's account are others.
    pub shares_account: bool,
}

pub struct Adoption<P> {
    pub position: P,
    pub attachments: Attachments,
    /// For the plan, each a sentence.
    pub notes: Vec<String>,
}
