use super::fuzzing::*;
use super::{DroppedTables, LastFrame, Observation};
use crate::client::postgres::Lsn;
use crate::config::postgres::Plugin::{self, Decoderbufs, Pgoutput, Wal2json};
use crate::model::{Event, Kind, Position, Table, TableName};
use crate::source::postgres::position::Mark;

const ROW_1: &str = r#"Insert t [[Int(1), Text("a")]]"#;
const ROW_2: &str = r#"Insert t [[Int(2), Text("a")]]"#;
const ROW_3: &str = r#"Insert t [[Int(3), Text("a")]]"#;

/// A transaction that inserts these ids into `t`, as the first of a connection would.
fn inserts(plugin: Plugin, xid: u32, ids: &[i32]) -> Vec<Vec<u8>> {
    let rows = ids.iter().map(|&id| insert_into_t(plugin, id, false));
    let messages: Vec<_> = (plugin == Pgoutput).then(relation_t).into_iter().chain(rows).collect();
    transaction(plugin, xid, &messages)
}

impl Replay {
    /// The lines of the events alone.
    fn events(&mut self, frames: &[Vec<u8>], limit: Option<&Mark>) -> Vec<String> {
        let mut lines = self.read(frames, limit).unwrap();
        lines.retain(|line| line != "fingerprint" && line != "describe t");
        lines
    }

    fn pgoutput(&mut self, xid: u32, messages: &[Vec<u8>]) -> Vec<String> {
        self.read(&transaction(Pgoutput, xid, messages), None).unwrap()
    }

    fn lsn(&self) -> u64 {
        self.assembler.position().lsn.0
    }

    /// The table of each change in the last batch.
    fn tables(&self) -> Vec<&Table> {
        let changes = self.batch.events.iter().filter_map(|event| match event {
            Event::Change(change) => Some(&*change.table),
            _ => None,
        });
        changes.collect()
    }
}

#[test]
fn the_position_moves_at_a_commit_and_counts_rows_before_it() {
    for plugin in PLUGINS {
        let mut replay = Replay::new(plugin);
        let frames = inserts(plugin, 2, &[1, 2]);
        let (rows, commit) = frames.split_at(frames.len() - 1);
        assert_eq!(replay.events(rows, None), ["begin", ROW_1, ROW_2]);
        assert_eq!(replay.assembler.position().to_string(), "0/A and 2 rows of transaction 2");
        assert_eq!(replay.events(commit, None), ["commit"]);
        assert_eq!(replay.assembler.position().to_string(), "0/1D");
    }
}

#[test]
fn a_transaction_that_is_cut_at_any_frame_gives_each_row_once() {
    for plugin in PLUGINS {
        let frames = inserts(plugin, 2, &[1, 2, 3]);
        for cut in 1..frames.len() {
            let mut replay = Replay::new(plugin);
            let mut lines = replay.events(&frames[..cut], None);
            replay.reconnect(DroppedTables::default());
            let rest = replay.events(&frames, None);
            assert_eq!(rest[0], "resume");
            lines.extend_from_slice(&rest[1..]);
            assert_eq!(lines, ["begin", ROW_1, ROW_2, ROW_3, "commit"], "{plugin:?}, cut at {cut}");
        }
    }
}

#[test]
fn a_full_batch_ends_inside_a_transaction_and_the_next_has_the_rest() {
    let mut replay = Replay::new(Pgoutput);
    let large = insert(7, &["1", &"x".repeat(400 << 10)]);
    replay.pgoutput(2, &[relation_t(), large, insert(7, &["2", "a"])]);
    assert_eq!(replay.assembler.position().to_string(), "0/A and 1 rows of transaction 2");
    assert_eq!(replay.events(&[], None), [ROW_2, "commit"]);
}

#[test]
fn a_limit_stops_before_the_first_transaction_beyond_it_and_loses_nothing() {
    for plugin in PLUGINS {
        let mut replay = Replay::new(plugin);
        let frames = [inserts(plugin, 2, &[1]), inserts(plugin, 4, &[2])].concat();
        let limit = Mark { lsn: Lsn(35), view: None };
        assert_eq!(replay.events(&frames, Some(&limit)), ["begin", ROW_1, "commit"]);
        assert_eq!(replay.lsn(), 35);
        assert!(replay.assembler.has_held_message());
        assert!(replay.events(&[], Some(&limit)).is_empty());
        assert_eq!(replay.events(&[], None), ["begin", ROW_2, "commit"]);
    }
}

