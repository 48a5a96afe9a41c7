//! Cases in temporary files, which are split by the hash of the key until each part can be folded in memory.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use foldhash::HashMap;

use super::case::{Case, Place, Version};
use super::cell::Cell;
use crate::model::{Error, Result};

const PART_BYTES: u64 = 4 << 20;
const MOST_PARTS: u64 = 64;
/// A part that is still large by then has few keys with many records, and those fold as they are read.
const MOST_SPLITS: u32 = 5;

/// Its file has no name, so nothing is left behind whatever ends the process.
pub struct Spill {
    file: BufWriter<File>,
    count: u64,
    splits: u32,
}

fn unusable(error: io::Error) -> Error {
    Error::fatal(
        format!("cannot use a temporary file in {}: {error}", std::env::temp_dir().display()),
        "Make room there, or set TMPDIR to another folder",
    )
}

impl Spill {
    pub fn new() -> Result<Self> {
        Ok(Self { file: BufWriter::new(tempfile::tempfile().map_err(unusable)?), count: 0, splits: 0 })
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn push(&mut self, case: &Case) -> Result<()> {
        self.count += 1;
        write(case, &mut self.file).map_err(unusable)
    }

    pub fn fold(self) -> Parts {
        Parts { waiting: vec![self], part_bytes: PART_BYTES }
    }
}

pub struct Parts {
    waiting: Vec<Spill>,
    part_bytes: u64,
}

impl Parts {
    /// Some of the keys, by table, each with all that was pushed for it and that `counts`.
    pub fn next_where(&mut self, counts: impl Fn(&Case) -> bool) -> Result<Option<Vec<Case>>> {
        while let Some(Spill { file, splits, .. }) = self.waiting.pop() {
            let mut file = file.into_inner().map_err(|error| unusable(error.into_error()))?;
            let size = file.stream_position().and_then(|size| file.rewind().map(|()| size)).map_err(unusable)?;
            let mut file = BufReader::new(file);
            let cases = std::iter::from_fn(|| read(&mut file).map_err(unusable).transpose());
            if size <= self.part_bytes || splits == MOST_SPLITS {
                return join(cases.filter(|case| case.as_ref().map_or(true, &counts))).map(Some);
            }
            let count = (2 * size / self.part_bytes).min(MOST_PARTS);
            let parts = (0..count).map(|_| Ok(Spill { splits: splits + 1, ..Spill::new()? }));
            let mut parts = parts.collect::<Result<Vec<_>>>()?;
            for case in cases {
                let (case, mut hasher) = (case?, DefaultHasher::new());
                (splits, &case.key).hash(&mut hasher);
                parts[(hasher.finish() % count) as usize].push(&case)?;
            }
            self.waiting.extend(parts.into_iter().filter(|part| !part.is_empty()));
        }
        Ok(None)
    }

