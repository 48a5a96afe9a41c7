//! The decoder on recorded binlogs, and on variants of them that no server can be made to write.

use super::frames::{HEADER, kind};
use super::fuzzing::{FILE, MARIADB, MYSQL, Run, dumped, made, seal, word};
use super::*;
use crate::model::{ErrorKind, Position};
use crate::source::mysql::position::Mark;

const WHOLE: &str = "Insert1 Insert2 Insert3 Insert4 Delete2 Update1 Insert5 Insert6 Insert7 Insert8";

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
        let offset = u64::from(word(event, 13) - word(event, 9));
        let body = &event[HEADER..event.len() - 4];
        expected.extend(
            [&event[4..5], &event[..4], &offset.to_le_bytes(), &(body.len() as u32).to_le_bytes(), body].concat(),
        );
    }
    assert_eq!(run.attachments["xa/x'78',x'',1"], expected);
}

#[test]
fn a_prepared_transaction_past_its_limit_stops_the_run() {
    let mut events = dumped(MYSQL);
    let rows = index_of(&events, kind::XA_PREPARE) - 2;
    let large = made(kind::WRITE_ROWS, 0, &[&events[rows][HEADER..], &vec![0; 1 << 20]].concat());
    events.splice(rows..rows, vec![large; 256]);
    let refusal = Run::new(false).connect(&events, events.len(), usize::MAX, None).unwrap_err();
    assert!(refusal.cause.contains("more than 256 MiB of captured rows"), "{refusal}");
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
fn what_is_past_a_limit_is_refused_with_that_limit() {
    let nested = |depth| {
        let wrap =
            |inner: Vec<u8>, _| [&[1, 0][..], &(inner.len() as u16 + 7).to_le_bytes(), &[2, 7, 0], &inner].concat();
        [vec![2], (0..depth).fold(vec![0, 0, 4, 0], wrap)].concat()
    };
    assert_eq!(jsonb::write(&nested(jsonb::MAX_DEPTH), &mut String::new()), Ok(()));
    let too_deep = jsonb::write(&nested(jsonb::MAX_DEPTH + 1), &mut String::new()).unwrap_err();
    assert!(too_deep.0.ends_with(&format!("the limit of {}", jsonb::MAX_DEPTH)), "{too_deep:?}");
    let too_large = compression::inflate_event(&[0x84, 0x40, 0, 0, 1]).unwrap_err();
    assert!(too_large.0.ends_with("the limit of 1 GiB"), "{too_large:?}");
}
