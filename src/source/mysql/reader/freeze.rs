//! One point in time: a place in the binlog, the catalog as of that place, and readers that see the data as of it.
//!
//! The readers agree with the place because both are taken while a lock holds commits back. The catalog agrees because
//! it is read before the place and after it: DDL in between shows as a difference, and the attempt is made again. So
//! the lock does not last longer for there being many tables, and the catalog is right where there is no lock at all.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use tracing::{debug, warn};

use super::lock::{self, Lock};
use super::select::text_literal;
use super::{MysqlReader, changed};
use crate::config::Selection;
use crate::config::mysql::MysqlSettings;
use crate::model::{Attachments, Result, TableName};
use crate::source::mysql::catalog::{Listed, Loaded, Loader};
use crate::source::mysql::connection::Conn;
use crate::source::mysql::position::{BinlogPosition, Mark};
use crate::source::{Frozen, FrozenTable, Source};

const ATTEMPTS: usize = 4;

/// A catalog that loads this fast is read under the global lock, where no DDL can disturb it.
const QUICK_LOAD: Duration = Duration::from_millis(100);

pub async fn recover(settings: &Arc<MysqlSettings>, selection: &Arc<Selection>) -> Result<Attachments> {
    let mut reader = MysqlReader::connect(settings, selection).await?;
    Ok(reader.loader.load(&mut reader.conn).await?.catalog.into_attachments())
}

pub async fn freeze<S: Source<Position = BinlogPosition, Reader = MysqlReader>>(
    settings: &Arc<MysqlSettings>,
    selection: &Arc<Selection>,
    readers: usize,
) -> Result<(Attachments, Frozen<S>)> {
    let mut control = MysqlReader::connect(settings, selection).await?;
    let mut connected = Vec::new();
    for _ in 0..readers {
        connected.push(MysqlReader::connect(settings, selection).await?);
    }
    let (mark, mut loaded) = line_up(&mut control, &mut connected, settings).await?;
    let origin = mark.origin(jiff::Timestamp::now().as_microsecond());

    let mut listed = captured(&loaded, selection);
    selection.sort(&mut listed, |table| &table.name);
    let estimates = if readers == 0 { BTreeMap::new() } else { estimates(&mut control, &listed).await? };
    let mut tables = Vec::new();
    for Listed { name, .. } in &listed {
        let estimated_rows = estimates.get(name).copied().unwrap_or(0);
        tables.push(FrozenTable { table: loaded.shape(name)?.table.clone(), estimated_rows });
    }
    let created = listed.into_iter().map(|table| (table.name, table.created)).collect();
    let witness = Arc::new(Witness { conn: Mutex::new(control.conn), loader: control.loader, created });
    for reader in &mut connected {
        reader.witness = Some(witness.clone());
    }
    let frozen = Frozen { mark, origin, tables, schema_changes: loaded.schema_changes()?, readers: connected };
    Ok((loaded.catalog.into_attachments(), frozen))
}

fn captured(loaded: &Loaded, selection: &Selection) -> Vec<Listed> {
    loaded.tables.iter().filter(|table| selection.captures_table(&table.name)).cloned().collect()
}

/// Empties `readers` if there is no lock to be had.
async fn line_up(
    control: &mut MysqlReader,
    readers: &mut Vec<MysqlReader>,
    settings: &MysqlSettings,
) -> Result<(Mark, Loaded)> {
    let MysqlReader { conn, loader, server, selection, .. } = control;
    let started = Instant::now();
    let mut before = loader.load(conn).await?;
    let is_quick = started.elapsed() < QUICK_LOAD;
    let mut attempts = 0;
    loop {
        let names: Vec<_> = captured(&before, selection).into_iter().map(|table| table.name).collect();
        let wants_lock = !readers.is_empty() && !names.is_empty();
        let lock = if wants_lock { lock::acquire(conn, settings, &names).await? } else { None };
        if wants_lock && lock.is_none() {
            readers.clear();
        }
        let locked = Instant::now();
        for reader in readers.iter_mut() {
            reader.conn.execute(super::BEGIN).await?;
        }
        let mark = server.end_of_log(conn).await?;
        let exact = if lock == Some(Lock::Global) && is_quick { Some(loader.load(conn).await?) } else { None };
        if let Some(lock) = lock {
            lock::release(conn).await?;
            debug!("held the read lock ({lock:?}) for {:?}", locked.elapsed());
        }
        if let Some(exact) = exact {
            return Ok((mark, exact));
        }
        let mut after = loader.load(conn).await?;
        let differences = before.differences(&after);
        attempts += 1;
        if differences.is_empty() || attempts == ATTEMPTS {
            for name in &differences {
                if selection.captures_table(name) {
                    return Err(changed(name));
                }
                warn!("{name} keeps changing, so its columns are not known; that matters only if it is captured later");
                after.doubt(name);
            }
            return Ok((mark, after));
        }
        before = after;
    }
}

async fn estimates(control: &mut MysqlReader, tables: &[Listed]) -> Result<BTreeMap<TableName, u64>> {
    // The server opens each table that it is asked about.
    let mut names = BTreeMap::<_, Vec<_>>::new();
    for Listed { name, .. } in tables {
        names.entry(&name.namespace).or_default().push(text_literal(&name.name));
    }
    let mut estimates = BTreeMap::new();
    for (database, names) in names {
        let condition = format!("table_schema = {} AND table_name IN ({})", text_literal(database), names.join(", "));
        estimates.append(&mut control.loader.estimates(&mut control.conn, &condition).await?);
    }
    Ok(estimates)
}

/// Knows which table had each name at the frozen point.
///
/// An online migration swaps in a copy that was only partly filled at that point, and InnoDB reads it without a
/// complaint. A frozen transaction sees the dictionary frozen too, so it takes another connection to notice.
pub struct Witness {
    conn: Mutex<Conn>,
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
