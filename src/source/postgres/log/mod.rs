//! Following a replication slot.

mod fingerprint;
mod keys;
mod poller;
mod progress;
mod relations;
mod status;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::plugin::{self, Begin, Frame, Message, Subject};
use super::position::{Mark, WalPosition};
use super::{Database, catalog};
use crate::client::postgres::Lsn;
use crate::client::postgres::{Backlog, Identity, Incoming, Pace, Replication, Session, column};
use crate::config::postgres::Plugin;
use crate::model::{
    self, Attachments, Batch, Change, Event, LogLocation, Operation, Position, Result, RowId, SourceInfo, Table,
    TableName,
};
use crate::source::Log;
use keys::Keys;
use poller::{CatalogPoller, Observation};
use progress::Progress;
use relations::Relations;
pub use relations::current_view;
use status::Status;

/// With more runs of unseen transactions in the position, a fresh view is fetched to drop them.
const UNSEEN_RUNS: usize = 32;

/// Whether the server's process is at work, as when it decodes a huge transaction that has nothing for us.
const IS_BUSY: &str = "SELECT EXISTS (SELECT FROM pg_catalog.pg_stat_activity
    WHERE pid = $1 AND coalesce(wait_event_type, '') NOT IN ('Client', 'Activity')) AS busy";

pub struct WalLog {
    database: Arc<Database>,
    session: Arc<Session>,
    incoming: Incoming,
    pace: Pace,
    pid: i32,
    status: Status,
    poller: CatalogPoller,
    observed: Observation,
    progress: Progress,
    relations: Relations,
    keys: Keys,
    /// The open transaction's, or the last one's.
    origin: SourceInfo,
    xid: u64,
    /// A frame that `read` stopped before.
    held: Option<Bytes>,
    /// Stored tables that no longer exist, and the LSN past which the log has nothing of them.
    gone: (Lsn, Vec<(TableName, u32)>),
    silence_limit: Duration,
    silent_since: Option<Instant>,
    end_time: i64,
    ended: bool,
}

impl WalLog {
    /// Takes over a connection on which replication has started at `from`. `standby` says whether the server was one
    /// before it gave its `identity`.
    pub async fn open(
        database: Arc<Database>,
        session: Session,
        (connection, identity, standby): (Replication, Identity, bool),
        from: &WalPosition,
        attachments: &Attachments,
        checkpointed: watch::Receiver<Option<WalPosition>>,
    ) -> Result<Self> {
        let slot = &database.settings.slot;
        let sender_timeout = "SELECT setting FROM pg_catalog.pg_settings WHERE name = 'wal_sender_timeout'";
        let mut interval = slot.status_interval.min(Duration::from_secs(10));
        if let millis @ 1.. = session.value(sender_timeout).await? {
            interval = interval.min(Duration::from_millis(millis) / 4);
        }
        let silence_limit = (interval * 3).max(Duration::from_secs(5));
        let session = Arc::new(session.impatient(Duration::from_secs(60)));
        let Replication { incoming, outgoing, pace, pid } = connection;
        let status = Status::start(outgoing, from, checkpointed, interval, database.clone(), session.clone());

        let stored = catalog::stored_definitions(attachments)?;
        let inventory = database.inventory(&session).await?;
        let gone =
            stored.iter().filter(|(name, stored)| inventory.get(stored.oid).is_none_or(|now| now.name != **name));
        let gone = gone.map(|(name, stored)| (name.clone(), stored.oid)).collect();
        let observed = Observation { standby, ..poller::observe(&database, &session, identity.timeline).await? };
        let standby_started = if standby { Some(session.started().await?) } else { None };
        Ok(Self {
            poller: CatalogPoller::start(database.clone(), session.clone(), observed.clone(), interval),
            relations: Relations::open(database.clone(), session.clone(), stored, attachments, observed.view.clone())
                .await?,
            progress: Progress::new(WalPosition { timeline: identity.timeline, standby_started, ..from.clone() }),
            origin: origin(jiff::Timestamp::now().as_microsecond(), from.lsn, None, from.last_commit, observed.xmin),
            gone: (identity.flushed, gone),
            database,
            session,
            incoming,
            pace,
            pid,
            status,
            observed,
            keys: Keys::default(),
            xid: 0,
            held: None,
            silence_limit,
            silent_since: None,
            end_time: i64::MAX,
            ended: false,
        })
    }

