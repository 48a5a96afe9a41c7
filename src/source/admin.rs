//! The admin connection: a connector's prerequisites, lag and server-side objects, whether or not it runs.

use std::fmt::Display;

use crate::config::snapshot::Watermarks;
use crate::model::{Error, Position, Result, TableName};

/// One connection, which is dropped after an error or a cancelled call. Only `remove` changes anything.
pub trait SourceAdmin: Send + 'static {
    type Position: Position;

    /// Measures the lag, by a query that is cheap enough to repeat every few seconds. `position` must be older than
    /// the call; it fails with `PositionLost` if that lies beyond the end.
    fn measure(
        &mut self,
        position: Option<&Self::Position>,
    ) -> impl Future<Output = Result<LogLag<Self::Position>>> + Send;

    /// Checks the prerequisites that a run checks only once, at its start. `Source::inspect` has those that it checks at
    /// each connection.
    fn review(&mut self, first_run: bool) -> impl Future<Output = Result<Review>> + Send;

    /// Warnings that take too long to find for a run to wait for them, so only `check` asks.
    fn advise(&mut self) -> impl Future<Output = Result<Vec<String>>> + Send {
        std::future::ready(Ok(Vec::new()))
    }

    /// Each partitioned table that is published under its root's name, with the names of its partitions.
    fn partitions(&mut self) -> impl Future<Output = Result<Vec<(TableName, Vec<TableName>)>>> + Send {
        std::future::ready(Ok(Vec::new()))
    }

    /// Whether we may write watermarks. The table's absence and its columns are checked for both databases at once.
    fn review_watermarks(&mut self, watermarks: &Watermarks) -> impl Future<Output = Result<Review>> + Send;

    /// Those of `tables` whose changes the server filters or withholds in part, each with the setting that causes it.
    fn partly_streamed(
        &mut self,
        tables: &[TableName],
    ) -> impl Future<Output = Result<Vec<(TableName, String)>>> + Send;

    /// The connector's slot and publication, and who reads the log in its name.
    fn server_objects(&mut self) -> impl Future<Output = Result<ServerObjects>> + Send;

    fn remove(&mut self, object: &ServerObject) -> impl Future<Output = Result<()>> + Send;
}

/// How far a position is behind the end of the log.
pub struct LogLag<P: Position> {
    pub end: P::Mark,
    /// From the position to the end; `None` where the two cannot be compared.
    pub lag_bytes: Option<u64>,
    /// The log that the server keeps for this connector.
    pub retained_bytes: Option<u64>,
}

impl<P: Position> LogLag<P> {
    pub fn beyond_end(position: impl Display, end: impl Display) -> Error {
        Error::position_lost(
            format!("the position {position} is ahead of the server, whose log ends at {end}"),
            "Check that database.hostname still leads to the same server, and that it was not restored or reset",
        )
    }
}

/// The findings of the prerequisite checks. Each line has the cause and the remedy.
#[derive(Debug, Default)]
pub struct Review {
    /// What keeps a run from starting.
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
    /// The defaults that differ from Debezium's and touch this database, each with the line that keeps Debezium's.
    pub defaults: Vec<String>,
    /// What `check` reports as a fault but a run does not stop for: a sink that does not answer, or a newly captured
    /// table that cannot be streamed yet.
    pub blockers: Vec<String>,
    /// The log no longer goes on from the stored position.
    pub lost: Option<Error>,
    /// The first of the faults that is transient.
    pub transient: Option<Error>,
}

impl Review {
    pub fn add(&mut self, fault: Error) {
        self.faults.push(fault.to_string());
        if fault.is_transient() {
            self.transient.get_or_insert(fault);
        }
    }

    pub fn extend(&mut self, other: Self) {
        self.faults.extend(other.faults);
        self.warnings.extend(other.warnings);
        self.defaults.extend(other.defaults);
        self.blockers.extend(other.blockers);
        self.lost = self.lost.take().or(other.lost);
        self.transient = self.transient.take().or(other.transient);
    }

    /// Fails with all the faults at once.
    pub fn ensure_ready(&self, connector: &str) -> Result<()> {
        let list: String = self.faults.iter().map(|fault| format!("\n- {fault}")).collect();
        if list.is_empty() {
            return Ok(());
        }
        Err(Error::fatal(format!("{connector} is not ready"), format!("Fix this:{list}")))
    }
}

/// What a connector has on the server, for `status` and `drop`.
#[derive(Debug, Default)]
pub struct ServerObjects {
    /// Describes the session that reads the log as this connector now.
    pub reader: Option<String>,
    pub removable: Vec<ServerObject>,
    /// The removable slot's name, if it may have been read: only a stored checkpoint can then show whose it is.
    pub read_slot: Option<String>,
    /// Objects that others may depend on, each with why it stays and how to remove it by hand.
    pub kept: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct ServerObject {
    pub description: String,
    /// The SQL that removes it.
    pub removal: String,
}
