//! The replication slot: making, starting and dropping it, and checking it and the timeline against a position.

use std::time::Duration;

use super::plugin;
use super::position::WalPosition;
use crate::client::postgres::{Lsn, Replication, Session, SystemIdentity, column, sql};
use crate::config::postgres::{Plugin, PostgresSettings};
use crate::model::{Error, Result};

/// The columns that older servers lack are read through JSON.
const SLOT: &str = "SELECT plugin::text, database::text, active_pid, confirmed_flush_lsn::text AS confirmed,
    coalesce(more ->> 'invalidation_reason', CASE WHEN more ->> 'conflicting' = 'true' THEN 'a conflict with recovery'
        WHEN wal_status = 'lost' THEN 'wal_removed' END) AS invalid,
    coalesce(more ->> 'failover' = 'true', false) AS failover
FROM pg_catalog.pg_replication_slots s, to_jsonb(s) AS more WHERE slot_name = $1::text::name";

pub const LOST_POSITION_REMEDY: &str = "The changes in between cannot be read. Point database.hostname at a server that has them, or set \
    snapshot.mode=when_needed to take a new snapshot, which does not show the rows that were deleted meanwhile";

#[derive(Debug)]
pub struct Slot {
    /// `None` for a physical slot.
    pub plugin: Option<String>,
    pub database: Option<String>,
    pub active_pid: Option<i32>,
    /// `None` while the slot is being made.
    pub confirmed: Option<Lsn>,
    /// Why the server gave the slot up.
    pub invalid: Option<String>,
    pub failover: bool,
}

pub async fn find(session: &Session, name: &str) -> Result<Option<Slot>> {
    let Some(row) = session.query(SLOT, &[&name]).await?.pop() else { return Ok(None) };
    Ok(Some(Slot {
        plugin: column(&row, "plugin")?,
        database: column(&row, "database")?,
        active_pid: column(&row, "active_pid")?,
        confirmed: column::<Option<&str>>(&row, "confirmed")?.map(str::parse).transpose()?,
        invalid: column(&row, "invalid")?,
        failover: column(&row, "failover")?,
    }))
}

#[derive(Clone, Copy)]
pub enum Lifetime {
    /// The slot goes with its connection.
    Temporary,
    Lasting {
        failover: bool,
    },
}

/// Returns where the slot starts, and the name of a snapshot of that point, which lasts until the next command.
pub async fn create(
    connection: &mut Replication,
    name: &str,
    plugin: &str,
    lifetime: Lifetime,
) -> Result<(Lsn, String)> {
    let (kind, options) = match lifetime {
        Lifetime::Temporary => ("TEMPORARY LOGICAL", "EXPORT_SNAPSHOT"),
        Lifetime::Lasting { failover: false } => ("LOGICAL", "EXPORT_SNAPSHOT"),
        Lifetime::Lasting { failover: true } => ("LOGICAL", "(SNAPSHOT 'export', FAILOVER true)"),
    };
    let command = format!("CREATE_REPLICATION_SLOT {} {kind} {plugin} {options}", sql::identifier(name));
    let mut answer = std::pin::pin!(connection.command_without_timeout(&command));
    let fields = loop {
        match tokio::time::timeout(Duration::from_secs(10), &mut answer).await {
            Ok(fields) => break fields.map_err(|error| error.during(format_args!("making the slot {name}")))?,
            Err(_) => tracing::warn!(
                "the slot {name} waits for open transactions to end; see pg_stat_activity and pg_prepared_xacts. On a \
                 standby, SELECT pg_log_standby_snapshot() on the primary ends the wait"
            ),
        }
    };
    match &fields[..] {
        [_, start, snapshot, ..] => Ok((start.parse()?, snapshot.clone())),
        _ => Err(Error::undecodable("the answer to CREATE_REPLICATION_SLOT")),
    }
}

pub async fn drop(connection: &mut Replication, name: &str) -> Result<()> {
    let outcome = connection.command(&format!("DROP_REPLICATION_SLOT {} WAIT", sql::identifier(name))).await;
    outcome
        .map(|_| tracing::info!("dropped the slot {name}"))
        .map_err(|error| error.during(format_args!("dropping the slot {name}")))
}

