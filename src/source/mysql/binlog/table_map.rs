//! A table map, checked against the catalog and turned into the way to read each column.
//!
//! The map says how values are stored but not what they mean, and the catalog the reverse. Where the two disagree,
//! the catalog has lost track of the table and no row of it may be published.

use std::sync::Arc;

use super::doubts::Probe;
use super::values::{Codec, Width};
use super::{decimal, hires, temporal};
use crate::client::mysql::cursor::{Cursor, Decoded, Malformed, utf8};
use crate::model::{Column, Error, Kind, Result};
use crate::source::mysql::catalog::{BaseType, Catalog, Field, Shape};

/// Two kinds of a table map's optional metadata.
const SIGNS: u8 = 1;
const NAMES: u8 = 4;

pub struct MapHead<'a> {
    pub id: u64,
    pub database: &'a [u8],
    pub table: &'a [u8],
    /// Both names, as they lie in the event.
    pub names: &'a [u8],
}

impl<'a> MapHead<'a> {
    #[inline]
    pub fn read(input: &mut Cursor<'a>) -> Decoded<Self> {
        let (id, _flags, mut start) = (input.uint(6)?, input.u16()?, *input);
        let (database, _, table, _) = (input.prefixed(1)?, input.u8()?, input.prefixed(1)?, input.u8()?);
        Ok(Self { id, database, table, names: start.take(database.len() + table.len() + 4)? })
    }
}

/// A column's type as the binlog has it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stored {
    Integer {
        bytes: u8,
    },
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Bit {
        bytes: u8,
    },
    Year,
    Date,
    Time {
        precision: u8,
    },
    DateTime {
        precision: u8,
    },
    Timestamp {
        precision: u8,
    },
    /// The three forms from before MySQL 5.6.
    OldTime,
    OldDateTime,
    OldTimestamp,
    Char {
        prefix: u8,
    },
    VarChar {
        prefix: u8,
        compressed: bool,
    },
    Blob {
        prefix: u8,
        compressed: bool,
    },
    Enum {
        bytes: u8,
    },
    Set {
        bytes: u8,
    },
    Json {
        prefix: u8,
    },
    Geometry {
        prefix: u8,
    },
    Vector {
        prefix: u8,
    },
}

impl Stored {
    /// All of a map's columns. It leaves `input` at the optional metadata.
    pub fn read_all(input: &mut Cursor<'_>) -> Decoded<Vec<Self>> {
        let (codes, mut metadata) = (input.packed_bytes()?, Cursor(input.packed_bytes()?));
        let _nullable = input.take(codes.len().div_ceil(8))?;
        codes.iter().map(|&code| Self::read(code, &mut metadata)).collect()
    }

