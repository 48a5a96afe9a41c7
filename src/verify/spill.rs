//! Key states in temporary files, which are split by the hash of the key until each part can be folded in memory.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use foldhash::HashMap;

use super::digest::Digest;
use super::key_state::{KeyState, LastRecord, RecordPosition};
use crate::client::temp_file;
use crate::model::{Error, Result};

const PART_BYTES: u64 = 4 << 20;
const MAX_PARTS: u64 = 64;
/// A part that is still large by then has few keys with many records, and those fold as they are read.
const MAX_SPLITS: u32 = 5;

/// Its file has no name, so nothing is left behind whatever ends the process.
pub struct Spill {
    file: BufWriter<File>,
    count: u64,
    splits: u32,
}

fn unusable(error: io::Error) -> Error {
    temp_file::unusable("the keys to compare", error)
}

impl Spill {
    pub fn new() -> Result<Self> {
        Ok(Self { file: BufWriter::new(tempfile::tempfile().map_err(unusable)?), count: 0, splits: 0 })
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn push(&mut self, state: &KeyState) -> Result<()> {
        self.count += 1;
        write(state, &mut self.file).map_err(unusable)
    }

    pub fn fold(self) -> FoldedParts {
        FoldedParts { waiting: vec![self], part_bytes: PART_BYTES }
    }
}

pub struct FoldedParts {
    waiting: Vec<Spill>,
    part_bytes: u64,
}

impl FoldedParts {
    /// The next part's keys, sorted by table. Each is the merge of its pushed states that `counts` accepts.
    pub fn next_where(&mut self, counts: impl Fn(&KeyState) -> bool) -> Result<Option<Vec<KeyState>>> {
        while let Some(Spill { file, splits, .. }) = self.waiting.pop() {
            let mut file = file.into_inner().map_err(|error| unusable(error.into_error()))?;
            let size = file.stream_position().and_then(|size| file.rewind().map(|()| size)).map_err(unusable)?;
            let mut file = BufReader::new(file);
            let states = std::iter::from_fn(|| read(&mut file).map_err(unusable).transpose());
            if size <= self.part_bytes || splits == MAX_SPLITS {
                return join(states.filter(|state| state.as_ref().map_or(true, &counts))).map(Some);
            }
            let count = (2 * size / self.part_bytes).min(MAX_PARTS);
            let parts = (0..count).map(|_| Ok(Spill { splits: splits + 1, ..Spill::new()? }));
            let mut parts = parts.collect::<Result<Vec<_>>>()?;
            for state in states {
                let state = state?;
                let mut hasher = DefaultHasher::new();
                (splits, &state.key).hash(&mut hasher);
                parts[(hasher.finish() % count) as usize].push(&state)?;
            }
            self.waiting.extend(parts.into_iter().filter(|part| !part.is_empty()));
        }
        Ok(None)
    }

