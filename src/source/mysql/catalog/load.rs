//! Reading the catalog from a server, as it is now.
//!
//! Tables come from SHOW CREATE TABLE and go through the parser that follows the binlog, so there is one reading of a
//! definition. Tables that are not captured are read too, since a rename can make them so.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use super::alter::{Session, alter};
use super::constant::Rules;
use super::labels;
use super::parser::secrets;
use super::parser::syntax::{Action, Body, Literal, Syntax};
use super::parser::{self, Dialect, Parsed};
use super::publish::{quote, quote_table};
use super::sight::Sight;
use super::spec::{Entry, IndexKind, TableSpec};
use super::store::{SERVER_KEY, SIGHT_KEY, SYSTEM_ZONE_KEY, Store, database_key, program_key, table_key};
use super::write_targets::{Program, TRIGGER, VIEW};
use super::{Catalog, Charset, ServerFacts, ServerVersion, Shape, system_zone};
use crate::client::mysql::{Connection, MysqlSession, Reply, Row};
use crate::config::Selection;
use crate::config::mysql::SchemaChangeSettings;
use crate::model::{Error, Result, SchemaChange, TableChangeKind, TableName};
use crate::source::mysql::grants::Grants;

/// The databases that hold nothing of a user's.
const SYSTEM: &str = "('information_schema', 'performance_schema', 'sys', 'mysql')";

/// Of the server's modes, only those stay that decide how a user's condition or SELECT reads. The others change what
/// SHOW CREATE TABLE prints, pad CHAR, or refuse the zero dates that a key can hold. Results come in each column's own
/// character set, as the binlog has them.
const SESSION: &str = "SET character_set_results = NULL, sql_quote_show_create = 1, \
    sql_mode = CONCAT_WS(',', 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES', \
        IF(FIND_IN_SET('ANSI_QUOTES', @@sql_mode), 'ANSI_QUOTES', NULL), \
        IF(FIND_IN_SET('PIPES_AS_CONCAT', @@sql_mode), 'PIPES_AS_CONCAT', NULL), \
        IF(FIND_IN_SET('NO_BACKSLASH_ESCAPES', @@sql_mode), 'NO_BACKSLASH_ESCAPES', NULL), \
        IF(FIND_IN_SET('HIGH_NOT_PRECEDENCE', @@sql_mode), 'HIGH_NOT_PRECEDENCE', NULL)) \
    /*!80030 , show_gipk_in_create_table_and_information_schema = ON */";

/// Reads definitions over connections that it has set up.
#[derive(Clone)]
pub struct Loader {
    version: ServerVersion,
    facts: ServerFacts,
    system_zone: tokio::sync::OnceCell<Option<String>>,
    /// Debezium's first schema change.
    announcement: String,
    selection: Arc<Selection>,
    publishing: SchemaChangeSettings,
    /// Each table that had to be asked about, as printed and as it is. Clones share them, so that they all agree.
    completed: Arc<Mutex<HashMap<TableName, (TableSpec, TableSpec)>>>,
}

/// A table as the server lists it.
#[derive(Clone, Debug)]
pub struct Listed {
    pub name: TableName,
    /// Tells a table from another that has taken its name.
    pub created: String,
}

pub struct Loaded {
    pub catalog: Catalog,
    /// In name order.
    pub tables: Vec<Listed>,
    /// Each database's character set and collation, and each table's text, if schema changes are published.
    databases: BTreeMap<String, (String, String)>,
    pub(super) statements: BTreeMap<TableName, String>,
    announcement: String,
}

impl Loader {
    pub async fn new(
        conn: &mut MysqlSession,
        selection: &Arc<Selection>,
        publishing: SchemaChangeSettings,
    ) -> Result<Self> {
        Self::set_up(conn).await?;
        let sql = "SELECT VERSION(), @@lower_case_table_names, @@character_set_server, @@collation_server, \
                   TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', 'SYSTEM')), \
                   @@character_set_system";
        let answer = conn.rows(sql).await?;
        let value = |column| answer.first().map(|row| row.text(column)).unwrap_or_default();
        let version = ServerVersion::parse(&value(0));
        let facts = ServerFacts {
            mariadb: version.mariadb,
            folds_names: value(1) != "0",
            charset: charset(&value(2))?,
            system_offset: value(4).parse().unwrap_or(0),
            says_utf8: value(5) == "utf8",
        };
        let announcement = format!("SET character_set_server={}, collation_server={}", value(2), value(3));
        Ok(Self {
            version,
            facts,
            announcement,
            selection: selection.clone(),
            publishing,
            system_zone: Default::default(),
            completed: Arc::default(),
        })
    }

