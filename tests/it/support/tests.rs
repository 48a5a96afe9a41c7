//! What the other tests take on trust.

use super::{Database, Record, fold};

#[test]
fn a_postgres_server_is_lent_empty() {
    for _ in 0..2 {
        let db = Database::on("postgres-17 max_connections=50");
        assert_eq!(db.value("SHOW work_mem"), "4MB");
        db.sql(
            "CREATE ROLE app; CREATE TABLE notes (body text); -- it's split at ;
             INSERT INTO notes VALUES ('a;b'), ($x$;$$;$x$), (E'\\';'), (NULL);
             SELECT pg_create_logical_replication_slot('left_behind', 'pgoutput')",
        );
        assert_eq!(db.rows("SELECT body FROM notes"), ["a;b", ";$$;", "';", "NULL"]);
    }
    Database::on("postgres-17 max_connections=50").sql("ALTER SYSTEM SET work_mem = '9MB'; SELECT pg_reload_conf()");
    assert_eq!(Database::on("postgres-17 max_connections=50").value("SHOW work_mem"), "4MB");
}

#[test]
fn a_mysql_server_is_lent_empty() {
    for _ in 0..2 {
        let db = Database::mysql();
        assert!(db.value("SELECT @@gtid_executed").ends_with(":1"));
        db.sql("CREATE USER app; CREATE DATABASE `odd``name`; CREATE TABLE notes (id int PRIMARY KEY);\n");
        let error =
            db.try_sql("SELECT 1; INSERT INTO notes VALUES (1); SELECT 2; INSERT INTO notes VALUES (1)").unwrap_err();
        assert!(error.contains("Duplicate entry"), "{error}");
        assert!(db.try_sql("DO 1; DO 2; INSERT INTO notes VALUES (1); DO 3").is_err());
        assert_eq!(db.rows("DO 1; SELECT id, NULL FROM notes; DO 1; SELECT 2"), ["1|NULL", "2"]);
    }
}

#[test]
fn folding_keeps_the_last_row_of_each_key() {
    let change = |id: u32, op: &str, note: &str| {
        let value = format!(r#"{{"schema":{{}},"payload":{{"op":"{op}","after":{{"id":{id},"note":"{note}"}}}}}}"#);
        Record::from_line(&format!(r#"{{"topic":"t","key":{{"id":{id}}},"value":{value}}}"#))
    };
    let records = [
        change(9, "r", "truncated"),
        change(0, "t", ""),
        change(1, "r", "old"),
        change(2, "c", "long"),
        change(3, "c", "deleted"),
        change(1, "u", "new"),
        change(2, "u", "__debezium_unavailable_value"),
        change(3, "d", ""),
    ];
    assert_eq!(fold(&records, "t", &["id", "note"]), ["1|new", "2|long"]);
}
