//! What is known of one key: its row in the table, and its last record in the topic.

use super::cell::Cell;

/// Where a record is. Within a partition its offset orders it, and otherwise the time at which it was made.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Place {
    pub partition: i32,
    pub offset: i64,
    /// Microseconds since 1970, then the log's offset, for the records that were made together.
    pub made: (i64, i64),
}

impl Place {
    pub fn precedes(&self, other: &Self) -> bool {
        if self.partition == other.partition { self.offset < other.offset } else { self.made < other.made }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Version {
    /// A digest of the key's bytes, by which Kafka and its consumers tell keys apart; 0 for no record at all.
    pub spelling: u64,
    pub place: Place,
    /// Empty for a delete.
    pub cells: Vec<Cell>,
    /// Some cells come from an earlier record, in place of placeholders.
    pub inherits: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Case {
    /// The subject's index.
    pub table: usize,
    pub key: String,
    /// How many rows have the key; the last one's cells, and its key's values as JSON.
    pub rows: u64,
    pub cells: Vec<Cell>,
    pub values: Vec<u8>,
    /// The last record under one spelling of the key, which is a delete only if those of all spellings are.
    pub record: Version,
    /// The last under each of its other spellings.
    pub others: Vec<Version>,
    /// A record has come since the topic was folded.
    pub has_changed: bool,
}

impl Case {
    /// Adds what was learnt later of the same key. Each partition's records must come in their order.
    pub fn absorb(&mut self, later: Self) {
        self.has_changed |= later.has_changed;
        if later.rows > 0 {
            (self.rows, self.cells, self.values) = (self.rows + later.rows, later.cells, later.values);
        } else {
            [later.record].into_iter().chain(later.others).for_each(|version| self.follow_with(version));
        }
    }

    /// Whether a consumer has the row more than once.
    pub fn is_split(&self) -> bool {
        self.others.iter().any(|other| !other.cells.is_empty())
    }

    fn follow_with(&mut self, next: Version) {
        let mut versions = std::iter::once(&mut self.record).chain(&mut self.others);
        match versions.find(|version| [0, next.spelling].contains(&version.spelling)) {
            Some(version) => version.follow_with(next),
            None => self.others.push(next),
        }
        if self.record.cells.is_empty()
            && let Some(live) = self.others.iter_mut().find(|other| !other.cells.is_empty())
        {
            std::mem::swap(&mut self.record, live);
        }
    }
}

impl Version {
    /// The default stands for no record at all, which has no cells either.
    pub fn is_delete(&self) -> bool {
        self.cells.is_empty() && self.place != Place::default()
    }

    /// For a record that is newer than the read of its row, so that only its placeholders say anything about that read.
    pub fn renewed(mut self) -> Self {
        self.cells.iter_mut().filter(|cell| **cell != Cell::UNCHANGED).for_each(|cell| *cell = Cell::RENEWED);
        self
    }

    fn follow_with(&mut self, mut next: Self) {
        if next.place.precedes(&self.place) {
            // The key has been in two partitions, so this record may lie between those that were joined.
            if self.inherits {
                self.cells.fill(Cell::UNKNOWN);
            }
            return;
        }
        for (cell, &earlier) in next.cells.iter_mut().zip(&self.cells).filter(|(cell, _)| **cell == Cell::UNCHANGED) {
            (*cell, next.inherits) = (earlier, true);
        }
        *self = next;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each record is a partition, the time at which it was made, and one cell unless it is a delete.
    fn fold(records: &[(i32, i64, Option<Cell>)]) -> Vec<Cell> {
        let mut case = Case::default();
        for (offset, &(partition, time, cell)) in records.iter().enumerate() {
            let place = Place { partition, offset: offset as i64, made: (time, 0) };
            let record = Version { spelling: 1, place, cells: cell.into_iter().collect(), inherits: false };
            case.absorb(Case { record, ..Case::default() });
        }
        case.record.cells
    }

    const A: Cell = Cell(100);
    const B: Cell = Cell(200);

    #[test]
    fn offsets_order_a_partition_and_times_order_several() {
        assert_eq!(fold(&[(0, 9, Some(A)), (0, 1, Some(B))]), [B]);
        assert_eq!(fold(&[(0, 9, Some(A)), (1, 1, Some(B))]), [A]);
        assert_eq!(fold(&[(0, 1, Some(A)), (1, 9, None)]), []);
    }

    #[test]
    fn a_placeholder_keeps_the_value_before_it_where_that_is_known() {
        let unchanged = Some(Cell::UNCHANGED);
        assert_eq!(fold(&[(0, 1, Some(A)), (0, 2, unchanged), (0, 3, unchanged)]), [A]);
        assert_eq!(fold(&[(0, 1, Some(A)), (0, 2, None), (0, 3, unchanged)]), [Cell::UNCHANGED]);
        assert_eq!(fold(&[(0, 1, Some(A)), (0, 3, unchanged), (1, 2, Some(B))]), [Cell::UNKNOWN]);
    }
}
