//! The `sql_mode` under which MariaDB read a statement that begins with `SET STATEMENT sql_mode = ... FOR`.
//!
//! The server parses the whole text under the session's mode, and logs only the mode that the statement set. So the
//! text is read under each mode that can change its meaning.

use super::cursor::TokenCursor;
use super::syntax::Syntax;
use super::{ParseSettings, ParsedStatement, read};
use crate::source::mysql::catalog::spec::Assumption;

/// The likeliest come first.
const MODES: [u64; 7] = [
    0,
    ParseSettings::ANSI_QUOTES,
    ParseSettings::NO_BACKSLASH_ESCAPES,
    ParseSettings::ANSI_QUOTES | ParseSettings::NO_BACKSLASH_ESCAPES,
    ParseSettings::ANSI_QUOTES | ParseSettings::REAL_AS_FLOAT,
    ParseSettings::ANSI_QUOTES | ParseSettings::ORACLE,
    ParseSettings::REAL_AS_FLOAT,
];

pub fn sets_mode(sql: &[u8], parse_settings: &ParseSettings) -> bool {
    let mut cursor = TokenCursor::new(sql, parse_settings);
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
pub fn read_under_any(sql: &[u8], logged: &ParseSettings) -> ParsedStatement {
    let under = |sql_mode| read(sql, ParseSettings { sql_mode, ..logged.clone() });
    let mut readings = MODES.into_iter().map(under).filter(|parsed| makes_sense(&parsed.syntax));
    let Some(mut chosen) = readings.next() else { return under(MODES[0]) };
    for other in readings {
        // A difference in quoting has shown under an earlier mode.
        let names_types = other.parse_settings.has_real_as_float() || other.parse_settings.is_oracle();
        let differing = if names_types { Assumption::Types } else { Assumption::Effect };
        match (&mut chosen.syntax, other.syntax) {
            (Syntax::Write(targets), Syntax::Write(other)) => {
                targets.tables.extend(other.tables);
                targets.routines.extend(other.routines);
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
            | Syntax::Unparsed { .. }
            | Syntax::CreateTable { body: Err(_), .. }
            | Syntax::AlterTable { actions: Err(_), .. }
    )
}
