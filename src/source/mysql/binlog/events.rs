//! The bodies of the events that begin and end transactions, and of statements.

use std::borrow::Cow;

use uuid::Uuid;

use super::compression::inflate_event;
use super::frames::{Frame, kind};
use super::spool::SpooledEvent;
use crate::client::mysql::cursor::{Cursor, Decoded, Malformed, utf8};
use crate::model::Result;
use crate::source::mysql::catalog::{Query, ServerVersion};
use crate::source::mysql::gtid::{Gtid, MAX_NUMBER, Series, parse_tag};

/// The GTID event that opens a transaction.
#[derive(Debug, Default)]
pub struct GtidEvent {
    pub gtid: Option<Gtid>,
    /// When it was committed on this server, and on the one where it began, in microseconds; from MySQL 8 on.
    pub commit_times: Option<(i64, i64)>,
    /// MariaDB's GTID event stands for `BEGIN` too.
    pub begins: bool,
    /// MariaDB says that it has written non-transactional tables.
    pub non_transactional: bool,
    /// The start or the rollback of MariaDB's two-phase ALTER, which repeat the statement of its commit.
    pub without_effect: bool,
}

impl GtidEvent {
    pub fn read(frame: &Frame<'_>) -> Decoded<Self> {
        match frame.header.kind {
            kind::MARIADB_GTID => Self::mariadb(Cursor(frame.body), frame.header.server_id),
            kind::TAGGED_GTID => Self::tagged(Cursor(frame.body)),
            other => Self::plain(Cursor(frame.body), other == kind::GTID),
        }
    }

    fn plain(mut input: Cursor<'_>, named: bool) -> Decoded<Self> {
        const ORIGINAL_FOLLOWS: u64 = 1 << 55;
        let _flags = input.u8()?;
        let uuid = Uuid::from_bytes(input.array()?);
        let number = input.u64()?;
        let gtid = named.then(|| mysql_gtid(Series { uuid, tag: None }, number)).transpose()?;
        let commit_times = match input.take(17).and_then(|_logical_clock| input.uint(7)) {
            Ok(here) if here & ORIGINAL_FOLLOWS != 0 => Some(((here ^ ORIGINAL_FOLLOWS) as i64, input.uint(7)? as i64)),
            Ok(here) => Some((here as i64, here as i64)),
            Err(_) => None,
        };
        Ok(Self { gtid, commit_times, ..Self::default() })
    }

    /// Numbered fields in order, of which those with their default value may be left out.
    fn tagged(mut input: Cursor<'_>) -> Decoded<Self> {
        let _version = varint(&mut input)?;
        let _size = varint(&mut input)?;
        let _last_required = varint(&mut input)?;
        let mut uuid = [0; 16];
        let mut number = 0;
        let mut tag = None;
        let mut here = 0;
        let mut original = None;
        while !input.is_empty() {
            match varint(&mut input)? {
                0 | 4 | 5 => drop(varint(&mut input)?),
                1 => uuid.iter_mut().try_for_each(|byte| varint(&mut input).map(|value| *byte = value as u8))?,
                2 => number = varint(&mut input)? >> 1,
                3 => {
                    let length = varint(&mut input)?;
                    let text = utf8(input.take(length as usize)?)?;
                    tag = (!text.is_empty()).then(|| parse_tag(text).ok_or(Malformed("a GTID's tag"))).transpose()?;
                }
                6 => here = varint(&mut input)? as i64,
                7 => original = Some(varint(&mut input)? as i64),
                _ => break,
            }
        }
        let gtid = Some(mysql_gtid(Series { uuid: Uuid::from_bytes(uuid), tag }, number)?);
        Ok(Self { gtid, commit_times: Some((here, original.unwrap_or(here))), ..Self::default() })
    }

    fn mariadb(mut input: Cursor<'_>, server: u32) -> Decoded<Self> {
        const STANDALONE: u8 = 1;
        const HAS_COMMIT_ID: u8 = 2;
        const TRANSACTIONAL: u8 = 4;
        const PREPARED_XA: u8 = 64;
        const COMPLETED_XA: u8 = 128;
        const START_OR_ROLLBACK_ALTER: u8 = 2 | 8;
        let sequence = input.u64()?;
        let domain = input.u32()?;
        let flags = input.u8()?;
        input.take(if flags & HAS_COMMIT_ID != 0 { 8 } else { 0 })?;
        let more_flags = if flags & (PREPARED_XA | COMPLETED_XA) == 0 { input.u8().unwrap_or(0) } else { 0 };
        Ok(Self {
            gtid: Some(Gtid::Mariadb { domain, server, sequence }),
            commit_times: None,
            begins: flags & (STANDALONE | COMPLETED_XA) == 0,
            non_transactional: flags & TRANSACTIONAL == 0,
            without_effect: more_flags & START_OR_ROLLBACK_ALTER != 0,
        })
    }
}

