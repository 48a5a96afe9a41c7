//! A delete whose old row lacks a column of the record's key would leave with no key, and delete nothing.

use std::sync::Arc;

use crate::model::{Error, Result, Row, Table};
use crate::source::postgres::{Database, sql};

/// The columns of each relation's key, with the version of the table that they are of.
#[derive(Default)]
pub struct Keys(foldhash::HashMap<usize, (Arc<Table>, Vec<usize>)>);

impl Keys {
    pub fn check_delete(&mut self, database: &Database, place: usize, table: &Arc<Table>, old: Row<'_>) -> Result<()> {
        let key_of = || (table.clone(), database.selection.key_columns(table));
        let known = self.0.entry(place).or_insert_with(key_of);
        if !Arc::ptr_eq(&known.0, table) {
            *known = key_of();
        }
        let Some(&lacking) = known.1.iter().find(|&&column| !old.get(column).is_known()) else { return Ok(()) };
        // A sink of rows finds them by their replica identity.
        if database.settings.verbatim || !database.settings.publication.needed.contains(&"delete") {
            return Ok(());
        }
        Err(Error::fatal(
            format!(
                "the log has a delete from {} without {}, a column of its key",
                table.name, table.columns[lacking].name
            ),
            format!(
                "Run ALTER TABLE {} REPLICA IDENTITY FULL. To get past the deletes that are logged already, run once \
                 with skipped.operations=d and --until caught-up; `rowtide verify --repair` then removes their rows",
                sql::table(&table.name)
            ),
        ))
    }
}
