//! The compose file's configs and SQL, on the tests' own servers. The containers themselves are not run.

use crate::support::{Config, Database, Kafka, Rowtide};

#[test]
fn the_postgres_connector_of_the_compose_file_follows_the_shop() {
    follows_the_shop(&Database::postgres(), include_str!("../../docker/connectors/postgres.json"));
}

#[test]
fn the_mysql_connector_of_the_compose_file_needs_no_more_than_its_grants() {
    let db = Database::mysql();
    db.sql("DROP USER cdc");
    db.sql(include_str!("../../docker/mysql-user.sql"));
    follows_the_shop(&db, include_str!("../../docker/connectors/mysql.json"));
}

fn follows_the_shop(db: &Database, connector: &str) {
    db.sql(include_str!("../../docker/shop.sql"));
    let kafka = Kafka::shared();
    let connector: serde_json::Value = serde_json::from_str(connector).unwrap();
    let options = connector["config"].as_object().unwrap().iter();
    let config = options
        .fold(Config::default(), |config, (key, value)| config.set(key, value.as_str().unwrap()))
        .set("name", &kafka.prefix)
        .set("database.hostname", "127.0.0.1")
        .set("database.port", db.server.port())
        .set("bootstrap.servers", kafka.bootstrap());
    let mut rowtide = Rowtide::new(config);
    rowtide.env("DATABASE_PASSWORD", "secret");
    rowtide.start_again();
    kafka.wait_until_folded(&rowtide, db, "customers", &["id", "name", "email"]);
    db.sql("UPDATE orders SET status = 'shipped' WHERE id = 101");
    kafka.wait_until_folded(&rowtide, db, "orders", &["id", "item", "status"]);
}
