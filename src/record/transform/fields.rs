//! Kafka's transforms of a struct's fields: ExtractField, ReplaceField, InsertField, MaskField and ValueToKey.

use crate::config::record::{FieldChange, Inserted, ReplaceNull, Side};
use crate::format::json::type_name;
use crate::format::{Constant, Schema, Type, decimal, names};
use crate::model::{Error, Result, Value};
use crate::record::template::{Data, Derivation, Node, Probe, RecordTemplate};

const PREDICATE: &str = "Give the transform a predicate that leaves such records out";

pub fn require_struct(data: &Data) -> Result<()> {
    match data.schema.kind {
        Type::Struct(_) => Ok(()),
        _ => Err(Error::fatal(format!("it needs a struct and was given a {}", type_name(&data.schema)), PREDICATE)),
    }
}

pub fn value_to_key(names: &[String], defaults: ReplaceNull, template: &mut RecordTemplate) -> Result<()> {
    let Some(value) = template.value.as_ref().filter(|value| !value.is_null()) else {
        let remedy = "Negate a RecordIsTombstone predicate on it, or drop tombstones before it";
        return Err(Error::fatal("a tombstone has no value to make a key from", remedy));
    };
    let fields = names.iter().map(|name| {
        let field =
            value.required_field(name)?.for_key().map_err(|error| error.during(format_args!("field `{name}`")))?;
        Ok((name.clone(), field.or_default(defaults)))
    });
    template.key = Some(Data::distinct(fields.collect::<Result<_>>()?)?);
    Ok(())
}

pub fn apply(
    side: Side,
    change: &FieldChange,
    defaults: ReplaceNull,
    template: &mut RecordTemplate,
    probe: &mut Probe<'_>,
) -> Result<()> {
    template.deleted = None;
    let Some(data) = (if side == Side::Key { &template.key } else { &template.value }) else { return Ok(()) };
    let fields = || -> Result<_> {
        require_struct(data)?;
        Ok(data.fields().into_iter().map(|(name, field)| (name, field.or_default(defaults))))
    };
    let changed = match change {
        FieldChange::Extract(path) => {
            let field = path.iter().try_fold(data.clone(), |data, name| data.required_field(name))?;
            if data.is_null() { field } else { field.or_default(defaults) }
        }
        _ if probe.is_null(data) => return Ok(()),
        FieldChange::Replace { include, exclude, renames } => {
            let is_kept = |name: &String| !exclude.contains(name) && (include.is_empty() || include.contains(name));
            let renamed =
                |name: String| renames.iter().find(|(old, _)| *old == name).map_or(name, |(_, new)| new.clone());
            let kept = fields()?.filter(|(name, _)| is_kept(name));
            data.with_fields(kept.map(|(name, field)| (renamed(name), field)).collect())?
        }
        FieldChange::Insert(additions) => {
            let added = additions.iter().map(|(name, optional, inserted)| {
                (name.clone(), insertion(inserted, template).with_schema(|schema| schema.optional = *optional))
            });
            data.with_fields(fields()?.chain(added).collect())?
        }
        FieldChange::Mask { fields: masked, replacement } => {
            let nodes = fields()?.map(|(name, field)| match masked.contains(&name) {
                true => {
                    mask(field, replacement.as_deref()).map_err(|error| error.during(format_args!("field `{name}`")))
                }
                false => Ok(field.node),
            });
            Data::new(data.schema.clone(), Node::Struct(nodes.collect::<Result<_>>()?))
        }
    };
    *(if side == Side::Key { &mut template.key } else { &mut template.value }) = Some(changed);
    Ok(())
}

fn insertion(inserted: &Inserted, template: &RecordTemplate) -> Data {
    match inserted {
        Inserted::Topic => Data::text(&template.topic),
        Inserted::Partition => Data::new(Type::Int32.required(), template.partition.clone()),
        Inserted::Timestamp => Data::new(Type::Int64.named(names::TIMESTAMP), template.timestamp.clone()),
        Inserted::Text(text) => Data::text(text),
    }
}

/// A null stays null.
fn mask(field: Data, replacement: Option<&str>) -> Result<Node> {
    if field.is_null() {
        return Ok(Node::Null);
    }
    let constant = masked_value(&field.schema, replacement).ok_or_else(|| {
        let with = replacement.map(|text| format!(" with `{text}`")).unwrap_or_default();
        let cause = format!("a {} cannot be masked{with}", type_name(&field.schema));
        Error::fatal(cause, "Change the replacement, or remove the field with ReplaceField")
    })?;
    Ok(match field.node {
        Node::Leaf(leaf) => Node::Leaf(leaf.derive(Derivation::UnlessNull(constant))),
        _ => Node::Constant(constant),
    })
}

fn masked_value(schema: &Schema, replacement: Option<&str>) -> Option<Constant> {
    let number = replacement.unwrap_or("0");
    Some(Constant::new(match (&schema.kind, replacement) {
        (Type::String, _) => Value::Text(replacement.unwrap_or_default()),
        (Type::Int16, _) => Value::Int(number.parse::<i16>().ok()?.into()),
        (Type::Int32, _) => Value::Int(number.parse::<i32>().ok()?.into()),
        (Type::Int64, _) => Value::Int(number.parse().ok()?),
        (Type::Float, _) => Value::Float(number.parse().ok()?),
        (Type::Double, _) => Value::Double(number.parse().ok()?),
        (&Type::Decimal { scale }, _) if number.parse::<f64>().is_ok() && !number.contains(char::is_alphabetic) => {
            let digits = scale.try_into().unwrap_or(0);
            return Some(Constant::with(|rows| {
                rows.push_decimal_with(|out| decimal::push_rescaled(number, digits, out))
            }));
        }
        (Type::Boolean, None) => Value::Bool(false),
        (Type::Bytes, None) => Value::Bytes(&[]),
        (Type::Array(_) | Type::Map(..), None) => return Some(Constant::with(|rows| rows.push_array_with(|_| {}))),
        _ => return None,
    }))
}
