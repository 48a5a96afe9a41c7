//! Arguments, exit statuses, logs and signals.

use std::net::TcpListener;
use std::process::Command;

use super::{POSTGRES, assert_refused, check};
use crate::support::{Config, Database, Rowtide, rowtide};

#[test]
fn help_names_the_commands_and_version_the_release() {
    let help = rowtide(&["--help"]);
    assert!(help.status.success());
    for text in ["  run ", "  check ", "  snapshot ", "rowtide run postgres://"] {
        assert!(help.stdout.contains(text), "{}", help.stdout);
    }
    assert_eq!(rowtide(&["--version"]).stdout, format!("rowtide {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_wrong_command_line_is_refused_and_shows_no_secret() {
    let url = "postgres://app:hunter2@127.0.0.1/shop";
    let cases: [(&[&str], &str); 12] = [
        (&[url], "unrecognized subcommand"),
        (&["run", "absent.json"], "absent.json: cannot read the file"),
        (&["run", "postgres:/app:hunter2@127.0.0.1/shop"], "cannot read the file"),
        (&["run", "host=127.0.0.1 password=hunter2"], "cannot read the file"),
        (&["run", "c.json", url], "unexpected argument"),
        (&["run", "c.json", "--password=hunter2"], "unexpected argument '--password"),
        (&["run", "c.json", "--set", "database.password", "hunter2"], "unexpected argument"),
        (&["run", "c.json", "--set", "database.password:hunter2"], "is not KEY=VALUE"),
        (&["run", "--until", url], "--until"),
        (&["snapshot", "c.json"], "required"),
        (&["snapshot", "c.json", "public.orders", "--pause"], "cannot be used with"),
        (&["snapshot", "c.json", "--stop", "--where", "id > 1"], "cannot be used with"),
    ];
    for (arguments, cause) in cases {
        assert_refused(&rowtide(arguments), &[cause]);
    }
}

#[test]
fn set_overrides_an_option_under_any_of_its_names() {
    for name in ["topic.prefix", "database.server.name", "debezium.source.topic.prefix"] {
        let outcome = check(POSTGRES, &["--set", &format!("{name}=other")]);
        assert_eq!(outcome.stdout, "other: the config is valid\n", "{outcome:?}");
    }
    assert_refused(&check(POSTGRES, &["--set", "topic.prefix="]), &["topic.prefix: is missing"]);
}

#[test]
fn json_logs_are_one_object_a_line_down_to_the_chosen_level() {
    let text = format!("{POSTGRES}colour=red\ndatabase.port=a\nsnapshot.mode=b");
    let levels = |level| {
        let outcome = check(&text, &["--log-format", "json", "--log-level", level]);
        let lines = outcome.stderr.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        lines.filter(|line| line["message"].is_string()).map(|line| line["level"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(levels("info"), ["WARN", "ERROR"]);
    assert_eq!(levels("error"), ["ERROR"]);
}

#[test]
fn a_signal_ends_a_run_cleanly_while_it_still_connects() {
    for (scheme, signal) in [("postgres", libc::SIGTERM), ("mysql", libc::SIGINT)] {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        silent.set_nonblocking(true).unwrap();
        let mut rowtide = Rowtide::new(Config::default());
        rowtide.spawn(&["run", &format!("{scheme}://app@{}/shop", silent.local_addr().unwrap())]);
        let mut connections = Vec::new();
        rowtide.wait_until("a connection", || {
            connections.extend(silent.accept());
            !connections.is_empty()
        });
        rowtide.signal(signal);
        assert!(rowtide.wait_for_exit().success(), "{}", rowtide.stderr());
    }
}

#[test]
fn a_second_signal_ends_a_run_that_is_stuck() {
    let mut rowtide = Rowtide::new(Config::default());
    let pipe = rowtide.folder().join("config");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    rowtide.spawn(&["run", "config"]);
    // Opening returns once rowtide reads, and it reads for as long as this end is open.
    let _writer = std::fs::File::options().write(true).open(&pipe).unwrap();
    // Two that come together count as one.
    for signal in [libc::SIGSTOP, libc::SIGTERM, libc::SIGINT, libc::SIGCONT] {
        rowtide.signal(signal);
    }
    rowtide.wait_for_log("stopping");
    rowtide.signal(libc::SIGTERM);
    assert_eq!(rowtide.wait_for_exit().code(), Some(143));
}

#[test]
fn the_snapshot_command_has_the_running_connector_read_the_chosen_rows() {
    let database = Database::postgres();
    database.sql(
        "CREATE TABLE signals (id varchar(42) PRIMARY KEY, type varchar(32) NOT NULL, data varchar(2048));
         CREATE TABLE notes (id int PRIMARY KEY, body text); INSERT INTO notes VALUES (1, 'a'), (2, 'it''s \"b\"')",
    );
    let config = database.config().set("snapshot.mode", "no_data").set("signal.data.collection", "public.signals");
    let connector = Rowtide::streaming(&database, config);

    let file = connector.config_file();
    let outcome = rowtide(&["snapshot", &file, "public.notes", "--where", "body = 'it''s \"b\"'"]);
    assert!(outcome.status.success(), "{outcome:?}");
    let first = connector.wait_for_record(|record| record.topic == database.topic("notes"));
    assert_eq!((first.op(), first.after()["id"].as_i64()), ("r", Some(2)));

    for verb in ["pause", "resume", "stop"] {
        assert!(rowtide(&["snapshot", &file, &format!("--{verb}")]).status.success());
        assert_eq!(database.value(&format!("SELECT count(*) FROM signals WHERE type = '{verb}-snapshot'")), "1");
    }
}
