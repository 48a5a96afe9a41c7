//! RegexRouter and ByLogicalTableRouter.

use super::fields::require_struct;
use crate::config::record::{Adjustment, Reroute, Rewrite};
use crate::model::Result;
use crate::record::naming;
use crate::record::template::{Data, RecordTemplate};

pub fn rename(rewrite: &Rewrite, template: &mut RecordTemplate) {
    if let Some(topic) = rewrite.apply(&template.topic) {
        template.topic = topic;
        template.deleted = None;
    }
}

/// Renames the schemas along with the topic, and adds the old topic to the key.
pub fn merge(reroute: &Reroute, names: Adjustment, template: &mut RecordTemplate) -> Result<()> {
    let Some(topic) = reroute.topic.apply(&template.topic).filter(|topic| !topic.is_empty()) else { return Ok(()) };
    let renamed = |data: Data, suffix: &str| {
        data.with_schema(|schema| schema.name = Some(naming::schema(&format!("{topic}.{suffix}"), names)))
    };
    if let Some(key) = template.key.take().filter(|key| !key.is_null()) {
        require_struct(&key)?;
        let mut fields = key.fields();
        fields.extend(
            reroute.key_field.iter().map(|name| (name.clone(), Data::text(&reroute.identify(&template.topic)))),
        );
        template.key = Some(renamed(key.with_fields(fields)?, "Key"));
    }
    if let Some(envelope) = template.envelope() {
        let fields = envelope.fields().into_iter().map(|(name, data)| match name.as_str() {
            "before" | "after" => (name, renamed(data, "Value")),
            _ => (name, data),
        });
        template.value = Some(renamed(envelope.with_fields(fields.collect())?, "Envelope"));
    }
    template.topic = topic;
    template.deleted = None;
    Ok(())
}
