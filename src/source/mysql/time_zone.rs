//! `database.connectionTimeZone`, which tells Debezium's driver the zone of the server's sessions.
//!
//! Where it is that zone, Debezium's records are ours. Where it is another, Debezium shifts each TIMESTAMP of a snapshot
//! and none of the stream, and consumers that allow for the shift need to hear that it ends.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::catalog::datetime::parse_offset;
use crate::client::mysql::{Connection, MysqlSession};
use crate::config::mysql::MysqlSettings;
use crate::model::Result;

const SERVER_OFFSET: &str =
    "SELECT TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', @@global.time_zone))";

pub async fn warning(conn: &mut MysqlSession, settings: &MysqlSettings) -> Result<Option<String>> {
    let Some((option, zone)) = &settings.connection_time_zone else { return Ok(None) };
    let server = conn.value(SERVER_OFFSET).await?.parse().ok();
    let is_the_servers = zone.eq_ignore_ascii_case("SERVER") || offset(zone) == server;
    Ok((!is_the_servers).then(|| {
        format!(
            "{option} is {zone}, which is not the server's zone. Debezium then shifts each TIMESTAMP of a snapshot by \
             the difference; rowtide publishes the stored instant, as both do in the stream. Remove the option"
        )
    }))
}

/// Today's, in seconds, of a zone as Java names it.
fn offset(zone: &str) -> Option<i64> {
    let named = if zone.eq_ignore_ascii_case("LOCAL") { Ok(TimeZone::system()) } else { TimeZone::get(zone) };
    let fixed = zone.trim_start_matches(char::is_alphabetic);
    let named = named.ok().map(|named| named.to_offset(Timestamp::now()).seconds().into());
    named.or_else(|| parse_offset(fixed)).or_else(|| parse_offset(&format!("{fixed}:00")))
}
