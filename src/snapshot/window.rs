//! What the log says about one table between a chunk's low and high watermarks.
//!
//! A window opens before its chunk is read, and closes once the stream has passed everything that the read could see.
//! If the read also saw everything streamed before the opening, then a row that did not change in between is the same
//! at the closing as in the chunk, and may be published there. A row that did change has been published by the stream,
//! unless the log left some of its values out. Those were then constant throughout the window, so the chunk has them.
//! Likewise a key that the chunk lacks and that no change has touched is absent at the closing, and may be deleted there.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Emission;
use super::paging::Paging;
use crate::model::{Change, Key, Operation, Row, RowId, Rows, SnapshotMarker, Table, Value};

/// Past this many bytes of changes the chunk is read again, by which time the stream has come closer.
const MOST_BYTES: usize = 4 << 20;

#[derive(Clone, Copy)]
enum Fate {
    /// The stream has said all there is to say.
    Published,
    /// The row's latest values, in `Window::partial`.
    Partial(RowId),
}

pub struct Window {
    paging: Paging,
    changes_are_withheld: bool,
    /// The table as the changes had it, and its identity's columns.
    shape: Option<(Arc<Table>, Vec<usize>)>,
    changed: HashMap<Vec<u8>, Fate>,
    partial: Rows,
    size: usize,
    spoiled: bool,
}

impl Window {
    pub fn open(paging: Paging, changes_are_withheld: bool) -> Self {
        let (changed, partial) = Default::default();
        Self { paging, changes_are_withheld, shape: None, changed, partial, size: 0, spoiled: false }
    }

    /// Whether it has lost track of what changed, so that its chunk must be read again.
    pub fn is_spoiled(&self) -> bool {
        self.spoiled
    }

    /// The table as the changes in the window had it.
    pub fn shape(&self) -> Option<&Arc<Table>> {
        self.shape.as_ref().map(|(table, _)| table)
    }

    pub fn observe(&mut self, change: &Change, rows: &Rows) {
        self.spoiled =
            self.spoiled || self.note(change, rows).is_none() || self.size + self.partial.size() > MOST_BYTES;
    }

    fn note(&mut self, change: &Change, rows: &Rows) -> Option<()> {
        match &self.shape {
            None => self.shape = Some((change.table.clone(), self.paging.identity_in(&change.table)?)),
            Some((table, _)) if Arc::ptr_eq(table, &change.table) || same_shape(table, &change.table) => {}
            Some(_) => return None,
        }
        let columns = &self.shape.as_ref()?.1;
        let identify = |row: Option<RowId>| row.map_or(Some(None), |row| identity(rows.row(row), columns).map(Some));
        let (old, new) = (identify(change.before)?, identify(change.after)?);
        let moved = old.is_some() && old != new;
        if let Some(old) = old.filter(|_| moved) {
            self.settle(old, Fate::Published);
        }
        let Some((new, after)) = new.zip(change.after) else { return moved.then_some(()) };
        let after = rows.row(after);
        let earlier = match (change.operation, self.changed.get(&new)) {
            (Operation::Insert, _) => None,
            // The chunk may hold another row under this identity. If values are missing, the row is read again by key.
            _ if moved => Some(Fate::Published),
            (_, fate) => fate.copied(),
        };
        let fate = match earlier {
            Some(Fate::Published) => Fate::Published,
            _ if !after.has_unchanged() && !self.changes_are_withheld => Fate::Published,
            _ => {
                for (column, value) in after.iter().enumerate() {
                    match (value, earlier) {
                        (Value::Unchanged, Some(Fate::Partial(row))) => self.partial.push_same_as(row, column),
                        _ => self.partial.push(value),
                    }
                }
                Fate::Partial(self.partial.finish_row())
            }
        };
        self.settle(new, fate);
        Some(())
    }

    fn settle(&mut self, identity: Vec<u8>, fate: Fate) {
        let size = identity.len() + size_of::<(Vec<u8>, Fate)>();
        if self.changed.insert(identity, fate).is_none() {
            self.size += size;
        }
    }

