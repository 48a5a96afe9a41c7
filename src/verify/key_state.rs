//! What is known of one key: its row in the table, and its last record in the topic.

use super::digest::Digest;

/// A record's position in its topic. Offsets order the records of one partition, and creation times those of different
/// ones.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RecordPosition {
    pub partition: i32,
    pub offset: i64,
    /// Microseconds since 1970, then the source's log offset, which orders the records that were created together.
    pub created: (i64, i64),
}

impl RecordPosition {
    pub fn precedes(&self, other: &Self) -> bool {
        if self.partition == other.partition { self.offset < other.offset } else { self.created < other.created }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct LastRecord {
    /// A digest of the key's bytes, by which Kafka and its consumers tell keys apart; 0 for no record at all.
    pub key_digest: u64,
    pub position: RecordPosition,
    /// Empty for a delete.
    pub digests: Vec<Digest>,
    /// Some digests come from an earlier record, in place of TOAST placeholders.
    pub inherits: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct KeyState {
    /// The index of its `ComparedTable`.
    pub table: usize,
    pub key: String,
    /// How many rows have the key. The next two fields are the last row's digests, and its key's values as JSON.
    pub rows: u64,
    pub digests: Vec<Digest>,
    pub values: Vec<u8>,
    /// The last record under one spelling of the key, which is a delete only if those of all spellings are.
    pub record: LastRecord,
    /// The last under each of its other spellings.
    pub others: Vec<LastRecord>,
    /// A record has come since the topic was folded.
    pub has_changed: bool,
}

impl KeyState {
    /// Merges a later state of the same key. Each partition's records must come in their order.
    pub fn merge(&mut self, later: Self) {
        self.has_changed |= later.has_changed;
        if later.rows > 0 {
            self.rows += later.rows;
            self.digests = later.digests;
            self.values = later.values;
        } else {
            [later.record].into_iter().chain(later.others).for_each(|record| self.apply(record));
        }
    }

    /// Whether a consumer has the row more than once.
    pub fn is_split(&self) -> bool {
        self.others.iter().any(|other| !other.digests.is_empty())
    }

    fn apply(&mut self, next: LastRecord) {
        let mut records = std::iter::once(&mut self.record).chain(&mut self.others);
        match records.find(|record| [0, next.key_digest].contains(&record.key_digest)) {
            Some(record) => record.apply(next),
            None => self.others.push(next),
        }
        if self.record.digests.is_empty()
            && let Some(live) = self.others.iter_mut().find(|other| !other.digests.is_empty())
        {
            std::mem::swap(&mut self.record, live);
        }
    }
}

impl LastRecord {
    /// The default stands for no record at all, which has no digests either.
    pub fn is_delete(&self) -> bool {
        self.digests.is_empty() && self.position != RecordPosition::default()
    }

    /// Marks a record that is newer than the read of its row. Only its TOAST placeholders are still compared with that
    /// read.
    pub fn superseded(mut self) -> Self {
        self.digests
            .iter_mut()
            .filter(|digest| **digest != Digest::UNCHANGED)
            .for_each(|digest| *digest = Digest::SUPERSEDED);
        self
    }

    fn apply(&mut self, mut next: Self) {
        if next.position.precedes(&self.position) {
            // The key has been in two partitions, so this record may lie between those that were joined.
            if self.inherits {
                self.digests.fill(Digest::UNKNOWN);
            }
            return;
        }
        for (digest, &earlier) in
            next.digests.iter_mut().zip(&self.digests).filter(|(digest, _)| **digest == Digest::UNCHANGED)
        {
            *digest = earlier;
            next.inherits = true;
        }
        *self = next;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each record is a partition, the time at which it was made, and one digest unless it is a delete.
    fn fold(records: &[(i32, i64, Option<Digest>)]) -> Vec<Digest> {
        let mut state = KeyState::default();
        for (offset, &(partition, time, digest)) in records.iter().enumerate() {
            let position = RecordPosition { partition, offset: offset as i64, created: (time, 0) };
            let record = LastRecord { key_digest: 1, position, digests: digest.into_iter().collect(), inherits: false };
            state.merge(KeyState { record, ..KeyState::default() });
        }
        state.record.digests
    }

    const A: Digest = Digest(100);
    const B: Digest = Digest(200);

    #[test]
    fn offsets_order_a_partition_and_times_order_several() {
        assert_eq!(fold(&[(0, 9, Some(A)), (0, 1, Some(B))]), [B]);
        assert_eq!(fold(&[(0, 9, Some(A)), (1, 1, Some(B))]), [A]);
        assert_eq!(fold(&[(0, 1, Some(A)), (1, 9, None)]), []);
    }

    #[test]
    fn a_placeholder_keeps_the_value_before_it_where_that_is_known() {
        let unchanged = Some(Digest::UNCHANGED);
        assert_eq!(fold(&[(0, 1, Some(A)), (0, 2, unchanged), (0, 3, unchanged)]), [A]);
        assert_eq!(fold(&[(0, 1, Some(A)), (0, 2, None), (0, 3, unchanged)]), [Digest::UNCHANGED]);
        assert_eq!(fold(&[(0, 1, Some(A)), (0, 3, unchanged), (1, 2, Some(B))]), [Digest::UNKNOWN]);
    }
}
