//! Reading MySQL tables, at a frozen point or in the present.
//!
//! Every read first takes its table's metadata lock and then reads the definition, so the columns that it names are
//! those of the rows that it gets. It gives the lock back when it ends: DDL waits for one range, never for a snapshot.
//! MariaDB does not take a frozen reader's locks back, so there a [`Watchdog`] sees to that.

mod connections;
mod lock;
mod lookup;
mod point;
mod select;
mod values;
mod watchdog;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::sync::mpsc;

use super::catalog::{Loader, Shape, is_missing, quote, quote_table};
use super::position::{BinlogPosition, Mark, View};
use super::server::Server;
use crate::client::mysql::{Connection, MysqlSession, RawConnection, with_idle_timeout};
use crate::config::Selection;
use crate::config::mysql::MysqlSettings;
use crate::model::{Error, Key, Result, Rows, Table, TableName};
use crate::source::{Chunk, ChunkRequest, KeyRange, PIECE_BYTES, Part, Reader, Scan};
use connections::{ControlSession, LOCK_WAIT_SECONDS, LOCK_WAIT_TIMEOUT, LazyConnection};
use point::Witness;
pub use point::{open_point, recover};
use select::{Paging, text_literal};
use values::Decoder;
use watchdog::Watchdog;

const TABLES_PER_REQUEST: usize = 100;

/// MariaDB would log the savepoint, under a GTID of its own, if the transaction ended in any way but a rollback.
const BEGIN: &str = "ROLLBACK; START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY; SAVEPOINT unlocked";

pub struct MysqlReader {
    /// For all that is outside a read's transaction: the catalog, binlog positions, watermarks and the heartbeat query.
    session: LazyConnection<MysqlSession>,
    /// For a read's transaction: the table's lock, its definition and its rows.
    raw: LazyConnection<RawConnection>,
    settings: Arc<MysqlSettings>,
    query_timeout: Duration,
    server: Server,
    loader: Loader,
    selection: Arc<Selection>,
    /// Set if the connection is in a transaction that holds a frozen point.
    witness: Option<Arc<Witness>>,
    watchdog: Option<Watchdog>,
    last: Option<Arc<Described>>,
    /// The table that a search for a boundary has left open.
    held: Option<Arc<Described>>,
    /// The signal table and its three columns, quoted.
    signals: Option<(TableName, Vec<String>)>,
}

struct Described {
    shape: Shape,
    /// For each column, whether it is read.
    wanted: Vec<bool>,
}

fn changed(table: impl Display) -> Error {
    Error::transient(format!("DDL changed {table} during the snapshot"), "If this persists, pause the migrations")
}

impl MysqlReader {
    pub async fn connect(settings: &Arc<MysqlSettings>, selection: &Arc<Selection>) -> Result<Self> {
        let control = ControlSession::connect(settings, selection).await?;
        let mut reader = Self::beside(&control);
        reader.session.set(control.conn);
        Ok(reader)
    }

    /// A reader of the same server, with no connection yet.
    fn beside(control: &ControlSession) -> Self {
        Self {
            session: control.lazy(),
            raw: control.lazy(),
            settings: control.settings.clone(),
            query_timeout: control.settings.query_timeout,
            server: control.server.clone(),
            loader: control.loader.clone(),
            selection: control.selection.clone(),
            witness: None,
            watchdog: None,
            last: None,
            held: None,
            signals: None,
        }
    }

    /// The definition of a table that the transaction has locked.
    async fn look_up(&mut self, name: &TableName) -> Result<Option<Arc<Described>>> {
        let shape = self.loader.describe(self.raw.get().await?, name).await?;
        Ok(shape.map(|shape| self.intern(shape)))
    }

    /// A definition that has not changed stays the same `Arc`, and its columns are selected once.
    fn intern(&mut self, shape: Shape) -> Arc<Described> {
        let described = self.last.take().filter(|last| last.shape == shape).unwrap_or_else(|| {
            let wanted = self.selection.columns_to_read(&shape.table);
            Arc::new(Described { shape, wanted })
        });
        self.last.insert(described).clone()
    }

