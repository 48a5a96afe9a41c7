//! Kafka Connect's single message transforms, applied to a record's template rather than to each record.
//!
//! A new transform is a variant of `Transform` with its options in `config/record/transforms.rs`, a file here, and an
//! arm in `Chain::apply_one`. It may read a row's values only through the [`Probe`].

mod fields;
mod outbox;
mod route;
mod unwrap;

use super::template::{Probe, RecordTemplate, RowContext};
use crate::config::record::{Predicate, RecordSettings, ReplaceNull, Step, Transform};
use crate::model::{Result, Rows};

pub struct Chain {
    outbox_defaults: ReplaceNull,
    outbox_names: outbox::SchemaNames,
}

/// What a chain makes of a template when there is no row.
pub struct Preview {
    /// `None` where a step drops the record.
    pub outcome: Result<Option<RecordTemplate>>,
    /// A step looked at the row, so a real row may have another outcome.
    pub depends_on_row: bool,
}

impl Chain {
    pub fn new(settings: &RecordSettings) -> Self {
        Self { outbox_defaults: settings.value_converter.replace_null(), outbox_names: outbox::SchemaNames::default() }
    }

    pub fn preview(settings: &RecordSettings, steps: &[Step], template: RecordTemplate) -> Preview {
        let context = RowContext::without_row();
        let mut scratch = Rows::default();
        let mut probe = Probe::new(&context, &mut scratch);
        let outcome = Self::new(settings).apply(steps, template, &mut probe);
        Preview { outcome, depends_on_row: !probe.answers.is_empty() }
    }

    /// `None` where a step drops the record.
    pub fn apply(
        &mut self,
        steps: &[Step],
        mut template: RecordTemplate,
        probe: &mut Probe<'_>,
    ) -> Result<Option<RecordTemplate>> {
        for step in steps {
            if step.condition.as_ref().is_some_and(|(predicate, wanted)| test(predicate, &template, probe) != *wanted) {
                continue;
            }
            let outcome = self.apply_one(&step.transform, template, probe);
            match outcome.map_err(|error| error.during(format_args!("transform `{}`", step.alias)))? {
                Some(next) => template = next,
                None => return Ok(None),
            }
        }
        Ok(Some(template))
    }

    fn apply_one(
        &mut self,
        transform: &Transform,
        mut template: RecordTemplate,
        probe: &mut Probe<'_>,
    ) -> Result<Option<RecordTemplate>> {
        match transform {
            Transform::Filter => return Ok(None),
            Transform::Unwrap(settings) => return unwrap::apply(settings, template, probe),
            Transform::Outbox(settings) => {
                return outbox::apply(settings, self.outbox_defaults, template, &mut self.outbox_names, probe);
            }
            Transform::RegexRouter(rewrite) => route::rename(rewrite, &mut template),
            Transform::LogicalTable(reroute, names) => route::merge(reroute, *names, &mut template)?,
            Transform::ValueToKey { fields, defaults } => fields::value_to_key(fields, *defaults, &mut template)?,
            Transform::Fields { side, change, defaults } => {
                fields::apply(*side, change, *defaults, &mut template, probe)?
            }
        }
        Ok(Some(template))
    }
}

fn test(predicate: &Predicate, template: &RecordTemplate, probe: &mut Probe<'_>) -> bool {
    match predicate {
        Predicate::TopicNameMatches(pattern) => pattern.matches(&template.topic),
        Predicate::HasHeaderKey(wanted) => template.headers.iter().any(|(name, _)| name == wanted),
        Predicate::RecordIsTombstone => template.value.as_ref().is_none_or(|value| probe.is_null(value)),
    }
}
