//! A column's field: its schema, and how the model's values become that schema's.

mod convert;
mod declared;
pub mod defaults;
mod invert;
mod loss;
mod mapping;
mod mask;
mod placeholder;
mod source_type;
mod temporal;
mod text;
pub mod unfit;

use std::sync::Arc;

use foldhash::HashMap;

use super::envelope::Layout;
use super::naming;
use crate::config::record::{Mask, UnknownTypes};
use crate::format::{Constant, Schema, Type, in_scratch};
use crate::model::{Column, Error, Kind, Result, Row, Rows, Table, Value};
pub use convert::push_binary;
use convert::{Conversion, Reading};
pub use declared::Declared;
pub use loss::{Losses, mention};
pub use mapping::binary_schema;
pub use mask::Masking;
pub use text::TextForm;

/// One plan for the like columns of many tables, which keeps a thousand tenants' copies of a table in the cache.
#[derive(Default)]
pub struct Columns(HashMap<(usize, String, bool), Arc<ColumnPlan>>);

impl Columns {
    pub fn share(&mut self, plan: ColumnPlan) -> Arc<ColumnPlan> {
        let place = (plan.index, plan.field.clone(), plan.in_key);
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

#[derive(Clone, Debug)]
pub struct ColumnPlan {
    pub index: usize,
    pub field: String,
    pub schema: Arc<Schema>,
    /// Only in the rows of a flat message, whose values are the model's whatever `schema` says.
    pub declared: Option<Box<Declared>>,
    conversion: Conversion,
    masking: Option<Masking>,
    in_key: bool,
    /// Whether a value needs nothing but its conversion.
    is_plain: bool,
    placeholder: Arc<[u8]>,
    losses: Arc<Losses>,
}

impl ColumnPlan {
    fn new(table: &Table, index: usize, layout: &Layout) -> Self {
        let (column, settings) = (&table.columns[index], &layout.settings);
        let (conversion, mut schema) = mapping::of(&column.kind, column, layout);
        // Debezium's schema for a geometry is optional whatever the column says.
        schema.optional = column.nullable || column.kind == Kind::Geometry;
        schema.default = default(column, &schema, &conversion, settings.values.stop_on_unfit);
        if settings.comments && column.comment.is_some() {
            schema.doc.clone_from(&column.comment);
        }
        let mut plan = Self {
            index,
            field: naming::field(&column.name, settings.field_names),
            schema: schema.into(),
            declared: None,
            conversion,
            masking: None,
            in_key: false,
            is_plain: true,
            placeholder: settings.values.placeholder.clone(),
            losses: layout.losses.clone(),
        };
        if settings.columns.text_columns.matches(&label(table, index)) {
            plan.make_text(column, TextForm::of(column, layout.connector.engine), settings.comments);
        }
        plan
    }

    /// A key's field is never left out, and of the masks takes only a hash: otherwise keys would collide.
    pub fn in_key(table: &Table, index: usize, layout: &Layout) -> Result<Self> {
        let (column, label) = (&table.columns[index], label(table, index));
        let mut plan = Self::new(table, index, layout);
        let form = TextForm::of(column, layout.connector.engine);
        if form.respells_text() {
            plan.conversion = Conversion::Text(form);
        }
        if let Some(mask) = layout.settings.columns.mask_of(table.labels(&column.name)) {
            plan.mask(mask, column, true, layout);
        }
        plan.for_key().map_err(|error| error.during(format_args!("column {label}")))
    }

    /// The same field as part of a key.
    pub fn for_key(&self) -> Result<Self> {
        let refusal = || {
            Error::fatal(
                "it is part of the key, and its mask would give different rows the same key",
                "Hash it with column.mask.hash.v2.SHA-256.with.salt.SALT instead, take it out of the mask's \
                 pattern, or name other columns in message.key.columns",
            )
        };
        let masking = self.masking.as_ref().map(|masking| masking.for_key().ok_or_else(refusal)).transpose()?;
        let is_plain = masking.is_none() && !self.conversion.may_round();
        Ok(Self { masking, in_key: true, is_plain, ..self.clone() })
    }

    /// `None` for a type that is not published. `is_announced` asks for the source type as pgoutput gives it.
    pub fn in_value(table: &Table, index: usize, is_announced: bool, layout: &Layout) -> Option<Self> {
        let (column, rules) = (&table.columns[index], &layout.settings.columns);
        let (mut plan, label) = (Self::new(table, index, layout), label(table, index));
        let is_text = matches!(plan.conversion, Conversion::Text(_));
        match (column.kind.item(), layout.settings.values.unknown) {
            // A text has room to say that the log lacks the value.
            _ if is_text => Arc::make_mut(&mut plan.schema).optional = true,
            (Kind::Unknown, UnknownTypes::LeftOut) => return None,
            (Kind::Unknown, UnknownTypes::Optional) => Arc::make_mut(&mut plan.schema).optional = true,
            _ => {}
        }

        let in_key = || layout.connector.selection.key_columns(table).into_iter().position(|other| other == index);
        let is_flat = layout.settings.flat_format().is_some();
        if is_flat && !is_text {
            plan.conversion = declared::conversion(&column.kind);
        }
        let source = source_type::shown(column, is_announced);
        if let Some(mask) = rules.mask_of(table.labels(&column.name)) {
            plan.mask(mask, column, in_key().is_some(), layout);
            if is_flat && plan.is_masked() && column.kind != Kind::Bytes {
                plan.conversion = Conversion::Text(TextForm::of(column, layout.connector.engine));
            }
            Arc::make_mut(&mut plan.schema).parameters.extend(mask::parameter(mask, column));
        } else if rules.propagated_columns.matches(&label)
            || rules.propagated_types.matches(&format!("{}.{}", table.name, source.name))
        {
            source_type::propagate(column, source, layout.settings.comments, Arc::make_mut(&mut plan.schema));
        }
        if is_flat {
            plan.declared = Some(Declared::of(column, in_key()).into());
            plan.schema = Type::String.optional().into();
        }
        Some(plan)
    }

    fn make_text(&mut self, column: &Column, form: TextForm, comments: bool) {
        let doc = column.comment.clone().filter(|_| comments);
        self.schema = Schema { optional: self.schema.optional, doc, ..Type::String.required() }.into();
        self.conversion = Conversion::Text(form);
    }

    /// The schema's default is masked too, since most rows hold it. A key column's hash is as long as in the key.
    fn mask(&mut self, mask: &Mask, column: &Column, is_key_column: bool, layout: &Layout) {
        let Some(masking) = Masking::new(mask, column) else { return };
        let masking = masking.for_key().filter(|_| is_key_column).unwrap_or(masking);
        if let Some(form) = masking.form(column, &self.schema, layout.connector.engine) {
            self.make_text(column, form, layout.settings.comments);
        }
        let default = &mut Arc::make_mut(&mut self.schema).default;
        *default = default.take().map(|default| Constant::with(|rows| masking.push(default.get(), rows)));
        (self.masking, self.is_plain) = (Some(masking), false);
    }

    pub fn is_masked(&self) -> bool {
        self.masking.is_some()
    }

    /// The field's value. Debezium spells some values differently where a snapshot read them.
    #[inline(always)]
    pub fn read<'a>(&'a self, row: &Row<'a>, table: &str, in_snapshot: bool, scratch: &'a mut Rows) -> Value<'a> {
        match self.conversion.plain(row.get(self.index)) {
            Some(converted) if self.is_plain => converted,
            _ => self.read_other(row.get(self.index), self.reading(table, in_snapshot, &self.losses), scratch),
        }
    }

