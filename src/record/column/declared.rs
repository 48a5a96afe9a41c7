//! A column as its table declares it, for the formats that show the database's own values.

use super::convert::Conversion;
use super::temporal::Temporal;
use crate::model::{Column, Kind, SourceType};

#[derive(Clone, Debug, PartialEq)]
pub struct DeclaredType {
    pub kind: Kind,
    source_type: SourceType,
    /// Its place among the columns of the record's key.
    pub in_key: Option<usize>,
}

impl DeclaredType {
    pub fn of(column: &Column, in_key: Option<usize>) -> Self {
        Self { kind: column.kind.clone(), source_type: column.source_type.clone(), in_key }
    }

    /// As in `varchar(20)` or `decimal(10,2) unsigned`.
    pub fn type_text(&self) -> String {
        const SIZED: [&str; 6] = ["char", "varchar", "bpchar", "binary", "varbinary", "bit"];
        let name = self.source_type.name.to_ascii_lowercase();
        let (base, rest) = name.split_at(name.find(" unsigned").unwrap_or(name.len()));
        let length = self.source_type.length.filter(|&length| SIZED.contains(&base) && length < i32::MAX as u32);
        let size = match &self.kind {
            Kind::Decimal { precision: Some(precision), scale } => Some(format!("{precision},{}", scale.unwrap_or(0))),
            Kind::Time { precision } | Kind::Timestamp { precision } | Kind::ZonedTimestamp { precision } => {
                (*precision > 0).then(|| precision.to_string())
            }
            Kind::Enum { labels } | Kind::Set { labels } if matches!(base, "enum" | "set") => {
                let quoted: Vec<_> = labels.iter().map(|label| format!("'{}'", label.replace('\'', "''"))).collect();
                Some(quoted.join(","))
            }
            _ => length.map(|length| length.to_string()),
        };
        size.map_or_else(|| name.clone(), |size| format!("{base}({size}){rest}"))
    }

    /// The constant of `java.sql.Types`.
    pub fn jdbc_type(&self) -> i32 {
        match self.kind {
            Kind::Bool => 16,
            Kind::Int16 => 5,
            Kind::Int32 => 4,
            Kind::Int64 => -5,
            Kind::UInt64 | Kind::Decimal { .. } | Kind::Money => 3,
            Kind::Float => 7,
            Kind::Double => 8,
            Kind::Bytes => 2004,
            Kind::Point | Kind::Geometry | Kind::Geography => -2,
            Kind::Bits { .. } => -7,
            Kind::Date => 91,
            Kind::Time { .. } | Kind::ZonedTime => 92,
            Kind::Timestamp { .. } | Kind::ZonedTimestamp { .. } => 93,
            Kind::Array(_) | Kind::FloatVector | Kind::DoubleVector => 2003,
            _ => 12,
        }
    }
}

/// The model's values pass as they are, but for the two kinds that become text.
pub(super) fn conversion(kind: &Kind) -> Conversion {
    match kind {
        Kind::Interval => Conversion::Temporal(Temporal::IsoInterval),
        Kind::Map => Conversion::MapAsJson,
        Kind::Array(item) if matches!(**item, Kind::Interval | Kind::Map) => Conversion::Array(conversion(item).into()),
        _ => Conversion::Whole,
    }
}
