//! The notices for `check` and a first run that name the columns which are re-selected by default, unlike in Debezium.

use std::sync::Arc;

use super::plan::ReselectRules;
use crate::config::Config;
use crate::config::sink::Target;
use crate::model::{Kind, Table};

/// At most two lines: for the columns that are always re-selected, and for those that are in a compacted topic.
pub fn changed_defaults(config: &Config, tables: &[Arc<Table>]) -> Vec<String> {
    let rules = ReselectRules::of(config);
    let mut always = Vec::new();
    let mut if_compacted = Vec::new();
    for table in tables.iter().filter(|_| rules.fields.is_some()) {
        let plan = rules.plan(table);
        for (column, rule) in table.columns.iter().zip(&plan.columns).filter(|(column, _)| may_be_large(&column.kind)) {
            let label = || format!("{}.{}", table.name, column.name);
            always.extend(rule.required.then(label));
            if_compacted
                .extend((rule.required_if_compacted && matches!(config.sink.target, Target::Kafka(_))).then(label));
        }
    }
    let placeholder = "unavailable.value.placeholder=__debezium_unavailable_value";
    let settings = [
        (!rules.keeps_placeholders, placeholder),
        (!rules.tolerates_null, "event.converting.failure.handling.mode=warn"),
    ];
    let settings: Vec<_> = settings.into_iter().filter_map(|(is_unset, setting)| is_unset.then_some(setting)).collect();
    let line = |condition: &str, columns: &[String], setting: &str| {
        let (first, others) = columns.split_first()?;
        let others = match others.len() {
            0 => String::new(),
            1 => " and 1 more column".into(),
            more => format!(" and {more} more columns"),
        };
        Some(format!(
            "An unchanged TOAST value is selected from the table in {first}{others}{condition}. To keep Debezium's default, set {setting}"
        ))
    };
    let lines = [
        line("", &always, &settings.join(" and ")),
        line(", where the topic is compacted", &if_compacted, placeholder),
    ];
    lines.into_iter().flatten().collect()
}

fn may_be_large(kind: &Kind) -> bool {
    use Kind::*;
    matches!(
        kind,
        Text | Bytes
            | Json
            | Xml
            | Map
            | Array(_)
            | Unknown
            | Geometry
            | Geography
            | FloatVector
            | DoubleVector
            | SparseVector
            | Decimal { precision: None, .. }
    )
}
