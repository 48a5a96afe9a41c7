//! The time zone `SYSTEM`, for which a server has only an abbreviation. It is recognised by its offsets.

use jiff::Timestamp;

use crate::client::mysql::{Connection, MysqlSession};
use crate::model::Result;

/// A little under two months, so that every season of every year is met.
const STEP: i64 = 5_000_000;

/// The name of a zone with the server's offsets over the range of a TIMESTAMP; `None` if they never change.
pub async fn recognise(conn: &mut MysqlSession) -> Result<Option<String>> {
    let instants: Vec<_> = (STEP..i32::MAX.into()).step_by(STEP as usize).collect();
    let offset = |instant| {
        let utc = format!("FROM_UNIXTIME({instant})");
        format!("TIMESTAMPDIFF(SECOND, {utc}, CONVERT_TZ({utc}, '+00:00', 'SYSTEM'))")
    };
    let sql = format!("SELECT CONCAT_WS(',', {})", instants.iter().map(offset).collect::<Vec<_>>().join(", "));
    let offsets: Vec<i32> = conn.value(&sql).await?.split(',').filter_map(|offset| offset.parse().ok()).collect();
    if offsets.len() != instants.len() || offsets.windows(2).all(|pair| pair[0] == pair[1]) {
        return Ok(None);
    }
    // The closest is taken, since the two machines' zone files may differ in age.
    let differences = |name: &String| {
        let Ok(zone) = jiff::tz::db().get(name) else { return usize::MAX };
        let own = |&instant| Timestamp::from_second(instant).ok().map(|instant| zone.to_offset(instant).seconds());
        instants.iter().map(own).zip(&offsets).filter(|(own, server)| own.as_ref() != Some(server)).count()
    };
    let names = jiff::tz::db().available().map(|name| name.as_str().to_owned());
    let closest = names.map(|name| (differences(&name), name)).min();
    Ok(closest.filter(|(differences, _)| *differences < instants.len() / 4).map(|(_, name)| name))
}
