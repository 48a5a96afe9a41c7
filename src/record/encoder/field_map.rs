//! Where a table's columns are in its records, for `verify` to read the records back.
//!
//! It is derived from the transformed templates, so it holds for any chain of transforms that keeps a record for each
//! change.

use std::sync::Arc;

use super::envelope::ConnectorPlan;
use super::table_plan::TablePlan;
use crate::config::record::{Converter, Step, Transform};
use crate::format::json::Json;
use crate::format::{Constant, Schema};
use crate::model::{Kind, Scalar, TableName};
use crate::record::column::ColumnPlan;
use crate::record::naming;
use crate::record::op::Op;
use crate::record::template::{Data, Derivation, Leaf, Node, RecordTemplate};
use crate::record::transform::Chain;

pub struct FieldMap {
    pub topic: String,
    /// The key's fields. One without a name is the whole key.
    pub key: Vec<MappedField>,
    /// The names and JSON of the key's fields that are the same for all rows, by which merged tables are told apart.
    pub discriminators: Vec<(String, String)>,
    /// The row's fields, without those that a transform has added.
    pub row: Vec<MappedField>,
    /// Whether the row is the value's `after`, rather than the value itself.
    pub is_enveloped: bool,
}

/// A field that shows a column.
pub struct MappedField {
    pub name: Option<String>,
    pub column: usize,
    /// The JSON that stands for an unchanged TOAST value, and that which stands for a null.
    pub placeholder: Option<String>,
    pub default: Option<String>,
    plan: Arc<ColumnPlan>,
}

impl MappedField {
    fn of(name: Option<String>, data: &Data, json: Json) -> Option<Self> {
        let Node::Leaf(leaf) = &data.node else { return None };
        let plan = column_of(leaf)?;
        let spell = |constant: &Constant| spell(&plan.schema, constant, json);
        let placeholder = plan.placeholder().as_ref().map(spell);
        let default = plan.schema.replacement(json.replace_null).map(spell);
        Some(Self { name, column: plan.index, placeholder, default, plan: plan.clone() })
    }

    fn all_in(data: &Data, json: Json) -> Vec<Self> {
        data.fields().into_iter().filter_map(|(name, field)| Self::of(Some(name), &field, json)).collect()
    }

    pub fn is_masked(&self) -> bool {
        self.plan.is_masked()
    }

    pub fn schema(&self) -> &Schema {
        &self.plan.schema
    }

    /// The column's value that the field shows as `text`, which `is_string` says was a JSON string.
    pub fn invert(&self, kind: &Kind, text: &str, is_string: bool) -> Option<Scalar> {
        self.plan.invert(kind, text, is_string)
    }
}

fn spell(schema: &Schema, constant: &Constant, json: Json) -> String {
    let mut bytes = Vec::new();
    json.write(schema, constant.get(), &mut bytes);
    String::from_utf8_lossy(&bytes).into_owned()
}

fn column_of(leaf: &Leaf) -> Option<&Arc<ColumnPlan>> {
    match leaf {
        Leaf::Column(_, plan) => Some(plan),
        Leaf::Derived(derived) if matches!(derived.1, Derivation::IfNull(_)) => column_of(&derived.0),
        _ => None,
    }
}

impl FieldMap {
    pub(super) fn of(plan: &TablePlan, connector: &ConnectorPlan) -> Result<Self, String> {
        let settings = &connector.settings;
        let Converter::Json { replace_null, numeric_decimals, .. } = settings.value_converter else {
            return Err("its values are not JSON".into());
        };
        let json = Json { replace_null, numeric_decimals };
        let transformed = |op| {
            let template = plan.template(op, connector).map_err(|error| error.cause)?;
            let preview = Chain::preview(settings, &settings.transforms, template);
            let template = preview.outcome.map_err(|error| error.cause)?;
            if preview.depends_on_row {
                Err("a transform depends on its rows' values".to_owned())
            } else {
                Ok(template)
            }
        };
        let dropped = "a transform drops its records";
        let templates =
            [transformed(Op::Update)?, transformed(Op::Create)?, transformed(Op::Read)?, transformed(Op::Incremental)?];
        let [Some(template), Some(_), Some(_), Some(_)] = &templates else { return Err(dropped.into()) };
        let value = template.value.as_ref().ok_or(dropped)?;
        let after = value.field("after").filter(|after| matches!(after.node, Node::Struct(_)));
        let row = MappedField::all_in(after.as_ref().unwrap_or(value), json);
        if row.is_empty() {
            return Err("its values have no field that shows a column".into());
        }

        let tombstone = if settings.tombstones { transformed(Op::Tombstone)? } else { None };
        let deletes = |delete: &RecordTemplate| {
            let is_marked = |value: &Data| match after {
                Some(_) => value.field("after").is_some_and(|after| after.is_null()),
                None => value.field("__deleted").is_some(),
            };
            delete.topic == template.topic && (delete.is_tombstone() || delete.value.as_ref().is_some_and(is_marked))
        };
        if !tombstone.or(transformed(Op::Delete)?).as_ref().is_some_and(deletes) {
            return Err("a transform drops its deletes".into());
        }
        if templates.iter().flatten().any(|other| other.topic != template.topic) {
            return Err("a transform spreads its records over several topics".into());
        }
        let key = template.key.as_ref().map(|key| match MappedField::of(None, key, json) {
            Some(whole) => vec![whole],
            None => MappedField::all_in(key, json),
        });
        let discriminator = |(name, field): (String, Data)| match &field.node {
            Node::Constant(constant) => Some((name, spell(&field.schema, constant, json))),
            _ => None,
        };
        let discriminators = template.key.iter().flat_map(Data::fields).filter_map(discriminator).collect();
        Ok(Self {
            topic: template.topic.clone(),
            key: key.unwrap_or_default(),
            discriminators,
            row,
            is_enveloped: after.is_some(),
        })
    }
}

pub(super) fn topic(table: &TableName, connector: &ConnectorPlan) -> Option<String> {
    let settings = &connector.settings;
    let (_, topic) = naming::topic(&connector.topic_prefix, &settings.topics, table);
    let merged = settings.topics.reroute.as_ref().and_then(|reroute| reroute.topic.apply(&topic));
    let template =
        RecordTemplate::new(&merged.filter(|topic| !topic.is_empty()).unwrap_or(topic), None, Some(Data::text("")));
    let routes = |step: &&Step| matches!(step.transform, Transform::RegexRouter(_) | Transform::LogicalTable(..));
    let routers: Vec<_> = settings.transforms.iter().filter(routes).cloned().collect();
    Some(Chain::preview(settings, &routers, template).outcome.ok()??.topic)
}
