//! How statements are told apart, and what happens when one cannot be read.

use super::parser::{MAX_CLAUSES, MAX_DEPTH, MAX_LENGTH};
use super::*;

#[test]
fn account_statements_and_upkeep_leave_no_trace() {
    let mut bench = OfflineCatalog::with(&["CREATE TABLE t (a int)"]);
    let stored = bench.stored.clone();
    for sql in [
        "ALTER USER u DISCARD OLD PASSWORD",
        "CREATE USER 't'@'%' IDENTIFIED WITH 'caching_sha2_password' AS '$A$005$\\'unclosed",
        "/* x */ SET STATEMENT a = 1 FOR GRANT ALL ON TABLE t TO u IDENTIFIED BY 'secret'",
        "SET PASSWORD FOR u = 'secret'",
        "RENAME USER t TO u",
        "CREATE SERVER s FOREIGN DATA WRAPPER mysql OPTIONS (PASSWORD 'secret')",
        "CREATE EVENT e ON SCHEDULE EVERY 1 DAY DO ALTER USER u IDENTIFIED BY 'secret'",
        "DROP TEMPORARY TABLE IF EXISTS t",
        "CREATE TEMPORARY TABLE t (b int)",
        "OPTIMIZE TABLE t",
        "FLUSH PRIVILEGES",
        "# Dummy event replacing event type 160",
        "SOME FUTURE STATEMENT ON t",
        "",
    ] {
        assert_eq!(bench.run(sql), StatementEffect::Ignored, "for {sql}");
    }
    assert_eq!(bench.stored, stored);
}

#[test]
fn an_unreadable_statement_marks_only_its_table_until_that_is_made_again() {
    let mut bench = OfflineCatalog::with(&["CREATE TABLE t (a int)", "CREATE TABLE u (a int)"]);
    bench.run("ALTER TABLE t CONNECTION = 'mysql://me:secret@host/db', ADD u quaternion");
    bench.run_all(&["RENAME TABLE t TO v", "CREATE TABLE w LIKE v"]);
    assert_eq!(bench.columns("u"), "a");
    for table in ["v", "w"] {
        let refusal = bench.refusal(table);
        assert!(
            refusal.contains("a known type was expected") && refusal.contains("snapshot.mode=recovery"),
            "{refusal}"
        );
        assert!(!refusal.contains("secret"));
    }
    bench.run_all(&["DROP TABLE v", "CREATE TABLE v (b int)", "RENAME TABLE u AROUND x"]);
    assert_eq!(bench.columns("v"), "b");
    assert!(bench.refusal("u").contains("`TO` was expected"));
}

#[test]
fn statements_past_a_limit_are_refused_by_naming_it() {
    let nested = |depth| format!("{}1{}", "(".repeat(depth), ")".repeat(depth));
    let mut bench = OfflineCatalog::with(&[&format!("CREATE TABLE t (a int DEFAULT {})", nested(MAX_DEPTH))]);
    assert_eq!(bench.columns("t"), "a");
    for (sql, limit) in [
        (format!("CREATE TABLE t (a int DEFAULT {})", nested(MAX_DEPTH + 1)), "deeper than the limit of 10000"),
        (format!("CREATE TABLE t (a int) /*{}*/", " ".repeat(MAX_LENGTH)), "longer than the limit of 16 MiB"),
        (format!("CREATE TABLE t (a int{})", ", a int".repeat(MAX_CLAUSES)), "more clauses than the limit of 10000"),
        (format!("CREATE TABLE t (a int{})", ", UNIQUE (a)".repeat(257)), "more than 256 indexes"),
    ] {
        bench.run(sql);
        assert!(bench.refusal("t").contains(limit), "{}", bench.refusal("t"));
    }
}

#[test]
fn a_write_names_the_captured_tables_that_it_can_reach() {
    let mut bench = OfflineCatalog::with(&[
        "CREATE TABLE t (a int)",
        "CREATE TABLE _log (a int)",
        "CREATE TABLE _inbox (a int)",
        "CREATE TABLE percona.checksums (a int)",
        "CREATE ALGORITHM=UNDEFINED DEFINER=`root`@`localhost` SQL SECURITY DEFINER VIEW `_v` AS SELECT a FROM t",
        "CREATE DEFINER=`root`@`%` PROCEDURE Keep(n int) BEGIN IF n THEN INSERT INTO t VALUES (n); END IF; END",
        "CREATE DEFINER=`root`@`%` FUNCTION f() RETURNS int BEGIN CALL keep(1); RETURN f(); END",
        "CREATE FUNCTION peek() RETURNS int RETURN (SELECT a FROM t FOR UPDATE)",
        "CREATE DEFINER=`root`@`%` TRIGGER pass AFTER UPDATE ON _inbox FOR EACH ROW DELETE FROM t",
        "RENAME TABLE _inbox TO _mail",
    ]);
    for sql in [
        "INSERT LOW_PRIORITY IGNORE t VALUES (1)",
        "REPLACE INTO `shop`.`t` (a) VALUES (1)",
        "WITH c AS (SELECT 1) UPDATE _log JOIN t USING (a) SET t.a = 2",
        "DELETE x FROM _log, t AS x WHERE 1",
        "LOAD DATA INFILE 'f' REPLACE INTO TABLE t",
        "UPDATE _v SET a = 1",
        "SELECT `shop`.`f`()",
        "INSERT INTO _log VALUES (F())",
        "UPDATE _mail SET a = 1",
    ] {
        assert_eq!(bench.run(sql), StatementEffect::Write(vec![name("t")]), "for {sql}");
    }
    assert_eq!(bench.run("CREATE TABLE u (b int) SELECT a FROM t"), StatementEffect::Write(vec![name("u")]));
    bench.run("DROP TRIGGER IF EXISTS pass");
    for sql in [
        "REPLACE INTO percona.checksums SELECT COUNT(*) FROM shop.t",
        "INSERT INTO mysql.rds_heartbeat2(id, value) values (1,2) ON DUPLICATE KEY UPDATE t = 2",
        "UPDATE _log SET a = (SELECT a FROM t) + peek() WHERE a = 'INSERT INTO t'",
        "UPDATE _mail SET a = 1",
    ] {
        assert_eq!(bench.run(sql), StatementEffect::Write(Vec::new()), "for {sql}");
    }
}

#[test]
fn a_schema_change_names_every_table_that_it_touches() {
    let mut bench = OfflineCatalog::with(&["CREATE TABLE t (a int)", "CREATE TABLE u (a int)"]);
    for (sql, expected) in [
        ("ALTER TABLE t EXCHANGE PARTITION p WITH TABLE u WITHOUT VALIDATION", "t u"),
        ("ALTER TABLE t TRUNCATE PARTITION p", "t"),
        ("CREATE INDEX i ON t (a)", "t"),
        ("RENAME TABLE t TO old, u TO t", "t old u t"),
        ("DROP DATABASE shop", "old t"),
    ] {
        let StatementEffect::Schema(changes) = bench.run(sql) else { panic!("{sql} is DDL") };
        let touched: Vec<_> = changes.iter().flat_map(|change| &change.touched).map(|table| &table.name[..]).collect();
        assert_eq!(touched.join(" "), expected, "for {sql}");
    }
    assert!(matches!(bench.run("/* x */ truncate `t`"), StatementEffect::Truncate(table, _) if table == name("t")));
}
