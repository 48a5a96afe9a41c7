use serde_json::json;

use super::*;
use crate::model::Scalar;
use crate::model::Value::{Int, Null, Text};

const UNWRAP: [(&str, &str); 2] =
    [("transforms", "t"), ("transforms.t.type", "io.debezium.transforms.ExtractNewRecordState")];
const OUTBOX: [(&str, &str); 2] =
    [("transforms", "t"), ("transforms.t.type", "io.debezium.transforms.outbox.EventRouter")];
const EXPAND: (&str, &str) = ("transforms.t.table.expand.json.payload", "true");

fn users() -> Arc<Table> {
    table("users", [Column { default: Some(Scalar::Text("none".into())), ..column("name", Kind::Text) }])
}

fn outbox(payload: Kind) -> Arc<Table> {
    let text = |name| column(name, Kind::Text);
    let made = column("made", Kind::Timestamp { precision: 6 });
    table("outbox", [text("aggregatetype"), text("aggregateid"), column("payload", payload), made])
}

fn event<'a>(route: &'a str, payload: Value<'a>) -> [Value<'a>; 5] {
    [Int(2), Text(route), Text("k"), payload, Value::Timestamp(5_000_999)]
}

#[test]
fn a_rewritten_row_keeps_its_null_unless_the_transform_is_told_otherwise() {
    let own = [
        ("transforms.t.delete.tombstone.handling.mode", "rewrite"),
        ("value.converter.replace.null.with.default", "false"),
    ];
    let seen = records(&[UNWRAP, own].concat(), &users(), &[], &[Int(1), Null]);
    assert_eq!(seen[0].json(), json!({"id": 1, "name": null, "__deleted": "false"}));
    let replaces = [("transforms.t.replace.null.with.default", "true")];
    assert_eq!(
        records(&[&UNWRAP[..], &own, &replaces].concat(), &users(), &[], &[Int(1), Null])[0].json()["name"],
        "none"
    );
}

#[test]
fn the_older_delete_options_mean_what_they_meant() {
    let values = |own: &[(&str, &str)]| -> Vec<_> {
        let seen = records(&[&UNWRAP, own].concat(), &users(), &[Int(1), Text("a")], &[]);
        seen.into_iter().map(|record| record.value.unwrap_or("tombstone".into())).collect()
    };
    let mode = "transforms.t.delete.handling.mode";
    let keep = ("transforms.t.drop.tombstones", "false");
    let rewritten = r#"{"id":1,"name":"a","__deleted":"true"}"#;
    assert_eq!(values(&[keep]), ["tombstone"]);
    assert_eq!(values(&[(mode, "drop")]), [""; 0]);
    assert_eq!(values(&[(mode, "none")]), ["null"]);
    assert_eq!(values(&[(mode, "REWRITE"), keep]), [rewritten, "tombstone"]);
    assert_eq!(values(&[("transforms.t.delete.tombstone.handling.mode", "rewrite"), keep]), [rewritten]);
}

#[test]
fn the_string_converter_prints_as_java_does() {
    let settings = [UNWRAP[0], UNWRAP[1], ("value.converter", "StringConverter"), ("time.precision.mode", "connect")];
    let columns = [("a", Kind::Int32), ("t", Kind::Timestamp { precision: 3 }), ("s", Kind::Text)];
    let row = [Int(1), Null, Value::Timestamp(1_709_212_455_123_000), Text("q\"")];
    let seen = records(&settings, &table("t", columns.map(|(name, kind)| column(name, kind))), &[], &row);
    assert_eq!(seen[0].value.as_deref(), Some("Struct{id=1,t=Thu Feb 29 13:14:15 UTC 2024,s=q\"}"));
}

#[test]
fn an_outbox_row_can_choose_its_partition_and_time() {
    let own = [
        ("transforms.t.table.field.event.timestamp", "made"),
        ("transforms.t.table.fields.additional.placement", "id:partition"),
    ];
    let chosen = &records(&[OUTBOX, own].concat(), &outbox(Kind::Json), &[], &event("order", Text("{}")))[0];
    assert_eq!((chosen.partition, chosen.timestamp), (Some(2), Some(5000)));
    let plain = &records(&OUTBOX, &outbox(Kind::Json), &[], &event("order", Text("{}")))[0];
    assert_eq!((plain.partition, plain.timestamp), (None, Some(NOW / 1_000_000)));
}

