//! Noticing a server that was restored from a copy of its disk.
//!
//! Such a copy has the identifier, the timeline and the slot of the original, and its log soon grows past the position
//! with other changes. Its slot is behind the position, but so is that of a server which merely crashed. So after a
//! restart the stretch between the two is decoded once more, and must end with the commit that it ended with before.

use std::time::Duration;

use tokio::time::timeout;

use super::charset::Charset;
use super::database::Database;
use super::plugin::{self, Frame, Message};
use super::position::{Decoding, WalPosition};
use super::slot::{self, LOST_POSITION_REMEDY, Slot};
use crate::client::postgres::{Incoming, Lsn, Replication, Session};
use crate::model::{Error, Result};

/// How this run reads the log from `from` on.
pub async fn decoding(database: &Database, session: &Session, from: &WalPosition) -> Result<Decoding> {
    let settings = &database.settings;
    let own = plugin::options(settings.plugin, &settings.publication.name, session.version);
    let own = own.iter().map(|(name, value)| (*name, value));
    let given = settings.slot.parameters.iter().map(|(name, value)| (name.as_str(), value));
    let options: Vec<_> = own.chain(given).map(|(name, value)| format!("{name}={value}")).collect();
    let options = crc32fast::hash(options.join(";").as_bytes());
    let since = from.decoding.as_ref().filter(|earlier| earlier.options == options).map(|earlier| earlier.since);
    Ok(Decoding { since: since.unwrap_or(from.lsn), options, server_started: session.started().await? })
}

/// Fails if the slot has other commits before `from` than those that were read.
pub async fn check(database: &Database, session: &Session, slot: &Slot, from: &WalPosition) -> Result<()> {
    // A slot that is never confirmed would be decoded whole, and one that is in use cannot be.
    let (Some(then), Some(confirmed), None, true) =
        (&from.decoding, slot.confirmed, slot.active_pid, database.settings.slot.confirm)
    else {
        return Ok(());
    };
    let now = decoding(database, session, from).await?;
    let start = confirmed.max(now.since);
    let subject = Some((now.server_started.clone(), from.lsn));
    let mut checked = database.restore_checked.lock().await;
    if now.server_started == then.server_started || start >= from.lsn || *checked == subject {
        return Ok(());
    }
    let mut connection = database.replication().await?;
    slot::start(&mut connection, &database.settings, session, start).await?;
    let found = last_commit(database, &mut connection, from.lsn).await;
    connection.close().await;
    if found? != from.last_commit.filter(|&commit| commit > start) {
        let cause = format!(
            "the server's log has other changes between {start} and the position {} than were read there: it was \
             restored from a copy of its disk, or lost the end of its log",
            from.lsn
        );
        return Err(Error::position_lost(cause, LOST_POSITION_REMEDY));
    }
    *checked = subject;
    Ok(())
}

/// Where the stream's last commit up to `end` ends.
async fn last_commit(database: &Database, connection: &mut Replication, end: Lsn) -> Result<Option<Lsn>> {
    let limit = Some(database.settings.query_timeout).filter(|limit| !limit.is_zero()).unwrap_or(Duration::MAX);
    let mut last = None;
    loop {
        let Some(data) = connection.incoming.take_copy_data()? else {
            timeout(limit, connection.incoming.fill()).await.map_err(|_| Incoming::silence(limit))??;
            continue;
        };
        match Frame::decode(data.bytes)? {
            Frame::Keepalive { lsn, .. } if lsn >= end => return Ok(last),
            Frame::Keepalive { wants_reply: true, .. } => {
                connection.outgoing.send_copy_data(&plugin::status_update(Lsn(0), Lsn(0), false)).await?;
            }
            Frame::Keepalive { .. } => {}
            Frame::Data { lsn, payload, .. } => {
                match plugin::decode(database.settings.plugin, &Charset::default(), payload)? {
                    Message::Begin(begin) if begin.commit.unwrap_or(lsn) >= end => return Ok(last),
                    Message::Commit if lsn > end => return Ok(last),
                    Message::Commit => last = Some(lsn),
                    _ => {}
                }
            }
        }
    }
}
