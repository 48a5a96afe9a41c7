//! A column's field: its schema, and how the model's values become that schema's.

mod convert;
mod declared;
mod invert;
mod loss;
mod mapping;
mod mask;
mod placeholder;
mod source_type;
mod temporal;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use foldhash::HashMap;

use super::envelope::Layout;
use super::naming;
use crate::config::record::UnknownTypes;
use crate::format::{Constant, Schema, Type, stage};
use crate::model::{Column, Kind, Row, Rows, Table, Value};
pub use convert::push_binary;
use convert::{Conversion, Reading};
pub use declared::Declared;
pub use loss::mention;
pub use mapping::binary_schema;
pub use mask::Masking;

/// One plan for the like columns of many tables, which keeps a thousand tenants' copies of a table in the cache.
#[derive(Default)]
pub struct Columns(HashMap<(usize, String), Arc<ColumnPlan>>);

impl Columns {
    pub fn share(&mut self, plan: ColumnPlan) -> Arc<ColumnPlan> {
        let place = (plan.index, plan.field.clone());
        let is_alike = |known: &ColumnPlan| {
            known.schema == plan.schema && known.conversion == plan.conversion && known.declared == plan.declared
        };
        match self.0.get(&place) {
            _ if plan.masking.is_some() => plan.into(),
            Some(known) if is_alike(known) => known.clone(),
            _ => self.0.entry(place).insert_entry(plan.into()).get().clone(),
        }
    }

    pub fn forget_unused(&mut self) {
        self.0.retain(|_, plan| Arc::strong_count(plan) > 1);
    }
}

#[derive(Debug)]
pub struct ColumnPlan {
    pub index: usize,
    pub field: String,
    pub schema: Arc<Schema>,
    /// Only in the rows of a flat message, whose values are the model's whatever `schema` says.
    pub declared: Option<Box<Declared>>,
    conversion: Conversion,
    masking: Option<Masking>,
    placeholder: Arc<[u8]>,
    unfit: Arc<AtomicU64>,
}

impl ColumnPlan {
    /// A key's field is never masked, and never left out: keys that lack a column would collide.
    pub fn in_key(table: &Table, index: usize, layout: &Layout) -> Self {
        let (column, settings) = (&table.columns[index], &layout.settings);
        let (conversion, mut schema) = mapping::of(&column.kind, column, layout);
        let reading = Reading {
            table: &table.name.to_string(),
            field: &column.name,
            in_snapshot: false,
            unfit: &AtomicU64::new(0),
        };
        // Debezium's schema for a geometry is optional whatever the column says.
        schema.optional = column.nullable || column.kind == Kind::Geometry;
        schema.default = default(column, &schema, &conversion, reading);
        if settings.comments && column.comment.is_some() {
            schema.doc.clone_from(&column.comment);
        }
        let field = naming::field(&column.name, settings.field_names);
        let placeholder = settings.values.placeholder.clone();
        Self {
            index,
            field,
            schema: schema.into(),
            declared: None,
            conversion,
            masking: None,
            placeholder,
            unfit: layout.unfit.clone(),
        }
    }

    /// `None` for a type that is not published. `is_announced` asks for the source type as pgoutput gives it.
    pub fn in_value(table: &Table, index: usize, is_announced: bool, layout: &Layout) -> Option<Self> {
        let (column, rules) = (&table.columns[index], &layout.settings.columns);
        let mut plan = Self::in_key(table, index, layout);
        let label = format!("{}.{}", table.name, column.name);
        let item = if let Kind::Array(item) = &column.kind { item } else { &column.kind };
        match (item, layout.settings.values.unknown) {
            (Kind::Unknown, UnknownTypes::LeftOut) => {
                loss::mention(
                    &label,
                    "has a type without a mapping, and include.unknown.datatypes=false leaves it out",
                );
                return None;
            }
            (Kind::Unknown, UnknownTypes::Optional) => Arc::make_mut(&mut plan.schema).optional = true,
            _ => {}
        }

        if layout.settings.dialect().is_some() {
            let in_key = layout.connector.selection.key_columns(table).into_iter().position(|other| other == index);
            plan.declared = Some(Declared::of(column, in_key).into());
            plan.conversion = declared::conversion(&column.kind);
            plan.schema = Type::String.optional().into();
        }

        let schema = Arc::make_mut(&mut plan.schema);
        let mask = rules.masks.iter().find(|(columns, _)| columns.matches(&label)).map(|(_, mask)| mask);
        let source = source_type::shown(column, is_announced);
        let type_name = format!("{}.{}", table.name, source.name);
        if let Some(mask) = mask {
            plan.masking = Masking::plan(mask, column, &label, schema);
        } else if rules.propagated_columns.matches(&label) || rules.propagated_types.matches(&type_name) {
            source_type::propagate(column, source, layout.settings.comments, schema);
        }
        Some(plan)
    }