#[test]
fn rows_with_ever_new_routes_and_documents_each_get_their_own() {
    let outbox = outbox(Kind::Json);
    let mut batch = batch(postgres_origin(1));
    let mut random = fastrand::Rng::with_seed(3);
    let mut expected = Vec::new();
    for number in 0..1500 {
        let route = format!("r{}", random.u8(..30));
        let name = format!("f{}", random.u8(..10));
        let document = [json!({&name: number}), json!({&name: "text"}), json!({&name: [{"x": 0.5}]})];
        let document = random.choice(document).unwrap();
        change(&mut batch, &outbox, &[], &event(&route, Text(&document.to_string())));
        expected.push((format!("outbox.event.{route}"), document));
    }
    let seen = encode(&mut encoder(&[OUTBOX[0], OUTBOX[1], EXPAND]), &batch).unwrap();
    assert_eq!(seen.iter().map(|record| (record.topic.clone(), record.json())).collect::<Vec<_>>(), expected);
}

#[test]
fn documents_on_which_debezium_fails_expand_whole() {
    let expanded =
        |text| records(&[OUTBOX[0], OUTBOX[1], EXPAND], &outbox(Kind::Json), &[], &event("r", Text(text)))[0].json();
    assert_eq!(expanded(r#"[{"n": 1}, null, {"n": 2.5}]"#), json!([{"n": 1.0}, null, {"n": 2.5}]));
    let deep = "[".repeat(10_000) + &"]".repeat(10_000);
    assert_eq!(expanded(&deep), deep);
}

#[test]
fn a_transform_that_cannot_apply_stops_the_run_and_is_named() {
    let failure = |settings: &[(&str, &str)], table, before: &[Value], after: &[Value]| {
        let mut batch = batch(postgres_origin(1));
        change(&mut batch, &table, before, after);
        encode(&mut encoder(settings), &batch).unwrap_err().to_string()
    };
    let extract = [("transforms", "t"), ("transforms.t.type", "ExtractField$Key"), ("transforms.t.field", "nope")];
    let message = failure(&extract, users(), &[], &[Int(1), Null]);
    assert!(message.contains("topic shop.public.users: transform `t`: the record has no field `nope`"), "{message}");

    let rekey = [("transforms", "t"), ("transforms.t.type", "ValueToKey"), ("transforms.t.fields", "op")];
    assert!(failure(&rekey, users(), &[Int(1), Null], &[]).contains("RecordIsTombstone"));

    let strict = [OUTBOX[0], OUTBOX[1], ("transforms.t.table.op.invalid.behavior", "fatal")];
    let row = event("r", Null);
    assert!(failure(&strict, outbox(Kind::Json), &row, &row).contains("outbox was updated"));

    let bytes = [OUTBOX[0], OUTBOX[1], ("value.converter", "ByteArrayConverter")];
    assert!(failure(&bytes, outbox(Kind::Json), &[], &row).contains("takes only bytes, and was given a string"));
}

#[test]
fn binary_data_goes_out_as_it_is_and_the_rest_through_the_delegate() {
    let own = [
        ("value.converter", "io.debezium.converters.BinaryDataConverter"),
        ("value.converter.delegate.converter.type", "org.apache.kafka.connect.json.JsonConverter"),
        ("value.converter.delegate.converter.type.schemas.enable", "false"),
    ];
    let settings = [&OUTBOX[..], &own].concat();
    let value = |kind, payload| records(&settings, &outbox(kind), &[], &event("r", payload)).remove(0).value;
    assert_eq!(value(Kind::Bytes, Value::Bytes(b"\x01raw")).as_deref(), Some("\x01raw"));
    assert_eq!(value(Kind::Bytes, Null), None);
    assert_eq!(value(Kind::Text, Text("text")).as_deref(), Some("\"text\""));
}
