use std::time::Duration;

use crate::support::*;

on_both! {
    until_a_time_ends_after_the_last_commit_by_then_and_the_next_run_goes_on,
}

fn until_a_time_ends_after_the_last_commit_by_then_and_the_next_run_goes_on(db: &Database) {
    db.sql("CREATE TABLE ticks (id int PRIMARY KEY)");
    let mut rt = Rowtide::new(db.config());
    rt.catch_up();
    db.sql("INSERT INTO ticks VALUES (1)");
    let between = jiff::Timestamp::now();
    db.sql("INSERT INTO ticks VALUES (2)");
    // The second time lies ahead, and the log is idle when it comes.
    for (time, id) in [(between, 1), (jiff::Timestamp::now() + Duration::from_secs(1), 2)] {
        rt.spawn(&["run", &rt.config_file(), "--until", &time.to_string()]);
        assert!(rt.wait_for_exit().success(), "{}", rt.stderr());
        assert!(jiff::Timestamp::now() > time);
        let ids: Vec<_> = rt.records().iter().map(|record| record.key["id"].clone()).collect();
        assert_eq!(ids, (1..=id).collect::<Vec<_>>());
    }
}