    fn take_observation(&mut self) -> Result<()> {
        self.observed = self.poller.observations.borrow_and_update().clone()?;
        self.progress.position.unseen.forget_seen(&self.observed.view);
        self.progress.position.timeline = self.observed.timeline;
        Ok(())
    }

    async fn check_silence(&mut self) -> Result<()> {
        if self.silent_since.is_none_or(|since| since.elapsed() < self.silence_limit) {
            return Ok(());
        }
        // The time may have gone by while nobody was reading.
        if let Ok(filled) = timeout(Duration::from_millis(200), self.incoming.fill()).await {
            self.silent_since = None;
            return filled;
        }
        match timeout(Duration::from_secs(5), self.session.query_one(IS_BUSY, &[&self.pid])).await {
            Ok(Ok(row)) if column(&row, "busy")? => {
                self.silent_since = None;
                Ok(())
            }
            _ => Err(Incoming::silence(self.silence_limit).during("reading the replication stream")),
        }
    }

    /// Whether reading stops before this message.
    fn stops_before(&mut self, message: &Message, lsn: Lsn, limit: Option<&Mark>) -> bool {
        let beyond = match message {
            Message::Begin(begin) if begin.time > self.end_time && !self.progress.resumes(begin) => {
                self.ended = true;
                return true;
            }
            Message::Begin(begin) => limit.filter(|mark| self.progress.is_beyond(begin, lsn, mark)),
            Message::Logical { transactional: false, .. } => {
                limit.filter(|mark| lsn > mark.lsn && self.progress.position.is_between_transactions())
            }
            _ => None,
        };
        beyond.inspect(|mark| self.progress.pass(mark.lsn)).is_some()
    }

    async fn apply(&mut self, message: Message, lsn: Lsn, sent: i64, batch: &mut Batch) -> Result<()> {
        let offset = lsn.0;
        match message {
            Message::Begin(begin) => self.begin(&begin, lsn, batch)?,
            Message::Commit => {
                self.progress.commit(lsn)?;
                batch.events.push(Event::Commit { offset });
            }
            Message::SourceInfo { name, lsn } => {
                if let LogLocation::Postgres { replication_origin, .. } = &mut self.origin.location {
                    *replication_origin = Some((name.into(), lsn.0));
                }
                batch.events.push(Event::SourceInfo(self.origin.clone()));
            }
            Message::Relation(layout) => {
                self.relations.announce(Subject::Oid(layout.oid.unwrap_or(0)), *layout);
            }
            Message::Logical { transactional: false, prefix, content } => {
                let last_commit = self.progress.position.last_commit;
                batch.events.push(Event::SourceInfo(origin(sent, lsn, None, last_commit, self.observed.xmin)));
                self.emit_message(model::Message { prefix, content, transactional: false, offset }, batch);
                self.progress.pass(lsn);
            }
            Message::Nothing => {}
            _ if !self.progress.count_row()? => {}
            Message::Logical { transactional, prefix, content } => {
                self.emit_message(model::Message { prefix, content, transactional, offset }, batch);
            }
            Message::Truncate(subjects) => {
                for subject in &subjects {
                    let place = self.relations.find(subject)?;
                    if self.is_wanted(place, batch).await? {
                        batch.events.push(Event::Truncate {
                            table: self.relations.get(place).definition.table.clone(),
                            offset,
                        });
                    }
                }
            }
            Message::Change(change) => {
                let place = self.relations.find(&Subject::Oid(change.relation))?;
                if self.is_wanted(place, batch).await? {
                    let mut writer = self.relations.get(place).writer(&mut batch.rows);
                    let (rows, contradicted) = (change.write(&mut writer)?, writer.contradicted);
                    self.emit(place, change.operation, rows, contradicted, offset, batch).await?;
                }
            }
            Message::NamedChange(mut row) => {
                let place = self.relations.find(&Subject::Name(row.table.take().unwrap_or_default()))?;
                row.restore_specials(self.incoming.specials());
                self.relations.notice_ddl(place, self.xid).await?;
                if self.relations.is_view(place, &row, self.xid, batch).await? {
                    return Ok(());
                }
                let relation = self.relations.get(place);
                if relation.captured && row.is_blank() {
                    let table = &relation.layout.name;
                    self.database.warn_once(format!(
                        "{table} has no replica identity, so the plugin sends nothing of its updates and deletes. Give \
                         it a primary key, or REPLICA IDENTITY FULL"
                    ));
                } else if relation.captured {
                    relation.adopt(&row, self.database.settings.plugin == Plugin::Wal2json);
                    self.is_wanted(place, batch).await?;
                    let relation = self.relations.get(place);
                    let definition = &relation.definition;
                    let mut writer = relation.writer(&mut batch.rows);
                    let rows = row.write(&mut writer, &relation.layout, definition.identity_full)?;
                    let contradicted = writer.contradicted;
                    self.emit(place, row.kind(), rows, contradicted, offset, batch).await?;
                }
            }
        }
        Ok(())
    }