#[test]
fn an_end_time_stops_for_good() {
    let mut replay = Replay::new(Decoderbufs);
    replay.assembler.end_at(3_000_000);
    let frames = [inserts(Decoderbufs, 3, &[1]), inserts(Decoderbufs, 4, &[2])].concat();
    assert_eq!(replay.events(&frames, None), ["begin", ROW_1, "commit"]);
    assert!(replay.assembler.has_ended());
    assert!(replay.events(&[keepalive(90, false)], None).is_empty());
    assert_eq!(replay.lsn(), 39);
}

#[test]
fn a_keepalive_moves_the_position_only_between_transactions_and_is_answered_anywhere() {
    let mut replay = Replay::new(Pgoutput);
    replay.events(&[keepalive(15, false)], None);
    assert_eq!(replay.lsn(), 15);
    assert!(!replay.assembler.take_report().wants_reply);
    replay.events(&[inserts(Pgoutput, 2, &[])[0].clone(), keepalive(90, true)], None);
    assert_eq!(replay.lsn(), 15);
    let report = replay.assembler.take_report();
    assert!(report.wants_reply);
    assert_eq!(report.last_frame, Some(LastFrame::Keepalive));
}

#[test]
fn a_transaction_stays_unseen_until_an_observation_sees_it() {
    let mut replay = Replay::new(Pgoutput);
    replay.pgoutput(5000, &[]);
    assert!(replay.assembler.take_report().wants_observation);
    let earlier = "100:100:".parse().unwrap();
    assert!(!replay.assembler.position().is_visible_in(&earlier));
    let view = std::sync::Arc::new("5001:5001:".parse().unwrap());
    replay.assembler.observe(Observation { view, xmin: None, timeline: 2 });
    assert!(replay.assembler.position().is_visible_in(&earlier));
    assert_eq!(replay.assembler.position().timeline, 2);
}

