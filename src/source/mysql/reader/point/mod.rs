//! One point in time: a place in the binlog, the catalog as of that place, and readers that see the data as of it.
//!
//! The readers agree with the place because both are taken while a lock holds commits back, or else [`unlocked`]. The
//! catalog is read beforehand and follows the binlog up to the place, so no lock lasts longer for there being many tables.

mod settle;
mod unlocked;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use tracing::{debug, info};

use super::connections::ControlSession;
use super::lock::{self, Lock, Locks};
use super::select::text_literal;
use super::{MysqlReader, changed};
use crate::client::mysql::MysqlSession;
use crate::config::Selection;
use crate::config::mysql::{LockingMode, MysqlSettings};
use crate::model::{Attachments, Result, TableName};
use crate::source::mysql::catalog::{Listed, Loaded, Loader};
use crate::source::mysql::position::{BinlogPosition, Mark};
use crate::source::{SnapshotPoint, SnapshotTable, Source};
use settle::Settled;

/// Between two requests for a lock, so that the writers who waited behind one get on.
const PAUSE: Duration = Duration::from_millis(500);

pub async fn recover(settings: &Arc<MysqlSettings>, selection: &Arc<Selection>) -> Result<Attachments> {
    let mut control = ControlSession::connect(settings, selection).await?;
    Ok(control.loader.load(&mut control.conn).await?.catalog.into_attachments())
}

pub async fn open_point<S: Source<Position = BinlogPosition, Reader = MysqlReader>>(
    settings: &Arc<MysqlSettings>,
    selection: &Arc<Selection>,
    readers: usize,
) -> Result<(Attachments, SnapshotPoint<S>)> {
    let mut control = ControlSession::connect(settings, selection).await?;
    let mut connected: Vec<_> = (0..readers).map(|_| MysqlReader::beside(&control)).collect();
    for reader in &mut connected {
        // No login may prolong the lock.
        reader.raw.get().await?;
    }
    let settled = Settled::load(&mut control).await?;
    let names = captured(&settled.loaded, selection).into_iter().map(|table| table.name);
    // A table that comes and goes would fail the request for all.
    let steady: Vec<_> = names.filter(|name| !settled.touched.contains(name)).collect();
    let has_tables = !steady.is_empty() || settled.touched.iter().any(|name| selection.captures_table(name));
    let wants_rows = readers > 0 && has_tables;
    // The less lies between the point and the reading, the fewer tables DDL takes away.
    let estimates = if wants_rows {
        estimates(&mut control, &captured(&settled.loaded, selection)).await?
    } else {
        BTreeMap::new()
    };
    let (mark, lock) = match wants_rows {
        true => line_up(&mut control, &mut connected, settings, &steady).await?,
        false => {
            unlocked::begin(&mut connected).await?;
            (control.server.end_of_log(&mut control.conn).await?, None)
        }
    };
    let mut loaded = settled.reach(&mut control, &mark, wants_rows && lock != Some(Lock::Tables)).await?;
    let origin = mark.origin(jiff::Timestamp::now().as_microsecond());

    let mut listed = captured(&loaded, selection);
    selection.sort(&mut listed, |table| &table.name);
    let mut tables = Vec::new();
    for Listed { name, .. } in &listed {
        let estimated_rows = estimates.get(name).copied().unwrap_or(0);
        tables.push(SnapshotTable { table: loaded.shape(name)?.table.clone(), estimated_rows });
    }
    let created = listed.into_iter().map(|table| (table.name, table.created)).collect();
    let witness = Arc::new(Witness { conn: Mutex::new(control.conn), loader: control.loader, created });
    for reader in &mut connected {
        reader.witness = Some(witness.clone());
    }
    let point = SnapshotPoint { mark, origin, tables, schema_changes: loaded.schema_changes()?, readers: connected };
    Ok((loaded.catalog.into_attachments(), point))
}

