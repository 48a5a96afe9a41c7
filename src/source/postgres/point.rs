//! A point in time: the tables as they were then, and readers that see their rows.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::try_join_all;

use super::catalog::{self, Described, Inventory, Types};
use super::position::{Mark, WalPosition};
use super::reader::TableReader;
use super::slot::{self, Lifetime};
use super::views::Views;
use super::{Database, PostgresSource, log};
use crate::client::postgres::Lsn;
use crate::client::postgres::{Identity, Replication, Session};
use crate::model::{Attachments, Result};
use crate::source::{SnapshotPoint, SnapshotTable, Start};

pub struct Point {
    identity: Identity,
    attachments: Attachments,
    pub snapshot: SnapshotPoint<PostgresSource>,
}

impl Point {
    /// The point at which a new slot starts.
    pub async fn at_new_slot(
        database: &Arc<Database>,
        connection: &mut Replication,
        name: &str,
        lifetime: Lifetime,
        readers: usize,
    ) -> Result<Self> {
        let (lsn, snapshot) = slot::create(connection, name, database.settings.plugin.name(), lifetime).await?;
        let point = Self::import(database, lsn, &snapshot, readers).await?;
        // Making a slot can take long, and a standby that was promoted meanwhile is on another timeline.
        Ok(Self { identity: connection.identify().await?, ..point })
    }

    /// The present, for a run that follows no log and so needs no right to replicate. Its LSN is only for display.
    pub async fn without_slot(database: &Arc<Database>, readers: usize) -> Result<Self> {
        let session = Session::connect(&database.settings).await?;
        let end = "SELECT coalesce(CASE WHEN pg_catalog.pg_is_in_recovery() THEN pg_catalog.pg_last_wal_replay_lsn()
            ELSE pg_catalog.pg_current_wal_lsn() END, '0/0')";
        // Aurora refuses these functions without logical WAL.
        let lsn = session.value(end).await.unwrap_or_default();
        let export = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT pg_catalog.pg_export_snapshot()";
        let snapshot: String = session.value(export).await?;
        Self::import(database, lsn, &snapshot, readers).await
    }

    /// Today's tables, for a start at `lsn` with no rows to read.
    pub async fn without_snapshot(
        database: &Database,
        session: &Session,
        identity: Identity,
        lsn: Lsn,
    ) -> Result<Self> {
        let (described, inventory) = captured_tables(database, session).await?;
        let tables = snapshot_tables(database, &described, &inventory);
        let origin = log::origin(jiff::Timestamp::now().as_microsecond(), lsn, None, None, None);
        let mark = Mark { lsn, view: None };
        let snapshot = SnapshotPoint { mark, origin, tables, schema_changes: Vec::new(), readers: Vec::new() };
        Ok(Self { identity, attachments: attachments(database, session, &described).await?, snapshot })
    }

    /// The point of an exported snapshot. It names no server yet.
    async fn import(database: &Arc<Database>, lsn: Lsn, snapshot: &str, count: usize) -> Result<Self> {
        let identity = Identity { system: String::new(), timeline: 0, flushed: lsn };
        let connect = |_| TableReader::connect(database.clone(), Some(snapshot));
        let mut readers = try_join_all((0..count.max(1)).map(connect)).await?;
        let session = &readers[0].session;
        let mut point = Self::without_snapshot(database, session, identity, lsn).await?;
        let view = log::current_view(session).await?;
        // Debezium shows the id that its own transaction takes, which is the next one.
        point.snapshot.origin = log::origin(point.snapshot.origin.time, lsn, Some(view.horizon as u32), None, None);
        point.snapshot.mark.view = Some(Arc::new(view));
        readers.truncate(count);
        point.snapshot.readers = readers;
        Ok(point)
    }

    /// A start at this point, or at an `earlier` one.
    pub fn into_start(self, earlier: Option<Lsn>) -> Result<Start<PostgresSource>> {
        let lsn = earlier.unwrap_or(self.snapshot.mark.lsn);
        Ok(Start {
            position: WalPosition::new(self.identity.system, self.identity.timeline, lsn),
            attachments: self.attachments,
            point: self.snapshot,
        })
    }
}

/// What a start stores beside its position.
pub async fn attachments(database: &Database, session: &Session, tables: &[Described]) -> Result<Attachments> {
    let mut attachments = catalog::attachments(tables)?;
    let mut views = Views::open(database, session, &attachments).await?;
    if let Some(change) = views.take_change(false)? {
        change.apply_to(&mut attachments);
    }
    Ok(attachments)
}

pub async fn captured_tables(database: &Database, session: &Session) -> Result<(Vec<Described>, Inventory)> {
    let inventory = database.inventory(session).await?;
    let oids: Vec<_> = inventory.captured().map(|table| table.oid).collect();
    Ok((catalog::describe(session, &mut Types::default(), &oids, database.published()).await?, inventory))
}

fn snapshot_tables(database: &Database, described: &[Described], inventory: &Inventory) -> Vec<SnapshotTable> {
    let tables: HashMap<_, _> = described.iter().map(|table| (table.definition.oid, &table.definition.table)).collect();
    let snapshot = |listed: &catalog::Listed| {
        Some(SnapshotTable { table: Arc::clone(tables.get(&listed.oid)?), estimated_rows: listed.estimated_rows })
    };
    inventory.to_read(&database.selection).into_iter().filter_map(snapshot).collect()
}
