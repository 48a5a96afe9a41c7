//! What one connector is doing. Its pipeline notes facts here, a batch at a time, and everybody else only reads a
//! [`ConnectorStatus`]. A reader never waits for the database or the sink, so a stuck pipeline can still be seen to be stuck.

mod health;
mod status;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::config::http::HealthLimits;
use crate::config::secrets::Secrets;
use crate::model::{Error, Records};
pub use health::{Colour, Health};
pub use status::{ConnectorStatus, HistoryPoint, Phase, SnapshotStatus, TableRecords};

/// An hour's worth at the default interval.
const POINTS: usize = 720;

/// The kinds of a table's records.
pub const OPERATIONS: [&str; 6] = ["read", "create", "update", "delete", "tombstone", "truncate"];

/// In the order of [`OPERATIONS`].
pub type Counts = [u64; OPERATIONS.len()];

/// How far the checkpoint is from the log's end.
#[derive(Clone, Copy, Debug, Default)]
pub struct LagSample {
    /// When the server first showed an end of its log that no checkpoint has reached.
    pub behind_since: Option<Instant>,
    pub bytes: Option<u64>,
    pub retained_bytes: Option<u64>,
}

/// What snapshots have done since the last note.
#[derive(Clone, Copy, Debug, Default)]
pub struct SnapshotWork {
    pub rows: u64,
    pub ranges_done: u64,
    pub ranges_failed: u64,
}

/// What snapshots still owe.
#[derive(Clone, Debug, Default)]
pub struct SnapshotBacklog {
    pub tables: u64,
    pub ranges: u64,
    pub reading: Vec<String>,
    pub paused: bool,
}

#[derive(Clone, Debug)]
pub struct Monitor(Arc<Mutex<Observations>>);

#[derive(Debug)]
struct Observations {
    connector: String,
    limits: HealthLimits,
    phase: Phase,
    phase_began: Instant,
    position: Option<String>,
    /// When a checkpoint was last stored, or the run began.
    moved_at: Instant,
    /// When the last transaction that was read had committed, by the server's clock.
    last_commit: Option<Timestamp>,
    distance: Option<LagSample>,
    /// Why the server's position cannot be read, and since when.
    unreadable: Option<(Error, Instant)>,
    retrying: Option<Error>,
    retries: u64,
    failure: Option<Error>,
    /// What is wrong with some table, while the others stream.
    alarm: Option<String>,
    tables: BTreeMap<Arc<str>, Counts>,
    records: u64,
    unfit_values: u64,
    /// The running snapshot with its start, or the last one.
    snapshot: Option<(SnapshotStatus, Instant)>,
    history: VecDeque<HistoryPoint>,
    secrets: Secrets,
    /// Those written to since they were last taken, if anybody takes them.
    topics: Option<BTreeSet<Arc<str>>>,
}

impl Monitor {
    pub fn new(connector: &str, limits: HealthLimits) -> Self {
        let now = Instant::now();
        Self(Arc::new(Mutex::new(Observations {
            connector: connector.into(),
            limits,
            phase: Phase::Starting,
            phase_began: now,
            position: None,
            moved_at: now,
            last_commit: None,
            distance: None,
            unreadable: None,
            retrying: None,
            retries: 0,
            failure: None,
            alarm: None,
            tables: BTreeMap::new(),
            records: 0,
            unfit_values: 0,
            snapshot: None,
            history: VecDeque::new(),
            secrets: Secrets::default(),
            topics: None,
        })))
    }

    /// A worker's monitor keeps these out of its messages, and notes the topics that are written to.
    pub fn for_worker(connector: &str, limits: HealthLimits, secrets: Secrets) -> Self {
        let monitor = Self::new(connector, limits);
        let mut observed = monitor.observed();
        (observed.secrets, observed.topics) = (secrets, Some(BTreeSet::new()));
        drop(observed);
        monitor
    }

    /// No panic can leave the facts half changed in a way that matters.
    fn observed(&self) -> MutexGuard<'_, Observations> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The pipeline is at work in this phase, and so is not retrying.
    pub fn enter(&self, phase: Phase) {
        let mut observed = self.observed();
        (observed.phase, observed.phase_began, observed.retrying) = (phase, Instant::now(), None);
    }

    pub fn retry(&self, fault: &Error) {
        let mut observed = self.observed();
        observed.retries += 1;
        (observed.phase, observed.retrying) = (Phase::Starting, Some(fault.clone()));
    }

    pub fn fail(&self, fault: &Error) {
        self.observed().failure = Some(fault.clone());
    }

    pub fn alarm(&self, reason: Option<String>) {
        self.observed().alarm = reason;
    }

    pub fn set_position(&self, position: Option<String>) {
        self.observed().position = position;
    }

    /// A checkpoint has been stored.
    pub fn checkpoint_stored(&self) {
        self.observed().moved_at = Instant::now();
    }