    /// Prepares a connection for a loader's queries.
    pub async fn set_up(conn: &mut impl Connection) -> Result<()> {
        conn.execute(SESSION).await
    }

    fn dialect(&self, database: &str) -> Dialect {
        // The server prints no string in double quotes, and always escapes with backslashes.
        let (server, folds_names) = (self.version, self.facts.folds_names);
        Dialect {
            server,
            sql_mode: Dialect::ANSI_QUOTES,
            charset: Charset::UTF8MB4,
            database: database.into(),
            folds_names,
        }
    }

    fn name(&self, row: &Row, column: usize) -> TableName {
        self.facts.name(&row.text(column), &row.text(column + 1))
    }

    /// The tables that hold rows, sequences too if asked, that pass an SQL condition on `information_schema.tables`.
    pub async fn list(&self, conn: &mut MysqlSession, condition: &str, sequences: bool) -> Result<Vec<Listed>> {
        let system = if self.selection.captures_namespace("mysql") {
            "('information_schema', 'performance_schema')"
        } else {
            SYSTEM
        };
        let sql = format!(
            "SELECT table_schema, table_name, create_time FROM information_schema.tables WHERE {condition} \
             AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED'{}) AND table_schema NOT IN {system}",
            if sequences { ", 'SEQUENCE'" } else { "" }
        );
        let listed = |row: &Row| Listed { name: self.name(row, 0), created: row.text(2) };
        let mut tables: Vec<_> = conn.rows(&sql).await?.iter().map(listed).collect();
        tables.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(tables)
    }

    /// The server's guess of each table's rows.
    pub async fn estimates(&self, conn: &mut MysqlSession, condition: &str) -> Result<BTreeMap<TableName, u64>> {
        let sql =
            format!("SELECT table_schema, table_name, table_rows FROM information_schema.tables WHERE {condition}");
        Ok(conn.rows(&sql).await?.iter().map(|row| (self.name(row, 0), row.text(2).parse().unwrap_or(0))).collect())
    }

    /// The table as it is now; `None` if there is none.
    pub async fn describe(&self, conn: &mut impl Connection, name: &TableName) -> Result<Option<Shape>> {
        let name = self.facts.name(&name.namespace, &name.name);
        self.shape(&name, self.definition(conn, &name).await?)
    }

    /// Those of the tables that exist, asked for together. The names are as [`Self::list`] gives them.
    pub async fn describe_many(&self, conn: &mut MysqlSession, names: &[TableName]) -> Result<Vec<Shape>> {
        let answers = conn.try_batch(&Vec::from_iter(names.iter().map(show_create))).await?;
        let mut shapes = Vec::new();
        for (name, answer) in names.iter().zip(answers) {
            shapes.extend(self.shape(name, self.read_definition(conn, name, answer).await?)?);
        }
        Ok(shapes)
    }

    fn shape(&self, name: &TableName, definition: Option<(Entry, String)>) -> Result<Option<Shape>> {
        match definition {
            Some((Entry::Table(spec), _)) => {
                Ok(Some(Shape::new(name, &spec, self.facts.mariadb, self.publishing.comments)))
            }
            Some((Entry::Unreadable(reason), _)) => Err(unreadable_now(name, &reason)),
            Some((Entry::Sequence, _)) | None => Ok(None),
        }
    }

    pub(super) async fn definition(
        &self,
        conn: &mut impl Connection,
        name: &TableName,
    ) -> Result<Option<(Entry, String)>> {
        let answer = conn.try_rows(&show_create(name)).await?;
        self.read_definition(conn, name, answer).await
    }

    async fn read_definition(
        &self,
        conn: &mut impl Connection,
        name: &TableName,
        answer: Reply<Vec<Row>>,
    ) -> Result<Option<(Entry, String)>> {
        let rows = match answer {
            Ok(rows) => rows,
            Err(error) if is_missing(error.code) => return Ok(None),
            Err(error) => {
                // One table that is hidden or broken must not keep the others from being read.
                let error = Error::from(error);
                return if error.is_transient() {
                    Err(error)
                } else {
                    Ok(Some((Entry::Unreadable(secrets::redacted(error.cause)), String::new())))
                };
            }
        };
        let Some(sql) = rows.first().map(|row| row.bytes(1)) else { return Ok(None) };
        let dialect = self.dialect(&name.namespace);
        let Syntax::CreateTable { body, .. } = parser::parse(sql, &dialect).syntax else { return Ok(None) };
        let mut entry =
            self.entry(body).unwrap_or_else(|reason| Entry::Unreadable(format!("in SHOW CREATE TABLE, {reason}")));
        if let Entry::Table(spec) = &mut entry
            && labels::is_inexact(spec, self.version)
        {
            self.complete(conn, name, spec).await?;
        }
        Ok(Some((entry, secrets::show(sql, 0..sql.len(), &secrets::redactions(sql, &dialect), &dialect))))
    }

