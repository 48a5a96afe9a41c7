//! Random values of every type come out of the snapshot and the stream as SELECT has them.

use base64::Engine as _;
use fastrand::Rng;
use serde_json::Value;

use super::*;

const ROWS: usize = 60;

struct Column {
    declaration: String,
    literal: Box<dyn Fn(&mut Rng) -> String>,
    /// An expression of the column `?` that spells it as a record does, up to `normal`.
    select: &'static str,
    normal: fn(&str) -> String,
}

fn column(declaration: impl ToString, select: &'static str, literal: impl Fn(&mut Rng) -> String + 'static) -> Column {
    Column { declaration: declaration.to_string(), literal: Box::new(literal), select, normal: str::to_owned }
}

fn digits(random: &mut Rng, count: usize) -> String {
    let alphabet: &[u8] = random.choice([&b"0123456789"[..], b"0123456789", b"09", b"0", b"9"]).unwrap();
    (0..count).map(|_| *random.choice(alphabet).unwrap() as char).collect()
}

fn sign(random: &mut Rng) -> &'static str {
    if random.bool() { "-" } else { "" }
}

fn bytes(random: &mut Rng, most: usize) -> String {
    let length = random.usize(..=most);
    format!(
        "X'{}'",
        hex::encode((0..length).map(|_| if random.bool() { 0 } else { random.u8(..) }).collect::<Vec<_>>())
    )
}

fn text(random: &mut Rng, most: usize) -> String {
    let alphabet: Vec<_> = "aZ 0\"\\'\n\t\u{1}\u{1b}éß€Ж中文ア한😀".chars().collect();
    (0..random.usize(..=most)).map(|_| *random.choice(&alphabet).unwrap()).collect()
}

fn quoted(text: &str) -> String {
    format!("CONVERT(X'{}' USING utf8mb4)", hex::encode(text))
}

fn date(random: &mut Rng, years: std::ops::RangeInclusive<u32>) -> String {
    format!("{:04}-{:02}-{:02}", random.u32(years), random.u32(1..=12), random.u32(1..=28))
}

fn clock(random: &mut Rng, hours: u32, precision: usize) -> String {
    let (hours, seconds) = if random.u8(..5) == 0 { (0, 0) } else { (random.u32(..hours), random.u32(..3600)) };
    format!("{hours:02}:{:02}:{:02}.{}0", seconds / 60, seconds % 60, digits(random, precision))
}

fn document(random: &mut Rng, depth: u32) -> Value {
    match random.u8(..if depth == 0 { 6 } else { 9 }) {
        0 => random.choice([Value::Null, true.into(), false.into()]).unwrap(),
        1 => (random.i64(..) >> random.u32(..64)).into(),
        2 => (random.u64(..) >> random.u32(..64)).into(),
        3 => (f64::from(random.i16(..)) / 64.0 + 1.0 / 128.0).into(),
        4 => text(random, 200).into(),
        // Past 64 kB a container has wider offsets.
        5 => "x".repeat(if random.u8(..12) == 0 { 66_000 } else { 0 }).into(),
        6 => (0..random.usize(..5)).map(|_| document(random, depth - 1)).collect(),
        _ => (0..random.usize(..5)).map(|_| (text(random, 4), document(random, depth - 1))).collect(),
    }
}

fn numbers() -> Vec<Column> {
    let mut columns = Vec::new();
    for (name, bits) in [("tinyint", 8), ("smallint", 16), ("mediumint", 24), ("integer", 32), ("bigint", 64)] {
        let pattern = |random: &mut Rng| [random.u64(..), random.u64(..), u64::MAX, 1 << 63, 0][random.usize(..5)];
        columns.push(column(name, "?", move |random| (pattern(random) as i64 >> (64 - bits)).to_string()));
        let unsigned = format!("{name} unsigned");
        columns.push(column(unsigned, "CAST(? AS SIGNED)", move |random| (pattern(random) >> (64 - bits)).to_string()));
    }
    for (precision, scale) in [(1, 0), (2, 2), (9, 0), (10, 2), (18, 9), (23, 7), (30, 30), (44, 13), (65, 0), (65, 30)]
    {
        columns.push(column(format!("decimal({precision}, {scale})"), "?", move |random| {
            format!("'{}0{}.{}0'", sign(random), digits(random, precision - scale), digits(random, scale))
        }));
    }
    let float = |random: &mut Rng| format!("{}{}e{}", sign(random), random.f64(), random.i32(-30..30));
    columns.push(Column {
        normal: |text| (text.parse::<f64>().unwrap() as f32).to_string(),
        ..column("float", "? + 0e0", float)
    });
    columns.push(Column { normal: |text| text.parse::<f64>().unwrap().to_string(), ..column("double", "?", float) });
    columns.push(column("bit(1)", "ELT(? + 1, 'false', 'true')", |random| random.u8(..2).to_string()));
    for bits in [2, 8, 13, 64] {
        let reversed = "TO_BASE64(REVERSE(CAST(? AS BINARY)))";
        columns
            .push(column(format!("bit({bits})"), reversed, move |random| (random.u64(..) >> (64 - bits)).to_string()));
    }
    columns
}