pub async fn start(
    connection: &mut Replication,
    settings: &PostgresSettings,
    session: &Session,
    from: Lsn,
) -> Result<()> {
    let own = plugin::options(settings.plugin, &settings.publication.name, session.version);
    let given = settings.slot.parameters.iter().filter(|(name, _)| own.iter().all(|(own, _)| own != name));
    let options: Vec<_> = (own.iter().map(|(name, value)| (*name, value)))
        .chain(given.map(|(name, value)| (name.as_str(), value)))
        .map(|(name, value)| format!("{} {}", sql::identifier(name), sql::command_string(value)))
        .collect();
    let options = if options.is_empty() { String::new() } else { format!("({})", options.join(", ")) };
    let slot = sql::identifier(&settings.slot.name);
    let command = format!("START_REPLICATION SLOT {slot} LOGICAL {from} {options}");
    if settings.plugin == Plugin::Wal2json {
        // It sends NaN and the infinities as NULL, and names them only at this level.
        connection.command("SET client_min_messages = debug1").await?;
    }
    if session.encoding == "UTF8" {
        connection.command(&command).await?;
    } else {
        let convert = format!(
            "SELECT pg_catalog.encode(pg_catalog.convert_to({}, pg_catalog.getdatabaseencoding()), 'hex')",
            sql::literal(&command)
        );
        let command = hex::decode(session.value::<String>(&convert).await?).map_err(Error::undecodable)?;
        connection.unconverted_command(&command).await?;
    }
    Ok(())
}

/// Fails unless the server, which is of the position's cluster, has the very history that was read.
pub async fn check_history(
    connection: &mut Replication,
    identity: &SystemIdentity,
    session: &Session,
    from: &WalPosition,
) -> Result<()> {
    let lost = |cause: String| Err(Error::position_lost(cause, LOST_POSITION_REMEDY));
    let needed = from.depends_on();
    if from.system.is_empty() {
        return lost("the stored position is that of a run that took only a snapshot, and made no slot".into());
    }
    if identity.timeline > from.timeline && from.standby_started != Some(session.started().await?) {
        let history = connection.command(&format!("TIMELINE_HISTORY {}", identity.timeline)).await?;
        let now = identity.timeline;
        let then = from.timeline;
        match history.get(1).and_then(|history| fork_from(history, then)) {
            None => {
                return lost(format!(
                    "the server's timeline {now} does not descend from timeline {then}, which was read"
                ));
            }
            Some(fork) if fork < needed => {
                return lost(format!(
                    "the server's timeline {now} forked from timeline {then} at {fork}, which was read up to {needed}: \
                     changes were published that this server never had"
                ));
            }
            Some(_) => {}
        }
    }
    if identity.timeline < from.timeline || identity.flushed < needed {
        let cause = format!(
            "the server's log ends at {} on timeline {}, before the position {needed} on timeline {}",
            identity.flushed, identity.timeline, from.timeline
        );
        return if session.is_standby().await? {
            Err(Error::transient(cause, "Let the standby catch up"))
        } else {
            lost(cause)
        };
    }
    Ok(())
}

/// Where a history file says that `timeline` was left.
fn fork_from(history: &str, timeline: u32) -> Option<Lsn> {
    history.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()?.parse() == Ok(timeline)).then(|| words.next()?.parse().ok())?
    })
}

/// Fails unless the slot still has everything after `from`. The server itself would go on from the slot's own position.
pub fn check_continuity(slot: Option<&Slot>, name: &str, from: &WalPosition) -> Result<()> {
    let cause = match slot {
        None => {
            format!("the slot {name} does not exist: it was dropped, or did not survive a failover (see slot.failover)")
        }
        Some(Slot { invalid: Some(why), .. }) => {
            format!("the server has invalidated the slot {name} ({why}); see max_slot_wal_keep_size")
        }
        Some(Slot { confirmed: Some(confirmed), .. }) if *confirmed <= from.lsn => return Ok(()),
        Some(Slot { confirmed, .. }) => format!(
            "the slot {name} is at {}, past the position {}: it was made anew, advanced, or read by another program",
            confirmed.map_or("a new point".into(), String::from),
            from.lsn
        ),
    };
    Err(Error::position_lost(cause, LOST_POSITION_REMEDY))
}
