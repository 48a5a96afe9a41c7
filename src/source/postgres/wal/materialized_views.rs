//! Telling materialized views from tables, since decoderbufs and wal2json send the rows of both alike.
//!
//! The catalog knows what has a name today. For a name that was dropped or taken since the change, the views' names
//! are stored with the checkpoint, as the tables' definitions are.

use std::collections::BTreeSet;

use super::need::NamedRelation;
use crate::client::postgres::sql;
use crate::model::{AttachmentChange, Attachments, Error, Result, TableName};

const ATTACHMENT: &str = "materialized views";

/// The captured materialized views, by their quoted names.
#[derive(Default)]
pub struct MaterializedViews {
    /// As the attachment has them.
    stored: BTreeSet<String>,
    names: BTreeSet<String>,
    /// The stored names that were gone when the log was opened.
    dropped: Vec<String>,
    is_changed: bool,
}

impl MaterializedViews {
    pub fn new(today: &[TableName], attachments: &Attachments) -> Result<Self> {
        let stored = attachments.get(ATTACHMENT).map(|content| serde_json::from_slice(content)).transpose();
        let stored: BTreeSet<String> = stored.map_err(Error::undecodable)?.unwrap_or_default();
        let today = today.iter().map(sql::table).collect();
        let dropped = stored.difference(&today).cloned().collect();
        Ok(Self { names: &stored | &today, stored, dropped, is_changed: true })
    }

    /// Whether a view had the name in the transaction `xid`. `was_table` says that a table is stored under it.
    pub(super) fn had_name(
        &mut self,
        name: &TableName,
        xid: u64,
        was_table: bool,
        today: Option<NamedRelation>,
    ) -> bool {
        let quoted = sql::table(name);
        let was_view = !was_table && self.names.contains(&quoted);
        let is_view = match today {
            None => was_view,
            Some(NamedRelation { named_in: Some(named_in), .. }) if named_in > xid && (was_table || was_view) => {
                was_view
            }
            Some(today) => today.is_materialized_view,
        };
        self.is_changed |= is_view && self.names.insert(quoted);
        is_view
    }

    /// Called once the log has nothing more of the views that were gone when it was opened.
    pub(super) fn forget_dropped(&mut self) {
        self.dropped.drain(..).for_each(|name| self.is_changed |= self.names.remove(&name));
    }

    /// The attachment, if the names differ from the stored ones.
    pub fn take_change(&mut self) -> Result<Option<AttachmentChange>> {
        if !std::mem::take(&mut self.is_changed) || self.names == self.stored {
            return Ok(None);
        }
        self.stored = self.names.clone();
        let content = serde_json::to_vec(&self.names).map_err(Error::undecodable)?;
        Ok(Some(AttachmentChange { name: ATTACHMENT.into(), content: Some(content.into()) }))
    }
}
