//! One line of SQL for each edit, forwards or backwards.

use std::fmt::Write;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::config::sink::SqlSettings;
use crate::format::iso8601;
use crate::model::{Action, Edit, Engine, Error, LogLocation, Result, Row, Rows, Table, TableName};
use crate::sink::shared::statement::{SqlDialect, Statements};

const POSTGRES_SESSION: &str = "SET client_encoding = 'UTF8';";
const MYSQL_SESSION: &str =
    "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'";
const POSTGRES_HAS_TRIGGERS: &str = "(EXISTS (SELECT FROM pg_trigger) \
    OR EXISTS (SELECT FROM pg_class WHERE relhasrules AND relkind IN ('r', 'p')))";

pub struct Script {
    dialect: SqlDialect,
    /// Each with the version of the table that it was made for.
    tables: HashMap<TableName, (Arc<Table>, Statements)>,
    /// The tables whose rows are found by all their values, though they have a key.
    pub loosely_keyed: HashSet<TableName>,
    /// MySQL's `foreign_key_checks`, as the lines so far leave it.
    checks_foreign_keys: bool,
    /// The tables for which the script has checked that the copy has no trigger; `None` where it checks none.
    trigger_checked: Option<HashSet<TableName>>,
}

/// Turns PostgreSQL's triggers, rules and foreign keys off, whose work is in the log already. That takes a privilege,
/// so it is done only if `condition` holds.
fn as_replica(condition: &str, scope: &str) -> String {
    format!(
        "DO $$BEGIN IF {condition}current_setting('session_replication_role') <> 'replica' THEN \
         SET {scope} session_replication_role = replica; END IF; END$$;\n"
    )
}

impl Script {
    pub fn new(engine: Engine, settings: &SqlSettings) -> Self {
        let dialect = SqlDialect::new(engine, engine);
        let trigger_checked = (!dialect.to_postgres && !settings.allows_inexact).then(HashSet::default);
        Self {
            dialect,
            tables: HashMap::default(),
            loosely_keyed: HashSet::default(),
            checks_foreign_keys: true,
            trigger_checked,
        }
    }

    /// What the statements need of their session.
    pub fn redo_preamble(&self) -> String {
        match self.dialect.to_postgres {
            true => format!("{POSTGRES_SESSION} {}", as_replica(&format!("{POSTGRES_HAS_TRIGGERS} AND "), "SESSION")),
            false => format!("{MYSQL_SESSION}, foreign_key_checks = 1;\n"),
        }
    }

    /// What comes before an undo's statements, and after them. A client that goes on after an error still changes
    /// nothing if PostgreSQL's triggers cannot be turned off, since that aborts the transaction.
    pub fn undo_frame(&self, has_triggers: bool) -> [String; 2] {
        if self.dialect.to_postgres {
            let role = if has_triggers { as_replica("", "LOCAL") } else { String::new() };
            return [format!("{POSTGRES_SESSION}\nBEGIN;\n{role}"), "COMMIT;\n".into()];
        }
        [format!("{MYSQL_SESSION}, foreign_key_checks = 0;\nBEGIN;\n"), "SET foreign_key_checks = 1;\nCOMMIT;\n".into()]
    }

    pub fn check_foreign_keys(&mut self, wanted: bool, out: &mut String) {
        if std::mem::replace(&mut self.checks_foreign_keys, wanted) != wanted {
            _ = writeln!(out, "SET foreign_key_checks = {};", u8::from(wanted));
        }
    }

    /// MySQL's binlog lacks the rows of cascades, so the copy must run them where the source did, and nowhere else.
    /// Its triggers cannot be turned off, so a copy that has one makes the script fail.
    fn prepare_mysql(&mut self, edit: &Edit, may_repeat: bool, out: &mut String) {
        let LogLocation::Mysql { checks_foreign_keys, .. } = edit.origin.location else { return };
        let name = &edit.table.name;
        if self
            .trigger_checked
            .as_mut()
            .is_some_and(|trigger_checked| !trigger_checked.contains(name) && trigger_checked.insert(name.clone()))
        {
            let complaint = format!("the triggers of {name} would run a second time; drop them in this copy");
            let [schema, table, complaint] =
                [&name.namespace, &name.name, &complaint].map(|it| self.dialect.quoting().literal(it));
            _ = writeln!(
                out,
                "SET sql_mode = IF(EXISTS (SELECT 1 FROM information_schema.triggers \
                 WHERE event_object_schema = {schema} AND event_object_table = {table}), {complaint}, @@sql_mode);"
            );
        }
        // Rows that are read, or that overtake those, may come before their parents.
        let is_in_order = match edit.action {
            Action::Insert(_) | Action::Update { .. } => !may_repeat,
            Action::Delete(_) => true,
            Action::Declare | Action::Read(_) | Action::Truncate => false,
        };
        self.check_foreign_keys(checks_foreign_keys && is_in_order, out);
    }