fn mysql_gtid(series: Series, number: u64) -> Decoded<Gtid> {
    (1..=MAX_NUMBER).contains(&number).then_some(Gtid::Mysql { series, number }).ok_or(Malformed("a GTID's number"))
}

/// An integer whose first byte has a low one bit for each byte that follows.
fn varint(input: &mut Cursor<'_>) -> Decoded<u64> {
    let first = input.u8()?;
    match first.trailing_ones() {
        8 => input.u64(),
        more => Ok(input.uint(more as usize)? << (7 - more) | u64::from(first) >> (more + 1)),
    }
}

/// The name of a prepared transaction, spelled as in its `XA COMMIT` but in small letters; `None` if it commits at once.
pub fn prepared_xid(body: &[u8]) -> Decoded<Option<String>> {
    let mut input = Cursor(body);
    let one_phase = input.u8()?;
    let format = input.u32()?;
    let global = input.u32()?;
    let branch = input.u32()?;
    let global = input.take(global as usize)?;
    let branch = input.take(branch as usize)?;
    Ok((one_phase == 0).then(|| format!("x'{}',x'{}',{format}", hex::encode(global), hex::encode(branch))))
}

/// The statements that control a transaction. The server writes them itself, so their spelling is fixed.
#[derive(Debug, PartialEq)]
pub enum TransactionControl {
    Begin,
    Commit,
    Rollback,
    Savepoint(String),
    RollbackTo(String),
    XaStart,
    XaEnd,
    XaCommit(String),
    XaRollback(String),
}

pub struct QueryEvent<'a> {
    pub thread: u32,
    pub sql: Cow<'a, [u8]>,
    database: &'a [u8],
    session: &'a [u8],
}

impl<'a> QueryEvent<'a> {
    #[inline]
    pub fn read(event_kind: u8, body: &'a [u8]) -> Decoded<Self> {
        let mut input = Cursor(body);
        let thread = input.u32()?;
        let _duration = input.u32()?;
        let database_length = input.u8()?;
        let _error = input.u16()?;
        let session_length = input.u16()?;
        input.take(if event_kind == kind::EXECUTE_LOAD_QUERY { 13 } else { 0 })?;
        let session = input.take(session_length.into())?;
        let database = input.take(database_length.into())?;
        input.u8()?;
        let sql = if event_kind == kind::COMPRESSED_QUERY { inflate_event(input.0)?.into() } else { input.0.into() };
        Ok(Self { thread, sql, database, session })
    }

    #[inline]
    pub fn control(&self) -> Option<TransactionControl> {
        let after =
            |start: &[u8]| self.sql.strip_prefix(start).map(|rest| String::from_utf8_lossy(rest).to_lowercase());
        Some(match &*self.sql {
            b"BEGIN" => TransactionControl::Begin,
            b"COMMIT" => TransactionControl::Commit,
            b"ROLLBACK" => TransactionControl::Rollback,
            sql if sql.starts_with(b"XA START ") => TransactionControl::XaStart,
            sql if sql.starts_with(b"XA END ") => TransactionControl::XaEnd,
            _ => {
                return (after(b"SAVEPOINT ").map(unquoted).map(TransactionControl::Savepoint))
                    .or_else(|| after(b"ROLLBACK TO ").map(unquoted).map(TransactionControl::RollbackTo))
                    .or_else(|| after(b"XA COMMIT ").map(TransactionControl::XaCommit))
                    .or_else(|| after(b"XA ROLLBACK ").map(TransactionControl::XaRollback));
            }
        })
    }

    /// Whether it may be a `CREATE TABLE ... SELECT`, whose functions can write.
    pub fn has_select(&self) -> bool {
        self.sql.windows(6).any(|word| word.eq_ignore_ascii_case(b"SELECT"))
    }

