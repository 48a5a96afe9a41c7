//! Writes that are logged as statements, and reach a captured table by a way that the account may not see.

use super::*;

const SHOP: &str = "CREATE TABLE t (id int PRIMARY KEY, note varchar(200));
    CREATE TABLE plain (id int); CREATE TABLE fires (id int); CREATE DATABASE side; CREATE TABLE side.fires (id int);
    CREATE TRIGGER near AFTER INSERT ON fires FOR EACH ROW INSERT INTO t VALUES (NEW.id, 'x');
    CREATE TRIGGER side.far AFTER INSERT ON side.fires FOR EACH ROW INSERT INTO inventory.t VALUES (NEW.id, 'x');
    CREATE FUNCTION side.adds(n int) RETURNS int DETERMINISTIC BEGIN INSERT INTO inventory.t VALUES (n, 'x'); RETURN n; END;
    CREATE VIEW side.shows AS SELECT * FROM inventory.t; CREATE VIEW side.calls AS SELECT side.adds(5) n";

fn as_statement(db: &Database, sql: &str) {
    db.session().sql(&format!("SET binlog_format = STATEMENT; {sql}"));
}

fn only_t(config: Config) -> Config {
    config.set("table.include.list", "inventory.t").set("snapshot.mode", "no_data")
}

#[test]
fn a_write_through_what_the_account_cannot_see_stops_the_run() {
    for spec in ["mysql-8.4", "mysql-5.7", MARIADB] {
        let db = Database::on(spec);
        db.sql(SHOP);
        db.sql("CREATE USER local IDENTIFIED BY 'secret'; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO local");
        db.sql("GRANT SELECT, TRIGGER ON inventory.* TO local");
        let documented = only_t(reader(&db));
        for write in [
            "INSERT INTO fires VALUES (1)",
            "INSERT INTO side.fires VALUES (2)",
            "INSERT INTO side.shows VALUES (3, 'x')",
            "DO side.adds(4)",
            "CREATE TEMPORARY TABLE scratch (n int); INSERT INTO scratch SELECT n FROM side.calls",
            "CREATE TABLE made SELECT side.adds(6) n",
            "DELETE x FROM plain JOIN (SELECT 1 FROM DUAL WHERE TRUE) one RIGHT JOIN t x ON TRUE",
        ] {
            // MySQL refuses it.
            if spec != MARIADB && write.starts_with("CREATE TABLE") {
                continue;
            }
            let mut connectors = ["reader", "local"].map(|user| begun(documented.clone().set("database.user", user)));
            let before = db.rows("SELECT id FROM t");
            as_statement(&db, write);
            assert_ne!(db.rows("SELECT id FROM t"), before, "{spec}: {write}");
            for rowtide in &mut connectors {
                rowtide.spawn(&["run", &rowtide.config_file(), "--until", "caught-up"]);
                assert!(!rowtide.wait_for_exit().success(), "{spec}: {write}");
                assert!(rowtide.stderr().contains("binlog_format=ROW"), "{spec}: {write}: {}", rowtide.stderr());
            }
        }
    }
}

#[test]
fn a_write_passes_where_the_binlog_or_a_grant_shows_that_it_is_harmless() {
    for spec in ["mysql-8.4", MARIADB] {
        let db = Database::on(spec);
        db.sql(&format!("{SHOP}; CREATE TABLE side.old (id int); CREATE TABLE IF NOT EXISTS mysql.beat (n int)"));
        let mut rowtide = begun(only_t(reader(&db)));
        db.sql("CREATE TABLE young (id int); ALTER TABLE young ADD n int");
        as_statement(&db, "INSERT INTO young SELECT COUNT(*), 1 FROM t; INSERT INTO mysql.beat VALUES (1)");
        if spec != MARIADB {
            as_statement(&db, "INSERT INTO side.old VALUES (1)");
        }
        db.sql("DROP TABLE mysql.beat; INSERT INTO t VALUES (1, 'x')");
        assert_eq!(story(&rowtide.catch_up()), "c1", "{spec}");

        as_statement(&db, "INSERT INTO plain VALUES (1)");
        db.sql("INSERT INTO t VALUES (2, 'x')");
        let grant = "GRANT SELECT, SHOW VIEW, TRIGGER ON `inventory`.* TO";
        assert_stops(&mut rowtide, &["a trigger on inventory.plain", grant]);
        db.sql(&format!("{grant} reader"));
        assert_eq!(story(&rowtide.catch_up()), "c2", "{spec}");
        as_statement(&db, "INSERT INTO fires VALUES (3)");
        assert_stops(&mut rowtide, &["a write to inventory.t was logged as a statement"]);
    }
}

#[test]
fn a_write_that_mariadb_analyzes_stops_the_run() {
    let db = Database::on(MARIADB);
    db.sql(SHOP);
    for write in [
        "ANALYZE INSERT INTO t VALUES (1, 'x')",
        "SET STATEMENT max_statement_time = 60 FOR ANALYZE UPDATE t SET id = 2",
        "ANALYZE FORMAT=JSON DELETE FROM t WHERE id = 2",
    ] {
        let mut rowtide = begun(only_t(reader(&db)));
        as_statement(&db, "ANALYZE TABLE t");
        assert_eq!(story(&rowtide.catch_up()), "");
        as_statement(&db, write);
        assert_stops(&mut rowtide, &["a write to inventory.t was logged as a statement"]);
    }
}