    fn begin(&mut self, begin: &Begin, lsn: Lsn, batch: &mut Batch) -> Result<()> {
        let resumed = self.progress.resumes(begin);
        self.progress.begin(begin)?;
        let position = &mut self.progress.position;
        self.xid = self.observed.view.widen(begin.xid);
        if !self.observed.view.sees(self.xid) {
            position.unseen.push(self.xid);
            if position.unseen.runs() > UNSEEN_RUNS || self.xid > self.observed.view.horizon + 4096 {
                self.poller.want_view();
            }
        }
        self.origin = origin(begin.time, lsn, Some(begin.xid), position.last_commit, self.observed.xmin);
        batch.events.extend([Event::SourceInfo(self.origin.clone()), Event::Begin { offset: lsn.0, resumed }]);
        Ok(())
    }

    fn emit_message(&self, message: model::Message, batch: &mut Batch) {
        if self.database.settings.messages.passes(&message.prefix) {
            batch.events.push(Event::Message(Box::new(message)));
        }
    }

    /// Whether the table is captured. If so, its definition is then that of the open transaction.
    #[inline]
    async fn is_wanted(&mut self, place: usize, batch: &mut Batch) -> Result<bool> {
        let relation = self.relations.get(place);
        let captured = relation.captured;
        if captured && relation.is_stale(self.xid) {
            Box::pin(self.relations.look_up(place, self.xid, batch)).await?;
        }
        Ok(captured)
    }

    #[inline]
    async fn emit(
        &mut self,
        place: usize,
        operation: Operation,
        (before, after): (Option<RowId>, Option<RowId>),
        contradicted: bool,
        offset: u64,
        batch: &mut Batch,
    ) -> Result<()> {
        if let Some(row) = after {
            // No message tells of a new enum label.
            let lacks_label = self.relations.get(place).lacks_label(batch.rows.row(row));
            if lacks_label {
                Box::pin(self.relations.look_up(place, self.xid, batch)).await?;
            }
            if lacks_label || contradicted {
                self.relations.admit(place, row, batch)?;
            }
        }
        let table = self.relations.get(place).definition.table.clone();
        if let Some(old) = before.filter(|_| operation == Operation::Delete) {
            self.keys.check_delete(&self.database, place, &table, batch.rows.row(old))?;
        }
        batch.events.push(Event::Change(Change { table, operation, before, after, offset, row: 0 }));
        Ok(())
    }
}

