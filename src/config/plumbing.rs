//! The options of Kafka Connect, Debezium Server and the JVM that no part of rowtide has a use for.

use super::Options;

const INERT: [(&str, &[&str]); 8] = [
    ("A connector is always one task.", &["tasks.max", "tasks.max.enforce"]),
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
    ("There is no JMX.", &["custom.metric.tags", "internal.advanced.metrics.enable", "statistics.metrics.enabled"]),
    ("The config is never logged.", &["custom.sanitize.pattern"]),
    (
        "rowtide keeps checkpoints of its own, and does not read Debezium's offsets.",
        &["offset.commit.policy", "offset.flush.*", "offset.storage", "offset.storage.*", "offsets.storage.topic"],
    ),
    (
        "`${env:...}`, `${file:...}` and `${dir:...}` need no declaring, and are read once, at the start.",
        &["config.action.reload", "config.providers", "config.providers.*"],
    ),
    (
        "A record that cannot be made always stops the run, with the cause.",
        &["errors.deadletterqueue.*", "errors.log.*", "errors.retry.*", "errors.tolerance"],
    ),
];

pub fn read(options: &mut Options) {
    options.section("Kafka Connect and the JVM");
    for (why, names) in INERT {
        for name in names {
            if !options.declarations.iter().any(|declaration| declaration.name == *name) {
                options.inert(name, why);
            }
        }
    }
}