    /// The deletes for those of the `keys` that were asked for, and that no row has at the closing.
    pub fn absent(&self, table: &Arc<Table>, keys: &[Key], chunk: &Rows) -> Option<Emission> {
        let columns = self.paging.identity_in(table)?;
        let mut settled: HashSet<_> = chunk.iter().map(|row| identity(row, &columns)).collect::<Option<_>>()?;
        let (mut rows, mut picked) = (Rows::default(), Vec::new());
        for key in keys {
            for column in 0..table.columns.len() {
                match columns.iter().zip(&key.0).find(|(index, _)| **index == column) {
                    Some((_, value)) => value.push_to(&mut rows),
                    None => rows.push(Value::Absent),
                }
            }
            let row = rows.finish_row();
            let identity = identity(rows.row(row), &columns)?;
            if !self.changed.contains_key(&identity) && settled.insert(identity) {
                picked.push(row);
            }
        }
        let (table, marker) = (table.clone(), SnapshotMarker::Incremental);
        (!picked.is_empty()).then(|| Emission { table, marker, are_gone: true, rows: Arc::new(rows), picked })
    }

    /// What to publish of a chunk of `table`.
    pub fn close(self, table: Arc<Table>, chunk: Rows) -> Vec<Emission> {
        let columns = self.paging.identity_in(&table).unwrap_or_default();
        let (mut kept, mut completed) = (Vec::with_capacity(chunk.len()), Rows::default());
        for (index, row) in chunk.iter().enumerate() {
            let fate = self.shape().and_then(|shape| Some((shape, self.changed.get(&identity(row, &columns)?)?)));
            match fate {
                None => kept.push(RowId(index)),
                Some((_, Fate::Published)) => {}
                Some((shape, Fate::Partial(latest))) => {
                    let values = self.partial.row(*latest).iter().zip(&shape.columns);
                    completed.push_row(values.map(|(value, column)| match value {
                        Value::Unchanged => table.column_index(&column.name).map_or(value, |index| row.get(index)),
                        known => known,
                    }));
                }
            }
        }
        let marker = SnapshotMarker::Incremental;
        let completed = self.shape.map(|(table, _)| {
            let picked = (0..completed.len()).map(RowId).collect();
            Emission { table, marker, are_gone: false, rows: Arc::new(completed), picked }
        });
        let kept = Emission { table, marker, are_gone: false, rows: Arc::new(chunk), picked: kept };
        [kept].into_iter().chain(completed).filter(|emission| !emission.picked.is_empty()).collect()
    }
}

pub fn same_shape(one: &Table, other: &Table) -> bool {
    let [one, other] = [one, other].map(|table| table.columns.iter().map(|column| (&column.name, &column.kind)));
    one.eq(other)
}

/// Bytes that are equal where the rows' values in `columns` are; `None` if one of them is not known.
fn identity(row: Row<'_>, columns: &[usize]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    columns.iter().try_for_each(|&column| append(row.get(column), &mut bytes))?;
    Some(bytes)
}

fn append(value: Value<'_>, bytes: &mut Vec<u8>) -> Option<()> {
    let mut put = |part: &[u8]| {
        bytes.extend((part.len() as u32).to_le_bytes());
        bytes.extend(part);
    };
    match value {
        Value::Unchanged | Value::Absent => return None,
        Value::Null => bytes.extend(u32::MAX.to_le_bytes()),
        Value::Bool(value) => put(&i64::from(value).to_le_bytes()),
        Value::Int(value) | Value::Time(value) | Value::Timestamp(value) => put(&value.to_le_bytes()),
        Value::UInt(value) => put(&value.to_le_bytes()),
        Value::Date(value) => put(&value.to_le_bytes()),
        Value::Float(value) => put(&f64::from(value).to_le_bytes()),
        Value::Double(value) => put(&value.to_le_bytes()),
        // A record's key does not tell 1.50 from 1.5, and neither does the server.
        Value::Decimal(text) if text.contains('.') => put(text.trim_end_matches('0').trim_end_matches('.').as_bytes()),
        Value::Decimal(text) | Value::Text(text) => put(text.as_bytes()),
        Value::Bytes(value) => put(value),
        Value::Interval(value) => {
            [value.months.into(), value.days.into(), value.micros].iter().for_each(|part| put(&part.to_le_bytes()));
        }
        Value::Array(items) => {
            put(&items.len().to_le_bytes());
            return items.iter().try_for_each(|item| append(item, bytes));
        }
    }
    Some(())
}
