//! The options of Kafka Connect, Debezium Server, the JVM and old releases of Debezium that no part of rowtide has a use for.

use super::Options;

const INERT: &[(&str, &[&str])] = &[
    (
        "The connector runs by itself, not in a Connect cluster.",
        &[
            "config.storage.*",
            "group.id",
            "internal.key.converter*",
            "internal.value.converter*",
            "listeners",
            "rest.*",
            "status.storage.*",
        ],
    ),
    (
        "It chose between implementations that Debezium has since removed.",
        &["ddl.parser.mode", "gtid.new.channel.position", "internal.implementation", "snapshot.minimal.locks"],
    ),
    ("A connector is always one task.", &["max.task", "max.tasks", "tasks.max", "tasks.max.enforce"]),
    (
        "Batches are bounded in bytes, and leave as soon as the server has no more.",
        &["max.batch.size", "max.queue.size", "max.queue.size.in.bytes", "poll.interval.ms"],
    ),
    (
        "There is no JVM.",
        &[
            "executor.shutdown.timeout.ms",
            "memory.management.schemas.class",
            "memory.management.tables.class",
            "plugin.discovery",
            "plugin.path",
            "quarkus.*",
        ],
    ),
    ("There is no JDBC driver.", &["connection.validation.timeout.ms", "query.fetch.size"]),
    (
        "They guard a JVM's heap against too many tables.",
        &["guardrail.collections.limit.action", "guardrail.collections.max"],
    ),
    (
        "A change that cannot be processed is never skipped: it stops the run.",
        &["event.processing.failure.handling.mode"],
    ),
    ("There is no JMX.", &["custom.metric.tags", "internal.advanced.metrics.enable", "statistics.metrics.enabled"]),
    ("The config is never logged.", &["custom.sanitize.pattern"]),
    (
        "rowtide keeps checkpoints of its own.",
        &["offset.commit.policy", "offset.flush.*", "offset.storage", "offset.storage.*"],
    ),
    (
        "`${env:...}`, `${file:...}` and `${dir:...}` need no declaring, and are read once, at the start.",
        &["config.action.reload", "config.providers", "config.providers.*"],
    ),
    ("A record that cannot be made stops the run, and the message has the cause.", &["errors.log.*", "errors.retry.*"]),
    (
        "The checkpoint holds the tables' definitions, so rowtide keeps no schema history.",
        &[
            "schema.history.internal",
            "schema.history.internal.consumer.*",
            "schema.history.internal.file.*",
            "schema.history.internal.jdbc.*",
            "schema.history.internal.kafka.*",
            "schema.history.internal.name*",
            "schema.history.internal.producer.*",
            "schema.history.internal.redis.*",
            "schema.history.internal.rocketmq.*",
        ],
    ),
];

pub fn read(options: &mut Options) {
    options.section("Kafka Connect and the JVM");
    for &(why, names) in INERT {
        for name in names {
            if !options.declarations.iter().any(|declaration| declaration.name == *name) {
                options.inert(name, why);
            }
        }
    }
    // A warning would not do: the connection would be less safe than the config asks.
    options.refuse("driver.sslmode", &[], "There is no JDBC driver to pass it to; set `database.sslmode`.");
    options.refuse("driver.sslMode", &[], "There is no JDBC driver to pass it to; set `database.ssl.mode`.");
    options.refuse(
        "transaction.topic",
        &["${database.server.name}.transaction"],
        "The transaction topic always starts with the topic prefix; name the rest in `topic.transaction`.",
    );
}
