//! Topics that hold the records of a recorded case, as Debezium wrote them.

use std::collections::HashMap;

use serde_json::value::RawValue;

use super::*;
use crate::cases::{Case, Client, Step, as_debezium};

/// Runs the case's SQL and fills the topics. The connector that it returns has the case's options, and has never run.
fn stage(kafka: &Kafka, case: &Case, db: &Database) -> Rowtide {
    let (mut config, mut client) = (as_debezium(kafka.config(db), db), Client::open(db));
    for step in &case.steps {
        match step {
            Step::Sql(text) => client.run(text),
            Step::Set(key, value) => config = config.set(key, value),
            _ => {}
        }
    }
    let (mut schemas, mut records) = (HashMap::new(), Vec::new());
    for line in &case.recording {
        let (topic, key, value) = copy(&Record::from_line(&line.replace("\"shop.", &format!("\"{}.", kafka.prefix))));
        let [key, value] = [(0, key), (1, value)].map(|(side, text)| {
            let text = text?;
            let members: HashMap<String, &RawValue> = serde_json::from_str(&text).unwrap_or_default();
            let schema: &mut String = schemas.entry((topic.clone(), side)).or_default();
            if let Some(whole) = members.get("schema").filter(|schema| schema.get().starts_with('{')) {
                *schema = whole.get().to_owned();
            }
            Some(text.replacen("\"as before\"", schema, 1))
        });
        records.push((topic, key, value));
    }
    forge(kafka, &records);
    Rowtide::new(config)
}

#[test]
fn both_spellings_of_a_value_pass() {
    for (folder, name) in [("mysql", "types_temporal"), ("mysql", "types_numbers"), ("postgres", "config_column_masks")]
    {
        let (case, kafka) = (Case::read(folder, name), Kafka::shared());
        let db = Database::on(&case.server);
        expect(command(&stage(&kafka, &case, &db), "verify", &["--settle=0"], ""), 0, &[", no difference"]);
    }
}

#[test]
fn a_lost_change_is_found_without_a_checkpoint() {
    let (case, kafka, db) = (Case::read("mysql", "types_json"), Kafka::shared(), &Database::mysql());
    let rt = stage(&kafka, &case, db);
    verify(&rt, db, &[], 0, &["@docs: 11 rows, no difference"]);

    db.sql("UPDATE docs SET doc = JSON_SET(doc, '$[4]', -32768) WHERE id = 2");
    let key = r#"  stale     {"id":2} in doc"#;
    let said = verify(&rt, db, &["--settle=0"], 1, &["@docs: 11 rows, 1 stale (unconfirmed)", key]);
    assert!(said.contains("no connector reads the log"), "{said}");
    // This one stands in for Debezium as the log's reader.
    let _reader = Rowtide::streaming(db, db.config().set("snapshot.mode", "no_data"));
    verify(&rt, db, &["--settle=0"], 1, &["@docs: 11 rows, 1 stale", key]);
    expect(command(&rt, "verify", &["--repair"], ""), 1, &["--repair needs rowtide to run this connector"]);
}
