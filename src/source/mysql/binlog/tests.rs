//! The decoder on recorded binlogs, and on variants of them that no server can be made to write.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;

use super::frames::{HEADER, kind};
use super::*;
use crate::config::mysql::MysqlSettings;
use crate::config::{Connector, Options, Selection};
use crate::model::{Attachments, Batch, Engine, ErrorKind, Event, Position, Result, Value};
use crate::source::mysql::catalog::{Catalog, ServerVersion};
use crate::source::mysql::dump::Request;
use crate::source::mysql::gtid::GtidSet;
use crate::source::mysql::position::{BinlogPosition, Mark};
use crate::source::mysql::resume::Resumption;

const MYSQL: &[u8] = include_bytes!("recorded/mysql.binlog");
const MARIADB: &[u8] = include_bytes!("recorded/mariadb.binlog");
const FILE: &str = "binlog.000001";
const WHOLE: &str = "Insert1 Insert2 Insert3 Insert4 Delete2 Update1 Insert5 Insert6 Insert7 Insert8";

fn word(event: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(event[at..at + 4].try_into().unwrap())
}

/// Gives an event its true size and checksum.
fn seal(event: &mut [u8]) {
    let size = event.len();
    event[9..13].copy_from_slice(&(size as u32).to_le_bytes());
    let checksum = crc32fast::hash(&event[..size - 4]);
    event[size - 4..].copy_from_slice(&checksum.to_le_bytes());
}

fn made(event_kind: u8, next: u32, body: &[u8]) -> Vec<u8> {
    let mut event = [&[0, 0, 0, 0, event_kind][..], &[0; 8], &next.to_le_bytes(), &[0; 2], body, &[0; 4]].concat();
    seal(&mut event);
    event
}

