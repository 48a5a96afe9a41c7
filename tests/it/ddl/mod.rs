//! MySQL's and MariaDB's catalog and snapshot readers, on real servers.

mod charsets;
mod freezing;
mod labels;
mod mariadb;
mod migrations;
mod paging;
mod random;
mod secrets;
mod unseen;
mod values;

use serde_json::Value;

use crate::support::*;

const MYSQL_5_7: &str = "mysql-5.7";
const MYSQL_8_4: &str = "mysql-8.4";
const MYSQL_9: &str = "mysql-9.6";
const MARIADB: &str = "mariadb-10.11";

/// The records of a new connector's snapshot.
#[track_caller]
fn snapshot(config: Config) -> Vec<Record> {
    Rowtide::new(config).catch_up()
}

/// The records that a new connector streams for `script`.
#[track_caller]
fn stream(db: &Database, config: Config, script: &str) -> Vec<Record> {
    let mut rowtide = Rowtide::new(config);
    rowtide.catch_up();
    db.session().sql(script);
    rowtide.catch_up()
}

fn rows(records: &[Record]) -> Vec<Value> {
    records.iter().map(|record| record.after().clone()).filter(|row| !row.is_null()).collect()
}

/// The fields of `after` in a record's embedded schema.
fn fields(record: &Record) -> Vec<Value> {
    let value: Value = serde_json::from_str(record.raw_value.as_ref().unwrap()).unwrap();
    value["schema"]["fields"][1]["fields"].as_array().unwrap().clone()
}
