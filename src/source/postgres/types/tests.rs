use super::*;
use crate::model::{Interval, Scalar};

fn described(base: &str, modifier: i32) -> (Kind, SourceType) {
    let (base, dimensions) = base.strip_suffix("[]").map_or((base, 0), |item| (item, 1));
    Type { name: base.into(), base: base.into(), dimensions, money_scale: 2, ..Type::default() }.describe(modifier)
}

fn read((kind, source): &(Kind, SourceType), text: &str) -> Option<Scalar> {
    let mut rows = Rows::default();
    parse(&mut rows, kind, source, text)?;
    let row = rows.finish_row();
    Scalar::of(rows.row(row).get(0))
}

const SAMPLES: &[(&str, &str)] = &[
    ("int8", "-9223372036854775808"),
    ("numeric", "-12.50"),
    ("money", "-$92,233,720,368,547,758.08"),
    ("bytea", "\\x00ff"),
    ("varbit", "100000000001"),
    ("date", "0044-03-15 BC"),
    ("time", "24:00:00"),
    ("timetz", "12:00:00.5+05:30:15"),
    ("timestamptz", "294276-12-31 23:59:59.999999+00"),
    ("interval", "-178000000 years -8 mons +3 days -2562047788:00:54.775807"),
    ("text[]", r#"[0:1][1:2]={{"a\"é",NULL},{"",b}}"#),
    ("interval[]", r#"{"1 day",00:00:01}"#),
    ("hstore", r#""k\\"=>"é", "n"=>NULL"#),
    ("vector", "[1.5,-2]"),
    ("point", "(1e-07,2)"),
    ("box", "(2,3),(0,1e+20)"),
    ("geometry", "0101000020E6100000000000000000F03F0000000000000040"),
];

#[test]
fn damaged_text_is_read_or_refused_without_a_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let alphabet: Vec<char> = "0199-+.:,\"\\{}[]()=> éBCN".chars().collect();
    for (base, sample) in SAMPLES {
        let of_type = described(base, -1);
        assert!(read(&of_type, sample).is_some(), "{sample}");
        for _ in 0..1000 {
            let mut text: Vec<char> = sample.chars().collect();
            for _ in 0..random.usize(1..4) {
                let start = random.usize(..=text.len());
                let end = (start + random.usize(..4)).min(text.len());
                text.splice(start..end, std::iter::repeat_n(*random.choice(&alphabet).unwrap(), random.usize(..12)));
            }
            read(&of_type, &String::from_iter(text));
        }
    }
}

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
