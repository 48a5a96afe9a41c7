//! What the target has, and the DDL that makes it fit a table of the source.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::types;
use crate::client::target::TargetConnection;
use crate::config::sink::DatabaseSettings;
use crate::model::{Error, Result, Table, TableName};
use crate::sink::shared::statement::{SqlDialect, Statements};

/// PostgreSQL cuts a longer name short, which could make two into one.
const MAX_POSTGRES_NAME: usize = 63;

/// The copy of one version of a table.
pub struct TargetTable {
    pub name: TableName,
    pub statements: Statements,
    /// It has an exclusion constraint or another unique index, so the changes of different rows must keep their order.
    pub is_ordered: bool,
}

/// A column of the target.
struct TargetColumn {
    name: String,
    type_name: String,
    digits: Option<i32>,
    is_generated: bool,
    /// PostgreSQL's `GENERATED ALWAYS AS IDENTITY`, which no update may set.
    is_identity: bool,
    collation: String,
}

pub struct TargetCatalog {
    settings: DatabaseSettings,
    dialect: SqlDialect,
    /// MySQL's strictest collation, for the strings of a key.
    collation: String,
    /// The source table that each table of the target copies, so that two cannot share one.
    sources: HashMap<TableName, TableName>,
}

impl TargetCatalog {
    pub fn new(settings: &DatabaseSettings, connection: &mut TargetConnection) -> Result<Self> {
        const COLLATION: &str = "SELECT collation_name FROM information_schema.collations \
            WHERE collation_name IN ('utf8mb4_0900_bin', 'utf8mb4_nopad_bin')";
        let dialect = SqlDialect::new(settings.source, settings.engine());
        let collation = if dialect.to_postgres { None } else { connection.value(COLLATION)? };
        let collation = collation.unwrap_or_else(|| "utf8mb4_bin".into());
        Ok(Self { settings: settings.clone(), dialect, collation, sources: HashMap::default() })
    }

    /// Changes nothing. The copy can be written once the statements that come with it have run.
    pub fn plan(
        &mut self,
        table: &Arc<Table>,
        connection: &mut TargetConnection,
    ) -> Result<(TargetTable, Vec<String>)> {
        let name = self.name(table)?;
        let existing = self.columns(&name, connection)?;
        let mut written: Vec<_> = (0..table.columns.len()).collect();
        let mut ddl = Vec::new();
        let mut is_ordered = false;
        if existing.is_empty() {
            ddl = self.create(table, &name, connection)?;
        } else {
            is_ordered = self.has_other_unique(table, &name, connection)?;
            self.check_isolated(&name, connection)?;
            self.check_logged(&name, connection)?;
            for (index, column) in table.columns.iter().enumerate() {
                match existing.iter().find(|it| self.comparable(&it.name) == self.comparable(&column.name)) {
                    Some(found) if found.is_generated => written.retain(|&other| other != index),
                    Some(found) => self.check_type(table, index, &name, found)?,
                    None => ddl.push(format!(
                        "ALTER TABLE {} ADD {}",
                        self.dialect.quoting().table(&name),
                        self.define(table, index)
                    )),
                }
            }
        }
        let statements = Statements::new(table.clone(), &name, written, self.dialect)?;
        Ok((TargetTable { name, statements, is_ordered }, ddl))
    }

    fn name(&mut self, table: &Table) -> Result<TableName> {
        const REMEDY: &str = "Give the copies other names with sink.table.format";
        let source = &table.name;
        let name = self.settings.copy_of(&table.name);
        if self.settings.is_captured(&name) {
            let cause = format!("the copy of {source} would be {name}, which this connector captures");
            return Err(Error::fatal(cause, format!("{REMEDY}, or leave them out with table.exclude.list")));
        }
        let first = self.sources.entry(name.clone()).or_insert_with(|| source.clone());
        if first != source {
            return Err(Error::fatal(format!("both {first} and {source} would be copied to {name}"), REMEDY));
        }
        let is_long = |name: &&String| self.dialect.to_postgres && name.len() > MAX_POSTGRES_NAME;
        if let Some(long) = table.columns.iter().map(|it| &it.name).chain([&name.namespace, &name.name]).find(is_long) {
            return Err(Error::fatal(
                format!("the name `{long}` in {source} is longer than PostgreSQL's {MAX_POSTGRES_NAME} bytes"),
                "Shorten it, or leave the column or the table out",
            ));
        }
        Ok(name)
    }

