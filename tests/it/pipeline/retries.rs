use crate::support::*;

on_both! {
    a_connection_cut_inside_a_transaction_repeats_and_loses_nothing,
    retries_end_where_the_config_says,
    retries_are_counted_anew_once_an_idle_source_is_back,
}

fn a_connection_cut_inside_a_transaction_repeats_and_loses_nothing(db: &Database) {
    db.sql("CREATE TABLE notes (id int PRIMARY KEY, body text)");
    let proxy = Proxy::to(db.server.port());
    let config = db.config().without_schemas().set("database.port", proxy.port());
    let mut rt = Rowtide::streaming(db, config.set("provide.transaction.metadata", true));
    rt.pause_output_after(10);
    let rows: Vec<_> = (0..5000).map(|id| format!("({id}, repeat('x', 8000))")).collect();
    db.sql(&format!("INSERT INTO notes VALUES {}", rows.join(",")));
    rt.wait_for_records(10);
    proxy.cut();
    rt.pause_output(false);
    let records = rt.wait_for_records(5002);
    assert!(rt.stderr().contains("Trying again"));
    rt.stop();
    let orders: Vec<_> =
        records[1..5001].iter().map(|record| record.value["transaction"]["total_order"].clone()).collect();
    assert_eq!(orders, (1..=5000).collect::<Vec<_>>());
    assert_eq!((rt.line_count(), &records[5001].value["event_count"]), (5002, &5000.into()));
}

fn retries_end_where_the_config_says(db: &Database) {
    let proxy = Proxy::to(db.server.port());
    let config = db.config().set("database.port", proxy.port());
    let mut rt = Rowtide::streaming(db, config.clone().set("errors.max.retries", 2));
    proxy.refuse();
    let log = rt.wait_for_failure();
    assert!(log.contains("errors.max.retries") && log.matches("Trying again").count() == 2, "{log}");

    // With state, a server that is away is waited for; a config that has never worked fails at once.
    rt.set("errors.max.retries", -1);
    rt.start_again();
    rt.wait_for_log("Trying again in 0.4 s");
    rt.stop();
    assert!(!Rowtide::start(config).wait_for_failure().contains("Trying again"));
}

fn retries_are_counted_anew_once_an_idle_source_is_back(db: &Database) {
    db.sql("CREATE TABLE notes (id int PRIMARY KEY)");
    let proxy = Proxy::to(db.server.port());
    let mut rt = Rowtide::start(db.config().set("database.port", proxy.port()).set("errors.max.retries", 3));
    for connections in 1..=7 {
        rt.wait_until("the stream", || rt.stderr().matches("streaming from").count() == connections);
        proxy.cut();
    }
    db.sql("INSERT INTO notes VALUES (1)");
    rt.wait_for_records(1);
    rt.stop();
}
