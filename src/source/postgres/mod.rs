//! PostgreSQL as a source: a logical replication slot to follow, and tables to read through COPY.

mod admin;
mod catalog;
mod charset;
mod coverage;
mod inspect;
mod log;
mod migrate;
mod ownership;
mod plugin;
mod point;
mod position;
mod publication;
mod reader;
mod restore;
mod service;
mod slot;
mod sql;
mod synchronous;
mod types;
mod upgrade;
mod views;

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{OnceCell, watch};

use super::{Adoption, DebeziumState, ExistingSlot, Inspection, SnapshotPoint, Source, Start, TableWatch};
use crate::client::postgres::Lsn;
use crate::client::postgres::{Identity, Replication, Session};
use crate::config::postgres::{Autocreate, Plugin, PostgresSettings};
use crate::config::{Connector, Selection};
use crate::model::{AttachmentChange, Attachments, Error, ErrorKind, Offset, Result, TableName};
use admin::PostgresAdmin;
use catalog::{Inventory, Published};
use charset::Charset;
use log::WalLog;
use point::Point;
use position::{Mark, WalPosition};
use reader::{End, TableReader};
use slot::{Lifetime, Slot};
#[cfg(any(test, fuzzing))]
pub use {plugin::fuzzing::POSTGRES_PLUGINS, types::fuzzing::POSTGRES_TEXT};

/// How the names of slots and publications start that last no longer than a run.
const EPHEMERAL_PREFIX: &str = "rowtide_";

/// What all connections of a source share.
pub struct Database {
    settings: PostgresSettings,
    selection: Arc<Selection>,
    ephemeral: bool,
    end: End,
    /// The server's start and the position for which the log has been found to be the one that was read.
    cleared: tokio::sync::Mutex<Option<(String, Lsn)>>,
    charset: OnceCell<Arc<Charset>>,
    warned: Mutex<HashSet<String>>,
    /// The tables that only a person may add to the publication, as the checkpoint's roster has them.
    restricted: Mutex<BTreeSet<TableName>>,
}

impl Database {
    /// `None` where the plugin sends every table.
    fn publication(&self) -> Option<&str> {
        (self.settings.plugin == Plugin::Pgoutput).then_some(&self.settings.publication.name)
    }

    /// What a snapshot keeps to.
    fn published(&self) -> Option<Published<'_>> {
        Some(Published { publication: self.publication()?, is_streamed: !self.settings.snapshot_only })
    }

    async fn inventory(&self, session: &Session) -> Result<Inventory> {
        Inventory::take(session, &self.selection, self.publication()).await
    }

    async fn charset(&self, session: &Session) -> Result<Arc<Charset>> {
        self.charset.get_or_try_init(async || Charset::fetch(session).await.map(Arc::new)).await.cloned()
    }

    fn warn_once(&self, warning: String) {
        if self.note_warned(&warning) {
            tracing::warn!("{warning}");
        }
    }

    /// Says whether the warning is new.
    fn note_warned(&self, warning: &str) -> bool {
        self.warned.lock().unwrap_or_else(PoisonError::into_inner).insert(warning.into())
    }

    async fn replication(&self) -> Result<Replication> {
        Replication::connect(&self.settings, &self.label()).await
    }

    /// The `application_name` of the replication connections.
    fn label(&self) -> String {
        self.lineage_label().unwrap_or_else(|| format!("rowtide {}", self.settings.slot.name))
    }

    fn lineage_label(&self) -> Option<String> {
        self.settings.slot.lineage.map(|lineage| format!("rowtide worker {lineage:08x}"))
    }
}

/// What one call leaves for the next.
#[derive(Default)]
struct Memory {
    /// The connection that an ephemeral run's slot lives and dies with, until the log takes it.
    parked: Option<Replication>,
    /// The server process that last streamed to us, which may outlive a cut connection and hold the slot.
    last_sender: Option<i32>,
    position_lost: bool,
    began: bool,
    prepared: bool,
}

pub struct PostgresSource {
    database: Arc<Database>,
    memory: tokio::sync::Mutex<Memory>,
}

fn unique_name() -> String {
    format!("{EPHEMERAL_PREFIX}{}", uuid::Uuid::new_v4().simple())
}

impl PostgresSource {
    pub fn new(connector: &Connector, settings: &PostgresSettings) -> Self {
        let mut settings = settings.clone();
        if connector.ephemeral {
            settings.slot.name = unique_name();
            if !settings.publication.named {
                settings.publication.name = settings.slot.name.clone();
                settings.publication.autocreate = Autocreate::Filtered;
            }
        }
        let (selection, ephemeral) = (connector.selection.clone(), connector.ephemeral);
        let database = Database {
            settings,
            selection,
            ephemeral,
            end: End::default(),
            cleared: tokio::sync::Mutex::default(),
            charset: OnceCell::new(),
            warned: Mutex::default(),
            restricted: Mutex::default(),
        };
        Self { database: Arc::new(database), memory: tokio::sync::Mutex::default() }
    }