fn times(precisions: std::ops::RangeInclusive<usize>) -> Vec<Column> {
    let or_zero = |random: &mut Rng, valid: String| match random.u8(..12) {
        0 => "'0000-00-00'".into(),
        1 => "'2024-05-00'".into(),
        _ => format!("'{valid}'"),
    };
    let mut columns = vec![
        column("year", "? + 0", |random| if random.u8(..5) == 0 { 0 } else { random.u32(1901..=2155) }.to_string()),
        column("date", "DATEDIFF(?, '1970-01-01')", move |random| {
            let valid = date(random, 1..=9999);
            or_zero(random, valid)
        }),
    ];
    for precision in precisions {
        let micros = "IF(? < TIME '00:00:00', -1, 1) * (((HOUR(?) * 60 + MINUTE(?)) * 60 + SECOND(?)) * 1000000 + MICROSECOND(?))";
        columns.push(column(format!("time({precision})"), micros, move |random| {
            format!("'{}{}'", sign(random), clock(random, 838, precision))
        }));
        columns.push(column(
            format!("datetime({precision})"),
            "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', ?)",
            move |random| {
                let valid = format!("{} {}", date(random, 1..=9999), clock(random, 24, precision));
                or_zero(random, valid)
            },
        ));
        let utc = "IF(UNIX_TIMESTAMP(?) = 0, NULL, DATE_FORMAT(?, '%Y-%m-%dT%T.%fZ'))";
        let instant = column(format!("timestamp({precision}) NULL"), utc, move |random| {
            let valid = format!("{} {}", date(random, 1971..=2037), clock(random, 24, precision));
            or_zero(random, valid)
        });
        columns.push(Column { normal: |text| text.parse::<jiff::Timestamp>().unwrap().to_string(), ..instant });
    }
    columns
}

fn strings() -> Vec<Column> {
    let mut columns = Vec::new();
    for charset in ["utf8mb4", "latin1", "ucs2", "utf16", "utf32", "gbk", "sjis", "cp1251"] {
        for (name, most) in
            [("char(3)", 3), ("char(255)", 255), ("varchar(20)", 20), ("varchar(300)", 300), ("text", 300)]
        {
            columns.push(column(format!("{name} CHARSET {charset}"), "?", move |random| {
                format!("CONVERT({} USING {charset})", quoted(&text(random, most)))
            }));
        }
    }
    columns.push(column("varchar(40) CHARSET latin1", "?", |random| bytes(random, 40)));
    for name in ["binary(9)", "varbinary(9)", "varbinary(300)", "tinyblob", "blob", "mediumblob", "longblob"] {
        columns.push(column(name, "LOWER(HEX(?))", |random| bytes(random, 9)));
    }
    let labels = |count: u32| (0..count).map(|label| format!("'é{label}'")).collect::<Vec<_>>().join(", ");
    for count in [3, 300] {
        columns.push(column(format!("enum({}) CHARSET latin1", labels(count)), "?", move |random| {
            random.u32(..=count).to_string()
        }));
    }
    for count in [3, 17, 33, 63] {
        columns.push(column(format!("set({}) CHARSET utf8mb4", labels(count)), "?", move |random| {
            random.u64(..1 << count).to_string()
        }));
    }
    let json = column("json", "?", |random| quoted(&document(random, 3).to_string()));
    columns.push(Column { normal: |text| serde_json::from_str::<Value>(text).unwrap().to_string(), ..json });
    let shape = column("geometry", "TO_BASE64(ST_AsBinary(?))", |random| {
        format!("LineString(Point({}, 1), Point(2, {}))", random.f64(), random.i32(..))
    });
    columns.push(shape);
    columns
}

fn mariadbs_own() -> Vec<Column> {
    let groups = |random: &mut Rng| -> String {
        (0..8).map(|_| format!("{:04x}", [0, 0, 0, 0xffff, random.u16(..)][random.usize(..5)])).collect()
    };
    vec![
        column("uuid", "?", move |random| {
            format!("'{}'", if random.bool() { groups(random) } else { format!("{:032x}", random.u128(..)) })
        }),
        column("inet6", "?", move |random| format!("X'{}'", groups(random))),
        column("inet4", "?", move |random| format!("X'{}'", &groups(random)[..8])),
        column("varchar(900) COMPRESSED CHARSET utf8mb4", "?", |random| {
            quoted(&text(random, 20).repeat(random.usize(..40)))
        }),
        column("blob COMPRESSED", "LOWER(HEX(?))", |random| {
            format!("REPEAT({}, {})", bytes(random, 9), random.usize(..60))
        }),
    ]
}

fn spelled(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        Value::Object(shape) => spelled(&shape["wkb"]),
        Value::Array(items) => {
            let bytes: Vec<_> = items.iter().flat_map(|item| (item.as_f64().unwrap() as f32).to_le_bytes()).collect();
            Some(base64::engine::general_purpose::STANDARD.encode(bytes))
        }
        other => Some(other.to_string()),
    }
}

