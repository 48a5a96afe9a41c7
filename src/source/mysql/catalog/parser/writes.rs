//! The tables that SQL names as the targets of its writes, and the routines that it calls.
//!
//! This is a scan and not a grammar: it may name too much, such as an alias, but not too little.

use super::cursor::TokenCursor;
use crate::model::TableName;
use crate::source::mysql::catalog::program::WriteTargets;

const MODIFIERS: &[&str] = &["LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "QUICK", "IGNORE", "INTO"];

/// Reads to the end of one statement, or of a routine's body with many.
pub fn writes(cursor: &mut TokenCursor) -> WriteTargets {
    let mut targets = WriteTargets::default();
    // Whether the current names are among the tables of an UPDATE or a DELETE, and the word that ends those.
    let mut listing_until: &[&str] = &[];
    // How deep the parentheses are since it began. A subquery among its tables may have that word too.
    let mut depth = 0_usize;
    while !cursor.is_done() {
        if cursor.eat_any(&["KEY UPDATE", "FOR UPDATE"]) {
            continue;
        }
        let token = cursor.token;
        depth = (depth + usize::from(token.is("("))).saturating_sub(usize::from(token.is(")")));
        if token.is(";") || (depth == 0 && token.is_any(listing_until)) {
            listing_until = &[];
            cursor.advance();
        } else if cursor.eat("UPDATE") {
            listing_until = &["SET"];
            depth = 0;
        } else if cursor.eat("DELETE") {
            listing_until = &["WHERE"];
            depth = 0;
        } else if cursor.eat_any(&["INSERT", "REPLACE", "INTO TABLE", "TRUNCATE TABLE"]) {
            while cursor.eat_any(MODIFIERS) {}
            cursor.eat("TABLE");
            targets.tables.extend(cursor.table_name().ok());
        } else if cursor.eat("CALL") {
            targets.routines.extend(cursor.table_name().ok());
        } else if let Some(name) = name(cursor) {
            if cursor.token.is("(") {
                targets.routines.insert(name);
            } else if !listing_until.is_empty() {
                targets.tables.insert(name);
            }
        }
    }
    targets
}

/// Every name that is left, taken as a table's.
pub fn names(cursor: &mut TokenCursor) -> WriteTargets {
    let mut targets = WriteTargets::default();
    while !cursor.is_done() {
        if let Some(name) = name(cursor) {
            if cursor.token.is("(") { &mut targets.routines } else { &mut targets.tables }.insert(name);
        }
    }
    targets
}

/// Skips at least one token.
fn name(cursor: &mut TokenCursor) -> Option<TableName> {
    if cursor.token.is_name() {
        return cursor.table_name().ok();
    }
    cursor.advance();
    None
}