    /// No table is read that is not captured. Its labels are asked for if a rename ever makes it so.
    async fn complete(&self, conn: &mut impl Connection, name: &TableName, spec: &mut TableSpec) -> Result<()> {
        let completed = || self.completed.lock().unwrap_or_else(PoisonError::into_inner);
        let known = completed().get(name).filter(|(printed, _)| printed == spec).map(|(_, exact)| exact.clone());
        if let Some(exact) = known {
            *spec = exact;
        } else if self.selection.captures_table(name) {
            let printed = spec.clone();
            labels::complete(conn, name, spec, self.version).await?;
            completed().insert(name.clone(), (printed, spec.clone()));
        } else {
            labels::forget_unsure_defaults(spec, self.version);
        }
        Ok(())
    }

    fn entry(&self, body: Parsed<Body>) -> Parsed<Entry> {
        let Body::Defined(mut actions) = body? else { return Ok(Entry::Sequence) };
        mark_implicit_indexes(&mut actions);
        for action in &mut actions {
            let Action::AddColumn { column, .. } = action else { continue };
            // The server leaves NULL unsaid even for an AUTO_INCREMENT column, where DDL would have to say it.
            if column.spec.automatic {
                column.null = Some(!column.says_not_null);
            }
            // It prints a default that DDL would imply, if the column still has it.
            column.default.get_or_insert(Literal::Null);
        }
        let session = Session {
            database_charset: self.facts.charset,
            rules: Rules::default(),
            explicit_defaults_for_timestamp: true,
            mariadb: self.facts.mariadb,
        };
        let mut spec = alter(&TableSpec::empty(self.facts.charset), &actions, session)?;
        for column in spec.columns.iter_mut().filter(|column| column.charset.is_some_and(Charset::is_wide)) {
            column.sure_labels.clear();
        }
        Ok(Entry::Table(spec))
    }

    pub async fn load(&self, conn: &mut MysqlSession) -> Result<Loaded> {
        let mut store = Store::default();
        store.put(SERVER_KEY.into(), &self.facts);
        if let Some(sight) = Sight::of(&Grants::of(conn).await?, self.facts.folds_names) {
            store.put(SIGHT_KEY.into(), &sight);
        }
        if let Some(zone) = self.system_zone.get_or_try_init(|| system_zone::recognise(conn)).await? {
            store.put(SYSTEM_ZONE_KEY.into(), zone);
        }
        let mut databases = BTreeMap::new();
        let sql =
            "SELECT schema_name, default_character_set_name, default_collation_name FROM information_schema.schemata";
        for row in conn.rows(sql).await? {
            let name = parser::fold(&row.text(0), self.facts.folds_names);
            store.put(database_key(&name), &charset(&row.text(1))?);
            databases.insert(name, (row.text(1), row.text(2)));
        }
        let (mut tables, mut statements) = (Vec::new(), BTreeMap::new());
        for listed in self.list(conn, "TRUE", true).await? {
            let Some((entry, sql)) = self.definition(conn, &listed.name).await? else { continue };
            store.put(table_key(&listed.name), &entry);
            if self.publishing.schema_changes && matches!(entry, Entry::Table(_)) {
                statements.insert(listed.name.clone(), sql);
            }
            if entry != Entry::Sequence {
                tables.push(listed);
            }
        }
        self.load_programs(conn, &mut store).await?;
        store.changes.clear();
        let catalog = Catalog::new(store, self.facts, self.selection.clone(), self.publishing);
        Ok(Loaded { catalog, tables, databases, statements, announcement: self.announcement.clone() })
    }