    /// Checks that nothing is missing after `from`, and gives that position in this server's terms.
    async fn verify(
        &self,
        session: &Session,
        connection: &mut Replication,
        from: &WalPosition,
    ) -> Result<(Identity, Option<Slot>, WalPosition)> {
        let name = &self.database.settings.slot.name;
        let identity = connection.identify().await?;
        let slot = slot::find(session, name).await?;
        let from = upgrade::carry(&self.database.settings.slot, &identity, slot.as_ref(), from)?;
        slot::check_history(connection, &identity, session, &from).await?;
        slot::check_continuity(slot.as_ref(), name, &from)?;
        if let Some(slot) = &slot {
            restore::check(&self.database, session, slot, &from).await?;
        }
        Ok((identity, slot, from))
    }

    async fn open_log(
        &self,
        memory: &mut Memory,
        from: &WalPosition,
        attachments: &Attachments,
        checkpointed: watch::Receiver<Option<WalPosition>>,
    ) -> Result<WalLog> {
        let (database, settings) = (&self.database, &self.database.settings);
        if database.ephemeral && memory.parked.is_none() {
            return Err(slot_went());
        }
        let session = Session::connect(settings).await?;
        let mut connection = match memory.parked.take() {
            Some(parked) => parked,
            None => database.replication().await?,
        };
        // This is asked before the timeline, so that a promotion in between cannot leave an old one standing.
        let standby = session.is_standby().await?;
        let (identity, slot, from) = self.verify(&session, &mut connection, from).await?;
        let from = &WalPosition { reading: Some(restore::reading(database, &session, &from).await?), ..from };
        if let Some(pid) = slot.and_then(|slot| slot.active_pid) {
            let end = format!("SELECT pg_catalog.pg_terminate_backend({pid}), pg_catalog.pg_sleep(0.2)");
            match (memory.last_sender, database.lineage_label()) {
                (Some(last), _) if last == pid => session.execute(&end).await?,
                // A worker that is frozen or cut off would hold the slot until wal_sender_timeout. This run has fenced
                // it. Once it has streamed itself, another holder may be its own successor.
                (None, Some(label)) => {
                    let whose = format!("WHERE pid = {pid} AND application_name = '{label}'");
                    session.execute(&format!("{end} FROM pg_catalog.pg_stat_activity {whose}")).await?;
                }
                _ => {}
            }
        }
        if !memory.prepared {
            publication::prepare(database, &session).await?;
            memory.prepared = true;
        }
        slot::start(&mut connection, settings, &session, from.lsn).await?;
        memory.last_sender = Some(connection.pid);
        // Only now that we hold the slot can nobody else move it.
        slot::check_continuity(slot::find(&session, &settings.slot.name).await?.as_ref(), &settings.slot.name, from)?;
        let started = (connection, identity, standby);
        WalLog::open(database.clone(), session, started, from, attachments, checkpointed).await
    }

    /// A point in time that leaves no slot behind.
    async fn passing_point(&self, readers: usize) -> Result<Point> {
        let (database, settings) = (&self.database, &self.database.settings);
        if settings.snapshot_only {
            return Point::without_slot(database, readers).await;
        }
        let mut connection = database.replication().await?;
        let point = Point::at_new_slot(database, &mut connection, &unique_name(), Lifetime::Temporary, readers).await;
        connection.close().await;
        point
    }

    fn lifetime(&self, session: &Session, standby: bool) -> Lifetime {
        let wanted = self.database.settings.slot.failover;
        let possible = session.version >= 170_000 && !standby;
        if wanted && !possible {
            self.database
                .warn_once("slot.failover has no effect here: it needs a primary of PostgreSQL 17 or later".into());
        }
        if self.database.ephemeral { Lifetime::Temporary } else { Lifetime::Lasting { failover: wanted && possible } }
    }
}

fn slot_went() -> Error {
    Error::fatal(
        "the connection was lost, and the run's temporary slot with it",
        "Start again; with --set state.dir=DIRECTORY the slot lasts, and a run goes on where it was",
    )
}

impl Memory {
    fn note<T>(&mut self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| self.position_lost |= error.kind == ErrorKind::PositionLost)
    }
}

impl Source for PostgresSource {
    type Position = WalPosition;
    type Log = WalLog;
    type Reader = TableReader;
    type Admin = PostgresAdmin;

    async fn inspect(&self, stored: Option<&WalPosition>) -> Result<Inspection> {
        let (database, settings) = (&self.database, &self.database.settings);
        let mut memory = self.memory.lock().await;
        if database.ephemeral && memory.last_sender.is_some() {
            return Err(slot_went());
        }
        let session = Session::connect(settings).await?;
        let slot = if session.version < 130_000 { None } else { slot::find(&session, &settings.slot.name).await? };
        inspect::combine(inspect::faults(database, &session, slot.as_ref(), stored.is_none()).await?)?;
        if settings.snapshot_only {
            return Ok(Inspection::default());
        }
        if let Some(stored) = stored {
            let mut connection = database.replication().await?;
            let outcome = self.verify(&session, &mut connection, stored).await;
            connection.close().await;
            memory.note(outcome)?;
        }
        if settings.slot.failover && slot.as_ref().is_some_and(|slot| !slot.failover) {
            let name = &settings.slot.name;
            database.warn_once(format!("slot.failover has no effect on the slot {name}, which exists without it"));
        }
        let name = &settings.slot.name;
        let is_in_doubt = slot.is_some() && stored.is_none() && !settings.slot.takeover;
        let may_be_foreign = is_in_doubt && ownership::may_have_been_read(&session, name).await?;
        Ok(Inspection { existing_slot: slot.map(|_| ExistingSlot { name: name.clone(), may_be_foreign }) })
    }