    /// With `may_repeat`, the copy may lack the row or have it already.
    pub fn redo(&mut self, edit: &Edit, rows: &Rows, may_repeat: bool, out: &mut String) -> Result<()> {
        if edit.action != Action::Declare {
            self.prepare_mysql(edit, may_repeat, out);
        }
        let sql = self.statements(edit)?;
        let may_repeat = may_repeat && !sql.table.key.is_empty();
        match edit.action {
            Action::Declare => return Ok(()),
            Action::Read(row) => insert(sql, rows.row(row), true, out),
            Action::Insert(row) => insert(sql, rows.row(row), may_repeat, out),
            Action::Delete(row) => sql.delete(identifying_row(sql, edit, Some(rows.row(row)))?, out),
            Action::Update { before, after } => {
                let before = before.map(|row| rows.row(row));
                let after = rows.row(after);
                let before = if sql.table.key.is_empty() { Some(identifying_row(sql, edit, before)?) } else { before };
                let (old, has_moved) = sql.old_row(before, after);
                if may_repeat && sql.is_whole(after) {
                    if has_moved {
                        sql.delete(old, out);
                        out.push_str("; ");
                    }
                    insert(sql, after, true, out);
                } else {
                    sql.update(old, after, out);
                }
            }
            Action::Truncate => sql.delete_all(out),
        }
        end_line(edit, out);
        Ok(())
    }

    pub fn undo(&mut self, edit: &Edit, rows: &Rows, out: &mut String) -> Result<()> {
        let sql = self.statements(edit)?;
        match edit.action {
            Action::Declare | Action::Read(_) => return Ok(()),
            Action::Insert(row) => sql.delete(rows.row(row), out),
            Action::Delete(row) => insert(sql, whole(sql, edit, Some(rows.row(row)))?, false, out),
            Action::Update { before, after } => {
                if !sql.revert(rows.row(after), whole(sql, edit, before.map(|row| rows.row(row)))?, out) {
                    return Ok(());
                }
            }
            Action::Truncate => {
                return Err(Error::fatal(
                    format!("{} was truncated at {}, and the log does not have its rows", edit.table.name, place(edit)),
                    "Undo a range without that, or leave the table out with table.exclude.list",
                ));
            }
        }
        end_line(edit, out);
        Ok(())
    }

    fn statements(&mut self, Edit { table, .. }: &Edit) -> Result<&Statements> {
        if !self.tables.get(&table.name).is_some_and(|(known, _)| Arc::ptr_eq(known, table)) {
            let written = (0..table.columns.len()).filter(|&column| !table.columns[column].generated).collect();
            let mut shown = table.clone();
            if self.loosely_keyed.contains(&table.name) {
                Arc::make_mut(&mut shown).key.clear();
            }
            let statements = Statements::new(shown, &table.name, written, self.dialect)?;
            self.tables.insert(table.name.clone(), (table.clone(), statements));
        }
        Ok(&self.tables[&table.name].1)
    }
}

fn insert(sql: &Statements, row: Row<'_>, may_exist: bool, out: &mut String) {
    out.push_str(&sql.insert);
    sql.values(row, out);
    out.push_str(if may_exist { &sql.on_conflict } else { "" });
}

/// An old row that has a key, or else all its values.
fn identifying_row<'a>(sql: &Statements, edit: &Edit, row: Option<Row<'a>>) -> Result<Row<'a>> {
    row.filter(|_| !sql.table.key.is_empty()).map_or_else(|| whole(sql, edit, row), Ok)
}

fn whole<'a>(sql: &Statements, edit: &Edit, row: Option<Row<'a>>) -> Result<Row<'a>> {
    row.filter(|&row| sql.is_whole(row)).ok_or_else(|| {
        Error::fatal(
            format!("the log does not have the old row of {} in full at {}", edit.table.name, place(edit)),
            "Leave the table out with table.exclude.list. For later changes, give it REPLICA IDENTITY FULL",
        )
    })
}

fn end_line(edit: &Edit, out: &mut String) {
    out.push_str("; -- ");
    iso8601::timestamp(edit.origin.time, 6, out);
    let note = match edit.action {
        Action::Read(_) => " snapshot",
        Action::Truncate => " truncate",
        _ => "",
    };
    let _ = writeln!(out, "Z {}{note}", place(edit));
}

fn place(Edit { origin, offset, .. }: &Edit) -> String {
    match &origin.location {
        LogLocation::Postgres { .. } => format!("{:X}/{:X}", offset >> 32, offset & 0xffff_ffff),
        LogLocation::Mysql { file, .. } => format!("{}:{offset}", file.escape_debug()),
    }
}
