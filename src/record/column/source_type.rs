//! The database's own type, as a schema's parameters show it.

use crate::format::Schema;
use crate::model::{Column, Kind, SourceType};

/// The length that PostgreSQL's JDBC driver computes for a `numeric` that declares none.
const WIDEST_NUMERIC: u32 = 131_089;

/// Debezium has a type from the catalog, or from pgoutput once that has announced the table, and the two differ.
/// The model keeps one type for both, since a sink of rows would take the difference for DDL.
#[derive(Clone, Copy, PartialEq)]
pub enum TypeOrigin {
    Catalog,
    Pgoutput,
}

pub fn shown(column: &Column, origin: TypeOrigin) -> SourceType {
    let is_pgoutput = origin == TypeOrigin::Pgoutput;
    let mut source = column.source_type.clone();
    match (column.kind.item(), source.name.as_str()) {
        (Kind::Money, _) => source.scale = Some(0),
        (Kind::Decimal { scale: None, .. }, "NUMERIC") if !is_pgoutput => source.scale = None,
        (Kind::Decimal { scale: None, .. }, _) => source.length = Some(WIDEST_NUMERIC),
        (_, "SMALLSERIAL") if is_pgoutput => source.name = "INT2".into(),
        (_, "SERIAL") if is_pgoutput => source.name = "INT4".into(),
        (_, "BIGSERIAL") if is_pgoutput => source.name = "INT8".into(),
        _ => {}
    }
    source
}

pub fn propagate(column: &Column, source: SourceType, comments: bool, schema: &mut Schema) {
    let parameters = [
        ("__debezium.source.column.type", Some(source.name)),
        ("__debezium.source.column.length", source.length.map(|length| length.to_string())),
        ("__debezium.source.column.scale", source.scale.map(|scale| scale.to_string())),
        ("__debezium.source.column.comment", column.comment.clone().filter(|comment| comments && !comment.is_empty())),
        ("__debezium.source.column.name", Some(column.name.clone())),
    ];
    schema.parameters.extend(parameters.into_iter().filter_map(|(name, value)| Some((name, value?))));
}