    /// Adds a batch's records by table. `last_commit` is in microseconds since 1970, and 0 if unknown.
    pub fn count(&self, tables: impl Iterator<Item = (Arc<str>, Counts)>, unfit_values: u64, last_commit: i64) {
        let mut observed = self.observed();
        for (table, counts) in tables {
            observed.records += counts.iter().sum::<u64>();
            observed.tables.entry(table).or_default().iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        }
        observed.unfit_values += unfit_values;
        if last_commit > 0 {
            observed.last_commit = Timestamp::from_microsecond(last_commit).ok();
        }
    }

    pub fn note_topics(&self, records: &Records) {
        if let Some(topics) = &mut self.observed().topics {
            for topic in records.topics() {
                if !topics.contains(topic) {
                    topics.insert(topic.clone());
                }
            }
        }
    }

    pub fn take_topics(&self) -> BTreeSet<Arc<str>> {
        self.observed().topics.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// `estimate` gives the rows that are owed, and is called only when a snapshot begins.
    pub fn snapshot(&self, work: SnapshotWork, backlog: SnapshotBacklog, estimate: impl FnOnce() -> u64) {
        let mut observed = self.observed();
        if backlog.tables > 0 && !observed.snapshot.as_ref().is_some_and(|(snapshot, _)| snapshot.running) {
            observed.snapshot = Some((SnapshotStatus::new(backlog.clone(), estimate()), Instant::now()));
        }
        if let Some((snapshot, began)) = observed.snapshot.as_mut().filter(|(snapshot, _)| snapshot.running) {
            snapshot.advance(work, backlog);
            snapshot.seconds = began.elapsed().as_secs_f64();
        }
    }

    pub fn lag_measured(&self, distance: LagSample) {
        let mut observed = self.observed();
        (observed.distance, observed.unreadable) = (Some(distance), None);
    }

    /// A checkpoint has reached some of the ends that were measured.
    pub fn lag_reduced(&self, behind_since: Option<Instant>) {
        if let Some(distance) = &mut self.observed().distance {
            distance.behind_since = behind_since;
            distance.bytes = distance.bytes.map(|bytes| if behind_since.is_some() { bytes } else { 0 });
        }
    }

    pub fn lag_unreadable(&self, fault: Error) {
        let mut observed = self.observed();
        let since = observed.unreadable.take().map_or_else(Instant::now, |(_, since)| since);
        observed.unreadable = Some((fault, since));
    }

    /// Adds the present to the history.
    pub fn sample_history(&self) {
        let mut observed = self.observed();
        let lag_seconds = observed.lag(Instant::now()).map(|lag| lag.as_secs_f64());
        let point = HistoryPoint { time_ms: Timestamp::now().as_millisecond(), records: observed.records, lag_seconds };
        if observed.history.len() == POINTS {
            observed.history.pop_front();
        }
        observed.history.push_back(point);
    }

    pub fn connector(&self) -> String {
        self.observed().connector.clone()
    }

    pub fn health(&self) -> Health {
        self.observed().health(Instant::now())
    }

    pub fn status(&self) -> ConnectorStatus {
        let (observed, now) = (self.observed(), Instant::now());
        let distance = observed.distance.filter(|_| observed.unreadable.is_none()).unwrap_or_default();
        let tables =
            observed.tables.iter().map(|(table, records)| TableRecords { table: table.clone(), records: *records });
        ConnectorStatus {
            connector: observed.connector.clone(),
            health: observed.health(now),
            phase: observed.phase(),
            position: observed.position.clone(),
            lag_seconds: observed.lag(now).map(|lag| lag.as_secs_f64()),
            lag_bytes: distance.bytes,
            retained_bytes: distance.retained_bytes,
            retries: observed.retries,
            unfit_values: observed.unfit_values,
            tables: tables.collect(),
            snapshot: observed.snapshot.clone().map(|(snapshot, began)| match snapshot.running {
                true => SnapshotStatus { seconds: (now - began).as_secs_f64(), ..snapshot },
                false => snapshot,
            }),
            history: observed.history.iter().copied().collect(),
        }
    }
}

impl Observations {
    /// A stream is catching up until it has delivered what the log held when it began.
    fn phase(&self) -> Phase {
        let has_backlog = |distance: LagSample| distance.behind_since.is_some_and(|since| since <= self.phase_began);
        match self.phase {
            Phase::Streaming if self.distance.is_none_or(has_backlog) => Phase::CatchUp,
            phase => phase,
        }
    }

    /// How long the oldest change that is not delivered has waited, at least.
    ///
    /// Our own clock tells that for all that was logged while we watched. Only a backlog's age needs the server's.
    fn lag(&self, now: Instant) -> Option<Duration> {
        let Some(since) = self.distance?.behind_since else {
            return self.unreadable.is_none().then_some(Duration::ZERO);
        };
        let commit = self.last_commit.filter(|_| self.phase() == Phase::CatchUp);
        let age = commit.and_then(|commit| Timestamp::now().duration_since(commit).try_into().ok());
        Some((now - since).max(age.unwrap_or_default()))
    }
}