    /// MySQL's column names ignore letter case.
    fn comparable(&self, column: &str) -> String {
        if self.dialect.to_postgres { column.into() } else { column.to_lowercase() }
    }

    fn columns(&self, name: &TableName, connection: &mut TargetConnection) -> Result<Vec<TargetColumn>> {
        let [type_name, generated, identity] = match self.dialect.to_postgres {
            true => ["udt_name", "(is_generated = 'ALWAYS')::int", "(identity_generation = 'ALWAYS')::int"],
            false => ["data_type", "generation_expression <> ''", "0"],
        };
        let rows = connection.rows(&format!(
            "SELECT column_name, {type_name}, COALESCE(numeric_scale, datetime_precision), {generated}, {identity}, \
             collation_name FROM information_schema.columns WHERE {}",
            self.dialect.quoting().is_table(name)
        ))?;
        let read = |row: Vec<String>| {
            let [name, type_name, digits, generated, identity, collation] = row.try_into().ok()?;
            let is_generated = generated == "1";
            let is_identity = identity == "1";
            Some(TargetColumn { name, type_name, digits: digits.parse().ok(), is_generated, is_identity, collation })
        };
        rows.into_iter().map(read).collect::<Option<_>>().ok_or_else(|| Error::undecodable("the target's columns"))
    }

    fn type_of(&self, table: &Table, index: usize) -> String {
        match self.dialect.to_postgres {
            true => types::in_postgres(&table.columns[index], self.dialect),
            false => types::in_mysql(table, index, self.dialect, &self.collation),
        }
    }

    /// Only the key is required, so that a column which the source drops stops nothing.
    fn define(&self, table: &Table, index: usize) -> String {
        let null = if table.key.contains(&index) { "NOT NULL" } else { "NULL" };
        format!(
            "{} {} {null}",
            self.dialect.quoting().identifier(&table.columns[index].name),
            self.type_of(table, index)
        )
    }

    fn key(&self, table: &Table) -> String {
        let names = table.column_names(&table.key);
        names.iter().map(|name| self.dialect.quoting().identifier(name)).collect::<Vec<_>>().join(", ")
    }

    fn create(&self, table: &Table, name: &TableName, connection: &mut TargetConnection) -> Result<Vec<String>> {
        let dialect = self.dialect;
        // `IF NOT EXISTS` would need the privilege even where the schema is there.
        let namespace = dialect.quoting().literal(&name.namespace);
        let found =
            connection.value(&format!("SELECT 1 FROM information_schema.schemata WHERE schema_name = {namespace}"))?;
        let schema =
            found.is_none().then(|| format!("CREATE SCHEMA {}", dialect.quoting().identifier(&name.namespace)));
        let columns: Vec<_> = (0..table.columns.len()).map(|index| self.define(table, index)).collect();
        let name = dialect.quoting().table(name);
        let columns = columns.join(", ");
        let key = self.key(table);
        let engine = if dialect.to_postgres { "" } else { " ENGINE = InnoDB" };
        Ok(schema
            .into_iter()
            .chain([format!("CREATE TABLE {name} ({columns}, PRIMARY KEY ({key})){engine}")])
            .collect())
    }

    /// Fails unless one unique index is on exactly the key.
    fn has_other_unique(&self, table: &Table, name: &TableName, connection: &mut TargetConnection) -> Result<bool> {
        let quoted = self.dialect.quoting().table(name);
        let query = match self.dialect.to_postgres {
            true => format!(
                "SELECT indexrelid, attname FROM pg_index CROSS JOIN unnest((indkey::int2[])[0:indnkeyatts - 1]) number \
                 LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number AND indpred IS NULL AND indisunique \
                 WHERE (indisunique OR indisexclusion) AND indrelid = {}::regclass",
                self.dialect.quoting().literal(&quoted)
            ),
            false => format!(
                "SELECT index_name, column_name FROM information_schema.statistics WHERE non_unique = 0 AND {}",
                self.dialect.quoting().is_table(name)
            ),
        };
        let mut indexes: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for [index, column] in connection.rows(&query)?.into_iter().filter_map(|row| <[String; 2]>::try_from(row).ok())
        {
            indexes.entry(index).or_default().push(self.comparable(&column));
        }
        let key: Vec<_> = table.column_names(&table.key).iter().map(|name| self.comparable(name)).collect();
        if indexes.values().any(|index| index.len() == key.len() && key.iter().all(|name| index.contains(name))) {
            return Ok(indexes.len() > 1);
        }
        Err(Error::fatal(
            format!("the target's {name} has no unique index on the key of {}", table.name),
            format!(
                "Drop any other primary key there, and run ALTER TABLE {quoted} ADD PRIMARY KEY ({})",
                self.key(table)
            ),
        ))
    }

