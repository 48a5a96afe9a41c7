//! Keeping out of synchronous replication.
//!
//! The server takes any replication connection that `synchronous_standby_names` matches, and that reports a flushed
//! position, for a standby. Commits then wait for our checkpoints, and pass without the real standby. A slot moves only
//! by that same report, so there is no way to read one under such a setting and stay out.

use super::database::Database;
use crate::client::postgres::{Session, column};
use crate::model::{Error, Result};

/// A standby has no synchronous standbys of its own.
const NAMES: &str = "SELECT CASE WHEN pg_catalog.pg_is_in_recovery() THEN ''
    ELSE pg_catalog.current_setting('synchronous_standby_names') END AS names";

/// The server keeps so many bytes of an `application_name`.
const LONGEST_NAME: usize = 63;

/// The refusal, if confirming a position would make this connector a synchronous standby.
pub async fn conflict(database: &Database, session: &Session) -> Result<Option<Error>> {
    if !database.settings.slot.confirm {
        return Ok(None);
    }
    let row = session.query_one(NAMES, &[]).await?;
    let names = column::<&str>(&row, "names")?;
    let application_name = database.application_name();
    Ok(matches(names, application_name.get(..LONGEST_NAME).unwrap_or(&application_name)).then(|| {
        Error::fatal(
            format!(
                "synchronous_standby_names is '{names}', which makes rowtide a synchronous standby: commits would wait \
                 for it, and pass without the real one"
            ),
            "List only the real standbys there, by their application_name in pg_stat_replication, and reload the server",
        )
    }))
}

/// `application_name` has a space, so the setting can name it only in quotes. Keywords, counts and priorities change
/// nothing.
fn matches(setting: &str, application_name: &str) -> bool {
    let mut characters = setting.chars().peekable();
    while let Some(character) = characters.next() {
        if character == '*' {
            return true;
        }
        if character == '"' {
            let mut name = String::new();
            while let Some(next) = characters.next() {
                if next == '"' && characters.next_if_eq(&'"').is_none() {
                    break;
                }
                name.push(next);
            }
            if name == "*" || name.eq_ignore_ascii_case(application_name) {
                return true;
            }
        }
    }
    false
}