    #[inline(always)]
    fn reading<'a>(&'a self, table: &'a str, in_snapshot: bool, losses: &'a Losses) -> Reading<'a> {
        Reading { table, field: &self.field, column: self.index, in_snapshot, in_key: self.in_key, losses }
    }

    #[inline(never)]
    fn read_other<'a>(&'a self, value: Value<'a>, reading: Reading<'_>, scratch: &'a mut Rows) -> Value<'a> {
        match (&self.masking, value) {
            (_, Value::Absent) if self.declared.is_some() => value,
            (Some(Masking::Stars(stars)), _) => Value::Text(stars),
            // A sink must be able to tell the placeholder, so it is neither hashed nor cut.
            (_, Value::Unchanged) => in_scratch(scratch, |rows| {
                placeholder::push(&self.placeholder, &self.conversion, &self.schema, reading, rows)
            }),
            _ if value == Value::Absent || self.conversion.is_zero_date(value) => self.fill(value, reading, scratch),
            (None, _) => self.convert(value, reading, scratch),
            (Some(Masking::Truncate(limit)), _) if !matches!(self.schema.kind, Type::Array(_)) => {
                mask::truncate(self.convert(value, reading, scratch), *limit)
            }
            (Some(masking), _) => {
                let mut unmasked = Rows::default();
                let converted = self.convert(value, reading, &mut unmasked);
                in_scratch(scratch, |rows| masking.push(converted, rows))
            }
        }
    }

    #[inline]
    fn convert<'a>(&self, value: Value<'a>, reading: Reading<'_>, scratch: &'a mut Rows) -> Value<'a> {
        if let Some(reason) = self.in_key.then(|| self.conversion.rounding(value)).flatten() {
            reading.report(reason);
        }
        self.conversion
            .plain(value)
            .unwrap_or_else(|| in_scratch(scratch, |rows| self.conversion.push(value, reading, rows)))
    }

    /// Where the log has no value, or a date is on no calendar. A required field needs one: its default, else a zero.
    fn fill<'a>(&'a self, value: Value<'_>, reading: Reading<'_>, scratch: &'a mut Rows) -> Value<'a> {
        if value != Value::Absent {
            reading.report("a date with a zero in it");
        }
        match (&self.schema.default, &self.masking) {
            _ if self.schema.optional => Value::Null,
            (Some(default), _) => default.get(),
            (None, None) => in_scratch(scratch, |rows| self.conversion.push_zero(&self.schema, reading, rows)),
            (None, Some(masking)) => {
                let zero = Constant::with(|rows| self.conversion.push_zero(&self.schema, reading, rows));
                in_scratch(scratch, |rows| masking.push(zero.get(), rows))
            }
        }
    }

    /// What the field shows for an unchanged TOAST value, if it has room for a placeholder.
    pub fn placeholder(&self) -> Option<Constant> {
        let (mut rows, losses) = (Rows::default(), Losses::default());
        let reading = self.reading("", false, &losses);
        placeholder::offer(&self.placeholder, &self.conversion, &self.schema, reading, &mut rows)?;
        let row = rows.finish_row();
        Some(Constant::new(rows.row(row).get(0)))
    }

    /// Whether both rows are known to show the same in this field, and to show it truly.
    #[inline]
    pub fn is_same(&self, one: Row<'_>, other: Row<'_>, [first, second]: &mut [Rows; 2]) -> bool {
        let (old, new) = (one.get(self.index), other.get(self.index));
        let mut look_alike = || {
            let losses = Losses::default();
            let reading = self.reading("", false, &losses);
            is_identical(self.read_other(old, reading, first), self.read_other(new, reading, second))
                && losses.take().is_none()
        };
        old.is_known() && new.is_known() && (is_identical(old, new) || look_alike())
    }
}

fn label(table: &Table, index: usize) -> String {
    format!("{}.{}", table.name, table.columns[index].name)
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

/// With `only_if_true`, a default that the schema cannot hold is left out.
fn default(column: &Column, schema: &Schema, conversion: &Conversion, only_if_true: bool) -> Option<Constant> {
    // Connect cannot compare a struct's default with its schema, so Debezium gives such fields none.
    let scalar = column.default.as_ref().filter(|_| !matches!(schema.kind, Type::Struct(_) | Type::Array(_)))?;
    let given = Constant::with(|rows| scalar.push_to(rows));
    let losses = Losses::default();
    let reading = Reading { table: "", field: "", column: 0, in_snapshot: false, in_key: false, losses: &losses };
    let converted = match conversion.is_zero_date(given.get()) {
        true if column.nullable => return None,
        true => Constant::with(|rows| conversion.push_zero(schema, reading, rows)),
        false => Constant::with(|rows| conversion.push(given.get(), reading, rows)),
    };
    (converted.get() != Value::Null && !(only_if_true && losses.take().is_some())).then_some(converted)
}
