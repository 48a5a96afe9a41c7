//! Random values of each type come out of snapshot and stream as the server itself computes them.

use serde_json::Value;

use super::*;

const ROWS: usize = 120;
const SETUP: &str = r#"
CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('calm', 'NULL', 'very "rough"');
CREATE DOMAIN price AS numeric(12,3);
CREATE FUNCTION pick(low float8, high float8) RETURNS bigint RETURN floor(low + random() * (high - low));
CREATE FUNCTION word() RETURNS text RETURN (SELECT coalesce(string_agg(
    (ARRAY['a', 'é', '🦀', ' ', ',', '"', '''', chr(92), '{', '}', 'N', 'NULL', '=>', chr(9), chr(10), chr(13), chr(8), chr(1)])[pick(1, 19)],
    ''), '') FROM generate_series(1, pick(0, 6)));
CREATE FUNCTION moment(low float8, high float8) RETURNS timestamp
    RETURN timestamp 'epoch' + pick(low, high) * interval '1 day' + pick(0, 86400e6) * interval '1 microsecond';
CREATE FUNCTION clock(t time) RETURNS text RETURN rtrim(rtrim(to_char(t, 'HH24:MI:SS.US'), '0'), '.')"#;

/// A type, a random value of it, and what a record shows for the value `v`.
const TYPES: &[(&str, &str, &str)] = &[
    ("bool", "random() < 0.5", "v"),
    ("int2", "pick(-32768, 32767)", "v"),
    ("int4", "pick(-2e9, 2e9)", "v"),
    ("int8", "pick(-9e18, 9e18) + pick(0, 1000)", "v"),
    ("float4", "(random() - 0.5) * 10 ^ pick(-30, 30)", "v"),
    ("float8", "(random() - 0.5) * 10 ^ pick(-300, 300)", "v"),
    ("numeric", "pick(-9e18, 9e18) * 10::numeric ^ pick(-20, 20)", "v::text"),
    ("numeric(30,8)", "pick(-9e18, 9e18) / 10::numeric ^ pick(0, 20)", "v::text"),
    ("price", "pick(-1e9, 1e9) / 1000.0", "v::text"),
    ("money", "pick(-9, 9) * 10::numeric ^ pick(-2, 14)", "v::numeric::text"),
    ("text", "word()", "v"),
    ("char(30)", "word()", "format('%s', v)"),
    ("citext", "word()", "v::text"),
    ("bytea", "decode(left(md5(word()), 2 * pick(0, 9)::int), 'hex')", "encode(v, 'hex')"),
    (
        "bit(16)",
        "pick(256, 65536)::bit(16)",
        "encode(set_byte(set_byte('ab', 0, v::int % 256), 1, v::int / 256), 'base64')",
    ),
    ("date", "date 'epoch' + pick(-2e6, 9e6)::int", "v - date 'epoch'"),
    ("time", "moment(0, 1)", "(extract(epoch FROM v) * 1e6)::int8"),
    ("timetz", "moment(0, 1)::time || format('-%s:30', pick(0, 15))", "clock((v AT TIME ZONE 'UTC')::time) || 'Z'"),
    ("timestamp", "moment(-2e6, 9e6)", "(extract(epoch FROM v) * 1e6)::int8"),
    ("timestamp(3)", "moment(-1e5, 1e5)", "(extract(epoch FROM v) * 1e3)::int8"),
    ("timestamptz", "moment(-7e5, 2e6)", r#"to_char(v, 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')"#),
    (
        "interval",
        "make_interval(0, pick(-30, 30)::int, 0, pick(-3, 3)::int, 0, 0, pick(-1e12, 1e12) / 1e6)",
        "format('P%sY%sM%sDT%sH%sM%sS', extract(year FROM v), extract(month FROM v), extract(day FROM v),
            extract(hour FROM v), extract(minute FROM v), trim_scale(extract(second FROM v)))",
    ),
    ("uuid", "md5(random()::text)", "v"),
    ("jsonb", "jsonb_build_object(word(), word())", "v::text"),
    ("inet", "inet '0.0.0.0' + pick(0, 4e9)", "v"),
    ("int4range", "int4range(pick(-9, 0)::int, pick(0, 9)::int)", "v::text"),
    ("mood", "(enum_range(NULL::mood))[pick(1, 4)]", "v"),
    ("hstore", "hstore(word(), nullif(word(), 'a')) || hstore(word(), NULL)", "hstore_to_jsonb(v)"),
    ("text[]", "(ARRAY[word(), NULL, word(), word()])[pick(1, 3):pick(0, 5)]", "v"),
    ("int8[]", "ARRAY[pick(-9e18, 9e18), NULL]", "v"),
    ("mood[]", "(enum_range(NULL::mood))[pick(1, 4):]", "v"),
    ("jsonb[]", "ARRAY[to_jsonb(word())]", "v::text[]"),
];

#[test]
fn random_values_come_out_as_select_has_them() {
    for (seed, plugin) in PLUGINS.into_iter().enumerate() {
        let db = with_plugins();
        let each = |part: &dyn Fn(usize, &str, &str, &str) -> String| -> String {
            TYPES.iter().enumerate().map(|(index, (name, random, shown))| part(index, name, random, shown)).collect()
        };
        let columns = each(&|index, name, _, _| format!(", c{index} {name}"));
        let values = each(&|_, name, random, _| format!(", CASE WHEN random() < 0.9 THEN ({random})::{name} END"));
        let shown = each(&|index, _, _, shown| {
            format!(", 'c{index}', (SELECT {shown} FROM (SELECT c{index} AS v) one WHERE c{index} IS NOT NULL)")
        });
        db.session().sql(&format!(
            "{SETUP}; CREATE TABLE t (id int PRIMARY KEY{columns}); SELECT setseed(0.{seed});
             INSERT INTO t SELECT id{values} FROM generate_series(1, {ROWS}) id"
        ));
        let modes = [
            ("plugin.name", plugin),
            ("decimal.handling.mode", "string"),
            ("binary.handling.mode", "hex"),
            ("interval.handling.mode", "string"),
            ("hstore.handling.mode", "map"),
        ];
        let mut rowtide = begun(config(&db).set_all(&modes));
        db.sql("UPDATE t SET id = id");
        rowtide.catch_up();

        let expected = db.rows(&format!("SELECT json_build_object('id', id{shown}) FROM t ORDER BY id"));
        let records = rowtide.records();
        assert_eq!(records.len(), 2 * ROWS);
        for (record, id) in records.iter().zip(ids(&records)) {
            let expected: Value = serde_json::from_str(&expected[id as usize - 1]).unwrap();
            for (index, (name, ..)) in TYPES.iter().enumerate() {
                let printed = &record.after()[format!("c{index}")];
                let expected = &expected[format!("c{index}")];
                let same = match (*name, printed.as_f64().zip(expected.as_f64())) {
                    ("float4", Some((printed, expected))) => printed as f32 == expected as f32,
                    ("float8", Some((printed, expected))) => printed == expected,
                    _ => printed == expected,
                };
                assert!(same, "{name} through {plugin}, op {}: {printed}, not {expected}", record.op());
            }
        }
    }
}
