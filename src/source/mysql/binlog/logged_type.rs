//! A column's type as a table map gives it, and the codec that reads it as the catalog's type.

use super::values::{Codec, Width};
use super::{decimal, temporal};
use crate::client::mysql::cursor::{Cursor, Decoded, Malformed};
use crate::model::Kind;
use crate::source::mysql::catalog::{BaseType, ColumnStorage};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LoggedType {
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

impl LoggedType {
    /// All of a map's columns. It leaves `input` at the optional metadata.
    pub fn read_all(input: &mut Cursor<'_>) -> Decoded<Vec<Self>> {
        let codes = input.packed_bytes()?;
        let mut metadata = Cursor(input.packed_bytes()?);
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
                let bits = metadata.u8()?;
                let bytes = metadata.u8()?;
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

    pub fn width(self) -> Width {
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
    pub fn codec(self, field: &ColumnStorage, kind: &Kind) -> Option<Codec> {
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

    pub fn has_sign(self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Float | Self::Double | Self::Decimal { .. })
    }
}