    /// Starts a read of the table, which [`Self::leave`] ends. The statement that takes its lock also says
    /// whether it has so many `rows`. `None` if there is no such table.
    async fn lock(&mut self, name: &TableName, rows: u64) -> Result<Option<bool>> {
        if self.witness.is_none() {
            self.raw.execute(BEGIN).await?;
        } else if self.server.mariadb && self.watchdog.is_none() {
            self.watchdog = Some(Watchdog::start(self.settings.clone(), self.raw.get().await?).await?);
        }
        self.watchdog.iter().try_for_each(|watchdog| watchdog.enter(name))?;
        // An index may be younger than the frozen point, and then cannot be read at it.
        let (table, limit, skipped) = (quote_table(name), rows.min(1), rows.saturating_sub(1));
        let sql = format!("SELECT 1 FROM {table} USE INDEX () LIMIT {limit} OFFSET {skipped}");
        match self.raw.get().await?.try_rows(&sql).await? {
            Ok(found) => Ok(Some(!found.is_empty() || rows == 0)),
            Err(error) if is_missing(error.code) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    async fn enter(&mut self, name: &TableName) -> Result<Option<Arc<Described>>> {
        if self.lock(name, 0).await?.is_some() { self.look_up(name).await } else { Ok(None) }
    }

    /// Enters a table that must still be the one that the caller knows, and says whether it may have so many `rows`.
    async fn enter_same(&mut self, table: &Table, rows: u64) -> Result<(Arc<Described>, bool)> {
        let has_rows = self.lock(&table.name, rows).await?.ok_or_else(|| changed(&table.name))?;
        let witness = self.witness.clone();
        let confirming = OptionFuture::from(witness.as_ref().map(|witness| witness.confirm(&table.name)));
        // Neither is cancelled, since the witness serves other readers too.
        let (now, confirmed) = tokio::join!(self.look_up(&table.name), confirming);
        let holds_snapshot = confirmed.transpose()?.is_some();
        let names = |table: &Table| table.columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>();
        let is_same = |now: &Table| {
            if holds_snapshot { now == table } else { names(now) == names(table) && now.key == table.key }
        };
        let now = now?.filter(|now| is_same(&now.shape.table)).ok_or_else(|| changed(&table.name))?;
        // The rows of a table's history were not counted.
        let may_have_rows = has_rows || now.shape.versioned;
        Ok((now, may_have_rows))
    }

    async fn leave(&mut self) -> Result<()> {
        self.raw.execute(if self.witness.is_some() { "ROLLBACK TO SAVEPOINT unlocked" } else { "ROLLBACK" }).await?;
        self.watchdog.iter().for_each(Watchdog::leave);
        Ok(())
    }

    /// The key of one row, chosen by `ending`.
    async fn one_key(&mut self, paging: &Paging<'_>, conditions: &[String], ending: &str) -> Result<Option<Key>> {
        let selected = paging.cursors();
        let sql = format!("SELECT {} {} {ending}", selected.join(", "), paging.source(conditions));
        let mut result = self.raw.get().await?.select(&sql).await?;
        let key = result.next().await?.map(|row| paging.key(&selected, row));
        result.finish().await?;
        key.transpose()
    }

    async fn read_chunk(
        &mut self,
        described: &Described,
        request: &ChunkRequest,
        view: View,
    ) -> Result<Chunk<BinlogPosition>> {
        let Described { shape, wanted } = described;
        let order: Option<Vec<_>> = request.order.iter().map(|name| shape.table.column_index(name)).collect();
        let mut chunk =
            Chunk { table: shape.table.clone(), rows: Rows::default(), more_after: None, greatest: None, view };
        let order = order.ok_or_else(|| changed(&request.table))?;
        let paging = Paging { shape, order: &order };
        let mut conditions = Vec::new();
        if let Some(filter) = &request.filter {
            // With no parentheses around it, the condition parses only if it closes none that it did not open.
            // The line breaks end a comment at its end.
            let bare = format!("SELECT 1 {}", paging.source(&[format!("{filter}\n"), "TRUE".into()]));
            self.raw.get().await?.validate(&bare).await??;
            conditions.push(format!("({filter}\n)"));
        }
        if request.find_greatest {
            chunk.greatest =
                self.one_key(&paging, &conditions, &format!("{} LIMIT 1", paging.order_by("DESC"))).await?;
        }
        let (max_rows, max_bytes, ending) = match &request.part {
            Part::Range(range) => {
                conditions.extend(paging.range(range)?);
                (request.max_rows, request.max_bytes, format!("{} LIMIT {}", paging.order_by("ASC"), request.max_rows))
            }
            Part::Keys(keys) => {
                conditions.push(lookup::among(self.raw.get().await?, &paging, keys).await?);
                (usize::MAX, usize::MAX, paging.order_by("ASC"))
            }
        };
        let selected = paging.columns_and_cursors(wanted);
        let sql = format!("SELECT {} {} {ending}", selected.join(", "), paging.source(&conditions));

        let mut result = self.raw.get().await?.select(&sql).await?;
        let decoder = Decoder::new(shape, &result.columns);
        while let Some(row) = result.next().await? {
            decoder.push(row, &mut chunk.rows)?;
            if chunk.rows.len() >= max_rows || chunk.rows.size() >= max_bytes {
                chunk.more_after = Some(paging.key(&selected, row)?);
                break;
            }
        }
        result.finish().await.map(|()| chunk)
    }

    async fn signal_columns(&mut self, table: &TableName) -> Result<Vec<String>> {
        if let Some((_, columns)) = self.signals.as_ref().filter(|(known, _)| known == table) {
            return Ok(columns.clone());
        }
        let shape =
            with_idle_timeout(self.query_timeout, self.loader.describe(self.session.get().await?, table)).await?;
        // A primary key that the server generated comes first, and is none of the three.
        let declared = shape.iter().flat_map(|shape| &shape.table.columns).filter(|column| column.name != "my_row_id");
        let columns: Vec<_> = declared.take(3).map(|column| quote(&column.name)).collect();
        if columns.len() < 3 {
            return Err(Error::fatal(
                format!("the signal table {table} does not exist, or has fewer than three columns"),
                format!(
                    "Run CREATE TABLE {} (id varchar(64) PRIMARY KEY, type varchar(32) NOT NULL, data varchar(2048))",
                    quote_table(table)
                ),
            ));
        }
        self.signals = Some((table.clone(), columns.clone()));
        Ok(columns)
    }
}

impl Reader for MysqlReader {
    type Position = BinlogPosition;

    async fn tables(&mut self) -> Result<Vec<TableName>> {
        let listed =
            with_idle_timeout(self.query_timeout, self.loader.list(self.session.get().await?, "TRUE", false)).await?;
        let mut names: Vec<_> =
            listed.into_iter().map(|table| table.name).filter(|name| self.selection.captures_table(name)).collect();
        self.selection.sort(&mut names, |name| name);
        Ok(names)
    }

    async fn describe(&mut self, table: &TableName) -> Result<Option<Arc<Table>>> {
        let shape =
            with_idle_timeout(self.query_timeout, self.loader.describe(self.session.get().await?, table)).await?;
        Ok(shape.map(|shape| self.intern(shape).shape.table.clone()))
    }

    async fn describe_all(&mut self) -> Result<Vec<Arc<Table>>> {
        let mut tables = Vec::new();
        for names in self.tables().await?.chunks(TABLES_PER_REQUEST) {
            let shapes =
                with_idle_timeout(self.query_timeout, self.loader.describe_many(self.session.get().await?, names))
                    .await?;
            tables.extend(shapes.into_iter().map(|shape| shape.table));
        }
        Ok(tables)
    }

    async fn boundary(&mut self, table: &Table, after: Option<&Key>, rows: u64) -> Result<Option<Key>> {
        let counted = if after.is_none() { rows } else { 0 };
        let (described, may_have_rows) = with_idle_timeout(self.query_timeout, self.enter_same(table, counted)).await?;
        self.held = Some(described.clone());
        if !may_have_rows {
            return Ok(None);
        }
        let paging = Paging { shape: &described.shape, order: &table.key };
        let conditions = paging.range(&KeyRange { after: after.cloned(), through: None })?;
        let ending = format!("{} LIMIT 1 OFFSET {}", paging.order_by("ASC"), rows.saturating_sub(1));
        with_idle_timeout(self.query_timeout, self.one_key(&paging, &conditions, &ending)).await
    }

    async fn scan(&mut self, table: &Table, scan: Scan<'_>, out: &mpsc::Sender<Rows>) -> Result<()> {
        let query_timeout = self.query_timeout;
        let described = match self.held.take() {
            Some(held) => held,
            None => with_idle_timeout(query_timeout, self.enter_same(table, 0)).await?.0,
        };
        let paging = Paging { shape: &described.shape, order: &table.key };
        let select = |range| -> Result<_> {
            let columns = paging.columns(&described.wanted);
            let columns = if columns.is_empty() { "NULL".into() } else { columns.join(", ") };
            Ok(format!("SELECT {columns} {}", paging.source(&paging.range(range)?)))
        };
        let sql = match scan {
            Scan::Query(sql) => sql.to_owned(),
            Scan::Range(range) => select(range)?,
            Scan::Page(range, rows) => format!("{} {} LIMIT {rows}", select(range)?, paging.order_by("ASC")),
        };
        let send =
            async |rows| out.send(rows).await.map_err(|_| Error::transient("the snapshot was stopped", "Start again"));

        let mut result = with_idle_timeout(query_timeout, self.raw.get().await?.select(&sql)).await?;
        let decoder = Decoder::new(&described.shape, &result.columns);
        // The time that the sink takes over a piece is no silence of the server's.
        let mut rows = Rows::default();
        loop {
            let piece = async {
                while rows.size() < PIECE_BYTES
                    && let Some(row) = result.next().await?
                {
                    decoder.push(row, &mut rows)?;
                }
                Ok(())
            };
            with_idle_timeout(query_timeout, piece).await?;
            if rows.size() < PIECE_BYTES {
                break;
            }
            send(rows.take()).await?;
        }
        with_idle_timeout(query_timeout, result.finish()).await?;
        self.leave().await?;
        if rows.is_empty() { Ok(()) } else { send(rows).await }
    }

    async fn chunk(&mut self, request: &ChunkRequest) -> Result<Option<Chunk<BinlogPosition>>> {
        let sees_all = request.after_watermark && self.server.commits_in_order();
        let view = if sees_all { View::All } else { self.view().await? };
        let chunk = match with_idle_timeout(self.query_timeout, self.enter(&request.table)).await? {
            Some(described) => {
                Some(with_idle_timeout(self.query_timeout, self.read_chunk(&described, request, view)).await?)
            }
            None => None,
        };
        self.leave().await.map(|()| chunk)
    }

    async fn view(&mut self) -> Result<View> {
        with_idle_timeout(self.query_timeout, self.server.view(self.session.get().await?)).await
    }

    async fn end_of_log(&mut self) -> Result<Mark> {
        with_idle_timeout(self.query_timeout, self.server.end_of_log(self.session.get().await?)).await
    }

    async fn insert_signal(&mut self, table: &TableName, id: &str, kind: &str, data: &str) -> Result<()> {
        let (columns, values) =
            (self.signal_columns(table).await?.join(", "), [id, kind, data].map(text_literal).join(", "));
        self.session.execute(&format!("INSERT INTO {} ({columns}) VALUES ({values})", quote_table(table))).await
    }

    async fn delete_signal(&mut self, table: &TableName, id: &str) -> Result<()> {
        let columns = self.signal_columns(table).await?;
        self.session
            .execute(&format!("DELETE FROM {} WHERE {} = {}", quote_table(table), columns[0], text_literal(id)))
            .await
    }

    async fn execute(&mut self, sql: &str) -> Result<()> {
        self.session.execute(sql).await
    }

    async fn release(&mut self) -> Result<()> {
        self.held = None;
        self.watchdog.iter().try_for_each(Watchdog::check)?;
        self.leave().await
    }

    /// A read queues behind DDL that waits. No other way to see it is open to every account.
    async fn has_lock_waiter(&mut self, table: &TableName) -> Result<bool> {
        self.session.execute("SET lock_wait_timeout = 1").await?;
        let read = format!("SELECT 1 FROM {} LIMIT 0", quote_table(table));
        let answer = with_idle_timeout(self.query_timeout, self.session.get().await?.try_rows(&read)).await?;
        self.session.execute(&format!("SET lock_wait_timeout = {LOCK_WAIT_SECONDS}")).await?;
        Ok(answer.is_err_and(|error| error.code == LOCK_WAIT_TIMEOUT))
    }
}
