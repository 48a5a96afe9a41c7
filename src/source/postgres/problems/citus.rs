//! Citus keeps a distributed table's rows in shards, so this server's log may lack its changes.

use std::collections::BTreeSet;

use crate::client::postgres::Session;
use crate::model::{Error, Result};

/// A Citus worker logs a shard's changes under its table's name if it is told to. The coordinator has no shards.
const HAS_CITUS: &str = "SELECT concat_ws(' ', pg_catalog.to_regclass('pg_dist_partition') IS NOT NULL,
    pg_catalog.current_setting('citus.enable_change_data_capture', true))";
const DISTRIBUTED: &str = "SELECT logicalrelid::oid FROM pg_dist_partition";
const ON_COORDINATOR: &str = "WHERE NOT EXISTS (SELECT FROM pg_dist_local_group WHERE groupid <> 0)";

/// The tables whose rows Citus keeps in shards.
pub async fn distributed(session: &Session) -> Result<BTreeSet<u32>> {
    let query = match session.value::<String>(HAS_CITUS).await?.as_str() {
        "t on" => format!("{DISTRIBUTED} {ON_COORDINATOR}"),
        answer if answer.starts_with('t') => DISTRIBUTED.into(),
        _ => return Ok(BTreeSet::new()),
    };
    session.texts(&query).await?.iter().flatten().map(|oid| oid.parse().map_err(Error::undecodable)).collect()
}