#[test]
fn a_table_is_described_once_for_each_relation_message_and_rows_keep_their_own_columns() {
    let mut replay = Replay::new(Pgoutput);
    let wider = [("id", INT4), ("note", TEXT), ("extra", INT4)];
    replay.catalog.create(7, "t", &wider);
    let messages = [
        relation_t(),
        insert(7, &["1", "a"]),
        insert(7, &["2", "a"]),
        relation(7, "t", &wider),
        insert(7, &["3", "a", "4"]),
    ];
    let row_3 = r#"Insert t [[Int(3), Text("a"), Int(4)]]"#;
    assert_eq!(replay.pgoutput(2, &messages), ["begin", "describe t", ROW_1, ROW_2, "describe t", row_3, "commit"]);
    assert_eq!(replay.tables().iter().map(|table| table.columns.len()).collect::<Vec<_>>(), [2, 2, 3]);
    assert!(str::from_utf8(&replay.attachments[r#"table "public"."t""#]).unwrap().contains("extra"));
}

#[test]
fn ddl_that_the_log_has_yet_to_reach_applies_from_its_own_transaction() {
    let mut replay = Replay::new(Pgoutput);
    replay.events(&inserts(Pgoutput, 2, &[1]), None);
    let today = replay.catalog.tables.get_mut("t").unwrap();
    std::sync::Arc::make_mut(&mut today.definition.table).columns[1].nullable = false;
    today.changed[1] = 5;
    replay.events(&inserts(Pgoutput, 3, &[2]), None);
    assert!(replay.tables()[0].columns[1].nullable);
    assert_eq!(replay.pgoutput(5, &[insert(7, &["3", "a"])]), ["begin", "describe t", ROW_3, "commit"]);
    assert!(!replay.tables()[0].columns[1].nullable);
}

#[test]
fn a_dropped_table_is_read_by_its_stored_definition_until_the_log_has_passed_it() {
    let mut replay = Replay::new(Decoderbufs);
    replay.events(&inserts(Decoderbufs, 2, &[1]), None);
    replay.catalog.tables.clear();
    replay.reconnect(DroppedTables { tables: vec![(TableName::new("public", "t"), 7)], end: Lsn(50) });
    assert_eq!(replay.events(&inserts(Decoderbufs, 3, &[2]), None), ["begin", ROW_2, "commit"]);
    assert_eq!(replay.tables()[0].key, [0]);
    assert_eq!(replay.attachments.len(), 1);
    replay.events(&[keepalive(50, false)], None);
    assert!(replay.attachments.is_empty());
}

#[test]
fn a_new_enum_label_has_the_table_described_again_and_its_row_comes_once() {
    let mut replay = Replay::new(Pgoutput);
    replay.catalog.moods = vec!["sad".into()];
    replay.pgoutput(2, &[relation(8, "u", &[("id", INT4), ("mood", MOOD)]), insert(8, &["1", "sad"])]);
    replay.catalog.moods.insert(0, "calm".into());
    let lines = replay.pgoutput(3, &[insert(8, &["2", "renamed since"])]);
    assert_eq!(lines, ["begin", "describe u", r#"Insert u [[Int(2), Text("renamed since")]]"#, "commit"]);
    let labels = ["calm", "sad", "renamed since"].map(String::from).into();
    assert_eq!(replay.tables()[0].columns[1].kind, Kind::Enum { labels });
}

#[test]
fn without_relation_messages_a_changed_fingerprint_has_tables_described_again() {
    for plugin in [Decoderbufs, Wal2json] {
        let mut replay = Replay::new(plugin);
        let mut read = |xid, fingerprint: &str| {
            replay.catalog.fingerprint = fingerprint.into();
            replay.read(&inserts(plugin, xid, &[1, 2]), None).unwrap()
        };
        assert_eq!(read(2, "a"), ["begin", "fingerprint", "describe t", ROW_1, ROW_2, "commit"]);
        assert_eq!(read(3, "a"), ["begin", "fingerprint", ROW_1, ROW_2, "commit"]);
        assert_eq!(read(4, "b"), ["begin", "fingerprint", "describe t", ROW_1, ROW_2, "commit"]);
    }
}

#[test]
fn a_materialized_views_rows_are_left_out_and_its_name_is_stored() {
    for plugin in [Decoderbufs, Wal2json] {
        let mut replay = Replay::new(plugin);
        replay.catalog.materialized_view = Some("t");
        let frames = transaction(plugin, 2, &[insert_into_t(plugin, 1, true), insert_into_t(plugin, 2, true)]);
        assert_eq!(replay.events(&frames, None), ["begin", "owner of t", "commit"]);
        assert_eq!(replay.attachments.keys().collect::<Vec<_>>(), ["materialized views"]);
    }
}

#[test]
fn a_truncate_names_each_captured_table_once_though_it_pauses_between_them() {
    let mut replay = Replay::new(Pgoutput);
    let id = [("id", INT4)];
    let truncate = b"T\0\0\0\x03\0\0\0\0\x07\0\0\0\x09\0\0\0\x08".into();
    let lines =
        replay.pgoutput(2, &[relation_t(), relation(8, "u", &id), relation(9, "spatial_ref_sys", &id), truncate]);
    assert_eq!(lines, ["begin", "describe t", "truncate t", "describe u", "truncate u", "commit"]);
}

#[test]
fn a_message_in_a_transaction_counts_as_a_row_and_one_outside_moves_the_position() {
    let mut replay = Replay::new(Pgoutput);
    let frames = transaction(Pgoutput, 2, &[MESSAGE.into()]);
    assert_eq!(replay.events(&frames[..2], None), ["begin", "message hi"]);
    replay.reconnect(DroppedTables::default());
    assert_eq!(replay.events(&frames, None), ["resume", "commit"]);

    let outside = data(40, &[b"M\0", &MESSAGE[2..]].concat());
    assert!(replay.events(&[outside], Some(&Mark { lsn: Lsn(35), view: None })).is_empty());
    assert_eq!(replay.events(&[], None), ["message hi"]);
    assert_eq!(replay.lsn(), 40);
}

#[test]
fn a_value_that_is_not_logged_differs_from_one_that_is_unchanged() {
    let lines = Replay::new(Pgoutput).pgoutput(2, &[relation_t(), UPDATE.into()]);
    assert_eq!(lines[2], "Update t [[Int(1), Absent], [Int(2), Unchanged]]");
}

#[test]
fn what_cannot_be_decoded_is_an_error_and_a_stray_abort_is_not() {
    let read =
        |message: &[u8]| Replay::new(Pgoutput).read(&transaction(Pgoutput, 2, &[relation_t(), message.into()]), None);
    let cause = |message: &[u8]| read(message).unwrap_err().cause;
    assert!(cause(b"S\0\0\0\x09\x01").contains("message `S`"));
    assert!(cause(&insert(7, &["1"])).contains("2 columns"));
    assert!(cause(&insert(8, &["1"])).contains("undescribed table 8"));
    assert!(cause(b"D\0\0\0\x07K\0\x02nn").contains("without id, a column of its key"));
    assert_eq!(read(b"A\0\0\0\x09\0\0\0\x0a").unwrap(), ["begin", "commit"]);
    let outside = Replay::new(Pgoutput).read(&[data(20, &relation_t()), data(20, &insert(7, &["1", "a"]))], None);
    assert!(outside.unwrap_err().cause.contains("outside any transaction"));
}
