//! What DDL makes of columns, keys and defaults.

use super::*;

#[test]
fn clauses_name_columns_as_they_were_and_places_as_they_will_be() {
    let mut bench = OfflineCatalog::with(&["CREATE TABLE t (a int PRIMARY KEY, b text, c date)"]);
    bench.run("ALTER TABLE t RENAME COLUMN a TO b, RENAME COLUMN b TO a");
    assert_eq!((bench.columns("t"), bench.key("t")), ("b a c".into(), "b".into()));
    bench.run("ALTER TABLE t ADD d int AFTER e, CHANGE c e date, ADD c int FIRST, DROP a, MODIFY B bigint AFTER d");
    assert_eq!((bench.columns("t"), bench.key("t")), ("c e d B".into(), "B".into()));
    assert!(!bench.schema("t").table.columns[3].nullable);
}

#[test]
fn words_in_other_clauses_are_not_taken_for_attributes() {
    let mut bench = OfflineCatalog::with(&[
        "CREATE TABLE t (a int DEFAULT 1 REFERENCES p (id) ON DELETE SET NULL ON UPDATE SET DEFAULT, \
         b int NOT NULL COLUMN_FORMAT DEFAULT NOT SECONDARY CHECK (b IS NOT NULL) NOT ENFORCED, c char(2) UNICODE)",
        "ALTER TABLE t ADD d int PARTITION BY KEY (d) (PARTITION p COMMENT 'x', PARTITION q)",
        "ALTER TABLE t DROP PARTITION p, q",
        "ALTER TABLE t ORDER BY a, b",
    ]);
    let schema = bench.schema("t");
    assert_eq!((bench.columns("t"), bench.key("t")), ("a b c d".into(), String::new()));
    assert_eq!(schema.table.columns[0].default, Some(Scalar::Int(1)));
    assert!(!schema.table.columns[1].nullable);
    assert_eq!(schema.fields[2].charset.name(), "ucs2");
}

#[test]
fn the_key_follows_indexes_by_the_names_that_the_server_gives_them() {
    let mut bench = OfflineCatalog::with(&[
        "CREATE TABLE t (a int NOT NULL, b int NOT NULL, c int UNIQUE, KEY (a), UNIQUE (a, b), FOREIGN KEY (b) REFERENCES p (id))",
    ]);
    for (sql, key) in [
        ("ALTER TABLE t DROP INDEX a", "a b"),
        ("ALTER TABLE t ADD UNIQUE (b), DROP KEY a_2", "b"),
        ("ALTER TABLE t RENAME INDEX b TO other", "b"),
        ("ALTER TABLE t DROP CONSTRAINT OTHER", ""),
        ("ALTER TABLE t MODIFY c int NOT NULL", "c"),
        ("ALTER TABLE t ADD PRIMARY KEY (b, a)", "b a"),
        ("ALTER TABLE t DROP b", "a"),
        ("DROP INDEX `PRIMARY` ON t", "c"),
    ] {
        bench.run(sql);
        assert_eq!(bench.key("t"), key, "after {sql}");
    }
}

#[test]
fn a_versioned_comment_counts_only_on_a_server_that_ran_it() {
    let sql = "CREATE TABLE t (a int /*!50700 , b int */ /*!80000 , c int */ /*!90000 , d int */ /*M!100300 , e int */ \
               /*!100500 , f int */ /*!, g int */ /*!40101 , h int /* inner */ */ /* , i int */)";
    for (version, columns) in [("5.7.20", "a b g h"), (MYSQL, "a b c g h"), (MARIADB, "a e f g h")] {
        let mut bench = OfflineCatalog::on(version);
        bench.run(if version == "5.7.20" { sql.replace("/*!100500", "/*") } else { sql.into() });
        assert_eq!(bench.columns("t"), columns, "on {version}");
    }
}