    /// The field's value. Debezium spells some values differently where a snapshot read them.
    #[inline(always)]
    pub fn read<'a>(&'a self, row: &Row<'a>, table: &str, in_snapshot: bool, scratch: &'a mut Rows) -> Value<'a> {
        match self.conversion.plain(row.get(self.index)) {
            Some(converted) if self.masking.is_none() => converted,
            _ => self.read_other(row, Reading { table, field: &self.field, in_snapshot, unfit: &self.unfit }, scratch),
        }
    }

    #[inline(never)]
    fn read_other<'a>(&'a self, row: &Row<'a>, reading: Reading<'_>, scratch: &'a mut Rows) -> Value<'a> {
        let value = row.get(self.index);
        if value == Value::Absent && self.declared.is_some() {
            return value;
        }
        let is_missing = value == Value::Absent || self.conversion.is_zero_date(value);
        // A required field needs some value where the log has none: its default, else a zero.
        let ready = match &self.schema.default {
            _ if !is_missing => self.conversion.plain(value),
            _ if self.schema.optional => Some(Value::Null),
            default => default.as_ref().map(Constant::get),
        };
        match &self.masking {
            Some(Masking::Stars(stars)) => Value::Text(stars),
            // A sink must be able to tell the placeholder, so it is neither hashed nor cut.
            _ if value == Value::Unchanged => stage(scratch, |rows| {
                placeholder::push(&self.placeholder, &self.conversion, &self.schema, reading, rows)
            }),
            Some(Masking::Hash(hashing)) => stage(scratch, |rows| hashing.push(ready.unwrap_or(Value::Text("")), rows)),
            masking => {
                let converted = match ready {
                    Some(ready) => ready,
                    None if is_missing => stage(scratch, |rows| self.conversion.push_zero(&self.schema, reading, rows)),
                    None => stage(scratch, |rows| self.conversion.push(value, reading, rows)),
                };
                if let Some(Masking::Truncate(length)) = masking {
                    mask::truncate(converted, *length)
                } else {
                    converted
                }
            }
        }
    }

    /// What the field shows for an unchanged TOAST value, if it has room for a placeholder.
    pub fn placeholder(&self) -> Option<Constant> {
        let reading = Reading { table: "", field: &self.field, in_snapshot: false, unfit: &self.unfit };
        let mut rows = Rows::default();
        placeholder::offer(&self.placeholder, &self.conversion, &self.schema, reading, &mut rows)?;
        let row = rows.finish_row();
        Some(Constant::new(rows.row(row).get(0)))
    }

    /// Whether both rows are known to show the same in this field.
    #[inline]
    pub fn is_same(&self, one: Row<'_>, other: Row<'_>, table: &str, [first, second]: &mut [Rows; 2]) -> bool {
        let (old, new) = (one.get(self.index), other.get(self.index));
        old.is_known()
            && new.is_known()
            && (is_identical(old, new)
                || is_identical(self.read(&one, table, false, first), self.read(&other, table, false, second)))
    }
}

/// Equality of the bytes that would be written: NaN is itself, and -0.0 is not 0.0.
#[inline]
fn is_identical(one: Value<'_>, other: Value<'_>) -> bool {
    match (one, other) {
        (Value::Float(one), Value::Float(other)) => one.to_bits() == other.to_bits(),
        (Value::Double(one), Value::Double(other)) => one.to_bits() == other.to_bits(),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other.iter()).all(|(one, other)| is_identical(one, other))
        }
        _ => one == other,
    }
}

fn default(column: &Column, schema: &Schema, conversion: &Conversion, reading: Reading<'_>) -> Option<Constant> {
    // Connect cannot compare a struct's default with its schema, so Debezium gives such fields none.
    let scalar = column.default.as_ref().filter(|_| !matches!(schema.kind, Type::Struct(_) | Type::Array(_)))?;
    let given = Constant::with(|rows| scalar.push_to(rows));
    let converted = match conversion.is_zero_date(given.get()) {
        true if column.nullable => return None,
        true => Constant::with(|rows| conversion.push_zero(schema, reading, rows)),
        false => Constant::with(|rows| conversion.push(given.get(), reading, rows)),
    };
    (converted.get() != Value::Null).then_some(converted)
}