    fn read(code: u8, metadata: &mut Cursor<'_>) -> Decoded<Self> {
        const ODD: Malformed = Malformed("a column type's metadata");
        let within = |value: u8, low, high| (low..=high).contains(&value).then_some(value).ok_or(ODD);
        let prefix_for = |length: u16| if length > 255 { 2 } else { 1 };
        Ok(match code {
            1 => Self::Integer { bytes: 1 },
            2 => Self::Integer { bytes: 2 },
            9 => Self::Integer { bytes: 3 },
            3 => Self::Integer { bytes: 4 },
            8 => Self::Integer { bytes: 8 },
            4 => metadata.u8().map(|_size| Self::Float)?,
            5 => metadata.u8().map(|_size| Self::Double)?,
            246 => {
                let precision = within(metadata.u8()?, 1, decimal::MAX_PRECISION)?;
                Self::Decimal { precision, scale: within(metadata.u8()?, 0, precision)? }
            }
            16 => {
                let (bits, bytes) = (metadata.u8()?, metadata.u8()?);
                Self::Bit { bytes: within(bytes.saturating_add((bits > 0).into()), 1, 8)? }
            }
            13 => Self::Year,
            10 | 14 => Self::Date,
            11 => Self::OldTime,
            12 => Self::OldDateTime,
            7 => Self::OldTimestamp,
            17 => Self::Timestamp { precision: within(metadata.u8()?, 0, 6)? },
            18 => Self::DateTime { precision: within(metadata.u8()?, 0, 6)? },
            19 => Self::Time { precision: within(metadata.u8()?, 0, 6)? },
            15 | 141 => Self::VarChar { prefix: prefix_for(metadata.u16()?), compressed: code == 141 },
            252 | 140 => Self::Blob { prefix: within(metadata.u8()?, 1, 4)?, compressed: code == 140 },
            245 => Self::Json { prefix: within(metadata.u8()?, 1, 4)? },
            255 => Self::Geometry { prefix: within(metadata.u8()?, 1, 4)? },
            242 => Self::Vector { prefix: within(metadata.u8()?, 1, 4)? },
            254 => match (metadata.u8()?, metadata.u8()?) {
                (247, bytes) => Self::Enum { bytes: within(bytes, 1, 2)? },
                (248, bytes) => Self::Set { bytes: within(bytes, 1, 8)? },
                // The length's two high bits are folded into the type.
                (folded, low) => Self::Char { prefix: prefix_for(u16::from(!folded & 0x30) << 4 | u16::from(low)) },
            },
            // The hidden column of a multi-valued index: its items' type with that type's metadata, and JSON values.
            20 => {
                let item = metadata.u8()?;
                metadata.take(
                    [(15, 3), (246, 2), (17, 1), (18, 1), (19, 1)].iter().find(|of| of.0 == item).map_or(0, |of| of.1),
                )?;
                Self::Json { prefix: 4 }
            }
            _ => return Err(Malformed("a column of an unknown type")),
        })
    }

    fn width(self) -> Width {
        match self {
            Self::Integer { bytes } | Self::Bit { bytes } | Self::Enum { bytes } | Self::Set { bytes } => {
                Width::Fixed(bytes)
            }
            Self::Year => Width::Fixed(1),
            Self::Date | Self::OldTime => Width::Fixed(3),
            Self::Float | Self::OldTimestamp => Width::Fixed(4),
            Self::Double | Self::OldDateTime => Width::Fixed(8),
            Self::Decimal { precision, scale } => Width::Fixed(decimal::size(precision, scale)),
            Self::Time { precision } => Width::Fixed(3 + temporal::fraction_size(precision)),
            Self::Timestamp { precision } => Width::Fixed(4 + temporal::fraction_size(precision)),
            Self::DateTime { precision } => Width::Fixed(5 + temporal::fraction_size(precision)),
            Self::VarChar { prefix, compressed: true } | Self::Blob { prefix, compressed: true } => {
                Width::Compressed(prefix)
            }
            Self::Char { prefix }
            | Self::VarChar { prefix, .. }
            | Self::Blob { prefix, .. }
            | Self::Json { prefix }
            | Self::Geometry { prefix }
            | Self::Vector { prefix } => Width::Prefixed(prefix),
        }
    }

