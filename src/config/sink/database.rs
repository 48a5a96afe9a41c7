//! The options of the sinks that take rows: `database` and `sql`.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use secrecy::ExposeSecret;

use super::{Address, STATE_TABLE};
use crate::config::mysql::MysqlSettings;
use crate::config::postgres::PostgresSettings;
use crate::config::{Connector, Options, Selection, SourceSettings, url};
use crate::model::{Engine, TableName};

const FORMAT: &str = "sink.table.format";

#[derive(Clone, Debug)]
pub struct DatabaseSettings {
    /// How to connect to the target, in a source's terms.
    pub server: Arc<SourceSettings>,
    pub source: Engine,
    /// Where the state goes, and the tables whose format names no other place.
    namespace: String,
    format: String,
    /// What the connector captures, where the target is in its source's reach.
    selection: Option<Arc<Selection>>,
    place: String,
}

impl DatabaseSettings {
    /// `None` for another sink, or after a fault.
    pub(super) fn read(options: &mut Options, connector: &Connector, address: Option<&Address>) -> Option<Self> {
        let format = options.optional(
            FORMAT,
            "The name of each copy in the `database` sink, from `${schema}` and `${table}`. \
             The default is `${schema}.${table}` in PostgreSQL and `${table}` in MySQL.",
        );
        let (server, database) = read_server(options, connector, address?)?;
        let (host, port, default_port, namespace, default_format) = match &server {
            SourceSettings::Postgres(server) => (&server.host, server.port, "5432", "public", "${schema}.${table}"),
            SourceSettings::Mysql(server) => (&server.host, server.port, "3306", database.as_str(), "${table}"),
        };
        let format = format.unwrap_or_else(|| default_format.into());
        let rest = format.replace("${schema}", "").replace("${table}", "");
        if !format.contains("${table}") || rest.contains("${") || rest.matches('.').count() > 1 {
            options.fault(
                FORMAT,
                "needs `${table}`, and may have `${schema}` and one dot; write it as `copy_${schema}.${table}`",
            );
        }
        let is_local = |host: &str| ["localhost", "127.0.0.1", "::1"].contains(&host);
        let is_source =
            options.peek("database.hostname").is_some_and(|it| it == host || is_local(it) && is_local(host))
                && options.peek("database.port").unwrap_or(default_port) == port.to_string()
                && options
                    .peek("database.dbname")
                    .is_none_or(|name| connector.engine != Engine::Postgres || name == database);
        Some(Self {
            source: connector.engine,
            namespace: namespace.into(),
            format,
            selection: is_source.then(|| connector.selection.clone()),
            place: format!("the database {database} at {host}:{port}"),
            server: Arc::new(server),
        })
    }

    pub fn engine(&self) -> Engine {
        if matches!(*self.server, SourceSettings::Postgres(_)) { Engine::Postgres } else { Engine::Mysql }
    }

    pub fn place(&self) -> &str {
        &self.place
    }

    pub fn state_table(&self) -> TableName {
        TableName::new(&self.namespace, STATE_TABLE)
    }

    pub fn copy_of(&self, table: &TableName) -> TableName {
        let fill = |format: &str| {
            let pieces = format.split("${table}").map(|piece| piece.replace("${schema}", &table.namespace));
            pieces.collect::<Vec<_>>().join(&table.name)
        };
        match self.format.split_once('.') {
            Some((namespace, name)) => TableName::new(fill(namespace), fill(name)),
            None => TableName::new(&self.namespace, fill(&self.format)),
        }
    }

    /// Whether writing to this table of the target would come back through the source.
    pub fn is_captured(&self, copy: &TableName) -> bool {
        self.selection.as_ref().is_some_and(|selection| selection.captures_table(copy))
    }
}

/// With the database's name.
fn read_server(options: &mut Options, connector: &Connector, address: &Address) -> Option<(SourceSettings, String)> {
    const URL: &str = "sink.url";
    let text = address.url.as_ref().map_or("", |url| url.expose_secret().trim());
    // The variables of the databases' clients describe the source, whose password must not go to another server.
    let mut values = url::read(text, &|_| None).map_err(|fault| options.fault(URL, fault)).ok()?;
    values.extend(address.password.iter().map(|it| ("database.password".into(), it.expose_secret().into())));
    let path = ::url::Url::parse(text.trim_start_matches("jdbc:")).ok()?.path().trim_matches('/').to_owned();
    let database =
        values.get("database.dbname").cloned().unwrap_or_else(|| percent_decode_str(&path).decode_utf8_lossy().into());
    if database.is_empty() || !values.contains_key("database.user") {
        options.fault(URL, "needs a user and a database; write it as mysql://user:password@host:port/database");
        return None;
    }
    let mut given = Options::new(values);
    let engine =
        if given.peek("connector.class") == Some("PostgresConnector") { Engine::Postgres } else { Engine::Mysql };
    let server = read_connection(&mut given, connector, engine);
    given.findings.faults.iter().for_each(|fault| options.fault(URL, fault));
    Some((server, database))
}

fn read_connection(options: &mut Options, connector: &Connector, engine: Engine) -> SourceSettings {
    match engine {
        Engine::Postgres => SourceSettings::Postgres(PostgresSettings::read(options, connector)),
        Engine::Mysql | Engine::Mariadb => SourceSettings::Mysql(MysqlSettings::read(options, connector)),
    }
}

#[derive(Clone, Debug)]
pub struct SqlSettings {
    /// For an undo, the source, whose catalog says what the undo would set off.
    pub undo: Option<Arc<SourceSettings>>,
    pub allows_inexact: bool,
}

impl SqlSettings {
    pub(super) fn read(options: &mut Options, connector: &Connector, is_chosen: bool) -> Self {
        let undo = options.flag("sql.undo", false, "The `sql` sink prints what undoes a range, newest change first.");
        if undo && !is_chosen {
            options.fault("sql.undo", "needs sink.type=sql; set that, or remove this option");
        }
        let allows_inexact =
            options.flag("sql.allow.inexact", false, "Accepts SQL whose result a trigger, a cascade or DDL may spoil.");
        let undo =
            undo.then(|| read_connection(&mut Options::new(options.values().clone()), connector, connector.engine));
        Self { undo: undo.map(Arc::new), allows_inexact }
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
