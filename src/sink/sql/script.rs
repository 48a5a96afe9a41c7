//! One line of SQL for each edit, forwards or backwards.

use std::fmt::Write;
use std::sync::Arc;

use foldhash::HashMap;

use crate::format::calendar;
use crate::model::{Action, Edit, Engine, Error, Place, Result, Row, Rows, TableName};
use crate::sink::statement::{Dialect, Statements};

pub struct Script {
    dialect: Dialect,
    tables: HashMap<TableName, Statements>,
}

impl Script {
    pub fn new(engine: Engine) -> Self {
        Self { dialect: Dialect::new(engine, engine), tables: HashMap::default() }
    }

    /// What the statements need of their session.
    pub fn preamble(&self) -> &'static str {
        if self.dialect.to_postgres {
            "SET client_encoding = 'UTF8';\n"
        } else {
            "SET NAMES utf8mb4, time_zone = '+00:00', \
             sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES';\n"
        }
    }

    /// With `is_unsure`, the copy may lack the row or have it already.
    pub fn redo(&mut self, edit: &Edit, rows: &Rows, is_unsure: bool, out: &mut String) -> Result<()> {
        let sql = self.statements(edit)?;
        let is_unsure = is_unsure && !sql.table.key.is_empty();
        match edit.action {
            Action::Declare => return Ok(()),
            Action::Read(row) => insert(sql, rows.row(row), true, out),
            Action::Insert(row) => insert(sql, rows.row(row), is_unsure, out),
            Action::Delete(row) => sql.delete(findable(sql, edit, Some(rows.row(row)))?, out),
            Action::Update { before, after } => {
                let (before, after) = (before.map(|row| rows.row(row)), rows.row(after));
                let before = if sql.table.key.is_empty() { Some(findable(sql, edit, before)?) } else { before };
                let (old, has_moved) = sql.old_self(before, after);
                if is_unsure && sql.is_whole(after) {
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
        if !self.tables.get(&table.name).is_some_and(|known| Arc::ptr_eq(&known.table, table)) {
            let written = (0..table.columns.len()).filter(|&column| !table.columns[column].generated).collect();
            self.tables.insert(table.name.clone(), Statements::new(table.clone(), &table.name, written, self.dialect)?);
        }
        Ok(&self.tables[&table.name])
    }
}

fn insert(sql: &Statements, row: Row<'_>, may_exist: bool, out: &mut String) {
    out.push_str(&sql.insert);
    sql.values(row, out);
    out.push_str(if may_exist { &sql.on_conflict } else { "" });
}

/// An old row that has a key, or else all its values.
fn findable<'a>(sql: &Statements, edit: &Edit, row: Option<Row<'a>>) -> Result<Row<'a>> {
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
    calendar::timestamp(edit.origin.time, 6, out);
    let note = match edit.action {
        Action::Read(_) => " snapshot",
        Action::Truncate => " truncate",
        _ => "",
    };
    let _ = writeln!(out, "Z {}{note}", place(edit));
}

fn place(Edit { origin, offset, .. }: &Edit) -> String {
    match &origin.place {
        Place::Postgres { .. } => format!("{:X}/{:X}", offset >> 32, offset & 0xffff_ffff),
        Place::Mysql { file, .. } => format!("{}:{offset}", file.escape_debug()),
    }
}