    /// Rows are written a table at a time, and must commit with the checkpoint.
    fn check_isolated(&self, name: &TableName, connection: &mut TargetConnection) -> Result<()> {
        let (query, what, remedy) = match self.dialect.to_postgres {
            true => (
                format!(
                    "SELECT conname FROM pg_constraint WHERE contype = 'f' AND {}::regclass IN (conrelid, confrelid) \
                     AND current_setting('session_replication_role') <> 'replica'",
                    self.dialect.quoting().literal(&self.dialect.quoting().table(name))
                ),
                "takes part in the foreign key",
                "Drop that, or run ALTER ROLE ... SET session_replication_role = replica for the sink's role",
            ),
            false => (
                format!(
                    "SELECT engine FROM information_schema.tables JOIN information_schema.engines USING (engine) \
                     WHERE transactions <> 'YES' AND {}",
                    self.dialect.quoting().is_table(name)
                ),
                "has no transactions, being stored by",
                "Run ALTER TABLE ... ENGINE = InnoDB on it",
            ),
        };
        connection
            .value(&query)?
            .map_or(Ok(()), |found| Err(Error::fatal(format!("the target's {name} {what} {found}"), remedy)))
    }

    /// PostgreSQL empties an unlogged table after a crash, and keeps the checkpoint that accounts for its rows.
    fn check_logged(&self, name: &TableName, connection: &mut TargetConnection) -> Result<()> {
        if !self.dialect.to_postgres {
            return Ok(());
        }
        let query = format!(
            "SELECT oid::regclass FROM pg_class WHERE relpersistence = 'u' AND relkind = 'r' \
             AND oid IN (SELECT {0}::regclass UNION SELECT relid FROM pg_partition_tree({0}::regclass))",
            self.dialect.quoting().literal(&self.dialect.quoting().table(name))
        );
        connection.value(&query)?.map_or(Ok(()), |table| {
            Err(Error::fatal(
                format!("the target's {table} is unlogged, so a crash or a failover there would lose its rows"),
                format!("Run there: ALTER TABLE {table} SET LOGGED"),
            ))
        })
    }

    fn check_type(&self, table: &Table, index: usize, name: &TableName, found: &TargetColumn) -> Result<()> {
        let column = &table.columns[index];
        let dialect = self.dialect;
        let copy = dialect.quoting().table(name);
        let quoted = dialect.quoting().identifier(&column.name);
        if found.is_identity && !table.key.contains(&index) {
            return Err(Error::fatal(
                format!("the target's column {name}.{} is an identity that cannot be updated", column.name),
                format!("Run there: ALTER TABLE {copy} ALTER {quoted} SET GENERATED BY DEFAULT"),
            ));
        }
        let is_loose = dialect.from_postgres && found.collation.ends_with("_ci") && table.key.contains(&index);
        if !is_loose && !types::rounds(&found.type_name, found.digits, column) {
            return Ok(());
        }
        let wanted = self.type_of(table, index);
        let change = match dialect.to_postgres {
            true => format!("ALTER {quoted} TYPE {wanted} USING {quoted}::{wanted}"),
            false => format!("MODIFY {}", self.define(table, index)),
        };
        let harm = if is_loose { "take different keys for one" } else { "alter some values" };
        Err(Error::fatal(
            format!("the target's column {name}.{} is of a type that would {harm} of {}", column.name, table.name),
            format!("Run there: ALTER TABLE {copy} {change}"),
        ))
    }
}
