use super::*;

on_both! {
    metrics_count_records_by_table_and_operation_and_follow_a_snapshot,
    health_follows_a_stalled_sink_and_an_absent_server,
}

fn metrics_count_records_by_table_and_operation_and_follow_a_snapshot(db: &Database) {
    stock(db);
    db.sql(pick(
        db,
        r#"CREATE TABLE "<b>""\" (id int PRIMARY KEY, at timestamp); INSERT INTO "<b>""\" VALUES (1, '9999-01-01')"#,
        r#"CREATE TABLE `<b>"\` (id int PRIMARY KEY, at datetime); INSERT INTO `<b>"\` VALUES (1, '9999-01-01')"#,
    ));
    let config = watched(db.config()).set("event.converting.failure.handling.mode", "warn");
    let rt = Rowtide::start(config.set("time.precision.mode", "nanoseconds"));
    let web = Web::of(&rt);
    web.wait_for_metric("phase", r#"phase="streaming""#, |value| value == 1.0);
    let ranges = ["total", "done", "failed"].map(|state| web.metric("snapshot_ranges", &format!("state=\"{state}\"")));
    assert_eq!(ranges, [2.0, 2.0, 0.0].map(Some));
    let others = ["snapshot_rows", "snapshot_running", "unfit_values_total", "retries_total"];
    assert_eq!(others.map(|name| web.metric(name, "")), [3.0, 0.0, 1.0, 0.0].map(Some));
    assert!(web.metric("snapshot_duration_seconds", "").unwrap() > 0.0);
    assert_eq!(web.metric("retained_wal_bytes", "").is_some(), db.engine() == Engine::Postgres);

    db.sql("INSERT INTO stock VALUES (3, 'c'), (4, 'd'), (5, 'e'); UPDATE stock SET note = 'x'; DELETE FROM stock WHERE id = 1");
    rt.wait_for_records(13);
    let count = |table: &str, operation| {
        web.metric("records_total", &format!(r#"table="{}",operation="{operation}""#, db.qualified(table)))
    };
    let counts = ["read", "create", "update", "delete", "tombstone"].map(|operation| count("stock", operation));
    assert_eq!(counts, [2.0, 3.0, 5.0, 1.0, 1.0].map(Some));
    assert_eq!(count(r#"<b>\"\\"#, "read"), Some(1.0));
    web.wait_for_metric("lag_bytes", "", |bytes| bytes == 0.0);
    web.wait_for_health("green", "caught up");
    assert!(web.get("/").1.contains("page.js") && web.get("/page.js").0 == 200);

    let taken = Rowtide::new(db.config().set("http.listen", &web.address));
    expect(command(&taken, "run", &[], ""), 1, &["cannot listen on", "http.listen"]);
}

fn health_follows_a_stalled_sink_and_an_absent_server(db: &Database) {
    stock(db);
    let proxy = Proxy::to(db.server.port());
    let limits = [("http.health.lag.ms", "300"), ("http.health.stall.ms", "2500")];
    let config = watched(db.config()).set_all(&limits).set("retriable.restart.connector.wait.ms", 200);
    let rt = Rowtide::start(config.set("database.port", proxy.port()));
    let web = Web::of(&rt);
    web.wait_for_health("green", "caught up");

    rt.pause_output(true);
    let rows: Vec<_> = (10..300).map(|id| format!("({id}, '{}')", "x".repeat(1000))).collect();
    db.sql(&format!("INSERT INTO stock VALUES {}", rows.join(",")));
    // The lag in bytes spans files.
    db.sql(pick(db, "SELECT pg_switch_wal()", "FLUSH BINARY LOGS"));
    web.wait_for_health("red", "stuck");
    web.wait_for_metric("lag_bytes", "", |bytes| bytes > 100_000.0);
    assert!(web.metric("lag_seconds", "").unwrap() > 2.0);
    rt.pause_output(false);
    web.wait_for_health("green", "caught up");

    proxy.refuse();
    web.wait_for_health("red", "unreadable");
    assert_eq!(web.metric("lag_bytes", ""), None);
    web.wait_for_metric("retries_total", "", |retries| retries > 0.0);
    proxy.redirect(db.server.port());
    web.wait_for_health("green", "caught up");
}

#[test]
fn a_snapshot_that_waits_for_its_sink_shows_its_progress_and_turns_yellow() {
    let db = Database::postgres();
    db.sql("CREATE TABLE stock AS SELECT generate_series(1, 80000) AS id; ALTER TABLE stock ADD PRIMARY KEY (id)");
    let mut rt = Rowtide::new(watched(db.config()).set("http.health.lag.ms", 200));
    rt.pause_output(true);
    rt.start_again();
    let web = Web::of(&rt);
    web.wait_for_metric("phase", r#"phase="snapshot""#, |value| value == 1.0);
    db.sql("INSERT INTO stock VALUES (0)");
    web.wait_for_health("yellow", "waits for a snapshot");
    web.wait_for_metric("snapshot_ranges", r#"state="total""#, |ranges| ranges == 2.0);
    assert_eq!(web.metric("snapshot_running", ""), Some(1.0));
    let listen = format!("http.listen={}", web.address);
    expect(command(&rt, "status", &["--set", &listen], ""), 0, &["unfinished at public.stock", "0 of 2 ranges"]);
    rt.kill();
    expect(command(&rt, "status", &["--set", "http.listen="], ""), 0, &["stopped during one", "tables left: 1"]);
}