#[test]
fn quotes_and_backslashes_follow_the_sessions_mode_and_character_set() {
    let mut bench = OfflineCatalog::on(MYSQL);
    bench.session.sql_mode = 4 | 1 << 20 | 1;
    bench.run(r#"CREATE TABLE "a""b" ("x\" enum('c:\', 'it''s'), r real)"#);
    let schema = bench.schema("a\"b");
    assert_eq!(bench.columns("a\"b"), "x\\ r");
    assert_eq!(schema.fields[0].labels, ["c:\\", "it's"]);
    assert_eq!(schema.fields[1].base, BaseType::Float);

    // In Shift JIS the second byte of 表 is a backslash, and that of チ a backquote.
    bench.session.sql_mode = 0;
    bench.session.client_collation = Some(13);
    bench.run(b"CREATE TABLE j (`\x83\x60` enum('\x95\x5C'), b int)");
    assert_eq!((bench.columns("j"), &bench.schema("j").fields[0].labels[0][..]), ("チ b".into(), "表"));
}

#[test]
fn names_are_lowered_where_the_server_lowers_them() {
    let mut bench = OfflineCatalog::on(MYSQL);
    bench.catalog.server.folds_names = true;
    bench.run_all(&["CREATE TABLE Shop.Orders (Id int)", "ALTER TABLE ORDERS ADD n int"]);
    assert_eq!(bench.columns("orders"), "Id n");
    assert_eq!(bench.catalog.name("SHOP", "Orders"), name("orders"));
}

#[test]
fn defaults_are_what_the_server_would_store() {
    let text = |text: &str| Some(Scalar::Text(text.into()));
    for (definition, expected) in [
        ("int DEFAULT '  12 '", Some(Scalar::Int(12))),
        ("int DEFAULT -2.5", Some(Scalar::Int(-3))),
        ("int DEFAULT 1e3", Some(Scalar::Int(1000))),
        ("int DEFAULT b'101'", Some(Scalar::Int(5))),
        ("bigint unsigned DEFAULT 18446744073709551615", Some(Scalar::UInt(u64::MAX))),
        ("decimal(5,2) DEFAULT .125", Some(Scalar::Decimal("0.13".into()))),
        ("decimal(5,2) DEFAULT -0.001", Some(Scalar::Decimal("0.00".into()))),
        ("bit(12) DEFAULT 258", Some(Scalar::Bytes(vec![2, 1]))),
        ("binary(3) DEFAULT 'a\\0'", Some(Scalar::Bytes(vec![b'a', 0, 0]))),
        ("char(5) DEFAULT 'a' 'b '", text("ab")),
        ("varchar(5) DEFAULT _latin1 0xE9", text("é")),
        ("varchar(5) DEFAULT 007", text("7")),
        ("enum('Low', 'high') DEFAULT 'LOW'", text("Low")),
        ("set('a', 'b') DEFAULT 'b,a'", text("a,b")),
        ("year DEFAULT 69", Some(Scalar::Int(2069))),
        ("time(1) DEFAULT '-1 01:00:00.25'", Some(Scalar::Time(-90_000_300_000))),
        ("date DEFAULT 19700103", Some(Scalar::Date(2))),
        ("datetime DEFAULT '70/1/1 0:0:1.5'", Some(Scalar::Timestamp(2_000_000))),
        ("timestamp NULL DEFAULT '1970-01-01 02:00:01+02:00'", Some(Scalar::Timestamp(1_000_000))),
        ("date NOT NULL DEFAULT 0", text("0000-00-00")),
        ("int DEFAULT (5)", None),
    ] {
        let mut bench = OfflineCatalog::with(&[&format!("CREATE TABLE t (c {definition})")]);
        assert_eq!(bench.schema("t").table.columns[0].default, expected, "for {definition}");
    }
}

#[test]
fn timestamps_of_an_old_session_are_not_null_unless_they_say_so() {
    let mut bench = OfflineCatalog::on("5.7.20");
    bench.run("CREATE TABLE t (a timestamp, b timestamp, c timestamp NULL)");
    let schema = bench.schema("t");
    let seen: Vec<_> = schema.table.columns.iter().map(|column| (column.nullable, column.default.is_some())).collect();
    assert_eq!(seen, [(false, true), (false, true), (true, false)]);
}

#[test]
fn mariadb_clauses_that_do_not_apply_are_passed_over() {
    let mut bench = OfflineCatalog::on(MARIADB);
    bench.run_all(&[
        "CREATE OR REPLACE TABLE t (a int NOT NULL, j json, u uuid) PAGE_COMPRESSED = 1",
        "SET STATEMENT max_statement_time = 5 FOR ALTER ONLINE TABLE IF EXISTS t WAIT 3 ADD IF NOT EXISTS a text UNIQUE, \
         DROP IF EXISTS x, CHANGE IF EXISTS y z int, ADD COLUMN IF NOT EXISTS b int DEFAULT (5), `any_option` = 2",
        "RENAME TABLE IF EXISTS missing TO t",
    ]);
    let schema = bench.schema("t");
    assert_eq!((bench.columns("t"), bench.key("t")), ("a j u b".into(), "a".into()));
    assert_eq!((schema.fields[1].base, &schema.table.columns[1].kind), (BaseType::Text, &Kind::Text));
    assert_eq!(schema.table.columns[3].default, Some(Scalar::Int(5)));
}

#[test]
fn dropping_a_database_spares_those_whose_names_start_alike() {
    let mut bench =
        OfflineCatalog::with(&["CREATE TABLE `a`.`b/t` (x int)", "CREATE TABLE `a/b`.t (y int)", "DROP DATABASE a"]);
    assert_eq!(bench.columns("a/b.t"), "y");
    assert!(bench.refusal("a.b/t").contains("not known"));
}
