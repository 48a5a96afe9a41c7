//! Going on after pg_upgrade, which makes a cluster with a new identifier and, from version 17 on, the same slots.
//!
//! pg_upgrade insists that a slot has no change left, and starts its copy where the new log starts. But nothing on the
//! new server tells that copy from a slot that was made later, or says who drained the old one. So the operator
//! confirms the step, by the identifier of the old cluster, which makes the option good for that step alone.

use super::position::WalPosition;
use super::slot::{LOST_POSITION_REMEDY, Slot};
use crate::client::postgres::SystemIdentity;
use crate::config::postgres::SlotSettings;
use crate::model::{Error, Result};

/// The position on this server that `from` stands for.
pub fn translate(
    settings: &SlotSettings,
    identity: &SystemIdentity,
    slot: Option<&Slot>,
    from: &WalPosition,
) -> Result<WalPosition> {
    if from.system.is_empty() || from.system == identity.system {
        return Ok(from.clone());
    }
    let name = &settings.name;
    let now = &identity.system;
    let then = &from.system;
    let cause = format!("this is another server: its system identifier is {now}, and the position is of {then}");
    // An upgraded cluster's log goes on from the old one's end.
    let start = slot.filter(|slot| slot.invalid.is_none()).and_then(|slot| slot.confirmed);
    let Some(start) = start.filter(|&start| start >= from.depends_on()) else {
        return Err(Error::position_lost(cause, LOST_POSITION_REMEDY));
    };
    if settings.upgraded_from.as_ref() != Some(then) {
        let remedy = format!(
            "If pg_upgrade made it, and the slot {name} came with it or was made before the first write, go on with \
             `rowtide run CONFIG --set slot.upgraded.from={then}`. That loses nothing if this connector alone had \
             drained the old slot. Otherwise: {LOST_POSITION_REMEDY}"
        );
        return Err(Error::position_lost(cause, remedy));
    }
    Ok(WalPosition { last_commit: from.last_commit, ..WalPosition::new(now.clone(), identity.timeline, start) })
}
