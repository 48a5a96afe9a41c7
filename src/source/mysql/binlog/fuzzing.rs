//! The decoder without a server: on recorded binlogs, and on arbitrary bytes.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;

use super::frames::{HEADER, kind};
use super::*;
use crate::config::mysql::MysqlSettings;
use crate::config::{Connector, Options, Selection};
use crate::fuzzing::Target;
use crate::model::{Attachments, Batch, Engine, Event, Result, Value};
use crate::source::mysql::catalog::{Catalog, ServerVersion};
use crate::source::mysql::dump::Request;
use crate::source::mysql::gtid::GtidSet;
use crate::source::mysql::position::{BinlogPosition, Mark};
use crate::source::mysql::resume::Resumption;

pub(super) const MYSQL: &[u8] = include_bytes!("recorded/mysql.binlog");
pub(super) const MARIADB: &[u8] = include_bytes!("recorded/mariadb.binlog");
pub(super) const FILE: &str = "binlog.000001";

pub(super) fn word(event: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(event[at..at + 4].try_into().unwrap())
}

/// Gives an event its true size and checksum.
pub(super) fn seal(event: &mut [u8]) {
    let size = event.len();
    event[9..13].copy_from_slice(&(size as u32).to_le_bytes());
    let checksum = crc32fast::hash(&event[..size - 4]);
    event[size - 4..].copy_from_slice(&checksum.to_le_bytes());
}

pub(super) fn made(event_kind: u8, next: u32, body: &[u8]) -> Vec<u8> {
    let mut event = [&[0, 0, 0, 0, event_kind][..], &[0; 8], &next.to_le_bytes(), &[0; 2], body, &[0; 4]].concat();
    seal(&mut event);
    event
}

/// A file's events as a dump sends them, without the rotation at its end.
pub(super) fn dumped(file: &[u8]) -> Vec<Vec<u8>> {
    let mut events = vec![made(kind::ROTATE, 0, &[&4_u64.to_le_bytes(), FILE.as_bytes()].concat())];
    let mut rest = &file[4..];
    while rest[4] != kind::ROTATE {
        let event;
        (event, rest) = rest.split_at(word(rest, 9) as usize);
        events.push(event.to_vec());
    }
    events
}

fn filled(bytes: usize) -> Batch {
    let mut batch = Batch::default();
    batch.rows.push_row([Value::Bytes(&vec![0; bytes])]);
    batch
}

/// The bytes that fill a batch, to within 16.
static CAPACITY: LazyLock<usize> =
    LazyLock::new(|| 16 * (0..1 << 17).collect::<Vec<_>>().partition_point(|step| !filled(16 * step).is_full()));

pub(super) struct Run {
    settings: MysqlSettings,
    selection: Arc<Selection>,
    pub(super) position: BinlogPosition,
    pub(super) attachments: Attachments,
    pub(super) changes: Vec<String>,
    pub(super) rows: Vec<String>,
}

impl Run {
    pub(super) fn new(mariadb: bool) -> Self {
        let (mut options, engine) = (Options::default(), Engine::Mysql);
        let selection = Arc::new(Selection::read(&mut options, engine));
        let (name, topic_prefix) = Default::default();
        let connector = Connector { name, engine, topic_prefix, ephemeral: false, selection: selection.clone() };
        let facts = format!(
            r#"{{"mariadb":{mariadb},"folds_names":false,"charset":"utf8mb4","system_offset":0,"says_utf8":false}}"#
        );
        Self {
            settings: MysqlSettings { include_query: true, ..MysqlSettings::read(&mut options, &connector) },
            selection,
            position: Mark { server: "a".into(), file: FILE.into(), offset: 4, gtids: Some(GtidSet::default()) }.into(),
            attachments: [("catalog".into(), facts.into())].into(),
            changes: Vec::new(),
            rows: Vec::new(),
        }
    }

    /// Connects at the position, and keeps what up to `batches` batches give, with `room` bytes free in each.
    pub(super) fn connect(
        &mut self,
        events: &[Vec<u8>],
        batches: usize,
        room: usize,
        limit: Option<&Mark>,
    ) -> Result<()> {
        let read_before = Some(self.position.after.offset).filter(|&offset| offset > 4).unwrap_or(0);
        let assembler = Assembler::new(&self.settings, self.selection.clone(), ServerVersion::default(), read_before);
        let catalog = Catalog::from_attachments(&self.attachments, self.selection.clone(), self.settings.publishing)?;
        let (position, request) = (self.position.clone(), Request::Without(GtidSet::default()));
        let resumption = Resumption { position, request, read_before, aligned_from: (0, 0) };
        let mut decoder = Decoder::new(assembler, catalog, resumption, &self.attachments);
        let mut events = events.iter().map(|event| Bytes::copy_from_slice(event));
        for _ in 0..batches {
            let mut batch = filled(CAPACITY.saturating_sub(room));
            decoder.decode(|| Ok(events.next()), &mut batch, limit)?;
            for event in &batch.events {
                if let Event::Change(change) = event {
                    let row = batch.rows.row(change.after.or(change.before).unwrap());
                    let id = if let Value::Int(id) = row.get(0) { id } else { 0 };
                    self.changes.push(format!("{:?}{id}", change.operation));
                    self.rows.push(format!("{row:?}"));
                }
            }
            batch.attachments.iter().for_each(|change| change.apply_to(&mut self.attachments));
            self.position = serde_json::from_str(&serde_json::to_string(&decoder.position()).unwrap()).unwrap();
        }
        Ok(())
    }

