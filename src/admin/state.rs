//! A connector's stored state, seen from beside it.

use crate::checkpoint::{StoredCheckpoint, read_unlocked};
use crate::config::Config;
use crate::model::{Position, Result};
use crate::pipeline::ConnectorState;

/// Reads it without locking or fencing. It blocks.
pub fn read_state<P: Position>(config: &Config) -> Result<Option<ConnectorState<P>>> {
    let Some(StoredCheckpoint { mut state, mut attachments }) = read_unlocked::<ConnectorState<P>>(config)? else {
        return Ok(None);
    };
    state.restore(&mut attachments)?;
    Ok(Some(state))
}
