//! ENUM and SET labels, and defaults, that SHOW CREATE TABLE does not print exactly.
//!
//! The server prints a definition in utf8mb3, so a character beyond U+FFFF is a `?` that cannot be told from a true one.
//! Defaults are selected instead. MariaDB can select labels too; MySQL shows them only in rows.

use std::collections::BTreeMap;

use super::literal_value::{self, LiteralRules};
use super::parser::syntax::Literal;
use super::schema_changes::{quote, quote_table};
use super::spec::{BaseType, ColumnDefault, ColumnSpec, TableSpec};
use super::{Charset, ServerVersion};
use crate::client::mysql::{Connection, Row};
use crate::model::{Error, Result, Scalar, TableName};

/// How many rows are searched for labels that nothing needs yet.
const SAMPLE: usize = 10_000;

/// Whether the printed definition may differ from the table's.
pub fn is_inexact(spec: &TableSpec, server: ServerVersion) -> bool {
    spec.columns.iter().any(|column| !column.unsure_labels().is_empty() || has_unsure_default(column, server))
}

fn has_unsure_default(column: &ColumnSpec, server: ServerVersion) -> bool {
    match &column.default {
        // These print such a default in hexadecimal.
        _ if !server.mariadb && server.number >= 80400 => false,
        Some(ColumnDefault::Constant { value: Scalar::Bytes(bytes), .. }) => {
            column.base != BaseType::Bit && bytes.contains(&b'?')
        }
        Some(ColumnDefault::Constant { value: Scalar::Text(text), .. }) => {
            column.charset.is_some_and(Charset::is_wide) && text.contains('?')
        }
        _ => false,
    }
}

/// For a table that is not asked: no default is better than a false one.
pub fn forget_unsure_defaults(spec: &mut TableSpec, server: ServerVersion) {
    for column in &mut spec.columns {
        if has_unsure_default(column, server) {
            column.default = None;
        }
    }
}

/// Asks for all that can be had without a search of the whole table.
pub async fn complete(
    conn: &mut impl Connection,
    name: &TableName,
    spec: &mut TableSpec,
    server: ServerVersion,
) -> Result<()> {
    let table = quote_table(name);
    for column in &mut spec.columns {
        let quoted = quote(&column.name);
        let unsure = column.unsure_labels();
        // One row in which the column has its own type, whether or not the table has any.
        let no_row = format!("(SELECT 1) AS one LEFT JOIN {table} AS t ON FALSE");
        if !unsure.is_empty() {
            let sql = if server.mariadb {
                // A recursive query stores each number in a column of the first row's type.
                let numbers: Vec<_> = unsure.iter().map(|&at| format!("SELECT {} AS n", number(column, at))).collect();
                format!(
                    "WITH RECURSIVE labels (label, done) AS (SELECT t.{quoted}, 0 FROM {no_row} UNION ALL \
                     SELECT n, 1 FROM labels, ({}) AS numbers WHERE done = 0) \
                     SELECT CAST(label AS UNSIGNED), HEX(label) FROM labels WHERE done = 1",
                    numbers.join(" UNION ALL ")
                )
            } else {
                // A copy of the column itself would merge the labels that its collation takes for equal.
                format!(
                    "SELECT DISTINCT n, label FROM \
                     (SELECT CAST({quoted} AS UNSIGNED) AS n, HEX({quoted}) AS label FROM {table} LIMIT {SAMPLE}) AS sample"
                )
            };
            learn(column, &ask(conn, &sql).await?);
        }
        if has_unsure_default(column, server) {
            let sql = format!("SELECT HEX(DEFAULT({quoted})) FROM (SELECT t.{quoted} FROM {no_row} LIMIT 1) AS d");
            let answer = ask(conn, &sql).await?.first().and_then(|row| hex::decode(row.bytes(0)).ok());
            let charset = column.charset.unwrap_or(Charset::BINARY);
            let literal = answer.filter(|bytes| !bytes.is_empty()).map(|bytes| Literal::Text(bytes, charset));
            column.default =
                literal.and_then(|literal| literal_value::default(&literal, column, LiteralRules::default()));
        }
    }
    Ok(())
}

/// Searches the whole table for a row with the label, the newest rows first.
pub async fn search(
    conn: &mut impl Connection,
    name: &TableName,
    spec: &mut TableSpec,
    column: usize,
    at: usize,
) -> Result<()> {
    let key: Vec<_> = spec.key().iter().map(|&part| format!("{} DESC", quote(&spec.columns[part].name))).collect();
    let order = if key.is_empty() { String::new() } else { format!("ORDER BY {}", key.join(", ")) };
    let column = &mut spec.columns[column];
    let quoted = quote(&column.name);
    let operator = if column.base == BaseType::Set { "&" } else { "=" };
    let sql = format!(
        "SELECT CAST({quoted} AS UNSIGNED), HEX({quoted}) FROM {} WHERE {quoted} {operator} {} {order} LIMIT 1",
        quote_table(name),
        number(column, at)
    );
    learn(column, &ask(conn, &sql).await?);
    Ok(())
}

/// A refusal leaves things unknown: the account may be allowed to see the definition and not the rows.
async fn ask(conn: &mut impl Connection, sql: &str) -> Result<Vec<Row>> {
    match conn.try_rows(sql).await?.map_err(Error::from) {
        Err(error) if error.is_transient() => Err(error),
        answer => Ok(answer.unwrap_or_default()),
    }
}

/// The value that the server stores for the label at this place.
fn number(column: &ColumnSpec, at: usize) -> u64 {
    if column.base == BaseType::Set { 1 << (at % 64) } else { at as u64 + 1 }
}

/// Each row has a stored value, and its text in hexadecimal.
fn learn(column: &mut ColumnSpec, rows: &[Row]) {
    let mut found = BTreeMap::new();
    for row in rows {
        let (Ok(stored), Ok(bytes)) = (row.text(0).parse::<u64>(), hex::decode(row.bytes(1))) else { continue };
        let text = column.charset.unwrap_or(Charset::BINARY).lossy(&bytes);
        if column.base == BaseType::Set {
            let has_text = |at: &usize| column.labels.get(*at).is_some_and(|label| !label.is_empty());
            let members = (0..64).filter(|at| stored >> at & 1 == 1).filter(has_text);
            found.extend(members.zip(text.split(',').filter(|label| !label.is_empty()).map(String::from)));
        } else if let Some(at) = stored.checked_sub(1) {
            found.insert(at as usize, text);
        }
    }
    for at in column.unsure_labels() {
        if let Some(label) = found.remove(&at) {
            column.confirm_label(at, label);
        }
    }
}