    pub fn next_part(&mut self) -> Result<Option<Vec<KeyState>>> {
        self.next_where(|_| true)
    }
}

fn join(states: impl Iterator<Item = Result<KeyState>>) -> Result<Vec<KeyState>> {
    let mut joined = Vec::<KeyState>::new();
    let mut indexes = HashMap::default();
    for state in states {
        let state = state?;
        let index = *indexes.entry((state.table, state.key.clone())).or_insert(joined.len());
        match joined.get_mut(index) {
            Some(known) => known.merge(state),
            None => joined.push(state),
        }
    }
    joined.sort_by_key(|state| state.table);
    Ok(joined)
}

fn write(state: &KeyState, out: &mut impl Write) -> io::Result<()> {
    let KeyState { table, key, rows, digests, values, record, others, has_changed } = state;
    let small = [*table, key.len(), values.len(), digests.len(), others.len(), usize::from(*has_changed)];
    write_numbers(small.map(|number| number as u32), [*rows], digests, out)?;
    out.write_all(key.as_bytes())?;
    out.write_all(values)?;
    [record].into_iter().chain(others).try_for_each(|LastRecord { key_digest, position, digests, inherits }| {
        let small = [position.partition.cast_unsigned(), digests.len() as u32, u32::from(*inherits)];
        let large =
            [key_digest.cast_signed(), position.offset, position.created.0, position.created.1].map(i64::cast_unsigned);
        write_numbers(small, large, digests, out)
    })
}

fn write_numbers<const SMALL: usize, const LARGE: usize>(
    small: [u32; SMALL],
    large: [u64; LARGE],
    digests: &[Digest],
    out: &mut impl Write,
) -> io::Result<()> {
    out.write_all(small.map(u32::to_le_bytes).as_flattened())?;
    out.write_all(large.map(u64::to_le_bytes).as_flattened())?;
    digests.iter().try_for_each(|digest| out.write_all(&digest.0.to_le_bytes()))
}

fn read(file: &mut BufReader<File>) -> io::Result<Option<KeyState>> {
    if file.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let ([table, key, values, digests, others, has_changed], [rows]) = read_numbers(file)?;
    Ok(Some(KeyState {
        table: table as usize,
        rows,
        digests: read_cells(digests, file)?,
        key: String::from_utf8(read_bytes(key, file)?).map_err(io::Error::other)?,
        values: read_bytes(values, file)?,
        record: read_record(file)?,
        others: (0..others).map(|_| read_record(file)).collect::<io::Result<_>>()?,
        has_changed: has_changed != 0,
    }))
}

fn read_record(file: &mut impl Read) -> io::Result<LastRecord> {
    let ([partition, digests, inherits], large) = read_numbers(file)?;
    let [key_digest, offset, time, log_offset] = large.map(u64::cast_signed);
    let position = RecordPosition { partition: partition.cast_signed(), offset, created: (time, log_offset) };
    Ok(LastRecord {
        key_digest: key_digest.cast_unsigned(),
        position,
        digests: read_cells(digests, file)?,
        inherits: inherits != 0,
    })
}

fn read_numbers<const SMALL: usize, const LARGE: usize>(
    file: &mut impl Read,
) -> io::Result<([u32; SMALL], [u64; LARGE])> {
    let mut small = [[0; 4]; SMALL];
    let mut large = [[0; 8]; LARGE];
    file.read_exact(small.as_flattened_mut())?;
    file.read_exact(large.as_flattened_mut())?;
    Ok((small.map(u32::from_le_bytes), large.map(u64::from_le_bytes)))
}

fn read_cells(count: u32, file: &mut impl Read) -> io::Result<Vec<Digest>> {
    Ok(read_bytes(8 * count, file)?.as_chunks().0.iter().map(|&digest| Digest(u64::from_le_bytes(digest))).collect())
}

fn read_bytes(length: u32, file: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    file.read_exact(&mut bytes).map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_keys_come_back_in_small_parts_each_once_and_whole() {
        let record = |key: u64, offset: u64| LastRecord {
            key_digest: key,
            position: RecordPosition { partition: 2, offset: offset as i64, created: (-1, 7) },
            digests: vec![Digest(key), Digest(offset)],
            inherits: false,
        };
        let bare = |key: u64| KeyState { table: 1, key: key.to_string(), ..KeyState::default() };
        let row = |key| KeyState { rows: 1, digests: vec![Digest(key)], values: vec![b'v'], ..bare(key) };
        let mut spill = Spill::new().unwrap();
        for offset in 0..3 {
            (10..2010).for_each(|key| spill.push(&KeyState { record: record(key, 10 + offset), ..bare(key) }).unwrap());
        }
        (0..300).for_each(|offset| spill.push(&KeyState { record: record(9, 10 + offset), ..bare(9) }).unwrap());
        (10..2010).for_each(|key| spill.push(&row(key)).unwrap());

        let mut parts = FoldedParts { part_bytes: 4000, ..spill.fold() };
        let mut seen = Vec::new();
        while let Some(part) = parts.next_part().unwrap() {
            assert!(part.len() < 20, "{}", part.len());
            seen.extend(part);
        }
        seen.sort_by_key(|state| state.key.parse::<u64>().unwrap());
        let rest = (10..2010).map(|key| KeyState { record: record(key, 12), ..row(key) });
        assert_eq!(seen, [KeyState { record: record(9, 309), ..bare(9) }].into_iter().chain(rest).collect::<Vec<_>>());
    }
}
