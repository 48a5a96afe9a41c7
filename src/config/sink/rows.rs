//! What the options of the sinks of rows share.

use crate::config::mysql::MysqlSettings;
use crate::config::postgres::PostgresSettings;
use crate::config::{Connector, Options, SourceSettings};
use crate::model::Engine;

/// Reads a database's address and login from the options that a source has for them.
pub(super) fn read_connection(options: &mut Options, connector: &Connector, engine: Engine) -> SourceSettings {
    match engine {
        Engine::Postgres => SourceSettings::Postgres(PostgresSettings::read(options, connector)),
        Engine::Mysql | Engine::Mariadb => SourceSettings::Mysql(MysqlSettings::read(options, connector)),
    }
}

/// Rows have no envelope, topic or converter.
pub(super) fn refuse_record_options(options: &mut Options) {
    if options.peek("transforms").is_some() {
        options.fault("transforms", "work on records, and this sink takes rows; remove them");
    }
    if options.peek("notification.enabled.channels").is_some_and(|it| it.to_ascii_lowercase().contains("sink")) {
        options.fault("notification.enabled.channels", "has `sink`, and this sink has no topics; use `log`");
    }
    for name in [
        "key.converter",
        "value.converter",
        "provide.transaction.metadata",
        "skip.messages.without.change",
        "decimal.handling.mode",
        "time.precision.mode",
        "binary.handling.mode",
        "topic.naming.strategy",
    ] {
        if options.peek(name).is_some() {
            options.warn(name, "shapes records, and has no effect on a sink that takes rows");
        }
    }
}
