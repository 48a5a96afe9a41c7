//! Commands and their answers, one at a time.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures_util::FutureExt;

use super::cursor::{Cursor, Decoded, Malformed};
use super::fault::{Refusal, unreachable};
use super::rows::{BinaryRow, Column, Row};
use super::wire::Wire;
use crate::model::{Error, Result};

const COM_QUIT: u8 = 0x01;
const COM_QUERY: u8 = 0x03;
const COM_STMT_PREPARE: u8 = 0x16;
const COM_STMT_EXECUTE: u8 = 0x17;
const COM_STMT_CLOSE: u8 = 0x19;

const MORE_RESULTS: u16 = 8;

/// What a server that could be reached has said.
pub type Answer<T> = std::result::Result<T, Refusal>;

/// Once a command is given up before the end of its answer, every later one fails with a transient error.
pub struct Conn {
    wire: Wire,
    awaited: Awaited,
    /// The statement that is closed before the next command.
    prepared: Option<u32>,
}

/// What comes next of the answer to the last command.
#[derive(Clone, Copy, PartialEq)]
enum Awaited {
    Nothing,
    Result,
    Row,
}

impl Conn {
    pub(super) fn new(wire: Wire) -> Self {
        Self { wire, awaited: Awaited::Nothing, prepared: None }
    }

    /// Runs statements that are separated by semicolons, and drops their rows.
    pub async fn execute(&mut self, sql: &str) -> Result<()> {
        self.command(&[&[COM_QUERY], sql.as_bytes()]).await
    }

    /// Runs a command whose answer only matters if it is an error.
    pub async fn command(&mut self, parts: &[&[u8]]) -> Result<()> {
        self.send(parts).await?;
        Ok(self.pass_rest().await??)
    }

    /// The rows of the first result.
    pub async fn ask(&mut self, sql: &str) -> Result<Answer<Vec<Row>>> {
        Ok(self.first_result(sql).await?.map(|(_, rows)| rows))
    }

    /// The rows of the first result, by their columns' names in small letters.
    pub async fn records(&mut self, sql: &str) -> Result<Answer<Vec<BTreeMap<String, String>>>> {
        Ok(self.first_result(sql).await?.map(|(columns, rows)| {
            let names = || columns.iter().map(|column| column.name.to_lowercase()).enumerate();
            rows.iter().map(|row| names().map(|(column, name)| (name, row.text(column))).collect()).collect()
        }))
    }

    async fn first_result(&mut self, sql: &str) -> Result<Answer<(Vec<Column>, Vec<Row>)>> {
        self.send(&[&[COM_QUERY], sql.as_bytes()]).await?;
        match self.whole_result().await? {
            Ok(result) => Ok(self.pass_rest().await?.map(|()| result)),
            refused => Ok(refused),
        }
    }

    /// The rows of each statement, in as few requests as their refusals allow.
    pub async fn ask_each(&mut self, statements: &[String]) -> Result<Vec<Answer<Vec<Row>>>> {
        let mut answers = Vec::new();
        while answers.len() < statements.len() {
            // A refusal ends its request, so the statements after it are sent again.
            if answers.last().is_none_or(Answer::is_err) {
                self.send(&[&[COM_QUERY], statements[answers.len()..].join(";").as_bytes()]).await?;
            }
            answers.push(self.whole_result().await?.map(|(_, rows)| rows));
        }
        Ok(answers)
    }

