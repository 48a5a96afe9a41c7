//! Every table's definition as of a position in the binlog.
//!
//! A row image has types and no names, and the server's dictionary shows only the present. So the catalog is read once
//! where the stream begins, and from there on follows the log's own DDL. It never guesses: a table whose statement
//! could not be followed is marked, and asking for it is an error. That stops the stream at the first captured row which
//! depends on the statement, and at no other.

pub mod address;
mod alter;
mod apply;
pub mod calendar;
mod charset;
mod constant;
mod doubt;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod history;
mod indexes;
mod indirect;
mod labels;
mod load;
mod parser;
mod publish;
mod replay;
mod shape;
mod sight;
mod spec;
mod store;
mod system_zone;
#[cfg(test)]
mod tests;
mod write_targets;

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::config::Selection;
use crate::config::mysql::SchemaChangeSettings;
use crate::model::{Attachments, Error, Result, TableName};
pub use apply::{Query, Statement};
pub use charset::Charset;
pub use doubt::{Doubt, Inquiry, Logged, Subject};
pub use indirect::{Visibility, logged_as_statement};
pub use load::{Listed, Loaded, Loader, is_missing};
pub use parser::secrets::shown_query;
pub use publish::{quote, quote_table};
pub use replay::Reading;
pub use shape::{Field, Shape};
pub use spec::BaseType;
use spec::Entry;
use store::{SERVER_KEY, Store, table_key};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ServerVersion {
    /// 8.4.2 is 80402.
    pub number: u32,
    pub mariadb: bool,
}

impl ServerVersion {
    pub fn parse(version: &str) -> Self {
        let parts = version.split(['.', '-']).take(3).map(|part| part.parse::<u8>().unwrap_or(0));
        Self {
            number: parts.fold(0, |number, part| number * 100 + u32::from(part)),
            mariadb: version.contains("MariaDB"),
        }
    }
}

/// What statements depend on and the binlog does not say. It is stored.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct ServerFacts {
    mariadb: bool,
    /// `lower_case_table_names`.
    folds_names: bool,
    charset: Charset,
    /// Of the time zone `SYSTEM`, in seconds.
    system_offset: i64,
    /// The server is old enough to call `utf8mb3` `utf8`.
    says_utf8: bool,
}

impl ServerFacts {
    fn name(&self, database: &str, table: &str) -> TableName {
        TableName::new(parser::fold(database, self.folds_names), parser::fold(table, self.folds_names))
    }
}

pub struct Catalog {
    store: Store,
    server: ServerFacts,
    /// Of the tables that were asked for since they last changed.
    shapes: HashMap<TableName, Arc<Shape>>,
    selection: Arc<Selection>,
    publishing: SchemaChangeSettings,
}

impl Catalog {
    fn new(store: Store, server: ServerFacts, selection: Arc<Selection>, publishing: SchemaChangeSettings) -> Self {
        Self { store, server, shapes: HashMap::new(), selection, publishing }
    }

    pub fn from_attachments(
        attachments: &Attachments,
        selection: Arc<Selection>,
        publishing: SchemaChangeSettings,
    ) -> Result<Self> {
        let store = Store::of(attachments);
        let server = store.get(SERVER_KEY)?.ok_or_else(|| {
            Error::fatal(
                "the state has a position but no table definitions",
                "Start once with snapshot.mode=recovery if no DDL has run since that position; otherwise snapshot again",
            )
        })?;
        Ok(Self::new(store, server, selection, publishing))
    }

    pub fn into_attachments(self) -> Attachments {
        self.store.documents
    }

    /// A name from the binlog as the catalog spells it, under `lower_case_table_names`.
    pub fn name(&self, database: &str, table: &str) -> TableName {
        self.server.name(database, table)
    }

    /// Whether the table's rows are wanted. Those of a MariaDB sequence never are.
    pub fn captures(&self, name: &TableName) -> bool {
        self.selection.captures_table(name)
            && !(self.server.mariadb && matches!(self.entry(name), Ok(Some(Entry::Sequence))))
    }

    /// The same `Arc` until a statement changes the table.
    pub fn table(&mut self, name: &TableName) -> Result<Arc<Shape>> {
        if let Some(shape) = self.shapes.get(name) {
            return Ok(shape.clone());
        }
        let reason = match self.entry(name)? {
            Some(Entry::Table(spec)) => {
                let shape = Arc::new(Shape::new(name, &spec, self.server.mariadb, self.publishing.comments));
                self.shapes.insert(name.clone(), shape.clone());
                return Ok(shape);
            }
            Some(Entry::Unreadable(reason)) => reason,
            Some(Entry::Sequence) => "it is a sequence".into(),
            None => "the account could not see it when the connector first started, or it was made with the binlog off"
                .into(),
        };
        Err(Error::fatal(
            format!("the columns of {name} are not known: {reason}"),
            "Nothing was skipped. If no captured table has changed since, start once with snapshot.mode=recovery; \
             or leave the table out with table.exclude.list",
        ))
    }

    fn entry(&self, name: &TableName) -> Result<Option<Entry>> {
        self.store.get(&table_key(name))
    }

    fn has_table(&self, name: &TableName) -> bool {
        self.store.documents.contains_key(&table_key(name))
    }
}