    /// How to read the column; `None` if the catalog's cannot be stored like this.
    fn codec(self, field: &Field, kind: &Kind) -> Option<Codec> {
        let digits = match kind {
            Kind::Time { precision } | Kind::Timestamp { precision } | Kind::ZonedTimestamp { precision } => *precision,
            _ => 0,
        };
        Some(match (self, field.base) {
            (Self::Integer { bytes: 8 }, BaseType::BigInt) if field.unsigned => Codec::UInt64,
            (Self::Integer { bytes: 1 }, BaseType::TinyInt)
            | (Self::Integer { bytes: 2 }, BaseType::SmallInt)
            | (Self::Integer { bytes: 3 }, BaseType::MediumInt)
            | (Self::Integer { bytes: 4 }, BaseType::Int)
            | (Self::Integer { bytes: 8 }, BaseType::BigInt) => {
                if field.unsigned {
                    Codec::Unsigned
                } else {
                    Codec::Signed
                }
            }
            (Self::Float, BaseType::Float) => Codec::Float,
            (Self::Double, BaseType::Double) => Codec::Double,
            (Self::Decimal { precision, scale }, BaseType::Decimal)
                if *kind == (Kind::Decimal { precision: Some(precision.into()), scale: Some(scale.into()) }) =>
            {
                Codec::Decimal { precision, scale }
            }
            (Self::Bit { .. }, BaseType::Bit) => {
                if *kind == Kind::Bool {
                    Codec::Flag
                } else {
                    Codec::Bits
                }
            }
            (Self::Year, BaseType::Year) => Codec::Year,
            (Self::Date, BaseType::Date) => Codec::Date,
            (Self::Time { precision }, BaseType::Time) if precision == digits => Codec::Time,
            (Self::DateTime { precision }, BaseType::DateTime) if precision == digits => Codec::DateTime { precision },
            (Self::Timestamp { precision }, BaseType::Timestamp) if precision == digits => {
                Codec::Timestamp { precision }
            }
            (Self::OldTime, BaseType::Time) if digits == 0 => Codec::OldTime,
            (Self::OldDateTime, BaseType::DateTime) if digits == 0 => Codec::OldDateTime,
            (Self::OldTimestamp, BaseType::Timestamp) if digits == 0 => Codec::OldTimestamp,
            (Self::OldTime, BaseType::Time) => Codec::HiresTime { precision: digits },
            (Self::OldDateTime, BaseType::DateTime) => Codec::HiresDateTime { precision: digits },
            (Self::OldTimestamp, BaseType::Timestamp) => Codec::HiresTimestamp { precision: digits },
            // The server turns a long VARCHAR into TEXT by itself, and MariaDB's JSON is TEXT.
            (Self::Char { .. }, BaseType::Char)
            | (Self::VarChar { .. } | Self::Blob { .. }, BaseType::VarChar | BaseType::Text)
            | (Self::Blob { .. }, BaseType::Json) => Codec::Text(field.charset),
            (Self::Char { .. }, BaseType::Binary) => Codec::Padded(field.length.min(255) as u8),
            (Self::VarChar { .. } | Self::Blob { .. }, BaseType::VarBinary | BaseType::Blob)
            | (Self::Geometry { .. }, BaseType::Geometry) => Codec::Bytes,
            (Self::Enum { .. }, BaseType::Enum) => Codec::Enum,
            (Self::Set { .. }, BaseType::Set) => Codec::Set,
            (Self::Json { .. }, BaseType::Json) => Codec::Json,
            (Self::Vector { .. } | Self::VarChar { .. }, BaseType::Vector) => Codec::Vector,
            (Self::Char { .. }, BaseType::Uuid) => Codec::Uuid,
            (Self::Char { .. }, BaseType::Inet4) => Codec::Inet4,
            (Self::Char { .. }, BaseType::Inet6) => Codec::Inet6,
            _ => return None,
        })
    }

    fn has_sign(self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Float | Self::Double | Self::Decimal { .. })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub width: Width,
    pub codec: Codec,
}

pub struct Layout {
    pub name: Arc<str>,
    pub shape: Arc<Shape>,
    /// One for each of the table's columns.
    pub slots: Vec<Slot>,
    /// The columns after those, which the server keeps for its indexes or as a row id, and whether each is JSON.
    pub hidden: Vec<(Width, bool)>,
    /// Set if the table has labels that are not known.
    pub probe: Option<Box<Probe>>,
}

