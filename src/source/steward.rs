//! What an operator asks of a database about a connector, whether that runs or not.

use std::fmt::Display;

use crate::config::snapshot::Watermarks;
use crate::model::{Error, Position, Result, TableName};

/// One connection, which is dropped after an error or a cancelled call. Only `remove` changes anything.
pub trait Steward: Send + 'static {
    type Position: Position;

    /// Where the log ends, by a query that is cheap enough to repeat every few seconds. `position` must be older than
    /// the call; it fails with `PositionLost` if that lies beyond the end.
    fn measure(
        &mut self,
        position: Option<&Self::Position>,
    ) -> impl Future<Output = Result<Extent<Self::Position>>> + Send;

    /// What would do harm or surprise, beyond the faults that `Source::inspect` stops a run for.
    fn review(
        &mut self,
        first_run: bool,
        watermarks: Option<&Watermarks>,
    ) -> impl Future<Output = Result<Review>> + Send;

    /// Those of the tables of which the stream is set up to leave some changes out, each with the setting that does.
    fn sifted(&mut self, tables: &[TableName]) -> impl Future<Output = Result<Vec<(TableName, String)>>> + Send;

    /// What the connector has on the server.
    fn belongings(&mut self) -> impl Future<Output = Result<Belongings>> + Send;

    fn remove(&mut self, belonging: &Belonging) -> impl Future<Output = Result<()>> + Send;
}

pub struct Extent<P: Position> {
    pub end: P::Mark,
    /// From the position to the end; `None` where the two cannot be compared.
    pub lag_bytes: Option<u64>,
    /// The log that the server keeps for this connector.
    pub retained_bytes: Option<u64>,
}

impl<P: Position> Extent<P> {
    pub fn overrun(position: impl Display, end: impl Display) -> Error {
        Error::position_lost(
            format!("the position {position} is ahead of the server, whose log ends at {end}"),
            "Check that database.hostname still leads to the same server, and that it was not restored or reset",
        )
    }
}

/// Each line has the cause and the remedy.
#[derive(Debug, Default)]
pub struct Review {
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
}

impl Review {
    pub fn add(&mut self, fault: Error) {
        self.faults.push(fault.to_string());
    }
}

#[derive(Debug, Default)]
pub struct Belongings {
    /// Says who reads the log as this connector now.
    pub reader: Option<String>,
    pub removable: Vec<Belonging>,
    /// What others may depend on: why it stays, and how to remove it by hand.
    pub kept: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct Belonging {
    pub description: String,
    /// The SQL that removes it.
    pub removal: String,
}
