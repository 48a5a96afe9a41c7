//! A column of each type, with a value that is easy to spoil.

/// The type, the value, an expression of its copy `%` in the other engine, and what that gives.
pub type Sample = (&'static str, &'static str, &'static str, &'static str);

pub const POSTGRES_TYPES: &str = "CREATE TYPE mood AS ENUM ('o''k'); CREATE TYPE pair AS (a int, b text);
    CREATE DOMAIN cents AS numeric(5,2); CREATE EXTENSION IF NOT EXISTS hstore";

pub const POSTGRES: &[Sample] = &[
    ("bool", "true", "%", "1"),
    ("int2", "-32768", "%", "-32768"),
    ("int8", "-9223372036854775808", "%", "-9223372036854775808"),
    ("float4", "3.4028235e38", "% + 0e0", "3.4028234663852886e38"),
    ("float8", "0.30000000000000004", "%", "0.30000000000000004"),
    ("numeric(40,10)", "-123456789012345678901234567890.0123456789", "%", "-123456789012345678901234567890.0123456789"),
    ("numeric", "1e-70 + 1", "LENGTH(%)", "72"),
    ("numeric", "'NaN'", "%", "NaN"),
    ("numeric(2,-3)", "12000", "%", "12000"),
    ("cents", "1.50", "%", "1.50"),
    ("money", "-12.34", "%", "-12.34"),
    ("text", r"E'\'); DROP TABLE t; --\n\\.\r\x1a :x 😀\\'", "%", "'); DROP TABLE t; --\n\\.\r\x1a :x 😀\\"),
    ("text", "''", "%", ""),
    ("char(4)", "'a'", "%", "a   "),
    ("bytea", r"'\x00275cff'", "HEX(%)", "00275CFF"),
    ("bit(1)", "'1'", "%", "1"),
    ("bit(70)", "5::bit(70)", "LENGTH(%)", "70"),
    ("varbit", "'00101'", "%", "00101"),
    ("date", "'0001-01-01'", "%", "0001-01-01"),
    ("time", "'24:00'", "%", "24:00:00.000000"),
    ("timetz", "'01:02:03.5+05:30'", "%", "01:02:03.5+05:30"),
    ("timestamp", "'9999-12-31 23:59:59.999999'", "%", "9999-12-31 23:59:59.999999"),
    ("timestamptz(3)", "'1900-01-01 00:00:00.5+01'", "%", "1899-12-31 23:00:00.500"),
    ("interval", "'-1 mon +2 days -00:00:00.5'", "%", "-1 mons +2 days -00:00:00.5"),
    ("uuid", "'00000000-0000-4000-8000-00000000000a'", "%", "00000000-0000-4000-8000-00000000000a"),
    ("json", r#"'{"a": 1,  "a": 1.10}'"#, "%", r#"{"a": 1,  "a": 1.10}"#),
    ("jsonb", "'[123456789012345678901234567890.10]'", "%", "[123456789012345678901234567890.10]"),
    ("xml", "'<a b=\"c\"/>'", "%", "<a b=\"c\"/>"),
    ("inet", "'::1/64'", "%", "::1/64"),
    ("int4range", "'[1,5]'", "%", "[1,6)"),
    ("int[]", "'[0:1][1:2]={{1,NULL},{3,4}}'", "%", "[0:1][1:2]={{1,NULL},{3,4}}"),
    ("text[]", r#"ARRAY['a"b', 'NULL', '']"#, "%", r#"{"a\"b","NULL",""}"#),
    ("point", "'(1.5,-1e300)'", "ST_Y(%)", "-1e300"),
    ("circle", "'<(1.5,2.5),3.5>'", "%", "<(1.5,2.5),3.5>"),
    ("hstore", "'a=>NULL'", "%", r#""a"=>NULL"#),
    ("mood", "'o''k'", "%", "o'k"),
    ("pair", "ROW(1, 'a b')", "%", r#"(1,"a b")"#),
];

/// What MySQL has no value for.
pub const ONLY_IN_POSTGRES: &[Sample] = &[
    ("float8", "'NaN'", "", ""),
    ("numeric(5,2)", "'NaN'", "", ""),
    ("date", "'0044-03-15 BC'", "", ""),
    ("timestamp", "'12345-01-02 03:04:05'", "", ""),
    ("timestamptz", "'-infinity'", "", ""),
];

pub const MYSQL: &[Sample] = &[
    ("boolean", "5", "%", "5"),
    ("tinyint unsigned", "255", "%", "255"),
    ("int unsigned", "4294967295", "%", "4294967295"),
    ("bigint unsigned", "18446744073709551615", "%", "18446744073709551615"),
    ("float", "16777215", "%", "1.6777215e+07"),
    ("float(7,2)", "1.23", "%", "1.23"),
    ("double", "-1.7976931348623157e308", "%", "-1.7976931348623157e+308"),
    ("decimal(65,30)", "-12345678901234567890123456789012345.123456789012345678901234567891", "length(%::text)", "67"),
    ("bit(1)", "1", "%", "t"),
    ("bit(64)", "18446744073709551614", "right(%::text, 3), length(%)", "110|64"),
    ("year", "0", "%", "0"),
    ("date", "'0000-01-01'", "%", "0001-01-01 BC"),
    ("time(3)", "'-838:59:58.5'", "%", "-838:59:58.5"),
    ("datetime(6)", "'9999-12-31 23:59:59.999999'", "%", "9999-12-31 23:59:59.999999"),
    ("timestamp(2) NULL", "FROM_UNIXTIME(1.25)", "extract(epoch FROM %)", "1.250000"),
    (
        "text CHARACTER SET utf8mb4",
        r"'\'); DROP TABLE t; --\n\\g\r\Z :x 😀\\'",
        "%",
        "'); DROP TABLE t; --\n\\g\r\x1a :x 😀\\",
    ),
    ("varchar(9) CHARACTER SET latin1", "'é''€ '", "%", "é'€ "),
    ("binary(5)", "X'00275CFF'", "%", r"\x00275cff00"),
    ("enum('2','1')", "'1'", "%", "1"),
    ("set('a','b')", "'b,a'", "%", "a,b"),
    ("json", r#"'{"a": [1.5, "\\n", 18446744073709551615]}'"#, "%", r#"{"a": [1.5, "\n", 18446744073709551615]}"#),
    ("point", "ST_GeomFromText('POINT(0 0)', 4326)", "%", r"\xe6100000010100000000000000000000000000000000000000"),
];

/// What PostgreSQL has no value for.
pub const ONLY_IN_MYSQL: &[Sample] =
    &[("date", "'2020-00-00'", "", ""), ("datetime", "'0000-00-00'", "", ""), ("text", r"'a\0b'", "", "")];

/// `c0 TYPE, c1 TYPE, ...`
pub fn columns(samples: &[Sample]) -> String {
    let columns = samples.iter().enumerate().map(|(index, (name, ..))| format!("c{index} {name}"));
    columns.collect::<Vec<_>>().join(", ")
}

pub fn values(samples: &[Sample]) -> String {
    samples.iter().map(|(_, value, ..)| *value).collect::<Vec<_>>().join(", ")
}

/// A select list that shows all of each value in MySQL.
pub fn in_full(samples: &[Sample]) -> String {
    let show = |(index, (name, ..)): (usize, &Sample)| match name {
        _ if name.starts_with("float") => format!("ROUND(c{index} * 1e10)"),
        _ if name.contains("latin1") => format!("c{index}"),
        _ => format!("HEX(CAST(c{index} AS BINARY))"),
    };
    samples.iter().enumerate().map(show).collect::<Vec<_>>().join(", ")
}
