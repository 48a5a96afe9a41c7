//! Runs with a URL and no config file.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::support::{Config, Database, Engine, Record, Rowtide, rowtide};

fn shop(database: Database) -> Database {
    database.sql("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1)");
    database
}

fn changes(records: &[Record], database: &Database) -> Vec<String> {
    let topic = format!("inventory.{}", database.qualified("items"));
    let records = records.iter().filter(|record| record.topic == topic);
    records.map(|record| format!("{} {}", record.op(), record.after()["id"])).collect()
}

/// The names of the slots and publications.
fn left_on_the_server(database: &Database) -> Vec<String> {
    match database.engine() {
        Engine::Postgres => {
            database.rows("SELECT slot_name FROM pg_replication_slots UNION ALL SELECT pubname FROM pg_publication")
        }
        Engine::Mysql => Vec::new(),
    }
}

#[test]
fn a_url_prints_rows_then_changes_and_leaves_nothing_behind() {
    for database in [Database::postgres, Database::mysql].into_iter().map(|open| shop(open())) {
        database.sql("CREATE TABLE keyless (n int); INSERT INTO keyless VALUES (1)");
        let mut rowtide = Rowtide::new(Config::default());
        rowtide.spawn(&["run", database.url(), "--set", "table.exclude.list=public.keyless"]);
        rowtide.wait_until_streaming(&database);
        // PostgreSQL would refuse this update if the table were published.
        database.sql("UPDATE keyless SET n = 2; INSERT INTO items VALUES (2)");
        let insert = rowtide.wait_for_record(|record| record.after()["id"] == 2);
        rowtide.stop();

        assert_eq!(changes(&rowtide.records(), &database), ["r 1", "c 2"]);
        assert_eq!(insert.raw_key.as_deref(), Some(r#"{"id":2}"#));
        let files: Vec<_> = rowtide.folder().read_dir().unwrap().map(|file| file.unwrap().file_name()).collect();
        assert_eq!(files, ["stderr"]);
        crate::support::wait_until("the server to be clean", || left_on_the_server(&database).is_empty());
    }
}

#[test]
fn a_url_with_a_state_dir_goes_on_where_it_stopped() {
    for database in [Database::postgres, Database::mysql].into_iter().map(|open| shop(open())) {
        let mut rowtide = Rowtide::new(Config::default());
        let mut run_until = |until: &str| {
            rowtide.spawn(&["run", database.url(), "--set", "state.dir=state", "--until", until]);
            assert!(rowtide.wait_for_exit().success(), "{}", rowtide.stderr());
            changes(&rowtide.records(), &database)
        };
        assert_eq!(run_until("caught-up"), ["r 1"]);
        database.sql("INSERT INTO items VALUES (2)");
        assert_eq!(run_until("2020-01-01T00:00:00Z"), ["r 1"]);
        let soon = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + 1;
        assert_eq!(run_until(&jiff::Timestamp::from_second(soon as i64).unwrap().to_string()), ["r 1", "c 2"]);
    }
}

#[test]
fn a_password_is_unescaped_or_comes_from_the_environment_and_a_wrong_one_is_not_shown() {
    const PASSWORD: &str = "hunter2@/+#%${env:X}";
    const ESCAPED: &str = "hunter2%40%2F+%23%25${env:X}";
    for database in [Database::postgres, Database::mysql].into_iter().map(|open| shop(open())) {
        let (scheme, variable, account) = match database.engine() {
            Engine::Postgres => {
                ("postgres", "PGPASSWORD", format!("CREATE ROLE by_url SUPERUSER LOGIN PASSWORD '{PASSWORD}'"))
            }
            Engine::Mysql => (
                "mysql",
                "MYSQL_PWD",
                format!("CREATE USER by_url IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON *.* TO by_url"),
            ),
        };
        database.sql(&account);
        let url =
            |password: &str| format!("{scheme}://by_url{password}@127.0.0.1:{}/inventory", database.server.port());

        let mut connector = Rowtide::new(Config::default());
        connector.env(variable, PASSWORD);
        connector.spawn(&["run", &url(""), "--until", "caught-up", "--log-level", "trace"]);
        assert!(connector.wait_for_exit().success(), "{}", connector.stderr());
        assert_eq!(changes(&connector.records(), &database), ["r 1"]);
        assert!(!connector.stderr().contains("hunter2"), "{}", connector.stderr());

        let right = rowtide(&["check", &url(&format!(":{ESCAPED}"))]);
        assert!(right.status.success(), "{right:?}");

        for command in ["run", "check"] {
            let wrong = rowtide(&[command, &url(":hunter2")]);
            assert_eq!(wrong.status.code(), Some(1), "{wrong:?}");
            assert!(wrong.stderr.contains("password") && !wrong.stderr.contains("hunter2"), "{}", wrong.stderr);
        }
    }
}
