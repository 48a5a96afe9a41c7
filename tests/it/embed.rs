//! The library, through `examples/embed.rs`.

#[allow(dead_code, reason = "its `main` reads the process's arguments")]
#[path = "../../examples/embed.rs"]
mod example;

use std::error::Error;
use std::fs::File;

use rowtide::Connector;

use crate::support::*;

#[test]
fn an_embedded_connector_confirms_only_what_the_program_has_handled() {
    let db = Database::postgres();
    db.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let files = Rowtide::new(db.config().without_schemas());
    let (config, path) = (files.config_file(), files.folder().join("changes.tsv"));
    let keys = || {
        let text = std::fs::read_to_string(&path).unwrap();
        Vec::from_iter(
            text.lines().filter_map(|line| Some(line.strip_prefix("shop.public.t\t")?.split_once('\t')?.0.to_owned())),
        )
    };
    let run_until = |count: usize| {
        let (connector, file) =
            (Connector::load(&config, &[]).unwrap(), File::options().create(true).append(true).open(&path));
        let stop = connector.stopper();
        let run = std::thread::spawn(move || example::append(connector, &file.unwrap()));
        wait_until("the records", || run.is_finished() || (keys().len() >= count && db.readers() > 0));
        stop();
        run.join().unwrap().unwrap();
    };
    run_until(1);

    db.sql("INSERT INTO t VALUES (2)");
    let full = File::options().write(true).open("/dev/full").unwrap();
    let failure = example::append(Connector::load(&config, &[]).unwrap(), &full).unwrap_err();
    assert!(failure.source().unwrap().to_string().contains("No space left"), "{failure:?}");
    run_until(2);
    assert_eq!(keys(), [r#"{"id":1}"#, r#"{"id":2}"#]);

    let refusal = Connector::load(&config, &[("database.port", "none")]).err().unwrap();
    assert!(refusal.to_string().starts_with("database.port:"), "{refusal}");
}
