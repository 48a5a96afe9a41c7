//! Chunks of two rows through keys whose order only the server knows, and single rows by the same keys once decoded.

use std::collections::BTreeSet;

use super::*;

/// A key's type, and values whose order as text, bytes or doubles is not the server's.
const KEYS: &[(&str, &str)] = &[
    ("varchar(9) COLLATE utf8mb4_general_ci", r"'a'; 'B'; 'c'; 'Z'; 'é'; ''; 'it''s'; 'x\\'; '😀'; ' a'"),
    ("varchar(9) COLLATE utf8mb4_bin", "'a'; 'ab😀'; '😀x😁'; 'cd😀😀😀😀😀😀😀'; 'ef😀\u{FFFD}'; 'z'"),
    ("varchar(9) COLLATE utf8mb4_unicode_ci", "'a'; 'ab😀'; 'cd😀😀😀😀😀😀😀'; 'z'"),
    ("char(4) COLLATE latin1_german2_ci", "'ä'; 'ad'; 'af'; 'ß'; 'Z'; '€'"),
    ("varchar(4) COLLATE utf16_bin", "'a'; 'B'; 'é'; '😀'; '漢'"),
    ("varchar(4) COLLATE cp932_bin", "0x81E0; 0x8790; 0x8791; 0x81DF; 0xFA4A; 0x8754; 0x5C; 0xEEEF"),
    ("varchar(4) COLLATE cp1250_bin", "0x41; 0x81; 0x83; 0x88; 0x90; 0x9A"),
    ("varchar(4) COLLATE sjis_bin", "0x5C; 0x815F; 0x61815F; 0x8740; 0x3F; 0x82A0; 0xB1"),
    ("varchar(4) COLLATE eucjpms_bin", "0x7E; 0x8FA2B7; 0x8FB0A1; 0xA2E2; 0xADF0"),
    ("varchar(4) COLLATE gbk_bin", "0xBABA; 0xA140; 0x61A141"),
    ("varchar(4) COLLATE ucs2_bin", "0x0061; 0xD800; 0xD801"),
    ("set('', 'a')", "0; 1; 2; 3"),
    ("enum('z', 'a', '', '3', 'm')", "'invalid'; 1; 2; 3; 4; 5"),
    ("set('z', 'a', 'm')", "0; 1; 2; 3; 4; 7"),
    ("varbinary(4)", "''; 0x00; 0x0000; 0x27; 0x5C; 0xFF; 0xFF00"),
    ("binary(3)", "0x00; 0x01; 0x0100FF; 0x20; 0xFF"),
    ("bit(64)", "0; 1; 256; 255; 18446744073709551615; 18446744073709551614; 9223372036854775808"),
    ("bigint unsigned", "0; 1; 9223372036854775807; 9223372036854775808; 18446744073709551614; 18446744073709551615"),
    ("decimal(30,20)", "-1; 1; 1.00000000000000000001; 1.00000000000000000002; 1.00000000000000000003; 10"),
    ("float", "-0.1; 0.1; 1234567.9; 1234568; 1234568.1; 1e30"),
    ("double", "-1e-300; 0.1; 0.30000000000000004; 0.3; 1e300"),
    ("date", "'0000-00-00'; '0001-01-01'; '2024-02-00'; '2024-02-31'; '2024-03-01'; '2024-03-03'; '9999-12-31'"),
    (
        "datetime(6)",
        "'0000-00-00'; '2024-00-00 01:00:00'; '2023-04-31 1:0:0'; '1582-10-10'; '2024-01-01 0:0:0.000001'; '2024-01-01 0:0:0.000002'",
    ),
    ("timestamp(3)", "0; '1970-01-02'; '2024-01-01 0:0:0.001'; '2024-01-01 0:0:0.002'; '2024-01-01 0:0:0.003'"),
    ("time(2)", "'-838:59:59'; '-10:00:00.5'; '-00:00:00.01'; 0; '09:00:00'; '100:00:00'"),
    ("year", "0; 1901; 1999; 2000; 2155"),
];

/// Emoji spelt as UTF-16 surrogates, which MySQL 8 refuses.
const SURROGATE_KEYS: &[(&str, &str)] = &[
    ("varchar(9) COLLATE utf8mb4_bin", "0xEDA0BDEDB880; 0x61F09F9880EDA0BDEDB881; 0xF09F9880"),
    ("varchar(9) COLLATE utf8_bin", "0xEDA0BDEDB880; 0x61EDA0BDEDB881; 0x61"),
];

