//! Values and defaults that depend on reading a definition, or a snapshot's row, exactly.

use serde_json::json;

use super::*;

/// Makes `t` while a connector runs, and returns its streamed row and then a new connector's snapshot of it.
fn both_ways(db: &Database, script: &str) -> [Record; 2] {
    let config = db.config().set("value.converter.replace.null.with.default", false);
    [stream(db, config.clone(), script).remove(0), snapshot(config).remove(0)]
}

#[test]
fn text_has_the_character_set_that_its_table_gave_it() {
    let script = "ALTER DATABASE inventory CHARACTER SET utf8mb4;
        CREATE TABLE t (word varchar(20)) COLLATE = latin1_swedish_ci;
        ALTER TABLE t DEFAULT CHARACTER SET utf8mb4, ADD extra varchar(20);
        ALTER TABLE t ADD v varchar(4) CHARACTER SET binary, ADD c char(2) BYTE;
        INSERT INTO t VALUES (CONCAT('crème', _latin1 0x81), 'naïve 😀', 0xFF00, 0xFF)";
    for record in both_ways(&Database::mysql(), script) {
        assert_eq!(record.after(), &json!({"word": "crème\u{81}", "extra": "naïve 😀", "v": "/wA=", "c": "/wA="}));
    }
}

#[test]
fn labels_are_what_the_server_stores() {
    let script = r"CREATE TABLE t (a enum('a,b'), b enum('a ', 'b\\c'), c enum('a ', 'b\\c'), d set('it''s', 'x'));
        INSERT INTO t VALUES (1, 1, 2, 3)";
    for record in both_ways(&Database::mysql(), script) {
        assert_eq!(record.after(), &json!({"a": "a,b", "b": "a", "c": r"b\c", "d": "it's,x"}));
    }
}

#[test]
fn numbers_and_dates_keep_all_their_digits() {
    let script = "SET sql_mode = ''; CREATE TABLE t (f float, g float4, y year, d datetime(1), z decimal(5,2) zerofill, i integer unsigned, r real);
        INSERT INTO t VALUES (1234567.9, 1.5, 0, '1582-10-10 00:00:00.5', 0.5, 3230202323, 0.123456789012)";
    for record in both_ways(&Database::mysql(), script) {
        let expected = json!({
            "f": 1234567.9, "g": 1.5, "y": 0, "d": -12219724799500_i64, "z": "Mg==", "i": 3230202323_u32,
            "r": 0.123456789012,
        });
        assert_eq!(record.after(), &expected);
        assert_eq!(fields(&record)[1]["type"], "float");
    }
}

#[test]
fn defaults_are_what_the_server_stores() {
    let script = r"SET time_zone = '+08:00';
        CREATE TABLE t (a varchar(9) DEFAULT 'it''s', b varchar(9) DEFAULT 'a\\b\n', c binary(2) DEFAULT 0xFF00,
            d int DEFAULT 0x10, e timestamp NULL DEFAULT '2020-01-01 08:00:00', f nchar(1) DEFAULT N'x');
        INSERT INTO t () VALUES ()";
    for server in [MYSQL_5_7, MYSQL_8_4, MARIADB] {
        for record in both_ways(&Database::on(server), script) {
            let defaults: Value = fields(&record).iter().map(|field| field["default"].clone()).collect();
            assert_eq!(defaults, json!(["it's", "a\\b\n", "/wA=", 16, "2020-01-01T00:00:00Z", "x"]), "on {server}");
        }
    }
}

#[test]
fn a_key_column_is_read_though_it_is_not_published() {
    let db = Database::mysql();
    db.sql("CREATE TABLE users (id int PRIMARY KEY, name text); INSERT INTO users VALUES (1, 'Ada')");
    let records = snapshot(db.config().without_schemas().set("column.include.list", "inventory.users.name"));
    assert_eq!((&records[0].key, records[0].after()), (&json!({"id": 1}), &json!({"name": "Ada"})));
}

