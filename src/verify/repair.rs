//! Sends the keys that differ to the running connector, no faster than it repairs them.

use tracing::{info, warn};

use super::catch_up::NotCaughtUp;
use super::comparison::Comparison;
use super::spill::Spill;
use super::table::ComparedTable;
use crate::admin::signal;
use crate::model::{Error, Key, Result};
use crate::snapshot::{KeyList, Repair, Request};
use crate::source::Source;

/// The bytes of signals that may be under way, since the connector keeps their keys in its state.
const MAX_PENDING_BYTES: usize = 128 << 10;

fn request(compared: &ComparedTable, keys: Vec<Key>) -> Request {
    let rows = KeyList { columns: compared.table.column_names(&compared.key), keys };
    Request::Repair(Repair { table: compared.table.name.clone(), rows })
}

fn size(data: &impl serde::Serialize) -> usize {
    serde_json::to_vec(data).map_or(0, |json| json.len())
}

/// Lists of keys with their sizes, each of at most `room` bytes, and the number of keys that are too large by themselves.
fn pack(keys: impl Iterator<Item = Key>, room: usize) -> (Vec<(Vec<Key>, usize)>, usize) {
    let mut lists = Vec::<(Vec<Key>, usize)>::new();
    let mut oversize = 0;
    for key in keys {
        let size = size(&key) + 1;
        match lists.last_mut() {
            _ if size > room => oversize += 1,
            Some((keys, used)) if *used + size <= room => {
                keys.push(key);
                *used += size;
            }
            _ => lists.push((vec![key], size)),
        }
    }
    (lists, oversize)
}

impl<S: Source> Comparison<'_, S> {
    /// Returns once the connector has repaired all of them. A signal's data may have `room` bytes.
    pub async fn repair(&mut self, states: Spill, room: usize) -> Result<()> {
        let mut parts = states.fold();
        let mut last = None;
        let mut under_way = 0;
        while let Some(states) = parts.next_part()? {
            for states in states.chunk_by(|one, other| one.table == other.table) {
                let compared = &self.tables[states[0].table];
                let name = &compared.table.name;
                let frame = size(&request(compared, Vec::new()).to_signal().1);
                // A signal is published too, so it must not carry what a hash hides.
                let keys: Vec<_> = states
                    .iter()
                    .filter(|state| !compared.hides_key() && !state.is_split())
                    .filter_map(|state| compared.values(state, &mut self.encoder))
                    .collect();
                if keys.len() < states.len() {
                    warn!(
                        "{} keys of {name} cannot be repaired, since they do not lead back to one row: a key may be hashed, \
                         rounded, null, shared, split, changed by decoding, or of other columns than today's. Write \
                         tombstones for the left-over ones and the old spellings, and take a snapshot for the others",
                        states.len() - keys.len()
                    );
                }
                let (lists, oversize) = pack(keys.into_iter(), room.saturating_sub(frame));
                if oversize > 0 {
                    warn!("{oversize} keys of {name} do not fit in a signal of {room} bytes, and are not repaired");
                }
                for (keys, size) in lists {
                    if under_way > MAX_PENDING_BYTES {
                        under_way = 0;
                        self.await_repair(last.take()).await?;
                    }
                    let id = uuid::Uuid::new_v4().to_string();
                    let count = keys.len();
                    let config = self.connector.config;
                    let source = self.connector.source;
                    let sent = signal::send(config, source, &id, &request(compared, keys)).await?;
                    info!("{sent}, for {count} keys of {name}");
                    last = Some(id);
                    under_way = under_way + frame + size;
                }
            }
        }
        self.await_repair(last).await
    }

    async fn await_repair(&self, id: Option<String>) -> Result<()> {
        let Some(id) = id else { return Ok(()) };
        self.connector.repair(&id).await?.map_err(|NotCaughtUp(lag)| {
            let remedy = "The signals that were sent stay in force. Check the connector's log, and verify again later";
            Error::fatal(format!("the repair is unfinished, since {lag}"), remedy)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Scalar;

    #[test]
    fn no_list_is_larger_than_its_room() {
        let keys = [3, 40, 200, 9, 1, 60, 5].map(|length| Key(vec![Scalar::Text("é\"".repeat(length / 4))]));
        let (lists, oversize) = pack(keys.iter().cloned(), 100);
        assert!(lists.iter().all(|(keys, _)| size(keys) <= 100 + 1), "{lists:?}");
        assert_eq!((lists.iter().map(|(keys, _)| keys.len()).collect::<Vec<_>>(), oversize), (vec![3, 2, 1], 1));
    }
}