pub fn origin(time: i64, lsn: Lsn, xid: Option<u32>, last_commit: Option<Lsn>, xmin: Option<u64>) -> SourceInfo {
    let (xid, previous_commit) = (xid.map(u64::from), last_commit.map(|lsn| lsn.0));
    SourceInfo {
        time,
        offset: lsn.0,
        location: LogLocation::Postgres { xid, previous_commit, xmin, replication_origin: None },
    }
}

impl Log for WalLog {
    type Position = WalPosition;

    async fn wait(&mut self) -> Result<()> {
        if self.ended {
            return std::future::pending().await;
        }
        while self.held.is_none() && !self.incoming.has_message() {
            let deadline = *self.silent_since.get_or_insert_with(Instant::now) + self.silence_limit;
            tokio::select! {
                biased;
                filled = self.incoming.fill() => {
                    filled?;
                    self.silent_since = None;
                }
                Ok(()) = self.poller.observations.changed() => self.take_observation()?,
                // The server is asked about it in `read`, which is not cancelled.
                () = sleep_until(deadline) => break,
            }
        }
        Ok(())
    }

    async fn read(&mut self, batch: &mut Batch, limit: Option<&Mark>) -> Result<()> {
        self.check_silence().await?;
        if self.poller.observations.has_changed().unwrap_or(true) {
            self.take_observation()?;
        }
        let (mut backlog, mut largest, now) = (None, 0, jiff::Timestamp::now().as_microsecond());
        while !batch.is_full() && !self.ended {
            let position = &self.progress.position;
            if position.is_between_transactions() && limit.is_some_and(|mark| position.has_reached(mark)) {
                break;
            }
            let bytes = match self.held.take() {
                Some(held) => held,
                None => match self.incoming.take_copy_data()? {
                    Some(bytes) => bytes,
                    None => break,
                },
            };
            let again = (!self.progress.in_transaction()).then(|| bytes.clone());
            match Frame::decode(bytes)? {
                Frame::Keepalive { lsn, wants_reply } => {
                    self.progress.pass(lsn);
                    backlog = Some(Backlog::None);
                    if wants_reply {
                        self.status.reply();
                    }
                }
                Frame::Data { lsn, sent, payload } => {
                    largest = payload.len().max(largest);
                    let message = plugin::decode(self.database.settings.plugin, &self.relations.charset, payload)?;
                    if again.is_some() && self.stops_before(&message, lsn, limit) {
                        self.held = again;
                        break;
                    }
                    self.apply(message, lsn, sent, batch).await?;
                    backlog = Some(Backlog::of_stream(self.origin.time, sent, now, largest));
                }
            }
        }
        backlog.inspect(|&backlog| self.pace.set(backlog));
        let lsn = self.progress.position.lsn;
        self.status.note_read(lsn);
        if lsn >= self.gone.0 {
            self.gone.1.drain(..).for_each(|(name, oid)| self.relations.forget(&name, oid, batch));
        }
        self.relations.views.store(lsn >= self.gone.0, batch)
    }

    fn position(&self) -> WalPosition {
        self.progress.position.clone()
    }

    fn origin(&self) -> SourceInfo {
        let position = &self.progress.position;
        origin(self.origin.time, position.lsn, None, position.last_commit, self.observed.xmin)
    }

    fn expect(&mut self, mark: &Mark) {
        if !self.progress.position.has_reached(mark) {
            self.status.ask_how_far();
        }
    }

    fn end_at(&mut self, time: i64) {
        self.end_time = time;
    }

    fn has_ended(&self) -> bool {
        self.ended
    }

    fn table(&mut self, _: &TableName) -> Option<Arc<Table>> {
        None
    }

    async fn close(mut self) {
        let goodbye = async {
            self.status.close().await;
            if self.progress.in_transaction() {
                // While it sends a transaction, the server reads only when it cannot write.
                sleep(Duration::from_millis(200)).await;
            }
            // Closing with bytes unread would reset the connection, and could lose the last update.
            while self.incoming.fill().await.is_ok() {
                while let Ok(Some(_)) = self.incoming.take() {}
            }
        };
        timeout(Duration::from_secs(3), goodbye).await.ok();
    }
}
