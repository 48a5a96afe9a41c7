//! Every type through the `database` sink, by a snapshot and by the stream.

use super::samples::*;
use super::{assert_equal, copying};
use crate::support::*;

/// Copies `t` with the samples in the rows 1 and 2, and NULLs in the row 3.
fn copied(source: &Database, target: &Database, samples: &[Sample]) -> Rowtide {
    let columns = columns(samples);
    let values = values(samples);
    let lax = if source.engine() == Engine::Postgres { POSTGRES_TYPES } else { "SET sql_mode = ''" };
    let mut session = source.session();
    session.sql(&format!("{lax}; CREATE TABLE t (id int PRIMARY KEY, {columns}); INSERT INTO t VALUES (1, {values})"));
    let mut rowtide = Rowtide::new(copying(source, target));
    rowtide.catch_up();
    session.sql(&format!("INSERT INTO t VALUES (2, {values}); INSERT INTO t (id) VALUES (3)"));
    rowtide.catch_up();
    rowtide
}

/// Each of the `misfits` must stop a run rather than arrive as another value, and arrive after the remedy.
fn across(source: Database, target: Database, samples: &[Sample], misfits: &[Sample]) {
    let mut rowtide = copied(&source, &target, samples);
    for (index, (name, _, expression, shown)) in samples.iter().enumerate() {
        let select = format!("SELECT {} FROM t WHERE id < 3", expression.replace('%', &format!("c{index}")));
        assert_eq!(target.rows(&select), [*shown; 2], "{name}");
    }
    rowtide.set("snapshot.mode", "initial_only");
    for (index, (name, value, ..)) in misfits.iter().enumerate() {
        let lax = if source.engine() == Engine::Postgres { "" } else { "SET sql_mode = '';" };
        source.sql(&format!(
            "{lax} CREATE TABLE m{index} (id int PRIMARY KEY, c {name}); INSERT INTO m{index} VALUES (1, {value})"
        ));
        rowtide.set("name", index);
        rowtide.set("table.include.list", source.qualified(&format!("m{index}")));
        rowtide.start_again();
        let said = rowtide.wait_for_failure();
        let column = format!("column {}.c has ", source.qualified(&format!("m{index}")));
        assert!(said.contains(&column) && said.contains("with the key (1)"), "{name} {value}: {said}");
        if *name != "text" {
            let (_, remedy) = said.split_once("To keep the value, run ").unwrap();
            target.sql(remedy.split_once(" in the target").unwrap().0);
            rowtide.catch_up();
            assert_eq!(target.value(&format!("SELECT count(c) FROM m{index}")), "1", "{name} {value}");
        }
    }
}

#[test]
fn postgres_values_arrive_in_mysql_or_stop_the_run() {
    across(Database::postgres(), Database::mysql(), POSTGRES, ONLY_IN_POSTGRES);
}

#[test]
fn mysql_values_arrive_in_postgres_or_stop_the_run() {
    across(Database::mysql(), Database::postgres(), MYSQL, ONLY_IN_MYSQL);
}

#[test]
fn postgres_values_arrive_in_postgres_as_they_are() {
    let source = Database::postgres();
    let target = Database::postgres();
    let samples = [POSTGRES, ONLY_IN_POSTGRES].concat();
    target.sql("CREATE EXTENSION hstore");
    copied(&source, &target, &samples);
    for (index, (name, ..)) in samples.iter().enumerate() {
        let cast = if *name == "money" { "::numeric" } else { "" };
        assert_equal(&source, &target, &format!("SELECT c{index}{cast} FROM t"));
    }
}

#[test]
fn mysql_values_arrive_in_mysql_as_they_are() {
    let source = Database::mysql();
    let target = Database::mysql();
    let samples = [MYSQL, ONLY_IN_MYSQL].concat();
    copied(&source, &target, &samples);
    assert_equal(&source, &target, &format!("SELECT {} FROM t", in_full(&samples)));
}