#[test]
fn the_servers_mode_changes_neither_definitions_nor_values() {
    let db = Database::mysql();
    db.sql("CREATE TABLE t (`a\\`` :b?` char(4) PRIMARY KEY, e enum('c:\\\\')) CHARSET latin1; INSERT INTO t VALUES ('é', 1)");
    let mode = "SET sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH'";
    let config = db.config().without_schemas().set("database.initial.statements", mode);
    assert_eq!(rows(&snapshot(config.clone())), [json!({"a\\` :b?": "é", "e": "c:\\"})]);
    assert_eq!(rows(&stream(&db, config, "INSERT INTO t VALUES ('ü', 1)")), [json!({"a\\` :b?": "ü", "e": "c:\\"})]);
}

#[test]
fn a_select_override_may_reorder_omit_and_compute_columns() {
    let db = Database::mysql();
    db.sql("CREATE TABLE t (id int PRIMARY KEY, name text CHARSET latin1, n int, gone int); INSERT INTO t VALUES (1, 'é', 2, 3), (2, 'b', 0, 0)");
    let select = "SELECT CONCAT(CONVERT(name USING utf16), '!') AS NAME, '7' AS n, id, 5 AS extra FROM inventory.t WHERE id < 2;";
    let config = db.config().without_schemas().set_all(&[
        ("snapshot.select.statement.overrides", "inventory.t"),
        ("snapshot.select.statement.overrides.inventory.t", select),
    ]);
    assert_eq!(rows(&snapshot(config)), [json!({"id": 1, "name": "é!", "n": 7, "gone": null})]);
}

#[test]
fn a_select_override_may_give_a_text_column_any_type_but_takes_no_parameter() {
    let db = Database::mysql();
    db.sql(
        "CREATE TABLE t (id int PRIMARY KEY, a text, b text, c text, d text, e text); INSERT INTO t (id) VALUES (1)",
    );
    let with = |select: &str| {
        db.config().without_schemas().set_all(&[
            ("snapshot.select.statement.overrides", "inventory.t"),
            ("snapshot.select.statement.overrides.inventory.t", select),
        ])
    };
    let select = "SELECT id, -id AS a, ~0 AS b, TIME '-100:02:03.5' AS c, DATE '2024-02-29' AS d, \
                  TIMESTAMP '2024-02-29 00:00:00' AS e FROM inventory.t";
    let row = json!({"id": 1, "a": "-1", "b": "18446744073709551615", "c": "-100:02:03.5", "d": "2024-02-29",
        "e": "2024-02-29 00:00:00"});
    assert_eq!(rows(&snapshot(with(select))), [row]);
    let said = Rowtide::start(with("SELECT * FROM inventory.t WHERE id = ?")).wait_for_failure();
    assert!(said.contains("stands for a parameter"), "{said}");
}

#[test]
fn defaults_are_rounded_as_the_server_rounds_them() {
    let script =
        "CREATE TABLE t (a int DEFAULT 2.5e0, b double(5,1) DEFAULT 0.25, c date DEFAULT '1970-01-02 23:59:59.9',
            d time DEFAULT '2020-01-02 03:04:05+02:00', e varchar(2) DEFAULT 'a    ');
        SET sql_mode = 'TIME_TRUNCATE_FRACTIONAL'; ALTER TABLE t ADD f time(1) DEFAULT '00:00:00.19';
        INSERT INTO t () VALUES ()";
    for record in both_ways(&Database::mysql(), &format!("SET time_zone = '+00:00'; {script}")) {
        let defaults: Value = fields(&record).iter().map(|field| field["default"].clone()).collect();
        assert_eq!(defaults, json!([2, 0.2, 2, 3_845_000_000_u32, "a ", 100_000]));
    }
}

#[test]
fn a_connection_time_zone_shifts_nothing_and_is_named_unless_it_is_the_servers() {
    let db = Database::mysql();
    db.session().sql("SET time_zone = '+00:00'; CREATE TABLE t (at timestamp); INSERT INTO t VALUES ('2024-01-01')");
    for (option, zone, is_named) in [
        ("database.connectionTimeZone", "Pacific/Marquesas", true),
        ("driver.connectionTimeZone", "GMT-09:30", true),
        ("driver.connectionTimeZone", "LOCAL", false),
    ] {
        let mut rowtide = Rowtide::new(db.config().set(option, zone));
        assert_eq!(rows(&rowtide.catch_up()), [json!({"at": "2024-01-01T00:00:00Z"})]);
        assert_eq!(rowtide.stderr().contains(option), is_named, "{}", rowtide.stderr());
    }
}
