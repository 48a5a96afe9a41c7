//! The `sql_mode` under which MariaDB read a statement that begins with `SET STATEMENT sql_mode = ... FOR`.
//!
//! The server parses the whole text under the session's mode, and logs only the mode that the statement set. So the
//! text is read under each mode that can change its meaning.

use super::cursor::Cursor;
use super::syntax::Syntax;
use super::{Dialect, Reading, read};
use crate::source::mysql::catalog::spec::Presumed;

/// The likeliest come first.
const MODES: [u64; 7] = [
    0,
    Dialect::ANSI_QUOTES,
    Dialect::NO_BACKSLASH_ESCAPES,
    Dialect::ANSI_QUOTES | Dialect::NO_BACKSLASH_ESCAPES,
    Dialect::ANSI_QUOTES | Dialect::REAL_AS_FLOAT,
    Dialect::ANSI_QUOTES | Dialect::ORACLE,
    Dialect::REAL_AS_FLOAT,
];

pub fn sets_mode(sql: &[u8], dialect: &Dialect) -> bool {
    let mut cursor = Cursor::new(sql, dialect);
    if !cursor.eat("SET STATEMENT") {
        return false;
    }
    while !cursor.is_done() && !cursor.token.is("FOR") {
        if cursor.word_or_text().eq_ignore_ascii_case("sql_mode") {
            return true;
        }
    }
    false
}

/// The likeliest reading that makes sense.
pub fn read_under_any(sql: &[u8], logged: &Dialect) -> Reading {
    let under = |sql_mode| read(sql, Dialect { sql_mode, ..logged.clone() });
    let mut readings = MODES.into_iter().map(under).filter(|reading| makes_sense(&reading.syntax));
    let Some(mut chosen) = readings.next() else { return under(MODES[0]) };
    for other in readings {
        // A difference in quoting has shown under an earlier mode.
        let names_types = other.dialect.has_real_as_float() || other.dialect.is_oracle();
        let differing = if names_types { Presumed::Types } else { Presumed::Effect };
        match (&mut chosen.syntax, other.syntax) {
            (Syntax::Write(reach), Syntax::Write(other)) => {
                reach.tables.extend(other.tables);
                reach.routines.extend(other.routines);
            }
            (syntax, other) if *syntax != other => chosen.presumed = chosen.presumed.max(Some(differing)),
            _ => {}
        }
    }
    chosen
}

fn makes_sense(syntax: &Syntax) -> bool {
    !matches!(
        syntax,
        Syntax::Other
            | Syntax::Garbled { .. }
            | Syntax::CreateTable { body: Err(_), .. }
            | Syntax::AlterTable { actions: Err(_), .. }
    )
}
