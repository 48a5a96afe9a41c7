//! Which of the defaults that differ from Debezium's touch the captured columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::convert::Conversion;
use super::temporal::{Form, Temporal};
use super::{ColumnPlan, label};
use crate::config::record::{Converter, DecimalMode, ReplaceNull, UnknownTypes};
use crate::model::{Kind, Table};
use crate::record::envelope::Layout;

/// What happens in some columns, and the setting under which Debezium's way holds instead.
type Change = (&'static str, &'static str);

/// One line for each change, with the first column that it touches.
pub fn describe(tables: &[Arc<Table>], layout: &Layout) -> Vec<String> {
    let mut touched = BTreeMap::<Change, (String, usize)>::new();
    for table in tables {
        for (index, column) in table.columns.iter().enumerate() {
            let is_captured = layout.connector.selection.captures_column(table, &column.name);
            let plan = is_captured.then(|| ColumnPlan::in_value(table, index, false, layout)).flatten();
            for change in plan.iter().flat_map(|plan| changes(plan, &column.kind, layout)) {
                touched.entry(change).or_insert_with(|| (label(table, index), 0)).1 += 1;
            }
        }
    }
    let line = |((effect, setting), (first, count)): (Change, (String, usize))| {
        let others = match count - 1 {
            0 => String::new(),
            1 => " and 1 more column".into(),
            more => format!(" and {more} more columns"),
        };
        format!("{effect} in {first}{others}. To keep Debezium's default, set {setting}")
    };
    touched.into_iter().map(line).collect()
}

fn changes(plan: &ColumnPlan, kind: &Kind, layout: &Layout) -> impl Iterator<Item = Change> + use<> {
    let (modes, converter) = (&layout.settings.values, &layout.settings.value_converter);
    let replace_null = match converter {
        Converter::Avro(_) => "value.converter.ignore.default.for.nullables=false",
        _ => "value.converter.replace.null.with.default=true",
    };
    let has_year = matches!(plan.conversion, Conversion::Temporal(Temporal::Date { .. } | Temporal::Timestamp { .. }));
    let changes = [
        (
            plan.schema.optional
                && plan.schema.default.is_some()
                && converter.replace_null() == ReplaceNull::WhereImplied,
            ("A NULL stays null", replace_null),
        ),
        (
            *kind.item() == Kind::Unknown
                && modes.unknown == UnknownTypes::Optional
                && !matches!(plan.conversion, Conversion::Text(_)),
            ("A type without a mapping is published", "include.unknown.datatypes=false"),
        ),
        (
            plan.conversion == Conversion::Signed { wraps: false },
            ("A number above 9223372036854775807 does not wrap", "bigint.unsigned.handling.mode=long"),
        ),
        (
            has_year && !layout.is_postgres() && modes.is_adjuster_unset,
            ("The years 0 to 99 stay as they are", "enable.time.adjuster=true"),
        ),
        (
            modes.is_failure_mode_unset && may_lose(&plan.conversion, layout.is_postgres()),
            ("A value that the schema cannot hold stops the run", "event.converting.failure.handling.mode=warn"),
        ),
    ];
    changes.into_iter().filter_map(|(applies, change)| applies.then_some(change))
}

/// Whether the type has values that its schema cannot hold.
fn may_lose(conversion: &Conversion, is_postgres: bool) -> bool {
    match conversion {
        Conversion::Array(_) | Conversion::SparseVector => true,
        Conversion::Decimal { mode, .. } => is_postgres && *mode == DecimalMode::Precise,
        Conversion::Bool => !is_postgres,
        Conversion::Temporal(Temporal::Duration { .. } | Temporal::Timestamp { form: Form::Nanos, .. }) => true,
        Conversion::Temporal(Temporal::Time(form)) => !is_postgres && matches!(form, Form::Millis | Form::Iso),
        Conversion::Temporal(_) => !is_postgres,
        _ => false,
    }
}
