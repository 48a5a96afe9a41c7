use crate::support::*;

on_both! {
    heartbeats_are_published_and_run_their_query,
}

fn heartbeats_are_published_and_run_their_query(db: &Database) {
    db.sql("CREATE TABLE beats (id int PRIMARY KEY, n int); INSERT INTO beats VALUES (1, 0)");
    if db.engine() == Engine::Mysql {
        db.sql("GRANT UPDATE ON inventory.* TO cdc");
    }
    let query = format!("UPDATE {} SET n = n + 1", db.qualified("beats"));
    let mut rt = Rowtide::start(db.config().set("heartbeat.interval.ms", 50).set("heartbeat.action.query", query));
    rt.wait_for_record(|record| record.after()["n"] == 3);
    rt.stop();
    let beats = rt.records_on("__debezium-heartbeat.shop");
    assert!(beats.len() >= 3 && beats[0].key["serverName"] == "shop" && beats[0].value["ts_ms"].is_i64());
}