    async fn whole_result(&mut self) -> Result<Answer<(Vec<Column>, Vec<Row>)>> {
        let columns = match self.next_result().await? {
            Ok(columns) => columns,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let mut rows = Vec::new();
        loop {
            match self.next_row().await? {
                Ok(Some(message)) => rows.push(Row::read(&message)?),
                Ok(None) => return Ok(Ok((columns, rows))),
                Err(refusal) => return Ok(Err(refusal)),
            }
        }
    }

    pub async fn rows(&mut self, sql: &str) -> Result<Vec<Row>> {
        Ok(self.ask(sql).await??)
    }

    /// The first column of the first row; empty for NULL or no row.
    pub async fn value(&mut self, sql: &str) -> Result<String> {
        Ok(self.rows(sql).await?.first().map(|row| row.text(0)).unwrap_or_default())
    }

    /// Has the server check one statement's syntax and privileges, and run nothing. Gives its id and its number of
    /// parameters.
    pub async fn prepare(&mut self, sql: &str) -> Result<Answer<(u32, u16)>> {
        self.send(&[&[COM_STMT_PREPARE], sql.as_bytes()]).await?;
        let message = match self.receive().await? {
            Ok(message) => message,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let mut input = Cursor(&message);
        let (0, id, columns, parameters) = (input.u8()?, input.u32()?, input.u16()?, input.u16()?) else {
            return Err(Malformed("the server's answer to a prepared statement").into());
        };
        self.prepared = Some(id);
        for count in [parameters, columns].into_iter().filter(|count| *count > 0) {
            self.columns(count.into()).await?;
        }
        self.awaited = Awaited::Nothing;
        Ok(Ok((id, parameters)))
    }

    /// Runs one statement over the binary protocol.
    pub async fn select(&mut self, sql: &str) -> Result<Selected<'_>> {
        let (id, 0) = self.prepare(sql).await?? else {
            return Err(Error::fatal("the query has a `?`, which stands for a parameter", "Write the value instead"));
        };
        let (no_cursor, once) = ([0], 1_u32.to_le_bytes());
        self.transmit(&[&[COM_STMT_EXECUTE], &id.to_le_bytes(), &no_cursor, &once]).await?;
        let columns = self.next_result().await??;
        Ok(Selected { row: BinaryRow::new(&columns), columns, conn: self })
    }

    /// Starts a command. The binlog, an answer that never ends, is then read from [`Self::wire`].
    pub async fn send(&mut self, parts: &[&[u8]]) -> Result<()> {
        if std::mem::replace(&mut self.awaited, Awaited::Result) != Awaited::Nothing {
            return Err(unreachable("the connection's last query was given up"));
        }
        if let Some(id) = self.prepared.take() {
            self.transmit(&[&[COM_STMT_CLOSE], &id.to_le_bytes()]).await?;
        }
        self.transmit(parts).await
    }

    pub fn wire(&mut self) -> &mut Wire {
        &mut self.wire
    }

    async fn transmit(&mut self, parts: &[&[u8]]) -> Result<()> {
        (self.awaited, self.wire.sequence) = (Awaited::Result, 0);
        self.wire.send(&parts.concat()).await
    }

    /// An error ends the whole answer.
    #[inline]
    async fn receive(&mut self) -> Result<Answer<Bytes>> {
        let message = self.wire.message().await?;
        let Some(refusal) = Refusal::read(&message) else { return Ok(Ok(message)) };
        self.awaited = Awaited::Nothing;
        Ok(Err(refusal))
    }

    /// The columns of the next result; none if it has no rows.
    async fn next_result(&mut self) -> Result<Answer<Vec<Column>>> {
        let message = match self.receive().await? {
            Ok(message) => message,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let mut input = Cursor(&message);
        let count = input.packed()?;
        if count == 0 {
            let (_changed_rows, _generated_key) = (input.packed()?, input.packed()?);
            self.end_result(input)?;
            return Ok(Ok(Vec::new()));
        }
        self.awaited = Awaited::Row;
        self.columns(count).await.map(Ok)
    }

    async fn columns(&mut self, count: u64) -> Result<Vec<Column>> {
        let mut columns = Vec::new();
        for _ in 0..count {
            columns.push(Column::read(&self.receive().await??)?);
        }
        match end_of_list(&self.receive().await??) {
            Some(_) => Ok(columns),
            None => Err(Malformed("the end of a result's columns").into()),
        }
    }

    #[inline]
    async fn next_row(&mut self) -> Result<Answer<Option<Bytes>>> {
        if self.awaited != Awaited::Row {
            return Ok(Ok(None));
        }
        let message = self.receive().await?;
        if let Some(status) = message.as_deref().ok().and_then(end_of_list) {
            self.end_result(status)?;
            return Ok(Ok(None));
        }
        Ok(message.map(Some))
    }

    fn end_result(&mut self, mut status: Cursor) -> Decoded<()> {
        self.awaited = if status.u16()? & MORE_RESULTS == 0 { Awaited::Nothing } else { Awaited::Result };
        Ok(())
    }

    async fn pass_rest(&mut self) -> Result<Answer<()>> {
        loop {
            let refusal = match self.awaited {
                Awaited::Nothing => return Ok(Ok(())),
                Awaited::Result => self.next_result().await?.err(),
                Awaited::Row => self.next_row().await?.err(),
            };
            if let Some(refusal) = refusal {
                return Ok(Err(refusal));
            }
        }
    }
}

/// The server's status, if the message ends a list. A row that starts with the same byte has 16 MiB.
#[inline]
fn end_of_list(message: &[u8]) -> Option<Cursor<'_>> {
    let [0xfe, _warnings, _, status @ ..] = message else { return None };
    (message.len() < 9).then_some(Cursor(status))
}

/// Without a goodbye the server counts, and may log, an aborted connection.
impl Drop for Conn {
    fn drop(&mut self) {
        if self.awaited == Awaited::Nothing {
            tokio::task::unconstrained(self.transmit(&[&[COM_QUIT]])).now_or_never();
        }
    }
}

/// A result whose rows are read as they come. The connection is free again after [`Self::finish`].
pub struct Selected<'a> {
    pub columns: Vec<Column>,
    conn: &'a mut Conn,
    row: BinaryRow,
}

impl Selected<'_> {
    #[inline]
    pub async fn next(&mut self) -> Result<Option<&BinaryRow>> {
        // The buffer is only used again while no row holds on to it.
        self.row.clear();
        let Some(message) = self.conn.next_row().await?? else { return Ok(None) };
        self.row.read(message)?;
        Ok(Some(&self.row))
    }

    /// Passes over the rows that are left.
    pub async fn finish(self) -> Result<()> {
        drop(self.row);
        Ok(self.conn.pass_rest().await??)
    }
}
