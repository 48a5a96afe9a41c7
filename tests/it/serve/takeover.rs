use super::*;

#[test]
fn each_change_arrives_once_while_workers_freeze_wake_leave_and_die() {
    let (kafka, postgres, mysql) = (Kafka::shared(), Database::postgres(), Database::mysql());
    // The server would never hang up on a frozen reader by itself.
    postgres.sql("ALTER DATABASE inventory SET wal_sender_timeout = 0");
    let mut first = Worker::start(&kafka, "");
    let connectors = [(&postgres, format!("{}-p", kafka.prefix)), (&mysql, format!("{}-m", kafka.prefix))];
    for (db, name) in &connectors {
        first.ask("POST /connectors", posted(&one_row(&kafka, db).set("name", name)), 201);
        first.wait_for_records(&kafka, db, 1);
    }
    let wait_until_all_run_on = |worker: &Worker| {
        for (db, name) in &connectors {
            let runs = || worker.wait_for_state(name, "RUNNING")["connector"]["worker_id"] == worker.address;
            worker.process.wait_until(&format!("{name} to move"), runs);
            let newest: usize = db.value("SELECT max(id) FROM t").parse().unwrap();
            worker.wait_for_records(&kafka, db, newest + 2);
        }
    };

    // The pauses keep the topics short.
    let insert = |pause: &'static str| move |id: usize| format!("INSERT INTO t VALUES ({id}); SELECT {pause}(0.03)");
    let (mut last, mut written) = (None::<Worker>, [0; 2]);
    written[0] = while_writing(&postgres, insert("pg_sleep"), || {
        written[1] = while_writing(&mysql, insert("sleep"), || {
            wait_until_all_run_on(&first);
            first.process.signal(libc::SIGSTOP);
            let mut second = Worker::start(&kafka, "");
            wait_until_all_run_on(&second);
            first.process.signal(libc::SIGCONT);
            first.process.wait_for_log("lost its place in the group");
            first.process.wait_for_log("has 2 partitions");

            first.process.stop();
            wait_until_all_run_on(&second);
            second.process.kill();
            wait_until_all_run_on(last.insert(Worker::start(&kafka, "")));
        });
    });
    for ((db, _), written) in connectors.iter().zip(written) {
        let records = last.as_ref().unwrap().wait_for_records(&kafka, db, written + 1);
        assert_eq!(ids(&records), Vec::from_iter(0..=written as i64));
    }
}
