//! How much of a table to ask for at a time, learnt from the chunks read so far, since a query has no limit in bytes.

pub const CHUNK_BYTES: usize = 4 << 20;
const MOST_KEYS: usize = 100;

pub struct Sizing {
    /// For a chunk of a range. The rows past the limit in bytes are sent for nothing.
    pub rows: usize,
    /// For a chunk of single rows, which holds them all, whatever their size.
    pub keys: usize,
}

impl Default for Sizing {
    fn default() -> Self {
        Self { rows: usize::MAX, keys: 8 }
    }
}

impl Sizing {
    /// A limit ended a range's chunk after this many rows.
    pub fn note_full_chunk(&mut self, rows: usize) {
        self.rows = rows + rows / 8 + 1;
    }

    /// So many keys gave so many bytes.
    pub fn note_keys(&mut self, keys: usize, bytes: usize) {
        let fitting = keys * CHUNK_BYTES / bytes.max(1);
        self.keys = fitting.clamp(1, MOST_KEYS.min(self.keys * 2));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fewer_keys_are_asked_for_at_once_and_more_by_degrees() {
        let mut sizing = Sizing::default();
        let limits = [40 << 20, 1 << 20, 0, 9, 9, 9, 9, 9, 9, 1 << 20].map(|row_bytes| {
            sizing.note_keys(sizing.keys, sizing.keys * row_bytes);
            sizing.keys
        });
        assert_eq!(limits, [1, 2, 4, 8, 16, 32, 64, 100, 100, 4]);
    }
}
