//! The proof that the log goes on from a stored position: the same cluster, the same history, and a slot with no gap.

use super::database::Database;
use super::position::WalPosition;
use super::slot::{self, Slot};
use super::{restore, upgrade};
use crate::client::postgres::{Replication, Session, SystemIdentity};
use crate::model::Result;

pub struct ResumePoint {
    pub identity: SystemIdentity,
    pub slot: Option<Slot>,
    /// In this server's terms, which are others after pg_upgrade.
    pub position: WalPosition,
}

/// Fails with `PositionLost` if anything is missing after `from`.
pub async fn check(
    database: &Database,
    session: &Session,
    connection: &mut Replication,
    from: &WalPosition,
) -> Result<ResumePoint> {
    let name = &database.settings.slot.name;
    let identity = connection.identify().await?;
    let slot = slot::find(session, name).await?;
    let position = upgrade::translate(&database.settings.slot, &identity, slot.as_ref(), from)?;
    slot::check_history(connection, &identity, session, &position).await?;
    slot::check_continuity(slot.as_ref(), name, &position)?;
    if let Some(slot) = &slot {
        restore::check(database, session, slot, &position).await?;
    }
    Ok(ResumePoint { identity, slot, position })
}
