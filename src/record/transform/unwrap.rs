//! ExtractNewRecordState: the row in place of its envelope.

use crate::config::record::{Deletes, Metadata, ReplaceNull, Unwrap};
use crate::format::Schema;
use crate::model::Result;
use crate::record::template::{Data, Probe, RecordTemplate};

pub fn apply(settings: &Unwrap, mut template: RecordTemplate, probe: &mut Probe<'_>) -> Result<Option<RecordTemplate>> {
    if template.is_tombstone() {
        let operations = settings.headers.iter().filter(|header| header.field == "op");
        template.headers.extend(match template.deleted.take() {
            Some(envelope) => pick(&settings.headers, &envelope),
            None => operations.map(|header| (header.name.clone(), Data::text("d"))).collect(),
        });
        return Ok(settings.keep_tombstones.then_some(template));
    }
    let Some(envelope) = template.envelope().cloned() else { return Ok(Some(template)) };
    template.headers.extend(pick(&settings.headers, &envelope));

    let before = envelope.required_field("before")?;
    let after = envelope.required_field("after")?;
    let is_delete = after.is_null();
    let row = if is_delete { &before } else { &after };
    // A truncate has no row at all.
    if row.is_null() || (is_delete && settings.deletes == Deletes::Drop) {
        return Ok(None);
    }
    if let Some(column) = &settings.route_by {
        let topic = probe.text(&row.required_field(column)?.or_default(ReplaceNull::Always));
        template.topic = topic.filter(|topic| !topic.trim().is_empty()).unwrap_or(template.topic);
    }
    template.value = match settings.deletes {
        Deletes::Empty if is_delete => Some(after),
        Deletes::Tombstone if is_delete => None,
        deletes => {
            let mut fields = row.fields();
            if deletes == Deletes::Rewrite {
                fields = fields.into_iter().map(|(name, field)| (name, field.or_default(settings.defaults))).collect();
                fields.push(("__deleted".into(), Data::text(&is_delete.to_string()).optional()));
            }
            fields.extend(pick(&settings.fields, &envelope));
            Some(row.with_fields(fields)?)
        }
    };
    Ok(Some(template))
}

/// What the envelope lacks is left out.
fn pick(wanted: &[Metadata], envelope: &Data) -> Vec<(String, Data)> {
    let pick_one = |Metadata { parent, field, name }: &Metadata| {
        let nested = parent.as_ref().and_then(|parent| envelope.field(parent)?.field(field));
        let Data { schema, node } = nested.or_else(|| envelope.field(field))?;
        Some((name.clone(), Data::new(Schema { optional: true, default: None, ..(*schema).clone() }, node)))
    };
    wanted.iter().filter_map(pick_one).collect()
}