impl Layout {
    pub fn new(map: &[u8], catalog: &mut Catalog, has_row_ids: bool) -> Result<Option<Self>> {
        let mut input = Cursor(map);
        let head = MapHead::read(&mut input)?;
        let name = catalog.name(utf8(head.database)?, utf8(head.table)?);
        if !catalog.captures(&name) {
            return Ok(None);
        }
        let shape = catalog.table(&name)?;
        let stored = Stored::read_all(&mut input)?;

        let columns = &shape.table.columns;
        let row_id = stored.last() == Some(&Stored::Integer { bytes: 8 }) && (has_row_ids || names_row_id(input)?);
        if !(columns.len()..=columns.len() + shape.hidden + usize::from(row_id)).contains(&stored.len()) {
            let cause = format!("its rows have {} columns where {} were expected", stored.len(), columns.len());
            return Err(out_of_step(&shape, cause));
        }
        let slot = |((stored, field), column): ((&Stored, &Field), &Column)| {
            let codec = stored.codec(field, &column.kind).ok_or_else(|| {
                let expected = &column.source_type.name;
                out_of_step(&shape, format!("its column {} is logged as {stored:?}, not as {expected}", column.name))
            })?;
            let width = match codec {
                Codec::HiresTime { precision } => Width::Fixed(hires::time_size(precision)),
                Codec::HiresDateTime { precision } => Width::Fixed(hires::datetime_size(precision)),
                Codec::HiresTimestamp { precision } => Width::Fixed(hires::timestamp_size(precision)),
                _ => stored.width(),
            };
            Ok(Slot { width, codec })
        };
        let slots = stored.iter().zip(&shape.fields).zip(columns).map(slot).collect::<Result<Vec<_>>>()?;
        check_optional_metadata(input, &stored, &shape)?;
        let hidden = stored[slots.len()..].iter().map(|stored| (stored.width(), matches!(stored, Stored::Json { .. })));
        let layout = Self { name: name.to_string().into(), hidden: hidden.collect(), slots, shape, probe: None };
        Ok(Some(Self { probe: Probe::new(&layout, map), ..layout }))
    }
}

/// Whether the last column is logged under the name that Alibaba's RDS has for the key it gives a table without one.
fn names_row_id(mut metadata: Cursor<'_>) -> Decoded<bool> {
    while let Ok(what) = metadata.u8() {
        if metadata.packed_bytes()?.ends_with(b"__#alibaba_rds_row_id#__") && what == NAMES {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Compares what `binlog_row_metadata` adds: signs from MySQL 8 on, and names where it is `FULL`.
fn check_optional_metadata(mut input: Cursor<'_>, stored: &[Stored], shape: &Shape) -> Result<()> {
    let columns = &shape.table.columns;
    while let Ok(what) = input.u8() {
        let mut content = Cursor(input.packed_bytes()?);
        if what == SIGNS {
            // Servers differ on whether YEAR has a bit here, so the comparison ends at the first.
            let described =
                stored.iter().zip(&shape.fields).zip(columns).take_while(|((stored, _), _)| **stored != Stored::Year);
            for (index, ((stored, field), column)) in described.filter(|((stored, _), _)| stored.has_sign()).enumerate()
            {
                let unsigned = content.0.get(index / 8).is_some_and(|byte| byte << (index % 8) & 0x80 != 0);
                if matches!(stored, Stored::Integer { .. }) && unsigned != field.unsigned {
                    return Err(out_of_step(shape, format!("its column {} is logged with another sign", column.name)));
                }
            }
        } else if what == NAMES {
            for column in columns {
                let name = utf8(content.packed_bytes()?)?;
                if name.to_lowercase() != column.name.to_lowercase() {
                    return Err(out_of_step(
                        shape,
                        format!("the column {name} is logged where {} was expected", column.name),
                    ));
                }
            }
        }
    }
    Ok(())
}

fn out_of_step(shape: &Shape, cause: String) -> Error {
    Error::fatal(
        format!("the table {} is not as the DDL in the binlog left it: {cause}", shape.table.name),
        "It may have been altered under sql_log_bin=0. If it has not been altered since this point, start once with \
         snapshot.mode=recovery; else remove the connector's state to snapshot again",
    )
}
