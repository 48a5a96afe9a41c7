//! The readers of values' text on arbitrary bytes.

use super::describe::Type;
use super::parse::parse;
use crate::fuzzing::Target;
use crate::model::{Kind, Rows, Scalar, SourceType};

pub(super) fn described(base: &str, modifier: i32) -> (Kind, SourceType) {
    let (base, dimensions) = base.strip_suffix("[]").map_or((base, 0), |item| (item, 1));
    Type { name: base.into(), base: base.into(), dimensions, money_scale: 2, ..Type::default() }.describe(modifier)
}

pub(super) fn read((kind, source): &(Kind, SourceType), text: &str) -> Option<Scalar> {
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
    ("numeric[]", "{{1.5,NaN},{NULL,-2}}"),
    ("bytea[]", r#"{"\\x00ff"}"#),
    ("hstore", r#""k\\"=>"é", "n"=>NULL"#),
    ("vector", "[1.5,-2]"),
    ("point", "(1e-07,2)"),
    ("box", "(2,3),(0,1e+20)"),
    ("geometry", "0101000020E6100000000000000000F03F0000000000000040"),
];

/// A byte that chooses the type, and a value as the server prints it.
pub const POSTGRES_TEXT: Target = Target {
    accepts: |input| {
        let [choice, text @ ..] = input else { return false };
        let (base, _) = SAMPLES[usize::from(*choice) % SAMPLES.len()];
        read(&described(base, -1), &String::from_utf8_lossy(text)).is_some()
    },
    seeds: || (0..).zip(SAMPLES).map(|(choice, (_, text))| [&[choice], text.as_bytes()].concat()).collect(),
};
