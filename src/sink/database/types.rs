//! The type that a column gets in the target, and whether a type that is there already would lose some of its values.

use crate::model::{Column, Kind, Table};
use crate::sink::shared::statement::{SqlDialect, mysql_decimal};

/// InnoDB's limit on a key, and the most that a column other than a string takes of it.
const KEY_BYTES: u32 = 3072;
const FIXED_BYTES: u32 = 32;

/// Each type is as wide as it can be, so that a column which is widened at the source still fits.
pub fn in_postgres(column: &Column, dialect: SqlDialect) -> String {
    let name = column.source_type.name.to_lowercase();
    match &column.kind {
        Kind::Int16 | Kind::Year => "smallint",
        Kind::Int32 => "integer",
        Kind::Int64 => "bigint",
        Kind::UInt64 | Kind::Decimal { .. } | Kind::Money => "numeric",
        _ if is_single(column) => "real",
        Kind::Double => "double precision",
        // The source names the built-in or extension type at the bottom, and `text` where there is none.
        _ if dialect.from_postgres => {
            let item = name.strip_prefix('_');
            return dialect.quoting().identifier(item.unwrap_or(&name)) + item.map_or("", |_| "[]");
        }
        Kind::Bool if name.starts_with("bit") => "boolean",
        Kind::Bool => "smallint",
        Kind::Bits { .. } => "bit varying",
        Kind::Bytes | Kind::Point | Kind::Geometry => "bytea",
        Kind::Date => "date",
        // MySQL's times run from -838 to 838 hours.
        Kind::Time { .. } => "interval",
        Kind::Timestamp { .. } => "timestamp",
        Kind::ZonedTimestamp { .. } => "timestamptz",
        Kind::Uuid => "uuid",
        Kind::Json => "jsonb",
        Kind::FloatVector => "real[]",
        _ => "text",
    }
    .into()
}

/// A key's strings get `collation`, which must tell all of them apart.
pub fn in_mysql(table: &Table, index: usize, dialect: SqlDialect, collation: &str) -> String {
    let column = &table.columns[index];
    if let Some(fixed) = fixed_in_mysql(column, dialect) {
        return fixed;
    }
    let strings =
        table.key.iter().filter(|&&key| fixed_in_mysql(&table.columns[key], dialect).is_none()).count() as u32;
    let room = KEY_BYTES.saturating_sub(FIXED_BYTES * (table.key.len() as u32 - strings)) / strings.max(1);
    let declared = match column.kind {
        Kind::Text | Kind::Bytes => column.source_type.length.filter(|&length| length > 0).unwrap_or(u32::MAX),
        Kind::Uuid => 36,
        _ => 255,
    };
    match (table.key.contains(&index), &column.kind) {
        (true, Kind::Bytes) => format!("VARBINARY({})", declared.min(room)),
        (true, _) => format!("VARCHAR({}) CHARACTER SET utf8mb4 COLLATE {collation}", declared.min(room / 4)),
        (false, Kind::Bytes) => "LONGBLOB".into(),
        (false, Kind::Uuid) => "CHAR(36)".into(),
        (false, _) => "LONGTEXT CHARACTER SET utf8mb4".into(),
    }
}

/// `None` for strings, and for what only a string holds exactly.
fn fixed_in_mysql(column: &Column, dialect: SqlDialect) -> Option<String> {
    let source = &column.source_type;
    Some(match column.kind {
        Kind::Bool if !dialect.from_postgres && source.name.starts_with("BIT") => "BIT(1)".into(),
        Kind::Bool if dialect.from_postgres => "BOOLEAN".into(),
        Kind::Bool | Kind::Int16 => "SMALLINT".into(),
        Kind::Int32 => "INT".into(),
        Kind::Int64 => "BIGINT".into(),
        Kind::UInt64 => "BIGINT UNSIGNED".into(),
        Kind::Year => "YEAR".into(),
        _ if is_single(column) => "FLOAT".into(),
        Kind::Double => "DOUBLE".into(),
        Kind::Decimal { .. } | Kind::Money => {
            let (precision, scale) = mysql_decimal(column)?;
            format!("DECIMAL({precision},{scale})")
        }
        Kind::Bits { length } => format!("BIT({})", length.unwrap_or(64)),
        Kind::Date => "DATE".into(),
        Kind::Time { precision } => format!("TIME({precision})"),
        Kind::ZonedTime => "TIME(6)".into(),
        Kind::ZonedTimestamp { precision } if !dialect.from_postgres => format!("TIMESTAMP({precision})"),
        Kind::Timestamp { precision } | Kind::ZonedTimestamp { precision } => format!("DATETIME({precision})"),
        // It would round PostgreSQL's numbers to doubles.
        Kind::Json if !dialect.from_postgres => "JSON".into(),
        Kind::Point | Kind::Geometry => "GEOMETRY".into(),
        Kind::FloatVector => format!("VECTOR({})", source.length.unwrap_or(2048)),
        _ => return None,
    })
}

fn is_single(column: &Column) -> bool {
    let source = &column.source_type;
    column.kind == Kind::Float || (column.kind == Kind::Double && source.scale.is_some() && source.name == "FLOAT")
}

/// The types into which a server rounds without a word. Any other keeps a value or rejects it.
#[derive(Clone, Copy, PartialEq)]
enum Family {
    Exact,
    Single,
    Double,
    Date,
    Time,
    Timestamp,
}

/// Whether a column of the type `name`, with so many fraction `digits` or any number, would alter the source's values.
pub fn rounds(name: &str, digits: Option<i32>, column: &Column) -> bool {
    let (family, digits) = match name {
        "int2" | "int4" | "int8" | "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "year" => {
            (Family::Exact, Some(0))
        }
        "numeric" | "decimal" => (Family::Exact, digits),
        "money" => (Family::Exact, Some(2)),
        "float4" | "float" => (Family::Single, digits),
        "float8" | "double" => (Family::Double, digits),
        "date" => (Family::Date, None),
        "time" | "timetz" | "interval" => (Family::Time, digits),
        "timestamp" | "timestamptz" | "datetime" => (Family::Timestamp, digits),
        _ => return false,
    };
    let source = &column.source_type;
    let (fitting, needed): (&[Family], _) = match column.kind {
        Kind::Bool | Kind::Int16 | Kind::Int32 | Kind::Int64 | Kind::UInt64 | Kind::Year => (&[Family::Exact], Some(0)),
        Kind::Decimal { scale, .. } => (&[Family::Exact], scale),
        Kind::Money => (&[Family::Exact], source.scale),
        Kind::Float => (&[Family::Single, Family::Double], None),
        Kind::Double if is_single(column) => (&[Family::Single, Family::Double], source.scale),
        Kind::Double => (&[Family::Double], source.scale),
        Kind::Date => (&[Family::Date, Family::Timestamp], Some(0)),
        Kind::Time { precision } => (&[Family::Time], Some(precision.into())),
        Kind::ZonedTime => (&[Family::Time], source.scale),
        Kind::Timestamp { precision } | Kind::ZonedTimestamp { precision } => {
            (&[Family::Timestamp], Some(precision.into()))
        }
        _ if source.name.eq_ignore_ascii_case(name) => (&[Family::Time], source.scale),
        _ => (&[], None),
    };
    !fitting.contains(&family) || digits.is_some_and(|digits| needed.is_none_or(|needed| needed > digits))
}