    pub(super) fn through(&mut self, events: &[Vec<u8>]) -> Result<String> {
        self.connect(events, 1, usize::MAX, None).map(|()| self.changes.join(" "))
    }
}

/// It parts the pieces of an input, so that a piece can grow and shrink.
const BREAK: &[u8] = b"<~>";

fn pieces(input: &[u8]) -> Vec<&[u8]> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    for end in memchr::memmem::find_iter(input, BREAK).chain([input.len()]) {
        pieces.push(&input[start..end]);
        start = end + BREAK.len();
    }
    pieces
}

/// With its true size and checksum, which are checked before all else.
fn sealed(event: &[u8]) -> Vec<u8> {
    let mut event = event.to_vec();
    if event.len() >= HEADER {
        seal(&mut event);
    }
    event
}

fn has_rows(event: &[u8]) -> bool {
    event[4] == kind::TABLE_MAP || rows::is_rows(event[4])
}

fn recording(mariadb: bool) -> Vec<Vec<u8>> {
    dumped(if mariadb { MARIADB } else { MYSQL })
}

fn seeds_of(chosen: fn(&[u8]) -> bool) -> Vec<Vec<u8>> {
    let seed = |mariadb| {
        let events: Vec<_> = recording(mariadb).into_iter().filter(|event| chosen(event)).collect();
        [vec![u8::from(mariadb)], events.join(BREAK)].concat()
    };
    vec![seed(false), seed(true)]
}

/// A byte that chooses between MySQL and MariaDB, and the events of a dump.
pub const BINLOG_EVENTS: Target = Target {
    accepts: |input| {
        let [server, events @ ..] = input else { return false };
        Run::new(server % 2 == 1).through(&pieces(events).into_iter().map(sealed).collect::<Vec<_>>()).is_ok()
    },
    seeds: || seeds_of(|_| true),
};

/// The same byte, and events that take the places of a recording's table maps and rows, which have the most structure.
pub const BINLOG_ROWS: Target = Target {
    accepts: |input| {
        let [server, replacements @ ..] = input else { return false };
        let mut events = recording(server % 2 == 1);
        for (event, replacement) in events.iter_mut().filter(|event| has_rows(event)).zip(pieces(replacements)) {
            *event = sealed(replacement);
        }
        Run::new(server % 2 == 1).through(&events).is_ok()
    },
    seeds: || seeds_of(has_rows),
};

/// A document, perhaps followed by a partial update of it. What is accepted must come out as JSON.
pub const JSONB: Target = Target {
    accepts: |input| {
        let mut text = String::new();
        let written = match pieces(input)[..] {
            [document, differences, ..] => json_diff::write_patched(document, differences, &mut text),
            _ => jsonb::write(input, &mut text),
        };
        if written.is_ok() {
            serde_json::from_str::<serde::de::IgnoredAny>(&text).unwrap_or_else(|error| panic!("{error}: {text}"));
        }
        written.is_ok()
    },
    seeds: || {
        // {"a":[1,"x"],"b":true}
        let object: &[u8] =
            b"\0\x02\0\x20\0\x12\0\x01\0\x13\0\x01\0\x02\x14\0\x04\x01\0ab\x02\0\x0c\0\x05\x01\0\x0c\x0a\0\x01x";
        let differences = b"\0\x06$.a[0]\x03\x05\x07\0\x01\x05$.\"c\"\x02\x04\0\x02\x09$.a[last]";
        let large_array = b"\x03\x01\0\0\0\x0d\0\0\0\x07\x70\x11\x01\0";
        let (double, decimal) = (b"\x0b\x48\xaf\xbc\x9a\xf2\xd7\x7a\x3e", b"\x0f\xf6\x04\x03\x02\x81\x32");
        let [datetime, time] = [12, 11].map(|column| [15, column, 8, 0, 0, 0, 0, 0x10, 0xba, 0xb2, 0x19]);
        let patched = [object, BREAK, differences].concat();
        [object, &patched, large_array, double, decimal, &datetime, &time, b"\x0f\xfc\x02hi"].map(<[u8]>::to_vec).into()
    },
};