fn captured(loaded: &Loaded, selection: &Selection) -> Vec<Listed> {
    loaded.tables.iter().filter(|table| selection.captures_table(&table.name)).cloned().collect()
}

/// The readers' place, and the lock under which they found it. Empties `readers` if they have none in common.
async fn line_up(
    control: &mut ControlSession,
    readers: &mut Vec<MysqlReader>,
    settings: &MysqlSettings,
    tables: &[TableName],
) -> Result<(Mark, Option<Lock>)> {
    if settings.locking == LockingMode::None {
        return Ok((unlined(control, readers).await?, None));
    }
    if !(control.server.mariadb && readers.len() == 1) {
        let mut locks = Locks::permitted(&mut control.conn, settings, tables).await?;
        let deadline = Instant::now() + settings.lock_timeout;
        loop {
            if let Some(lock) = locks.acquire(&mut control.conn).await? {
                let locked = Instant::now();
                unlocked::begin(readers).await?;
                let mark = control.server.end_of_log(&mut control.conn).await?;
                lock::release(&mut control.conn).await?;
                debug!("held the read lock ({lock:?}) for {:?}", locked.elapsed());
                return Ok((mark, Some(lock)));
            }
            if locks.are_none() {
                info!("the account can use neither RELOAD nor LOCK TABLES, so the snapshot takes no lock");
                break;
            }
            if Instant::now() >= deadline {
                info!("no read lock came free in {:?}", settings.lock_timeout);
                break;
            }
            // Only a long statement keeps the global lock away, and that may go on for hours.
            if !locks.include_tables()
                && let Some(mark) = unlocked::in_a_lull(control, readers).await?
            {
                return Ok((mark, None));
            }
            tokio::time::sleep(PAUSE).await;
        }
    }
    match unlocked::line_up(control, readers).await? {
        Some(mark) => Ok((mark, None)),
        None => Ok((unlined(control, readers).await?, None)),
    }
}

/// The log's end, with no reader to see it.
async fn unlined(control: &mut ControlSession, readers: &mut Vec<MysqlReader>) -> Result<Mark> {
    readers.clear();
    control.server.end_of_log(&mut control.conn).await
}

async fn estimates(control: &mut ControlSession, tables: &[Listed]) -> Result<BTreeMap<TableName, u64>> {
    let mut estimates = BTreeMap::new();
    for condition in conditions(tables.iter().map(|table| &table.name)) {
        estimates.append(&mut control.loader.estimates(&mut control.conn, &condition).await?);
    }
    Ok(estimates)
}

/// A condition on `information_schema.tables` for each database. The server opens each table that it is asked about.
fn conditions<'a>(tables: impl IntoIterator<Item = &'a TableName>) -> Vec<String> {
    let mut names = BTreeMap::<_, Vec<_>>::new();
    for table in tables {
        names.entry(table.namespace.as_str()).or_default().push(text_literal(&table.name));
    }
    let condition = |(database, names): (_, Vec<_>)| {
        format!("table_schema = {} AND table_name IN ({})", text_literal(database), names.join(", "))
    };
    names.into_iter().map(condition).collect()
}

/// Knows which table had each name at the frozen point.
///
/// An online migration swaps in a copy that was only partly filled at that point, and InnoDB reads it without a
/// complaint. A frozen transaction sees the dictionary frozen too, so it takes another connection to notice.
pub struct Witness {
    conn: Mutex<MysqlSession>,
    loader: Loader,
    created: BTreeMap<TableName, String>,
}

impl Witness {
    pub async fn confirm(&self, name: &TableName) -> Result<()> {
        let condition =
            format!("table_schema = {} AND table_name = {}", text_literal(&name.namespace), text_literal(&name.name));
        let listed = self.loader.list(&mut *self.conn.lock().await, &condition, false).await?;
        let is_same = listed.iter().any(|table| table.name == *name && self.created.get(name) == Some(&table.created));
        if is_same { Ok(()) } else { Err(changed(name)) }
    }
}
