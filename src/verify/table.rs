//! A table whose topic folds to its rows, and the two sides of their comparison.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use super::key_state::{KeyState, LastRecord, RecordPosition};
use super::parser::{ParsedValue, RecordParser};
use crate::client::kafka::{TopicOffsets, TopicScanner};
use crate::config::Config;
use crate::config::record::Converter;
use crate::model::{Error, Key, Records, Result, Rows, Scalar, Table, Value};
use crate::record::Encoder;
use crate::source::{ChunkRequest, Part};

const CHUNK_ROWS: usize = 8192;
const CHUNK_BYTES: usize = 4 << 20;

pub struct Difference {
    pub kind: DifferenceKind,
    /// For a stale key, the indexes of the fields that differ.
    pub fields: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DifferenceKind {
    /// The table has the row, and the topic does not.
    Missing,
    Stale,
    /// The topic has the row, and the table does not.
    LeftOver,
    /// Several rows have the key, so the topic can hold only one of them.
    Shared,
    /// The topic has the row under several spellings of its key.
    Split,
}

impl DifferenceKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Stale => "stale",
            Self::LeftOver => "left over",
            Self::Shared => "shared",
            Self::Split => "split",
        }
    }
}

pub struct ComparedTable {
    /// Its index among the compared tables.
    pub index: usize,
    pub table: Arc<Table>,
    pub topic: String,
    /// The columns of the record's key.
    pub key: Vec<usize>,
    parser: RecordParser,
    read_up_to: TopicOffsets,
}

/// An encoder whose records leave out the schemas, which are not compared.
pub fn encoder(config: &Config) -> Encoder {
    let mut settings = config.record.clone();
    for converter in [&mut settings.key_converter, &mut settings.value_converter] {
        if let Converter::Json { schemas, .. } = converter {
            *schemas = false;
        }
    }
    Encoder::new(&config.connector, &settings, &config.pipeline.database)
}

impl ComparedTable {
    /// The error says why the table cannot be compared.
    pub fn new(table: Arc<Table>, config: &Config, encoder: &mut Encoder) -> std::result::Result<Self, String> {
        let key = config.connector.selection.key_columns(&table);
        if key.is_empty() {
            return Err("it has no key. Add a primary key, or name its key in message.key.columns".into());
        }
        if table.key.is_empty() && key.iter().any(|&column| table.columns[column].nullable) {
            return Err("it has no primary key, and the columns in message.key.columns may hold NULL".into());
        }
        if config.snapshot.select_for(&table.name).is_some() {
            return Err("its snapshot has a SELECT of its own, so its topic is not meant to hold the table".into());
        }
        let field_map = encoder.field_map(&table)?;
        if field_map.key.iter().map(|mapped| mapped.column).collect::<BTreeSet<_>>() != key.iter().copied().collect() {
            return Err("a transform keys its records by other columns".into());
        }
        let topic = field_map.topic.clone();
        let keys_are_json = matches!(config.record.key_converter, Converter::Json { .. });
        let parser = RecordParser::new(field_map, &table, config.connector.engine, keys_are_json);
        Ok(Self { index: 0, table, topic, key, parser, read_up_to: TopicOffsets::default() })
    }

    /// The key fields that tell its records from those of other tables in its topic.
    pub fn discriminators(&self) -> &[(String, String)] {
        &self.parser.discriminators
    }

    /// Whether its records show a hash in place of some of the key.
    pub fn hides_key(&self) -> bool {
        self.parser.hides_key()
    }

    /// Has the topic read from its beginning again.
    pub fn rewind(&mut self) {
        self.read_up_to = TopicOffsets::default();
    }

    /// Visits the records that have come since the last call. A truncate has no key.
    pub fn read_topic(
        &mut self,
        scanner: &TopicScanner,
        mut visit: impl FnMut(Option<String>, LastRecord) -> Result<()>,
    ) -> Result<()> {
        scanner.read(&self.topic, &mut self.read_up_to, |record| {
            let ParsedValue { digests, is_truncate, created } = self.parser.value(record.value);
            let created = created.unwrap_or((record.timestamp.saturating_mul(1000), 0));
            let position = RecordPosition { partition: record.partition, offset: record.offset, created };
            let key_digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(record.key) | 1;
            let last = LastRecord { key_digest, position, digests, inherits: false };
            match record.key.and_then(|key| self.parser.key(key)) {
                _ if is_truncate => visit(None, last),
                Some(key) => visit(Some(key), last),
                None => Ok(()),
            }
        })
    }

