//! Sends the keys that differ to the running connector, no faster than it repairs them.

use tracing::{info, warn};

use super::comparison::Comparison;
use super::connector::Suspect;
use super::spill::Spill;
use super::subject::Subject;
use crate::admin::signal;
use crate::model::{Error, Key, Result};
use crate::snapshot::{KeyList, Repair, Request};
use crate::source::Source;

/// The bytes of signals that may be under way, since the connector keeps their keys in its state.
const MOST_BYTES: usize = 128 << 10;

fn request(subject: &Subject, keys: Vec<Key>) -> Request {
    let rows = KeyList { columns: subject.table.column_names(&subject.key), keys };
    Request::Repair(Repair { table: subject.table.name.clone(), rows })
}

fn size(data: &impl serde::Serialize) -> usize {
    serde_json::to_vec(data).map_or(0, |json| json.len())
}

/// Lists of keys with their sizes, each of at most `room` bytes, and the number of keys that are too large by themselves.
fn pack(keys: impl Iterator<Item = Key>, room: usize) -> (Vec<(Vec<Key>, usize)>, usize) {
    let (mut lists, mut oversize) = (Vec::<(Vec<Key>, usize)>::new(), 0);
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
    /// Returns once the connector has done with all of them. A signal's data may have `room` bytes.
    pub async fn repair(&mut self, cases: Spill, room: usize) -> Result<()> {
        let (mut parts, mut last, mut under_way) = (cases.fold(), None, 0);
        while let Some(cases) = parts.next_part()? {
            for cases in cases.chunk_by(|one, other| one.table == other.table) {
                let subject = &self.subjects[cases[0].table];
                let (name, frame) = (&subject.table.name, size(&request(subject, Vec::new()).spell().1));
                // A signal is published too, so it must not carry what a hash hides.
                let keys: Vec<_> = cases
                    .iter()
                    .filter(|case| !subject.hides_key() && !case.is_split())
                    .filter_map(|case| subject.values(case, &mut self.encoder))
                    .collect();
                if keys.len() < cases.len() {
                    warn!(
                        "{} keys of {name} cannot be repaired, since they do not lead back to one row: a key may be hashed, \
                         rounded, null, shared, split, changed by decoding, or of other columns than today's. Write \
                         tombstones for the left-over ones and the old spellings, and take a snapshot for the others",
                        cases.len() - keys.len()
                    );
                }
                let (lists, oversize) = pack(keys.into_iter(), room.saturating_sub(frame));
                if oversize > 0 {
                    warn!("{oversize} keys of {name} do not fit in a signal of {room} bytes, and are not repaired");
                }
                for (keys, size) in lists {
                    if under_way > MOST_BYTES {
                        under_way = 0;
                        self.await_repair(last.take()).await?;
                    }
                    let (id, count) = (uuid::Uuid::new_v4().to_string(), keys.len());
                    let (config, source) = (self.connector.config, self.connector.source);
                    let sent = signal::send(config, source, &id, &request(subject, keys)).await?;
                    info!("{sent}, for {count} keys of {name}");
                    (last, under_way) = (Some(id), under_way + frame + size);
                }
            }
        }
        self.await_repair(last).await
    }

    async fn await_repair(&self, id: Option<String>) -> Result<()> {
        let Some(id) = id else { return Ok(()) };
        self.connector.repair(&id).await?.map_err(|Suspect(doubt)| {
            let remedy = "The signals that were sent stay in force. Check the connector's log, and verify again later";
            Error::fatal(format!("the repair is unfinished, since {doubt}"), remedy)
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
