//! Kafka Connect's single message transforms, applied to drafts rather than to each record.

pub mod expand;
mod fields;
mod outbox;
mod route;
mod unwrap;

use super::draft::Draft;
use super::probe::Probe;
use crate::config::record::{Predicate, RecordSettings, ReplaceNull, Step, Transform};
use crate::model::Result;

pub struct Chain {
    outbox_defaults: ReplaceNull,
    outbox_names: outbox::Names,
}

impl Chain {
    pub fn new(settings: &RecordSettings) -> Self {
        Self { outbox_defaults: settings.value_converter.replace_null(), outbox_names: outbox::Names::default() }
    }

    /// `None` where a step drops the record.
    pub fn apply(&mut self, steps: &[Step], mut draft: Draft, probe: &mut Probe<'_>) -> Result<Option<Draft>> {
        for step in steps {
            if step.condition.as_ref().is_some_and(|(predicate, wanted)| test(predicate, &draft, probe) != *wanted) {
                continue;
            }
            let outcome = self.apply_one(&step.transform, draft, probe);
            match outcome.map_err(|error| error.during(format_args!("transform `{}`", step.alias)))? {
                Some(next) => draft = next,
                None => return Ok(None),
            }
        }
        Ok(Some(draft))
    }

    fn apply_one(&mut self, transform: &Transform, mut draft: Draft, probe: &mut Probe<'_>) -> Result<Option<Draft>> {
        match transform {
            Transform::Filter => return Ok(None),
            Transform::Unwrap(settings) => return unwrap::apply(settings, draft, probe),
            Transform::Outbox(settings) => {
                return outbox::apply(settings, self.outbox_defaults, draft, &mut self.outbox_names, probe);
            }
            Transform::RegexRouter(rewrite) => route::rename(rewrite, &mut draft),
            Transform::LogicalTable(reroute, names) => route::merge(reroute, *names, &mut draft)?,
            Transform::ValueToKey { fields, defaults } => fields::value_to_key(fields, *defaults, &mut draft)?,
            Transform::Fields { side, change, defaults } => fields::apply(*side, change, *defaults, &mut draft, probe)?,
        }
        Ok(Some(draft))
    }
}

fn test(predicate: &Predicate, draft: &Draft, probe: &mut Probe<'_>) -> bool {
    match predicate {
        Predicate::TopicNameMatches(pattern) => pattern.matches(&draft.topic),
        Predicate::HasHeaderKey(wanted) => draft.headers.iter().any(|(name, _)| name == wanted),
        Predicate::RecordIsTombstone => draft.value.as_ref().is_none_or(|value| probe.is_null(value)),
    }
}
