use super::fuzzing::{described, read};
use super::{literal, temporal};
use crate::model::{Interval, Scalar, SourceType};

#[test]
fn nesting_costs_no_stack_and_must_be_closed() {
    let deep = format!("{}1{}", "{".repeat(100_000), "}".repeat(100_000));
    assert_eq!(read(&described("int4[]", -1), &deep), Some(Scalar::Array(vec![Scalar::Int(1)])));
    assert_eq!(read(&described("int4[]", -1), "{{1}"), None);
}

#[test]
fn money_is_read_in_any_locale() {
    let (kind, cents) = described("money", -1);
    let yen = (kind.clone(), SourceType { scale: Some(0), ..cents.clone() });
    assert_eq!(read(&(kind.clone(), cents.clone()), "-1.234,50 €"), Some(Scalar::Decimal("-1234.50".into())));
    assert_eq!(read(&(kind, cents), "($0.05)"), Some(Scalar::Decimal("-0.05".into())));
    assert_eq!(read(&yen, "￥1,234"), Some(Scalar::Decimal("1234".into())));
}

#[test]
fn a_key_of_values_is_written_as_the_server_reads_it() {
    let written = |base, modifier, value| literal(&value, &described(base, modifier).0);
    assert_eq!(written("date", -1, Scalar::Date(-735_160)), "'0044-03-15 BC'");
    assert_eq!(written("timestamp", -1, Scalar::Timestamp(-1)), "'1969-12-31 23:59:59.999999'");
    assert_eq!(written("timestamptz", -1, Scalar::Timestamp(i64::MIN)), "'-infinity'");
    assert_eq!(written("bit", 12, Scalar::Bytes(vec![1, 1])), "'000100000001'");
    assert_eq!(written("text", -1, Scalar::Text("it's".into())), "'it''s'");
    assert_eq!(written("money", -1, Scalar::Decimal("1.50".into())), "'1.50'::numeric::money");
    let interval = Scalar::Interval(Interval { months: -1, days: 2, micros: -90_000_000_001 });
    assert_eq!(written("interval", -1, interval), "'-1 mons 2 days -25:00:00.000001'");
}

#[test]
fn every_date_is_read_back_as_it_was_printed() {
    for days in (-2_440_588..2_145_042_905).step_by(1_000_003).chain(-720_000..-719_000).chain(10_900..11_400) {
        assert_eq!(temporal::parse_date(&temporal::print_date(days.into(), "")), Some(days));
    }
}
