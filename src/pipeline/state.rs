//! What a checkpoint holds. The offline commands read it too.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::config::sink::KeyFormat;
use crate::model::{AttachmentChange, Attachments, Result};
use crate::record::TransactionCounts;
use crate::snapshot::Progress;

/// The offset of the last signal handled in each partition of the signal topic.
pub type SignalOffsets = BTreeMap<i32, i64>;

/// Everything that a connector needs to go on after a restart. A new field needs a serde default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConnectorState<P> {
    /// `None` says only that this connector has been started, and so owns a slot that it may find.
    pub position: Option<P>,
    #[serde(rename = "tally")]
    pub transaction_counts: TransactionCounts,
    pub snapshots: Progress,
    pub signal_offsets: SignalOffsets,
    /// The format of the last run's record keys. It is stored as an attachment.
    #[serde(skip)]
    pub keys: Option<Arc<KeyFormat>>,
}

impl<P> ConnectorState<P> {
    /// Completes a stored state, taking its own parts out of `attachments`.
    pub fn restore(&mut self, attachments: &mut Attachments) -> Result<()> {
        self.keys = KeyFormat::restore(attachments)?;
        self.snapshots.restore(attachments)
    }

    /// The changes to its own attachments that a checkpoint of this state needs, after one of `earlier`.
    pub(super) fn attachments_since(&self, earlier: &Self) -> impl Iterator<Item = AttachmentChange> {
        let keys = self.keys.as_deref().filter(|_| self.keys != earlier.keys);
        self.snapshots.attachments_since(&earlier.snapshots).chain(keys.map(KeyFormat::attachment))
    }
}

impl<P> Default for ConnectorState<P> {
    fn default() -> Self {
        Self {
            position: None,
            transaction_counts: TransactionCounts::default(),
            snapshots: Progress::default(),
            signal_offsets: SignalOffsets::new(),
            keys: None,
        }
    }
}
