//! Telling materialized views from tables, since decoderbufs and wal2json send the rows of both alike.
//!
//! The catalog knows what has a name today. For a name that was dropped or taken since the change, the views' names
//! are stored with the checkpoint, as the tables' definitions are.

use std::collections::BTreeSet;

use super::position::View;
use super::{Database, catalog, sql};
use crate::client::postgres::{Session, column, text};
use crate::model::{AttachmentChange, Attachments, Batch, Error, Result, TableName};

const ATTACHMENT: &str = "materialized views";

const VIEWS: &str = "SELECT n.nspname, c.relname
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE c.relkind = 'm'";

/// The row type is written when a relation takes its name, and not by a refresh.
const HOLDER: &str = "SELECT c.relkind = 'm' AS is_view, t.xmin::text::int8 AS named,
    pg_catalog.pg_current_snapshot()::text AS view
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
JOIN pg_catalog.pg_type t ON t.oid = c.reltype
WHERE n.nspname = $1::text::name AND c.relname = $2::text::name AND c.relkind IN ('r', 'm')";

/// What had a name in some transaction.
#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    View,
    Table,
    /// A table, whose name a view has taken since.
    FormerTable,
}

#[derive(Default)]
pub struct Views {
    /// Quoted names, as the attachment has them.
    stored: BTreeSet<String>,
    names: BTreeSet<String>,
    /// The stored names that were gone when the log was opened.
    gone: Vec<String>,
    is_changed: bool,
}

impl Views {
    pub async fn open(database: &Database, session: &Session, attachments: &Attachments) -> Result<Self> {
        if database.publication().is_some() {
            return Ok(Self::default());
        }
        let stored = attachments.get(ATTACHMENT).map(|content| serde_json::from_slice(content)).transpose();
        let stored: BTreeSet<String> = stored.map_err(Error::undecodable)?.unwrap_or_default();
        let mut today = BTreeSet::new();
        for row in session.query(VIEWS, &[]).await? {
            let name = TableName::new(text(&row, "nspname")?, text(&row, "relname")?);
            today.extend(catalog::is_captured(&database.selection, &name).then(|| sql::table(&name)));
        }
        let gone = stored.difference(&today).cloned().collect();
        Ok(Self { names: &stored | &today, stored, gone, is_changed: true })
    }

    /// What had the name in the transaction `xid`. `was_table` says that a table is stored under it.
    pub async fn holder(&mut self, session: &Session, name: &TableName, xid: u64, was_table: bool) -> Result<Holder> {
        let quoted = sql::table(name);
        let was_view = !was_table && self.names.contains(&quoted);
        let today = session.query(HOLDER, &[&name.namespace, &name.name]).await?.pop();
        let is_view_today = today.as_ref().map_or(Ok(false), |today| column(today, "is_view"))?;
        let is_view = match today {
            None => was_view,
            Some(holder) => {
                let view: View = column::<&str>(&holder, "view")?.parse()?;
                let named = view.widen(column::<i64>(&holder, "named")? as u32);
                let is_later = named > xid && named < view.horizon;
                if is_later && (was_table || was_view) { was_view } else { is_view_today }
            }
        };
        self.is_changed |= is_view && self.names.insert(quoted);
        Ok(match (is_view, is_view_today) {
            (true, _) => Holder::View,
            (false, true) => Holder::FormerTable,
            (false, false) => Holder::Table,
        })
    }

    /// Has the names stored if they changed. `caught_up` says that the log has nothing more of those that were gone.
    pub fn store(&mut self, caught_up: bool, batch: &mut Batch) -> Result<()> {
        batch.attachments.extend(self.take_change(caught_up)?);
        Ok(())
    }

    pub fn take_change(&mut self, caught_up: bool) -> Result<Option<AttachmentChange>> {
        if caught_up {
            self.gone.drain(..).for_each(|name| self.is_changed |= self.names.remove(&name));
        }
        if !std::mem::take(&mut self.is_changed) || self.names == self.stored {
            return Ok(None);
        }
        self.stored = self.names.clone();
        let content = serde_json::to_vec(&self.names).map_err(Error::undecodable)?;
        Ok(Some(AttachmentChange { name: ATTACHMENT.into(), content: Some(content.into()) }))
    }
}