fn every_row_is_read_once(server: &str, more_keys: &[(&str, &str)]) {
    let keys = [KEYS, more_keys].concat();
    let db = Database::on(server);
    let mut session = db.session();
    session.sql("SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+05:00'");
    session.sql("CREATE TABLE signals (id varchar(64) PRIMARY KEY, type varchar(32), data varchar(2048))");
    let mut expected = BTreeSet::new();
    for (number, (definition, values)) in keys.iter().enumerate() {
        // Three rows for each value, so that chunks end both inside a value and between two.
        let rows = values.split("; ").flat_map(|value| [value; 3]).enumerate();
        let rows: Vec<_> = rows.map(|(n, value)| format!("({value}, {}, {n})", n % 3)).collect();
        session.sql(&format!(
            "CREATE TABLE k{number} (`k ``?` {definition} NOT NULL, part int, n int, PRIMARY KEY (`k ``?`, part));
             INSERT INTO k{number} VALUES {}",
            rows.join(", ")
        ));
        expected.extend((0..rows.len()).map(|n| format!("k{number} {n}")));
    }
    // No number holds a date that is on no calendar.
    let dates =
        keys.iter().enumerate().filter(|(_, (kind, _))| kind.starts_with("date") || kind.starts_with("timestamp"));
    let dates: Vec<_> = dates.map(|(number, _)| number.to_string()).collect();
    let config = db.config().without_schemas().set_all(&[
        ("snapshot.mode", "no_data"),
        ("signal.data.collection", "inventory.signals"),
        ("incremental.snapshot.chunk.size", "2"),
        ("bigint.unsigned.handling.mode", "long"),
        ("column.publish.as.text", &format!("inventory.k({}).k .*", dates.join("|"))),
        ("post.processors", "again"),
        ("again.type", "io.debezium.processors.reselect.ReselectColumnsPostProcessor"),
    ]);
    let mut rowtide = Rowtide::streaming(&db, config);
    db.sql("CREATE TABLE last (id int PRIMARY KEY); INSERT INTO last VALUES (1)");
    db.sql(r#"INSERT INTO signals VALUES ('1', 'execute-snapshot', '{"data-collections": ["inventory.k.*", "inventory.last"]}')"#);
    rowtide.wait_for_record(|record| record.op() == "r" && record.topic == db.topic("last"));

    let records = rowtide.records();
    let read = records.iter().filter(|record| record.op() == "r" && record.topic != db.topic("last"));
    let label = |record: &Record| format!("{} {}", record.source()["table"].as_str().unwrap(), record.after()["n"]);
    let mut read: Vec<_> = read.map(label).collect();
    read.sort();
    let missing: Vec<_> = expected.iter().filter(|row| !read.contains(row)).collect();
    let repeated: Vec<_> = read.windows(2).filter(|pair| pair[0] == pair[1]).collect();
    assert!(
        missing.is_empty() && repeated.is_empty(),
        "missing {missing:?}, repeated {repeated:?}\n{}",
        rowtide.stderr()
    );

    // Each row is logged with a NULL, and has a value by the time that it is selected again.
    rowtide.stop();
    let mut expected = Vec::new();
    for (number, (_, values)) in keys.iter().enumerate() {
        let rows: Vec<_> =
            (10..).zip(values.split("; ")).map(|(part, value)| format!("({value}, {part}, NULL)")).collect();
        session.sql(&format!(
            "INSERT INTO k{number} VALUES {}; SET sql_log_bin = 0;
             UPDATE k{number} SET n = part, `k ``?` = `k ``?`; SET sql_log_bin = 1",
            rows.join(", ")
        ));
        expected.extend((10..10 + rows.len()).map(|part| format!("k{number} {part}")));
    }
    rowtide.start_again();
    db.sql("INSERT INTO last VALUES (2)");
    rowtide.wait_for_record(|record| record.topic == db.topic("last") && record.after()["id"] == 2);
    let records = rowtide.records();
    let inserted = records.iter().filter(|record| record.op() == "c" && record.after().get("part").is_some());
    assert_eq!(inserted.map(label).collect::<Vec<_>>(), expected, "{}", rowtide.stderr());
}

#[test]
fn any_key_pages_on_mysql_8() {
    every_row_is_read_once(MYSQL_8_4, &[]);
}

#[test]
fn any_key_pages_on_mysql_5_7() {
    every_row_is_read_once(MYSQL_5_7, SURROGATE_KEYS);
}

#[test]
fn any_key_pages_on_mariadb() {
    every_row_is_read_once(MARIADB, SURROGATE_KEYS);
}