    pub fn next_part(&mut self) -> Result<Option<Vec<Case>>> {
        self.next_where(|_| true)
    }
}

fn join(cases: impl Iterator<Item = Result<Case>>) -> Result<Vec<Case>> {
    let (mut joined, mut places) = (Vec::<Case>::new(), HashMap::default());
    for case in cases {
        let case = case?;
        let place = *places.entry((case.table, case.key.clone())).or_insert(joined.len());
        match joined.get_mut(place) {
            Some(known) => known.absorb(case),
            None => joined.push(case),
        }
    }
    joined.sort_by_key(|case| case.table);
    Ok(joined)
}

fn write(case: &Case, out: &mut impl Write) -> io::Result<()> {
    let Case { table, key, rows, cells, values, record, others, has_changed } = case;
    let small = [*table, key.len(), values.len(), cells.len(), others.len(), usize::from(*has_changed)];
    write_numbers(small.map(|number| number as u32), [*rows], cells, out)?;
    out.write_all(key.as_bytes())?;
    out.write_all(values)?;
    [record].into_iter().chain(others).try_for_each(|Version { spelling, place, cells, inherits }| {
        let small = [place.partition.cast_unsigned(), cells.len() as u32, u32::from(*inherits)];
        let large = [spelling.cast_signed(), place.offset, place.made.0, place.made.1].map(i64::cast_unsigned);
        write_numbers(small, large, cells, out)
    })
}

fn write_numbers<const SMALL: usize, const LARGE: usize>(
    small: [u32; SMALL],
    large: [u64; LARGE],
    cells: &[Cell],
    out: &mut impl Write,
) -> io::Result<()> {
    out.write_all(small.map(u32::to_le_bytes).as_flattened())?;
    out.write_all(large.map(u64::to_le_bytes).as_flattened())?;
    cells.iter().try_for_each(|cell| out.write_all(&cell.0.to_le_bytes()))
}

fn read(file: &mut BufReader<File>) -> io::Result<Option<Case>> {
    if file.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let ([table, key, values, cells, others, has_changed], [rows]) = read_numbers(file)?;
    Ok(Some(Case {
        table: table as usize,
        rows,
        cells: read_cells(cells, file)?,
        key: String::from_utf8(read_bytes(key, file)?).map_err(io::Error::other)?,
        values: read_bytes(values, file)?,
        record: read_version(file)?,
        others: (0..others).map(|_| read_version(file)).collect::<io::Result<_>>()?,
        has_changed: has_changed != 0,
    }))
}

fn read_version(file: &mut impl Read) -> io::Result<Version> {
    let ([partition, cells, inherits], large) = read_numbers(file)?;
    let [spelling, offset, time, position] = large.map(u64::cast_signed);
    let place = Place { partition: partition.cast_signed(), offset, made: (time, position) };
    Ok(Version { spelling: spelling.cast_unsigned(), place, cells: read_cells(cells, file)?, inherits: inherits != 0 })
}

fn read_numbers<const SMALL: usize, const LARGE: usize>(
    file: &mut impl Read,
) -> io::Result<([u32; SMALL], [u64; LARGE])> {
    let (mut small, mut large) = ([[0; 4]; SMALL], [[0; 8]; LARGE]);
    file.read_exact(small.as_flattened_mut())?;
    file.read_exact(large.as_flattened_mut())?;
    Ok((small.map(u32::from_le_bytes), large.map(u64::from_le_bytes)))
}

fn read_cells(count: u32, file: &mut impl Read) -> io::Result<Vec<Cell>> {
    Ok(read_bytes(8 * count, file)?.as_chunks().0.iter().map(|&cell| Cell(u64::from_le_bytes(cell))).collect())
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
        let record = |key: u64, offset: u64| Version {
            spelling: key,
            place: Place { partition: 2, offset: offset as i64, made: (-1, 7) },
            cells: vec![Cell(key), Cell(offset)],
            inherits: false,
        };
        let bare = |key: u64| Case { table: 1, key: key.to_string(), ..Case::default() };
        let row = |key| Case { rows: 1, cells: vec![Cell(key)], values: vec![b'v'], ..bare(key) };
        let mut spill = Spill::new().unwrap();
        for offset in 0..3 {
            (10..2010).for_each(|key| spill.push(&Case { record: record(key, 10 + offset), ..bare(key) }).unwrap());
        }
        (0..300).for_each(|offset| spill.push(&Case { record: record(9, 10 + offset), ..bare(9) }).unwrap());
        (10..2010).for_each(|key| spill.push(&row(key)).unwrap());

        let (mut parts, mut seen) = (Parts { part_bytes: 4000, ..spill.fold() }, Vec::new());
        while let Some(part) = parts.next_part().unwrap() {
            assert!(part.len() < 20, "{}", part.len());
            seen.extend(part);
        }
        seen.sort_by_key(|case| case.key.parse::<u64>().unwrap());
        let rest = (10..2010).map(|key| Case { record: record(key, 12), ..row(key) });
        assert_eq!(seen, [Case { record: record(9, 309), ..bare(9) }].into_iter().chain(rest).collect::<Vec<_>>());
    }
}
