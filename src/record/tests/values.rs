use serde_json::json;

use super::*;
use crate::format::Constant;
use crate::model::Value::{Date, Decimal, Int, Null, Text, Time, Timestamp, Unchanged};
use crate::model::calendar::MICROS_PER_DAY;
use crate::model::{Interval, Scalar};

fn shown_in(settings: &[(&str, &str)], column: Column, value: Value<'_>) -> Json {
    records(settings, &table("t", [column]), &[], &[Int(1), value])[0].json()["after"]["c"].take()
}

fn shown(settings: &[(&str, &str)], kind: Kind, value: Value<'_>) -> Json {
    shown_in(settings, column("c", kind), value)
}

fn shown_items(kind: Kind, items: &[Value<'_>]) -> Json {
    let array = Constant::with(|rows| rows.push_array_with(|rows| items.iter().for_each(|item| rows.push(*item))));
    shown(&[], Kind::Array(kind.into()), array.get())
}

#[test]
fn infinite_dates_have_one_sentinel_with_the_right_sign() {
    assert_eq!(shown(&[], Kind::Date, Date(i32::MAX)), i32::MAX);
    assert_eq!(shown(&[], Kind::Date, Date(i32::MIN)), i32::MIN);
    let iso = [("time.precision.mode", "isostring")];
    assert_eq!(shown(&iso, Kind::Date, Date(i32::MAX)), "+5881580-07-11Z");
    assert_eq!(shown(&iso, Kind::Date, Date(i32::MIN)), "-5877641-06-23Z");
}

#[test]
fn a_negative_scale_is_kept() {
    let kind = Kind::Decimal { precision: Some(5), scale: Some(-2) };
    let settings = [("value.converter.schemas.enable", "true")];
    let value =
        records(&settings, &table("t", [column("c", kind.clone())]), &[], &[Int(1), Decimal("12300")])[0].json();
    assert_eq!(value["schema"]["fields"][1]["fields"][1]["parameters"]["scale"], "-2");
    assert_eq!(value["payload"]["after"]["c"], "ew==");
    assert_eq!(shown(&[("decimal.handling.mode", "string")], kind, Decimal("12300")), "12300");
}

#[test]
fn array_items_take_the_form_of_their_scalars() {
    assert_eq!(shown_items(Kind::Enum { labels: vec!["calm".into()] }, &[Text("calm"), Null]), json!(["calm", null]));
    assert_eq!(shown_items(Kind::Time { precision: 6 }, &[Time(47_655_123_456)]), json!([47_655_123_456_i64]));
    assert_eq!(shown_items(Kind::ZonedTime, &[Time(36_000_123_456)]), json!(["10:00:00.123456Z"]));
    assert_eq!(shown_items(Kind::Money, &[Decimal("1.00")]), json!(["ZA=="]));
    assert_eq!(
        shown_items(Kind::Interval, &[Value::Interval(Interval { months: 0, days: 1, micros: 0 })]),
        json!([MICROS_PER_DAY])
    );
}

#[test]
fn a_logged_null_is_not_made_a_zero() {
    assert_eq!(shown_in(&[], Column { nullable: false, ..column("c", Kind::Int32) }, Null), Json::Null);
}

#[test]
fn the_adjuster_moves_only_mysqls_first_century() {
    let adjuster = ("enable.time.adjuster", "true");
    assert_eq!(shown(&[MYSQL, adjuster], Kind::Date, Date(-719_162)), 11_323);
    let last = Timestamp(-683_003 * MICROS_PER_DAY - 1);
    assert_eq!(shown(&[MYSQL, adjuster], Kind::Timestamp { precision: 6 }, last), 10_957 * MICROS_PER_DAY - 1);
    assert_eq!(shown(&[MYSQL, adjuster], Kind::Date, Date(-683_003)), -683_003);
    assert_eq!(shown(&[adjuster], Kind::Date, Date(-719_162)), -719_162);
    assert_eq!(shown(&[MYSQL, adjuster], Kind::Year, Int(0)), 0);
}

#[test]
fn under_warn_a_date_with_a_zero_part_is_null_or_else_the_epoch() {
    assert_eq!(shown(&[MYSQL, WARN], Kind::Date, Text("2024-05-00")), Json::Null);
    let required =
        Column { nullable: false, default: Some(Scalar::Text("0000-00-00".into())), ..column("c", Kind::Date) };
    assert_eq!(shown_in(&[MYSQL, WARN], required, Text("2024-05-00")), 0);
}

#[test]
fn the_placeholder_is_neither_hashed_nor_cut() {
    for mask in ["column.truncate.to.2.chars", "column.mask.hash.SHA-256.with.salt.s"] {
        assert_eq!(shown(&[(mask, "public.t.c")], Kind::Text, Unchanged), "__debezium_unavailable_value");
    }
}

#[test]
fn every_type_with_room_for_a_placeholder_gets_one() {
    let settings = [("unavailable.value.placeholder", "?"), ("decimal.handling.mode", "string")];
    let decimal = Kind::Decimal { precision: None, scale: None };
    assert_eq!(shown(&settings, decimal.clone(), Unchanged), "?");
    assert_eq!(shown(&settings, Kind::Array(decimal.into()), Unchanged), json!(["?"]));
    assert_eq!(shown(&settings, Kind::Array(Kind::Int16.into()), Unchanged), json!([63]));
    assert_eq!(shown(&settings, Kind::Array(Kind::Bytes.into()), Unchanged), json!(["Pw=="]));
    assert_eq!(shown(&[settings[0], ("binary.handling.mode", "base64")], Kind::Bytes, Unchanged), "?");
}

#[test]
fn a_mask_wins_over_every_other_rule_for_its_column() {
    let others = [("column.truncate.to.3.chars", ".*c"), ("column.propagate.source.type", ".*")];
    let with = |mask| shown(&[others[0], others[1], (mask, "public.t.c")], Kind::Text, Text("secret"));
    assert_eq!(with("column.mask.with.2.chars"), "**");
    assert_eq!(with("column.mask.hash.v2.MD5.with.salt.s").as_str().map(str::len), Some(32));
}

#[test]
fn truncation_counts_utf16_units_and_keeps_characters_whole() {
    assert_eq!(shown(&[("column.truncate.to.3.chars", ".*c")], Kind::Text, Text("é🌊x")), "é🌊");
    assert_eq!(shown(&[("column.truncate.to.2.chars", ".*c")], Kind::Text, Text("é🌊x")), "é");
}

#[test]
fn a_sparse_vector_is_its_dimensions_and_pairs() {
    let expected = json!({"dimensions": 5, "vector": [[1, 0.5], [3, 2.0]]});
    assert_eq!(shown(&[], Kind::SparseVector, Text("{1:0.5,3:2}/5")), expected);
    assert_eq!(shown(&[], Kind::SparseVector, Text("{}/5")), json!({"dimensions": 5, "vector": []}));
}

#[test]
fn no_value_in_any_kind_of_column_panics_or_breaks_the_json() {
    let far = Interval { months: i32::MIN, days: i32::MAX, micros: i64::MIN };
    let nested = Constant::with(|rows| rows.push_array_with(|rows| rows.push(Text("odd"))));
    let mut values = vec![Null, Unchanged, Value::Absent, Value::Bool(true), Value::Interval(far), nested.get()];
    values.extend([Value::UInt(u64::MAX), Value::Float(f32::NAN), Value::Double(-5e-324), Date(i32::MIN)]);
    values.extend([i64::MIN, i64::MIN + 1, -1, i64::MAX].into_iter().flat_map(|n| [Int(n), Time(n), Timestamp(n)]));
    let long = "9".repeat(60);
    for text in ["", "-", ".", "NaN", "-0.0", "1e5", "é", "{1:}/9", &long] {
        values.extend([Decimal(text), Text(text), Value::Bytes(text.as_bytes())]);
    }
    let kinds = [
        Kind::Bool,
        Kind::Int64,
        Kind::UInt64,
        Kind::Double,
        Kind::Money,
        Kind::Text,
        Kind::Bytes,
        Kind::Date,
        Kind::Decimal { precision: None, scale: None },
        Kind::Decimal { precision: Some(9), scale: Some(-3) },
        Kind::Time { precision: 3 },
        Kind::Timestamp { precision: 6 },
        Kind::ZonedTimestamp { precision: 9 },
        Kind::Interval,
        Kind::Map,
        Kind::Point,
        Kind::Geography,
        Kind::SparseVector,
        Kind::Array(Kind::Money.into()),
    ];
    let modes = [
        ("connect", "precise", "numeric", WARN),
        ("isostring", "string", "string", WARN),
        ("nanoseconds", "double", "numeric", WARN),
        ("connect", "precise", "numeric", ("column.publish.as.text", ".*c")),
        ("connect", "precise", "numeric", ("column.truncate.to.1.chars", ".*c")),
    ];
    for (time, decimal, interval, other) in modes {
        let names = ["time.precision.mode", "decimal.handling.mode", "interval.handling.mode"];
        let mut encoder = encoder(&[MYSQL, (names[0], time), (names[1], decimal), (names[2], interval), WARN, other]);
        let mut batch = batch(mysql_origin());
        for kind in &kinds {
            let table = table("t", [Column { nullable: false, ..column("c", kind.clone()) }]);
            values.iter().for_each(|&value| change(&mut batch, &table, &[], &[Int(1), value]));
        }
        let seen = encode(&mut encoder, &batch).unwrap();
        assert_eq!(seen.iter().filter(|record| record.json()["after"]["id"] == 1).count(), kinds.len() * values.len());
    }
}
