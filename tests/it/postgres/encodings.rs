//! Databases that are not in UTF-8.

use std::io::Write;
use std::process::Stdio;

use super::*;

#[track_caller]
fn recreate(db: &Database, encoding: &str) {
    let script = format!(
        "\\connect postgres
         SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;
         DROP DATABASE inventory WITH (FORCE);
         CREATE DATABASE inventory ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0;"
    );
    wait_for_released_slots(db);
    let mut psql = db.client().stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    psql.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    assert!(psql.wait().unwrap().success());
}

fn on_each_plugin(config: &Config) -> [Rowtide; 3] {
    PLUGINS.map(|plugin| begun(config.clone().set("plugin.name", plugin).set("slot.name", plugin)))
}

#[test]
fn every_plugin_gives_the_text_that_select_gives() {
    let db = with_plugins();
    // The bytes of `Ã©` in LATIN1 are also UTF-8. EUC_JP and EUC_TW have characters of three and four bytes.
    for (encoding, word, text) in [
        ("LATIN1", "café", "Ã© \u{80}ÿ"),
        ("WIN1251", "цена", "Ёж №1"),
        ("EUC_JP", "名前", "ｱ丂～①"),
        ("EUC_TW", "名", "乂中文"),
    ] {
        recreate(&db, encoding);
        db.sql(&format!(
            "CREATE TYPE mood AS ENUM ('{word}');
             CREATE TABLE {word} (id text PRIMARY KEY, {word} varchar(20), tags text[], doc jsonb, mood mood, raw bytea);
             CREATE PUBLICATION {word} FOR ALL TABLES"
        ));
        let connectors = on_each_plugin(&config(&db).set("publication.name", word).set("skipped.operations", "none"));
        db.sql(&format!(
            r#"INSERT INTO {word} VALUES ('{text}', '{word}', '{{"{text}"}}', '"{text}"', '{word}', '\xe9ff');
               UPDATE {word} SET {word} = '{text}'"#
        ));
        let text = db.value(&format!("SELECT id FROM {word}"));
        db.sql(&format!("DELETE FROM {word}"));
        for mut rowtide in connectors {
            let records = rowtide.catch_up();
            let doc = format!("\"{text}\"");
            let row =
                serde_json::json!({"id": text, word: text, "tags": [text], "doc": doc, "mood": word, "raw": "6f8="});
            assert_eq!(records[0].source()["table"], word, "{encoding}");
            assert_eq!(records[0].after()[word], word, "{encoding}");
            assert_eq!(records[1].after(), &row, "{encoding}");
            assert_eq!(records[2].before()["id"], text, "{encoding}");
        }
    }
}

#[test]
fn bytes_that_are_no_text_stop_the_run_only_where_they_would_be_published() {
    let db = with_plugins();
    for (encoding, byte) in [("SQL_ASCII", "e9"), ("WIN1252", "81")] {
        recreate(&db, encoding);
        let bad = format!("convert_from('\\x61{byte}', '{encoding}')");
        db.sql(&format!(
            "CREATE TABLE items (id int PRIMARY KEY, note text, hidden text); CREATE TABLE other (id int PRIMARY KEY, note text);
             INSERT INTO items VALUES (1, 'café', {bad}); CREATE PUBLICATION dbz_publication FOR ALL TABLES"
        ));
        if encoding == "SQL_ASCII" {
            db.sql(&format!(
                "DO $$ BEGIN EXECUTE format('COMMENT ON COLUMN items.note IS %L', {bad});
                    EXECUTE format('CREATE TABLE %I (%1$I int PRIMARY KEY)', {bad}); END $$"
            ));
        }
        let config = config(&db).set("table.include.list", "public.items").set("column.exclude.list", ".*hidden");
        let connectors = on_each_plugin(&config);
        if encoding == "SQL_ASCII" {
            db.sql(&format!("DO $$ BEGIN EXECUTE format('INSERT INTO %I VALUES (1)', {bad}); END $$"));
        }
        db.sql(&format!("INSERT INTO other VALUES (1, {bad}); INSERT INTO items VALUES (2, 'thé', {bad})"));
        let connectors = connectors.map(|mut rowtide| {
            rowtide.catch_up();
            assert_eq!(fold(&rowtide.records(), "shop.public.items", &["id", "note"]), ["1|café", "2|thé"]);
            rowtide
        });
        db.sql(&format!("INSERT INTO items VALUES (73, {bad})"));
        for mut rowtide in connectors {
            assert_says(&refusal(&mut rowtide), &["public.items", "note", "73", "Unicode", "column.publish.as.text"]);
            assert_eq!(rowtide.line_count(), 2);
            rowtide.set("column.publish.as.text", "public.items.note");
            assert_eq!(rowtide.catch_up()[0].after()["note"], format!("a\\x{byte}"));
        }
        assert_says(&Rowtide::start(config.set("snapshot.mode", "initial_only")).wait_for_failure(), &["public.items"]);
    }
}

#[test]
fn wal2json_carries_a_message_that_is_not_text() {
    let db = with_plugins();
    let mut rowtide = begun(config(&db).set("plugin.name", "wal2json"));
    db.sql(r"SELECT pg_logical_emit_message(true, 'é', '\xff01c3'::bytea)");
    let message = &rowtide.catch_up()[0].value["message"];
    assert_eq!(*message, serde_json::json!({"prefix": "é", "content": "/wHD"}));
}
