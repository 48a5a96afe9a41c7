//! A server that comes back with its slot behind the position.

use std::process::Command;

use super::*;
use crate::operate::{command, expect};

#[test]
fn a_restored_disk_stops_the_run_and_a_crash_does_not() {
    let db = with_plugins();
    db.sql(ITEMS);
    let mut connectors = PLUGINS.map(|plugin| begun(config(&db).set("plugin.name", plugin).set("slot.name", plugin)));
    let mut publish = |id| {
        db.sql(&format!("INSERT INTO items VALUES ({id})"));
        connectors.iter_mut().for_each(|rowtide| assert_eq!(ids(&rowtide.catch_up()), [id]));
    };
    let data = db.server.data_dir();
    let copy = data.with_extension("copy");
    publish(1);
    db.server.kill();
    assert!(Command::new("cp").arg("-a").args([&data, &copy]).status().unwrap().success());
    db.server.start_again();
    publish(2);

    db.server.kill();
    std::fs::remove_dir_all(&data).unwrap();
    std::fs::rename(&copy, &data).unwrap();
    db.server.start_again();
    db.sql("INSERT INTO items VALUES (3, 'in the place of 2'); INSERT INTO items SELECT generate_series(4, 5000)");
    for mut rowtide in connectors {
        expect(command(&rowtide, "check", &[], ""), 1, &["restored from a copy"]);
        assert_says(&refusal(&mut rowtide), &["restored from a copy"]);
        assert_eq!(ids(&rowtide.records()), [1, 2]);
    }
}
