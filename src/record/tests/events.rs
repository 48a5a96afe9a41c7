use serde_json::json;

use super::*;
use crate::model::Value::{Absent, Int, Text};
use crate::model::{Notification, Rows, SnapshotMarker};
use crate::record::TransactionCounts;

const METADATA: (&str, &str) = ("provide.transaction.metadata", "true");

fn users() -> Arc<Table> {
    table("users", [column("code", Kind::Text)])
}

#[test]
fn an_old_row_without_the_key_never_invents_one() {
    let update = records(&[], &users(), &[Absent, Text("a")], &[Int(7), Text("b")]);
    assert_eq!(update.len(), 1);
    assert_eq!((update[0].key.as_deref(), &update[0].json()["op"]), (Some(r#"{"id":7}"#), &json!("u")));

    let delete = records(&[WARN], &users(), &[Absent, Text("b")], &[]);
    assert_eq!(delete.iter().map(|record| &record.key).collect::<Vec<_>>(), [&None, &None]);
    assert_eq!(delete[0].json()["before"]["code"], "b");
}

#[test]
fn a_snapshot_keeps_a_key_whose_column_is_excluded() {
    let mut rows = Rows::default();
    let mut out = Records::default();
    rows.push_row([Int(1), Text("a")]);
    let mut encoder = encoder(&[("column.include.list", "public.users.code")]);
    encoder.snapshot_rows(&users(), rows.iter(), &postgres_origin(1), SnapshotMarker::First, NOW, &mut out).unwrap();
    let record = &Seen::all(&out)[0];
    assert_eq!(record.key.as_deref(), Some(r#"{"id":1}"#));
    assert_eq!(record.json()["after"], json!({"code": "a"}));
}

#[test]
fn a_key_keeps_a_column_of_unknown_type() {
    let marks = Arc::new(Table { key: vec![1], ..(*table("marks", [column("at", Kind::Unknown)])).clone() });
    let record = &records(&[("include.unknown.datatypes", "false")], &marks, &[], &[Int(1), Text("0/1")])[0];
    assert_eq!((record.key.as_deref(), &record.json()["after"]), (Some(r#"{"at":"MC8x"}"#), &json!({"id": 1})));
}

#[test]
fn a_key_changes_only_where_its_bytes_do() {
    let keyed = |kind| Arc::new(Table { key: vec![1], ..(*table("t", [column("k", kind)])).clone() });
    let count = |kind, old, new| records(&[], &keyed(kind), &[Int(1), old], &[Int(1), new]).len();
    assert_eq!(count(Kind::Decimal { precision: None, scale: None }, Value::Decimal("1.0"), Value::Decimal("1.00")), 1);
    assert_eq!(count(Kind::Double, Value::Double(f64::NAN), Value::Double(f64::NAN)), 1);
    assert_eq!(count(Kind::Double, Value::Double(0.0), Value::Double(-0.0)), 3);
}

#[test]
fn a_change_of_an_excluded_key_is_not_skipped_as_no_change() {
    let settings = [("skip.messages.without.change", "true"), ("column.exclude.list", "public.users.id")];
    assert_eq!(records(&settings, &users(), &[Int(1), Text("a")], &[Int(1), Text("a")]).len(), 0);
    assert_eq!(records(&settings, &users(), &[Int(1), Text("a")], &[Int(2), Text("a")]).len(), 3);
}

#[test]
fn each_record_has_the_source_and_headers_of_its_own_origin_and_call() {
    let users = users();
    let mut encoder = encoder(&[("extended.headers.enabled", "true")]);
    let mut first = batch(postgres_origin(1));
    let mut second = Batch::default();
    (0..3).for_each(|id| change(&mut first, &users, &[], &[Int(id), Text("a")]));
    first.events.push(Event::SourceInfo(postgres_origin(2)));
    (3..6).for_each(|id| change(&mut first, &users, &[], &[Int(id), Text("a")]));
    (6..9).for_each(|id| change(&mut second, &users, &[], &[Int(id), Text("long enough to move the headers")]));

    let mut seen = encode(&mut encoder, &first).unwrap();
    let mut later = Records::default();
    encoder.encode(&second, NOW + 1, &mut later).unwrap();
    seen.extend(Seen::all(&later));

    let lsns = [101, 102, 103, 105, 106, 107, 100, 101, 102];
    assert_eq!(seen.len(), lsns.len());
    for (index, (record, lsn)) in seen.iter().zip(lsns).enumerate() {
        let value = record.json();
        let xid = if index < 3 { 1 } else { 2 };
        assert_eq!((&value["source"]["txId"], &value["source"]["lsn"]), (&json!(xid), &json!(lsn)));
        assert_eq!(value["source"]["sequence"], format!(r#"["90","{lsn}"]"#));
        assert_eq!(value["source"]["ts_us"], postgres_origin(xid).time);
        assert_eq!(value["ts_ns"], NOW + i64::from(index >= 6));
        assert_eq!(record.headers[1], "__debezium.context.taskId=0");
    }
}

#[test]
fn a_transaction_is_counted_across_a_restart() {
    let users = users();
    let mut earlier = encoder(&[METADATA]);
    let mut start = batch(postgres_origin(5));
    start.events.push(Event::Begin { offset: 100, resumed: false });
    change(&mut start, &users, &[], &[Int(1), Text("a")]);
    change(&mut start, &table("orders", []), &[], &[Int(1)]);
    assert_eq!(encode(&mut earlier, &start).unwrap()[0].json()["id"], "5:100");

    let stored = r#"{"total":2,"tables":{"public.orders":1,"public.users":1}}"#;
    assert_eq!(serde_json::to_string(&earlier.transaction_counts()).unwrap(), stored);
    let mut later = encoder(&[METADATA]);
    later.resume(serde_json::from_str(stored).unwrap());
    let mut rest = batch(postgres_origin(5));
    rest.events.push(Event::Begin { offset: 100, resumed: true });
    change(&mut rest, &users, &[], &[Int(2), Text("b")]);
    rest.events.push(Event::Commit { offset: 200 });

    let seen = encode(&mut later, &rest).unwrap();
    assert_eq!(seen.len(), 2);
    assert_eq!(seen[0].json()["transaction"], json!({"id": "5:102", "total_order": 3, "data_collection_order": 2}));
    let end = seen[1].json();
    assert_eq!((&end["id"], &end["event_count"]), (&json!("5:200"), &json!(3)));
    assert_eq!(end["data_collections"][1], json!({"data_collection": "public.users", "event_count": 2}));
    assert_eq!(later.transaction_counts(), TransactionCounts::default());
}

#[test]
fn a_mysql_truncate_has_row_zero_and_a_transaction_without_gtid_its_position() {
    let users = users();
    let mut batch = batch(mysql_origin());
    batch.events.push(Event::Begin { offset: 50, resumed: false });
    change(&mut batch, &users, &[], &[Int(1), Text("a")]);
    batch.events.extend([Event::Commit { offset: 300 }, Event::Truncate { table: users, offset: 400 }]);
    let seen = encode(&mut encoder(&[MYSQL, METADATA, ("skipped.operations", "none")]), &batch).unwrap();
    assert_eq!(seen[1].json()["transaction"]["id"], "file=binlog.000007,pos=50");
    assert_eq!(seen[2].json()["id"], "file=binlog.000007,pos=50");
    assert_eq!((&seen[1].json()["source"]["row"], &seen[3].json()["source"]["row"]), (&json!(2), &json!(0)));
    assert_eq!((&seen[3].key, &seen[3].json()["source"]["pos"]), (&None, &json!(400)));
}

#[test]
fn mariadb_has_its_own_names() {
    let class = ("connector.class", "io.debezium.connector.mariadb.MariaDbConnector");
    let mut batch = batch(mysql_origin());
    change(&mut batch, &users(), &[], &[Int(1), Text("a")]);
    let value = encode(&mut encoder(&[class, ("value.converter.schemas.enable", "true")]), &batch).unwrap()[0].json();
    assert_eq!(value["schema"]["fields"][2]["name"], "io.debezium.connector.mariadb.Source");
    assert_eq!(value["payload"]["source"]["connector"], "mariadb");
}

#[test]
fn heartbeats_and_notifications_have_debeziums_fields() {
    let mut encoder = encoder(&[("topic.heartbeat.prefix", "pulse")]);
    let mut out = Records::default();
    let additional_data = vec![("connector_name", "shop".into())];
    let report = Notification { id: "n".into(), aggregate_type: "Initial Snapshot", kind: "STARTED", additional_data };
    encoder.heartbeat(NOW, &mut out).unwrap();
    encoder.notification("news", &report, NOW, &mut out).unwrap();
    let [beat, news] = &Seen::all(&out)[..] else { panic!("two records") };
    assert_eq!((&*beat.topic, beat.key.as_deref()), ("pulse.shop", Some(r#"{"serverName":"shop"}"#)));
    assert_eq!((beat.value.as_deref(), beat.partition), (Some(r#"{"ts_ms":1700000000123}"#), Some(0)));
    let expected = json!({
        "id": "n",
        "type": "STARTED",
        "aggregate_type": "Initial Snapshot",
        "additional_data": {"connector_name": "shop"},
        "timestamp": 1_700_000_000_123_i64,
    });
    assert_eq!((&*news.topic, news.value.clone()), ("news", Some(expected.to_string())));
}

#[test]
fn plans_of_superseded_table_versions_are_dropped_and_never_reused() {
    let mut encoder = encoder(&[]);
    for version in 0..200 {
        let name = format!("c{version}");
        let mut batch = batch(postgres_origin(1));
        change(&mut batch, &table("t", [column(&name, Kind::Int32)]), &[], &[Int(1), Int(2)]);
        assert_eq!(encode(&mut encoder, &batch).unwrap()[0].json()["after"][&name], 2);
    }
    assert!(encoder.plans_kept() < 25);
}

#[test]
fn columns_that_adjust_to_one_name_stop_the_run() {
    let mut batch = batch(postgres_origin(1));
    change(&mut batch, &table("t", [column("a b", Kind::Text), column("a_b", Kind::Text)]), &[], &[Int(1)]);
    let error = encode(&mut encoder(&[("field.name.adjustment.mode", "avro")]), &batch).unwrap_err();
    assert_eq!(error.cause, "making a record of public.t: two fields would be named `a_b`");
}
