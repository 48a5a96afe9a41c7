//! Credentials in DDL reach no record, no state and no log. The tables are InnoDB's, which connects to nothing.

use std::path::Path;

use super::*;

/// Tables on both kinds of server, with `?` for the end of their names.
const TABLES: &str = r#"
    CREATE TABLE other.f? (id int) CONNECTION='mysql://u:hunter2@db.invalid:3306/d/t';
    CREATE TABLE odd? (id int) CONNECTION "mysql://u:hunter2/@'hunter2@db.invalid/d/t";
    CREATE TABLE odbc? (id int) /*!50000 CONNECTION = 'DSN=d;UID=u;PWD=hunter2' */ PASSWORD 'hunter2';
    CREATE TABLE spider? (id int COMMENT 'jdbc:x://u:hunter2@db.invalid') COMMENT 'wrapper "mysql", password "hunter2"'
        PARTITION BY KEY (id) (PARTITION p COMMENT = 'user ''u'', password ''hunter2''');
    CREATE TABLE noted? (id int /* was mysql://u:hunter2@db.invalid/d/t */, password text COMMENT 'the password''s hash',
        token int CHECK (token = 5))
        CONNECTION = 'link/t';
    ALTER TABLE other.f? CONNECTION = 'mysql://u:hunter2@db.invalid/d/u';
    CREATE SERVER s? FOREIGN DATA WRAPPER mysql OPTIONS (HOST 'db.invalid', USER 'u', PASSWORD 'hunter2'); DROP SERVER s?;
    CREATE USER u? IDENTIFIED BY 'hunter2';
    CREATE EVENT e? ON SCHEDULE EVERY 1 YEAR DISABLE DO SET @sql = 'ALTER USER u IDENTIFIED BY ''hunter2''';"#;

const MARIADB_TABLES: &str = "SET sql_mode = 'IGNORE_BAD_TABLE_OPTIONS';
    CREATE TABLE connect? (id int) OPTION_LIST = 'user=u,password=hunter2' REMOTE_PASSWORD = hunter2;
    ALTER TABLE connect? `remote_password` = 'hunter2';
    GRANT SELECT ON other.* TO u? IDENTIFIED BY 'hunter2';";

fn contents(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| contents(&entry.unwrap().path())).collect(),
        Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned(),
    }
}

#[test]
fn credentials_are_masked_in_snapshots_and_in_the_stream() {
    for (server, more) in [(MYSQL_8_4, ""), (MARIADB, MARIADB_TABLES)] {
        let db = Database::on(server);
        let create = |ending| db.session().sql(&format!("{TABLES}{more}").replace('?', ending));
        db.sql("CREATE DATABASE other");
        create("1");
        let mut rowtide = Rowtide::new(db.config().set_all(&[
            ("database.include.list", "inventory"),
            ("include.schema.changes", "true"),
            ("include.schema.comments", "true"),
        ]));
        rowtide.catch_up();
        let snapshots_log = rowtide.stderr();
        create("2");
        rowtide.catch_up();

        let said =
            [rowtide.lines().join("\n"), snapshots_log, rowtide.stderr(), contents(&rowtide.folder().join("state"))];
        assert!(said[3].contains("spider2"), "the state is not plain text");
        let leaks: Vec<_> =
            said.iter().flat_map(|text| text.split(',')).filter(|part| part.contains("hunter")).collect();
        assert_eq!(leaks, [""; 0], "on {server}");
        let ddl: Vec<_> = rowtide.records().iter().map(|record| record.value["ddl"].to_string()).collect();
        for kept in ["'mysql://u:***@db.invalid/d/u'", "'link/t'", "the password''s hash", "= 5)"] {
            assert_eq!(ddl.iter().filter(|ddl| ddl.contains(kept)).count(), 2, "{kept} on {server}: {ddl:#?}");
        }
    }
}

#[test]
fn the_query_of_a_created_tables_rows_is_masked_too() {
    let db = Database::mysql();
    let script = "SET binlog_rows_query_log_events = ON;
        CREATE TABLE t CONNECTION = 'mysql://u:hunter2@db.invalid/d/t' SELECT 1 AS id";
    let records = stream(&db, db.config().set("include.query", true), script);
    assert_eq!(
        records[0].source()["query"],
        "CREATE TABLE t CONNECTION = 'mysql://u:***@db.invalid/d/t' SELECT 1 AS id"
    );
}