    /// A range goes by the table's own key where it has one, and a list of keys by the record's.
    pub fn request(&self, part: Part) -> ChunkRequest {
        let by_index = matches!(part, Part::Range(_)) && !self.table.key.is_empty();
        ChunkRequest {
            table: self.table.name.clone(),
            order: self.table.column_names(if by_index { &self.table.key } else { &self.key }),
            part,
            filter: None,
            max_rows: CHUNK_ROWS,
            max_bytes: CHUNK_BYTES,
            find_greatest: false,
            after_watermark: false,
        }
    }

    /// The key states of rows that were read from `table`.
    pub fn states(&self, table: &Table, rows: &Rows, encoder: &mut Encoder) -> Result<Vec<KeyState>> {
        if *table != *self.table {
            return Err(self.altered());
        }
        let mut records = Records::default();
        let mut states = Vec::with_capacity(rows.len());
        for row in rows.iter() {
            records.clear();
            encoder.sample_records(&self.table, [row].into_iter(), &mut records)?;
            states.extend(records.iter().map(|record| KeyState {
                table: self.index,
                key: record.key.and_then(|key| self.parser.key(key)).unwrap_or_default(),
                rows: 1,
                digests: self.parser.value(record.value).digests,
                values: serde_json::to_vec(&Key::of(row, &self.key)).unwrap_or_default(),
                ..KeyState::default()
            }));
        }
        Ok(states)
    }

    pub fn altered(&self) -> Error {
        Error::fatal(format!("{} was altered or dropped while it was compared", self.table.name), "Verify it again")
    }

    pub fn difference(&self, state: &KeyState) -> Option<Difference> {
        let whole_row = |kind| Some(Difference { kind, fields: Vec::new() });
        match (state.rows, state.record.digests.is_empty()) {
            (1, false) if state.is_split() => whole_row(DifferenceKind::Split),
            (1, false) => {
                let digests = state.record.digests.iter().zip(&state.digests).zip(&self.parser.row).enumerate();
                let stale = digests.filter(|(_, ((record, row), field))| !record.agrees_with(**row, field.default));
                let stale: Vec<_> = stale.map(|(index, _)| index).collect();
                (!stale.is_empty()).then_some(Difference { kind: DifferenceKind::Stale, fields: stale })
            }
            (0, true) => None,
            _ if state.has_changed => None,
            (0, false) => whole_row(DifferenceKind::LeftOver),
            (1, true) => whole_row(DifferenceKind::Missing),
            _ => whole_row(DifferenceKind::Shared),
        }
    }

    /// The fields of which the topic shows nothing to compare.
    pub fn blanks(state: &KeyState) -> impl Iterator<Item = usize> {
        let digests = state.record.digests.iter().zip(&state.digests).enumerate();
        digests.filter(|(_, (record, row))| record.is_blank() || row.is_blank()).map(|(field, _)| field)
    }

    pub fn column_name(&self, field: usize) -> &str {
        &self.table.columns[self.parser.row[field].mapped.column].name
    }

    /// The column values by which the key's row can be selected, if they can be recovered.
    pub fn values(&self, state: &KeyState, encoder: &mut Encoder) -> Option<Key> {
        let key = match state.rows {
            0 => self
                .parser
                .invert(&state.key, &self.table, &self.key)
                .filter(|key| self.encodes_to(key, &state.key, encoder)),
            1 => serde_json::from_slice(&state.values).ok()?,
            _ => None,
        };
        key.filter(|key| !key.0.contains(&Scalar::Null))
    }

    /// Whether a row with these values gets this key.
    fn encodes_to(&self, values: &Key, key: &str, encoder: &mut Encoder) -> bool {
        let mut rows = Rows::default();
        for column in 0..self.table.columns.len() {
            match self.key.iter().zip(&values.0).find(|(index, _)| **index == column) {
                Some((_, value)) => value.push_to(&mut rows),
                None => rows.push(Value::Absent),
            }
        }
        rows.finish_row();
        self.states(&self.table, &rows, encoder)
            .is_ok_and(|states| states.first().is_some_and(|state| state.key == key))
    }
}