    async fn begin(&self, readers: usize) -> Result<Start<Self>> {
        let (database, settings, name) = (&self.database, &self.database.settings, &self.database.settings.slot.name);
        if settings.snapshot_only {
            return self.passing_point(readers).await?.into_start(None);
        }
        let mut memory = self.memory.lock().await;
        if let Some(parked) = memory.parked.take() {
            parked.close().await;
        }
        let (session, mut connection) = tokio::try_join!(Session::connect(settings), database.replication())?;
        memory.began = true;
        let published_now = publication::prepare(database, &session).await?;
        memory.prepared = true;
        match slot::find(&session, name).await? {
            None => {}
            Some(Slot { invalid: Some(_), .. }) if memory.position_lost => slot::drop(&mut connection, name).await?,
            Some(Slot { invalid: Some(why), .. }) => {
                let remedy = format!("Run SELECT pg_drop_replication_slot('{name}'), and start again");
                return Err(Error::fatal(format!("the server has invalidated the slot {name} ({why})"), remedy));
            }
            Some(Slot { confirmed: Some(confirmed), active_pid: None, .. }) => {
                if readers == 0 {
                    return Point::without_snapshot(database, &session, connection.identify().await?, confirmed)
                        .await?
                        .into_start(None);
                }
                connection.close().await;
                // What the slot holds from before its publication cannot be decoded, and the snapshot covers it.
                return self.passing_point(readers).await?.into_start((!published_now).then_some(confirmed));
            }
            Some(_) => {
                let remedy = "Stop the other reader of the slot, or give this connector a slot.name of its own";
                return Err(Error::transient(format!("the slot {name} is in use"), remedy));
            }
        }
        let lifetime = self.lifetime(&session, session.is_standby().await?);
        let point = Point::at_new_slot(database, &mut connection, name, lifetime, readers).await?;
        if database.ephemeral {
            memory.parked = Some(connection);
        } else {
            tracing::info!("made the slot {name}");
            connection.close().await;
            // A standby cannot write the mark, and only the guard against a second reader is the weaker for it.
            if !settings.shows_empty_transactions(session.version)
                && let Err(fault) = ownership::mark_as_read(&session, settings).await
            {
                tracing::debug!("the slot {name} counts as unused until it is read: {}", fault.cause);
            }
        }
        point.into_start(None)
    }

    async fn open_point(&self, readers: usize) -> Result<SnapshotPoint<Self>> {
        Ok(self.passing_point(readers).await?.snapshot)
    }

    async fn recover(&self, _at: &WalPosition) -> Result<Attachments> {
        let session = Session::connect(&self.database.settings).await?;
        let (described, _) = point::captured_tables(&self.database, &session).await?;
        point::attachments(&self.database, &session, &described).await
    }

    async fn record_streamed_tables(&self, attachments: &Attachments) -> Result<Vec<AttachmentChange>> {
        publication::record_streamed_tables(&self.database, attachments).await
    }

    fn watch_tables(&self, attachments: &Attachments) -> Result<Option<TableWatch<Mark>>> {
        publication::watch(&self.database, attachments)
    }

    async fn follow(
        &self,
        from: &WalPosition,
        attachments: &Attachments,
        checkpointed: watch::Receiver<Option<WalPosition>>,
    ) -> Result<WalLog> {
        let mut memory = self.memory.lock().await;
        let outcome = self.open_log(&mut memory, from, attachments, checkpointed).await;
        memory.note(outcome)
    }

    async fn reader(&self) -> Result<TableReader> {
        TableReader::connect(self.database.clone(), None).await
    }

    async fn admin(&self) -> Result<PostgresAdmin> {
        PostgresAdmin::connect(&self.database).await
    }

    async fn adopt(&self, debezium: &DebeziumState) -> Result<Adoption<WalPosition>> {
        self.locate(debezium).await
    }

    fn export_offset(position: &WalPosition, _: &Attachments) -> (Offset, Option<String>) {
        migrate::export_offset(position)
    }

    async fn close(&self) -> Result<()> {
        let (database, settings) = (&self.database, &self.database.settings);
        let mut memory = self.memory.lock().await;
        if let Some(parked) = memory.parked.take() {
            parked.close().await;
        }
        if database.ephemeral && settings.publication.name == settings.slot.name && memory.began {
            publication::drop(&Session::connect(settings).await?, &settings.publication.name).await?;
        } else if settings.slot.drop_on_stop && !database.ephemeral && memory.prepared {
            slot::drop(&mut database.replication().await?, &settings.slot.name).await?;
        }
        Ok(())
    }
}