    /// After a restart, MySQL 5.7 logs that a MEMORY table is empty with a `DELETE` where later versions have a
    /// `TRUNCATE`. That of a session would list its databases.
    pub fn spell_emptying_as_truncate(&mut self, server: ServerVersion) -> Decoded<()> {
        if let Some(table) = self.sql.strip_prefix(b"DELETE FROM `")
            && (table.ends_with(b"`") || table.ends_with(b"in-memory table */"))
            && !server.mariadb
            && server.number < 8_00_00
            && self.read_session(server)?.1 == AccessedDatabases::Unsaid
        {
            self.sql = [b"TRUNCATE TABLE `", table].concat().into();
        }
        Ok(())
    }

    /// All databases whose tables it has opened, through triggers and routines too, if the server says so.
    pub fn databases(&self, server: ServerVersion) -> Decoded<Option<Vec<&str>>> {
        Ok(match self.read_session(server)?.1 {
            AccessedDatabases::Databases(databases) => Some(databases),
            AccessedDatabases::Unsaid | AccessedDatabases::TooMany => None,
        })
    }

    /// The statement with those of its session's settings that bear on DDL.
    pub fn query(&self, server: ServerVersion) -> Decoded<Query<'_>> {
        self.read_session(server).map(|(query, _)| query)
    }

    fn read_session(&self, server: ServerVersion) -> Decoded<(Query<'_>, AccessedDatabases<'_>)> {
        const MARIADB_EXPLICIT_DEFAULTS: u32 = 1 << 24;
        let mut accessed = AccessedDatabases::Unsaid;
        let mut query = Query::new(&self.sql, utf8(self.database)?, server);
        let mut input = Cursor(self.session);
        while let Ok(code) = input.u8() {
            match code {
                0 if server.mariadb && server.number >= 10_10_00 => {
                    query.explicit_defaults_for_timestamp = Some(input.u32()? & MARIADB_EXPLICIT_DEFAULTS != 0);
                }
                1 => query.sql_mode = input.u64()?,
                4 => {
                    let client = input.u16()?;
                    let _connection = input.u16()?;
                    let server = input.u16()?;
                    query.client_collation = Some(client);
                    query.server_collation = Some(server);
                }
                5 => query.time_zone = Some(utf8(input.prefixed(1)?)?),
                16 => query.explicit_defaults_for_timestamp = Some(input.u8()? != 0),
                // The id of atomic DDL, which a statement without an effect lacks.
                17 => query.took_effect = input.take(8).is_ok(),
                0 | 3 | 10 => drop(input.take(4)?),
                6 => drop(input.prefixed(1)?),
                7 | 8 => drop(input.take(2)?),
                9 => drop(input.take(8)?),
                11 => drop((input.prefixed(1)?, input.prefixed(1)?)),
                12 => {
                    accessed = match input.u8()? {
                        254 => AccessedDatabases::TooMany,
                        count => AccessedDatabases::Databases(
                            (0..count).map(|_| utf8(input.terminated())).collect::<Decoded<_>>()?,
                        ),
                    };
                }
                13 => drop(input.take(3)?),
                // A code does not tell its length, but new ones are written after the old.
                _ => break,
            }
        }
        Ok((query, accessed))
    }
}

/// What a statement's event says of the databases that it has used.
#[derive(PartialEq)]
enum AccessedDatabases<'a> {
    Unsaid,
    TooMany,
    Databases(Vec<&'a str>),
}

/// A statement's event that outlives its spool.
pub struct LoggedStatement {
    kind: u8,
    body: Vec<u8>,
    server: ServerVersion,
}

impl LoggedStatement {
    pub fn of(entry: SpooledEvent<'_>, server: ServerVersion) -> Option<Self> {
        let is_statement = matches!(entry.kind, kind::QUERY | kind::COMPRESSED_QUERY);
        is_statement.then(|| Self { kind: entry.kind, body: entry.body.to_vec(), server })
    }

    pub fn visit<T>(&self, visit: impl FnOnce(&Query) -> Result<T>) -> Result<T> {
        visit(&QueryEvent::read(self.kind, &self.body)?.query(self.server)?)
    }

    pub fn may_be_ddl(&self) -> bool {
        let writes = [b"INSERT", b"UPDATE", b"DELETE", b"REPLAC"];
        let starts_a_write = |start: &[u8]| writes.iter().any(|word| start.eq_ignore_ascii_case(*word));
        !QueryEvent::read(self.kind, &self.body).is_ok_and(|it| it.sql.get(..6).is_some_and(starts_a_write))
    }
}

fn unquoted(name: String) -> String {
    let inside = |quote: &str| Some(name.strip_prefix(quote)?.strip_suffix(quote)?.replace(&quote.repeat(2), quote));
    inside("`").or_else(|| inside("\"")).unwrap_or(name)
}
