use serde_json::json;

use crate::support::*;

const CLASS: &str = "io.debezium.processors.reselect.ReselectColumnsPostProcessor";

fn documents(options: &[(&str, &str)]) -> (Database, Rowtide) {
    let db = Database::postgres();
    db.sql(
        "CREATE TABLE documents (id int PRIMARY KEY, views int, body text, notes text);
         ALTER TABLE documents ALTER body SET STORAGE EXTERNAL, ALTER notes SET STORAGE EXTERNAL;
         INSERT INTO documents SELECT n, 0, repeat(n::text, 9000), repeat('n', 9000) FROM generate_series(1, 100) n",
    );
    let config = db.config().without_schemas().set("snapshot.mode", "no_data").set("post.processors", "again");
    let mut rt = Rowtide::new(config.set_all(options));
    rt.catch_up();
    (db, rt)
}

#[test]
fn unchanged_toast_values_are_selected_again_for_the_listed_columns() {
    let (db, mut rt) =
        documents(&[("again.type", CLASS), ("again.reselect.columns.include.list", "public.documents:body")]);
    db.sql("UPDATE documents SET views = 1");
    db.sql("UPDATE documents SET views = 2 WHERE id = 7; DELETE FROM documents WHERE id = 100");
    let records = rt.catch_up();
    let placeholder = "__debezium_unavailable_value";
    for (record, id) in records.iter().zip(1..=100) {
        let body = if id == 100 { placeholder.into() } else { id.to_string().repeat(9000) };
        assert_eq!(record.after(), &json!({"id": id, "views": 1, "body": body, "notes": placeholder}));
    }
    assert!(records.len() > 100 && rt.stderr().contains("a row of public.documents is gone"));
}

#[test]
fn a_row_that_is_gone_can_stop_the_run_instead() {
    let (db, mut rt) = documents(&[
        ("post.processors.again.type", CLASS),
        ("post.processors.again.reselect.error.handling.mode", "fail"),
    ]);
    db.sql("UPDATE documents SET views = 1 WHERE id = 1; DELETE FROM documents WHERE id = 1");
    rt.start_again();
    assert!(rt.wait_for_failure().contains("REPLICA IDENTITY FULL"));
    assert_eq!(rt.records(), []);
}

#[test]
fn a_row_is_found_by_a_key_whose_zone_or_leading_zeros_no_record_shows() {
    let (db, mut rt) = documents(&[("again.type", CLASS), ("again.reselect.error.handling.mode", "fail")]);
    db.sql(
        "CREATE DOMAIN flags AS varbit(70000);
         CREATE TABLE odd (at timetz, free varbit, named flags, fixed bit(4), n int, body text,
             PRIMARY KEY (at, free, named, fixed));
         ALTER TABLE odd ALTER body SET STORAGE EXTERNAL;
         INSERT INTO odd VALUES ('01:00+05:30', '0010', '01', '0011', 0, repeat('a', 9000)),
             ('24:00+00', '', '000', '0000', 0, repeat('b', 9000));
         UPDATE odd SET n = 1",
    );
    let bodies: Vec<_> = rt.catch_up().iter().map(|record| record.after()["body"].clone()).collect();
    assert_eq!(bodies, ["a", "b", "a", "b"].map(|letter| letter.repeat(9000)));
}