/// A file's events as a dump sends them, without the rotation at its end.
fn dumped(file: &[u8]) -> Vec<Vec<u8>> {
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

struct Run {
    settings: MysqlSettings,
    selection: Arc<Selection>,
    position: BinlogPosition,
    attachments: Attachments,
    changes: Vec<String>,
    rows: Vec<String>,
}

impl Run {
    fn new(mariadb: bool) -> Self {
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
    fn connect(&mut self, events: &[Vec<u8>], batches: usize, room: usize, limit: Option<&Mark>) -> Result<()> {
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

    fn through(&mut self, events: &[Vec<u8>]) -> Result<String> {
        self.connect(events, 1, usize::MAX, None).map(|()| self.changes.join(" "))
    }
}

fn index_of(events: &[Vec<u8>], event_kind: u8) -> usize {
    events.iter().position(|event| event[4] == event_kind).unwrap()
}

#[test]
fn the_recordings_decode() {
    let mut run = Run::new(false);
    assert_eq!(run.through(&dumped(MYSQL)).unwrap(), WHOLE);
    assert!(
        run.rows[0].starts_with(r#"[Int(1), Decimal("-12.50000"), Timestamp(1709168523456000), Time(-58084200000)"#)
    );
    assert!(run.position.after.gtids.unwrap().to_string().ends_with(":1-7:tag:1"));
    assert!(!run.attachments.keys().any(|name| name.starts_with("xa/")));

    let mut run = Run::new(true);
    assert_eq!(run.through(&dumped(MARIADB)).unwrap(), "Insert1 Update1");
    assert!(run.rows[1].contains(r#"Text("123e4567-e89b-12d3-a456-426614174000"), Text("::1"), Text("yyy"#));
}

#[test]
fn a_restart_after_any_event_or_batch_changes_nothing() {
    let events = dumped(MYSQL);
    let mut stops_inside = 0;
    let after_event = (0..events.len()).map(|count| (count, 1, usize::MAX));
    for (count, batches, room) in after_event.chain((0..40).map(|batches| (events.len(), batches, 100))) {
        let mut run = Run::new(false);
        run.connect(&events[..count], batches, room, None).unwrap();
        stops_inside += usize::from(!run.position.is_between_transactions());
        assert_eq!(run.through(&events).unwrap(), WHOLE, "after {count} events or {batches} batches");
    }
    assert!(stops_inside >= 5);
}

#[test]
fn the_stored_rows_of_a_prepared_transaction_keep_their_form() {
    let events = dumped(MYSQL);
    let prepare = index_of(&events, kind::XA_PREPARE);
    let mut run = Run::new(false);
    run.through(&events[..=prepare]).unwrap();
    let mut expected = vec![1];
    // The statement's text, its table map and its rows, which XA END follows.
    for event in &events[prepare - 4..prepare - 1] {
        let (offset, body) = (u64::from(word(event, 13) - word(event, 9)), &event[HEADER..event.len() - 4]);
        expected.extend(
            [&event[4..5], &event[..4], &offset.to_le_bytes(), &(body.len() as u32).to_le_bytes(), body].concat(),
        );
    }
    assert_eq!(run.attachments["xa/x'78',x'',1"], expected);
}

#[test]
fn a_limit_stops_before_the_first_transaction_beyond_it() {
    let events = dumped(MYSQL);
    let offset = word(&events[index_of(&events, kind::XID)], 13).into();
    let limit = Mark { server: "a".into(), file: FILE.into(), offset, gtids: None };
    let mut run = Run::new(false);
    run.connect(&events, 3, usize::MAX, Some(&limit)).unwrap();
    assert_eq!((run.changes.join(" "), run.position.after.offset), ("Insert1".into(), offset));
}

#[test]
fn offsets_are_counted_past_4_gib_and_resumed_there() {
    // Heartbeats tell of a stretch that was passed over, after which the offsets wrap among the transactions.
    let shift = u32::MAX - 2000;
    let mut events = dumped(MYSQL);
    let end = u64::from(word(events.last().unwrap(), 13)) + u64::from(shift);
    for event in &mut events[3..] {
        let next = word(event, 13).wrapping_add(shift);
        event[13..17].copy_from_slice(&next.to_le_bytes());
        seal(event);
    }
    events.insert(3, made(kind::HEARTBEAT, shift, FILE.as_bytes()));
    let mut run = Run::new(false);
    run.through(&events[..=index_of(&events, kind::XA_PREPARE)]).unwrap();
    assert!(run.position.after.offset > 1 << 32);
    assert_eq!(run.through(&events).unwrap(), WHOLE);
    assert_eq!(run.position.after.offset, end);
}

#[test]
fn events_without_an_offset_inside_transactions_are_counted_by_size() {
    // MariaDB logs them so from 11.4 on.
    let mut events = dumped(MARIADB);
    let end = word(events.last().unwrap(), 13);
    for event in events.iter_mut().filter(|event| event[4] == kind::TABLE_MAP || rows::is_rows(event[4])) {
        event[13..17].fill(0);
        seal(event);
    }
    let mut run = Run::new(true);
    assert_eq!(run.through(&events).unwrap(), "Insert1 Update1");
    assert_eq!(run.position.after.offset, u64::from(end));
}

#[test]
fn an_unknown_event_and_an_incident_stop_the_run() {
    let with = |event| {
        let mut events = dumped(MYSQL);
        events.insert(index_of(&events, kind::XID), event);
        Run::new(false).through(&events).unwrap_err()
    };
    assert!(with(made(77, 0, b"new")).cause.contains("unknown type 77"));
    let incident = with(made(kind::INCIDENT, 0, b"\x01\x00\x04full"));
    assert!(incident.kind == ErrorKind::PositionLost && incident.cause.contains("(full)"));
}

#[test]
fn a_compressed_transaction_that_is_cut_short_is_an_error() {
    let events = dumped(MYSQL);
    let at = index_of(&events, kind::TRANSACTION_PAYLOAD);
    for length in HEADER + 4..events[at].len() {
        let mut events = events.clone();
        events[at].truncate(length);
        seal(&mut events[at]);
        assert!(Run::new(false).through(&events).is_err(), "cut to {length} bytes");
    }
}

#[test]
fn a_document_whose_entries_share_their_values_cannot_explode() {
    // Each array holds the next one twice, so 60 of them would spell 2^60 items.
    let mut content = vec![0, 0, 4, 0];
    for _ in 0..60 {
        content = [&[2, 0][..], &(content.len() as u16 + 10).to_le_bytes(), &[2, 10, 0, 2, 10, 0], &content].concat();
    }
    assert_eq!(jsonb::write(&[&[2], &content[..]].concat(), &mut String::new()), Err(jsonb::MALFORMED));
}

#[test]
fn mutated_events_never_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for round in 0..3000 {
        let mariadb = round % 4 == 0;
        let mut events = dumped(if mariadb { MARIADB } else { MYSQL });
        // Rows and their maps have the most structure.
        let chosen = |event: &Vec<u8>| round % 3 == 0 || event[4] == kind::TABLE_MAP || rows::is_rows(event[4]);
        let event = random.choice(events.iter_mut().filter(|event| chosen(event)).collect::<Vec<_>>()).unwrap();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..event.len());
            event[at] = [0, 0xff, 0xfe, 0x80, random.u8(..), event[at] ^ 1 << random.u8(..8)][random.usize(..6)];
        }
        if random.u8(..8) == 0 {
            event.truncate(random.usize(HEADER..=event.len()));
        }
        seal(event);
        refused += usize::from(Run::new(mariadb).through(&events).is_err());
    }
    assert!((500..2900).contains(&refused), "{refused} refused");
}