    /// The server shows a body only to an account with the privilege for its kind.
    pub(super) async fn load_programs(&self, conn: &mut MysqlSession, store: &mut Store) -> Result<()> {
        let sources = [
            ("views", format!("'{VIEW}', table_schema, table_name, view_definition"), "table_schema"),
            ("routines", "routine_type, routine_schema, routine_name, routine_definition".into(), "routine_schema"),
            (
                "triggers",
                format!("'{TRIGGER}', trigger_schema, trigger_name, action_statement, event_object_table"),
                "trigger_schema",
            ),
        ];
        for (source, columns, database) in sources {
            let sql = format!("SELECT {columns} FROM information_schema.{source} WHERE {database} NOT IN {SYSTEM}");
            for row in conn.rows(&sql).await? {
                let (kind, name, body) = (row.text(0).to_lowercase(), self.name(&row, 1), row.text(3));
                let dialect = Dialect { sql_mode: 0, ..self.dialect(&name.namespace) };
                let read = if kind == VIEW { parser::parse_query } else { parser::parse_body };
                let table = (kind == TRIGGER).then(|| self.facts.name(&name.namespace, &row.text(4)));
                store.put(program_key(&kind, &name), &Program { kind, table, reach: read(body.as_bytes(), &dialect) });
            }
        }
        Ok(())
    }
}

/// Whether an error says that there is no such table or database, or that there can be none of that name.
pub fn is_missing(code: u16) -> bool {
    matches!(code, 1049 | 1059 | 1102 | 1103 | 1146)
}

fn charset(name: &str) -> Result<Charset> {
    Charset::named(name).ok_or_else(|| Error::undecodable(format_args!("the character set `{name}`")))
}

fn show_create(name: &TableName) -> String {
    format!("SHOW CREATE TABLE {}", quote_table(name))
}

fn unreadable_now(name: &TableName, reason: &str) -> Error {
    Error::fatal(
        format!("the definition of {name} cannot be read: {reason}"),
        "Grant SELECT on the whole table if the account lacks it; otherwise leave the table out with table.exclude.list",
    )
}

/// SHOW CREATE TABLE prints the index that was made for a foreign key like any other. It is told by its columns and
/// by a name that the server would have chosen.
fn mark_implicit_indexes(actions: &mut Vec<Action>) {
    let is_foreign_key =
        |action: &mut Action| matches!(action, Action::AddIndex { index, .. } if index.kind == IndexKind::Implicit);
    for foreign_key in actions.extract_if(.., is_foreign_key).collect::<Vec<_>>() {
        let Action::AddIndex { index: foreign_key, .. } = foreign_key else { continue };
        for action in actions.iter_mut() {
            if let Action::AddIndex { index, .. } = action
                && index.kind == IndexKind::Plain
                && index.parts == foreign_key.parts
                && (index.name == foreign_key.name || index.parts[0].column.as_ref() == Some(&index.name))
            {
                index.kind = IndexKind::Implicit;
            }
        }
    }
}

impl Loaded {
    /// The captured table's shape, or why it has none today.
    pub fn shape(&mut self, name: &TableName) -> Result<Arc<Shape>> {
        if let Some(Entry::Unreadable(reason)) = self.catalog.entry(name)? {
            return Err(unreadable_now(name, &reason));
        }
        self.catalog.table(name)
    }

    /// The statements that Debezium makes up to build the catalog from nothing.
    pub fn schema_changes(&self) -> Result<Vec<SchemaChange>> {
        let catalog = &self.catalog;
        if !catalog.publishing.schema_changes {
            return Ok(Vec::new());
        }
        let tables = || self.statements.iter().filter(|(name, _)| catalog.publishes_table(name));
        let mut changes = vec![catalog.database_change("", self.announcement.clone())];
        for (name, _) in tables() {
            let ddl = format!("DROP TABLE IF EXISTS {}", quote_table(name));
            changes.push(catalog.table_change(TableChangeKind::Drop, name, None, None, ddl));
        }
        let mut current = None;
        for (name, sql) in tables() {
            let database = &name.namespace;
            if current.replace(database) != Some(database) {
                let quoted = quote(database);
                let options = self
                    .databases
                    .get(database)
                    .map(|(charset, collation)| format!(" CHARSET {charset} COLLATE {collation}"));
                let create = format!("CREATE DATABASE {quoted}{}", options.unwrap_or_default());
                for ddl in [format!("DROP DATABASE IF EXISTS {quoted}"), create, format!("USE {quoted}")] {
                    changes.push(catalog.database_change(database, ddl));
                }
            }
            changes.push(catalog.table_change(
                TableChangeKind::Create,
                name,
                None,
                catalog.entry(name)?.as_ref(),
                sql.clone(),
            ));
        }
        Ok(changes)
    }
}