fn assert_as_selected(db: &Database, seed: u64, columns: &[Column]) {
    let mut random = Rng::with_seed(seed);
    let each = |spell: &mut dyn FnMut(String, &Column) -> String| -> String {
        columns.iter().enumerate().map(|(index, column)| format!(", {}", spell(format!("c{index}"), column))).collect()
    };
    let mut session = db.session();
    session.sql("SET sql_mode = '', time_zone = '+00:00', innodb_strict_mode = OFF");
    session.sql(&format!(
        "CREATE TABLE t (id int PRIMARY KEY{})",
        each(&mut |name, column| format!("{name} {}", column.declaration))
    ));
    for id in 0..ROWS {
        let values =
            each(&mut |_, column| if random.u8(..8) == 0 { "NULL".into() } else { (column.literal)(&mut random) });
        session.sql(&format!("INSERT INTO t VALUES ({id}{values})"));
    }
    let selects = each(&mut |name, column| column.select.replace('?', &name));
    let expected = session.query(&format!("SELECT id{selects} FROM t ORDER BY id"));

    let mut rowtide = begun(config(db).set_all(&[
        ("decimal.handling.mode", "string"),
        ("binary.handling.mode", "hex"),
        ("time.precision.mode", "microseconds"),
        ("bigint.unsigned.handling.mode", "long"),
        // For the zero dates, which are then null.
        ("event.converting.failure.handling.mode", "warn"),
    ]));
    session.sql(&format!("UPDATE t SET id = id + {ROWS} ORDER BY id"));
    rowtide.catch_up();
    let records: Vec<_> = rowtide.records().into_iter().filter(|record| !record.is_tombstone()).collect();
    assert_eq!(records.len(), 3 * ROWS);
    let mut wrong = std::collections::BTreeMap::new();
    for record in &records {
        let row = if record.op() == "d" { record.before() } else { record.after() };
        let expected = &expected[row["id"].as_u64().unwrap() as usize % ROWS];
        for (index, column) in columns.iter().enumerate() {
            let [found, expected] = [&spelled(&row[format!("c{index}")]), &expected[index + 1]]
                .map(|text| text.as_deref().map(column.normal));
            if found != expected {
                let fault = format!("{:.200} is not {:.200}", format!("{found:?}"), format!("{expected:?}"));
                wrong.insert(format!("{:.40} ({})", column.declaration, record.op()), fault);
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

fn common() -> Vec<Column> {
    [numbers(), times(0..=6), strings()].into_iter().flatten().collect()
}

#[test]
fn on_mysql_8_4() {
    assert_as_selected(&Database::mysql(), 1, &common());
}

#[test]
fn on_mysql_5_7() {
    assert_as_selected(&Database::on("mysql-5.7"), 2, &common());
}

#[test]
fn on_mysql_9_with_vectors() {
    let vector =
        column("vector(3)", "TO_BASE64(?)", |random| format!("TO_VECTOR('[{}, -{}e9]')", random.f32(), random.f32()));
    assert_as_selected(&Database::on("mysql-9.6"), 3, &common().into_iter().chain([vector]).collect::<Vec<_>>());
}

#[test]
fn on_mariadb_with_its_own_types() {
    assert_as_selected(&Database::on(MARIADB), 4, &common().into_iter().chain(mariadbs_own()).collect::<Vec<_>>());
}

#[test]
fn in_the_temporal_formats_from_before_mysql_5_6() {
    assert_as_selected(&Database::on("mariadb-10.11 mysql56-temporal-format=OFF"), 5, &times(0..=6));
}

#[test]
fn values_that_debezium_garbles_in_the_stream() {
    let db = Database::mysql();
    let mut rowtide = begun(config(&db));
    db.session().sql(
        r"SET sql_mode = '';
          CREATE TABLE t (id int PRIMARY KEY, comma enum('a,b'), padded enum('a ', 'b\\c'), slashed enum('a ', 'b\\c'),
            empty_label enum('', 'Y'), f float, f4 float4, y year, gap datetime(1), latin varchar(1) CHARSET latin1,
            raw varchar(4) CHARSET binary, byte char(2) BYTE, doc json);
          INSERT INTO t VALUES (1, 'a,b', 1, 2, 2, 1234567.9, 1.5, 0, '1582-10-10 00:00:00.5', 0x81, 0xFF00, 0xFF,
            JSON_ARRAY(CAST('-01:02:03' AS time), CAST('2024-02-29 01:02:03.45' AS datetime(2)), x'00ff'))",
    );
    let expected = serde_json::json!({
        "id": 1, "comma": "a,b", "padded": "a", "slashed": "b\\c", "empty_label": "Y", "f": 1234567.9, "f4": 1.5, "y": 0,
        "gap": -12219724799500_i64, "latin": "\u{81}", "raw": "/wA=", "byte": "/wA=",
        "doc": r#"["-01:02:03.000000","2024-02-29 01:02:03.450000","base64:type15:AP8="]"#,
    });
    assert_eq!(rowtide.catch_up()[0].after(), &expected);
}
