use super::*;

on_both! {
    status_asks_the_instance_or_else_the_state_and_the_server,
}

fn status_asks_the_instance_or_else_the_state_and_the_server(db: &Database) {
    stock(db);
    let mut rt = Rowtide::new(db.config());
    let state = rt.folder().join("state");
    expect(command(&rt, "status", &[], ""), 0, &["never started", "none yet"]);
    assert!(!state.exists());

    rt.config = watched(rt.config.clone());
    rt.start_again();
    let web = Web::of(&rt);
    web.wait_for_health("green", "caught up");
    let listen = format!("http.listen={}", web.address);
    let live = ["streaming", "green: caught up", "ended; 2 rows", "1 of 1 ranges done"];
    expect(command(&rt, "status", &["--set", &listen], ""), 0, &live);
    let stored = || expect(command(&rt, "status", &["--set", "http.listen="], ""), 0, &["streaming: "]);
    rt.wait_until("the snapshot's end to be stored", || stored().contains("none unfinished"));

    rt.stop();
    db.disconnect_readers();
    db.sql(&format!("INSERT INTO stock VALUES (3, '{}')", "x".repeat(1500)));
    rt.set("http.listen", "");
    let said = expect(command(&rt, "status", &[], ""), 0, &["stopped: "]);
    assert!(said.lines().any(|line| line.starts_with("lag") && line.ends_with("KiB")), "{said}");

    // As if the server had been restored from a backup.
    let file = state.join("checkpoint.json");
    let mut checkpoint: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    let (field, far) = pick(db, ("lsn", Value::from("FF/0")), ("after/offset", Value::from(1 << 30)));
    *checkpoint.pointer_mut(&format!("/state/position/{field}")).unwrap() = far;
    std::fs::write(&file, checkpoint.to_string()).unwrap();
    expect(command(&rt, "status", &[], ""), 1, &["is ahead of the server"]);
}
