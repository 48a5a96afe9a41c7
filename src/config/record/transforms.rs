//! The options of single message transforms and their predicates. `record/transform/` applies them.

use super::{Adjustment, Outbox, ReplaceNull, Reroute, Rewrite, Unwrap, simple_name};
use crate::config::Options;

const SUPPORTED: &str = "ExtractNewRecordState, ByLogicalTableRouter, EventRouter, RegexRouter, Kafka's Filter, and \
                         ValueToKey; and with $Key or $Value, ExtractField, ReplaceField, InsertField and MaskField";

#[derive(Clone, Debug)]
pub struct Step {
    pub alias: String,
    pub transform: Transform,
    /// The step applies where the predicate gives this answer.
    pub condition: Option<(Predicate, bool)>,
}

#[derive(Clone, Debug)]
pub enum Predicate {
    TopicNameMatches(Box<Rewrite>),
    HasHeaderKey(String),
    RecordIsTombstone,
}

#[derive(Clone, Debug)]
pub enum Transform {
    Unwrap(Unwrap),
    LogicalTable(Reroute, Adjustment),
    Outbox(Outbox),
    RegexRouter(Rewrite),
    Filter,
    ValueToKey { fields: Vec<String>, defaults: ReplaceNull },
    Fields { side: Side, change: FieldChange, defaults: ReplaceNull },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Key,
    Value,
}

#[derive(Clone, Debug)]
pub enum FieldChange {
    /// By the path of names that leads to the field.
    Extract(Vec<String>),
    Replace {
        include: Vec<String>,
        exclude: Vec<String>,
        renames: Vec<(String, String)>,
    },
    /// Each with its name, and whether it is optional.
    Insert(Vec<(String, bool, Inserted)>),
    Mask {
        fields: Vec<String>,
        replacement: Option<String>,
    },
}

#[derive(Clone, Debug)]
pub enum Inserted {
    Topic,
    Partition,
    Timestamp,
    Text(String),
}

pub(super) fn read(options: &mut Options) -> Vec<Step> {
    options.section("Transforms");
    let aliases = options.list(
        "transforms",
        "",
        "The names of the transforms, in order. Each has `transforms.NAME.type` and options of its own.",
    );
    let predicates = options.list("predicates", "", "The names of the predicates. Each has `predicates.NAME.type`.");
    let predicates: Vec<_> = predicates.into_iter().map(|alias| (read_predicate(options, &alias), alias)).collect();
    let read_step = |alias: String| {
        let name = |rest| format!("transforms.{alias}.{rest}");
        let wanted = !options.flag(&name("negate"), false, "Applies the transform where the predicate fails.");
        let predicate = options.optional(&name("predicate"), "The name of a predicate.").and_then(|given| {
            let found = predicates.iter().find(|(_, alias)| *alias == given);
            if found.is_none() {
                options.fault(&name("predicate"), format!("`{given}` is not listed in `predicates`; add it there"));
            }
            found?.0.clone()
        });
        let transform = read_transform(options, &name(""))?;
        Some(Step { transform, condition: predicate.map(|predicate| (predicate, wanted)), alias })
    };
    aliases.into_iter().filter_map(read_step).collect()
}

fn read_predicate(options: &mut Options, alias: &str) -> Option<Predicate> {
    let name = |rest| format!("predicates.{alias}.{rest}");
    let class = options.required(&name("type"), "The predicate's Java class.");
    match simple_name(&class).to_ascii_lowercase().as_str() {
        "topicnamematches" => {
            let pattern = options.required(&name("pattern"), "The pattern of the topics.");
            Rewrite::compile(options, &name("pattern"), &pattern, "").map(Box::new).map(Predicate::TopicNameMatches)
        }
        "hasheaderkey" => Some(Predicate::HasHeaderKey(options.required(&name("name"), "The header's name."))),
        "recordistombstone" => Some(Predicate::RecordIsTombstone),
        "" => None,
        _ => {
            let known = "TopicNameMatches, HasHeaderKey or RecordIsTombstone";
            options.fault(&name("type"), format!("the predicate `{class}` is not supported; use {known}"));
            None
        }
    }
}

fn read_transform(options: &mut Options, prefix: &str) -> Option<Transform> {
    let name = |rest: &str| format!("{prefix}{rest}");
    let class = options.required(&name("type"), "The transform's Java class.");
    // The package counts: Debezium and Confluent each have a Filter that is not Kafka's.
    let lowercase = class.to_ascii_lowercase();
    let own = |package: &str| lowercase.strip_prefix(package).unwrap_or(&lowercase);
    match own("io.debezium.transforms.") {
        "extractnewrecordstate" | "unwrapfromenvelope" => {
            return Some(Transform::Unwrap(Unwrap::read(options, prefix)));
        }
        "outbox.eventrouter" | "eventrouter" => return Outbox::read(options, prefix).map(Transform::Outbox),
        "bylogicaltablerouter" => {
            options.inert(&name("logical.table.cache.size"), "A route is worked out once for each table.");
            let names = Adjustment::read(options, &name("schema.name.adjustment.mode"), "Adjusts the new names.");
            return Some(Transform::LogicalTable(Reroute::read(options, prefix, prefix)?, names));
        }
        "" => return None,
        _ => {}
    }
    let (kind, side) = match own("org.apache.kafka.connect.transforms.") {
        "filter" => return Some(Transform::Filter),
        "regexrouter" => {
            let pattern = options.required(&name("regex"), "The pattern of the topics to rename.");
            let replacement = options.required(&name("replacement"), "The new topic.");
            return Rewrite::compile(options, &name("regex"), &pattern, &replacement).map(Transform::RegexRouter);
        }
        "valuetokey" => {
            let fields = read_fields(options, &name("fields"));
            return Some(Transform::ValueToKey { fields, defaults: ReplaceNull::read(options, prefix) });
        }
        other => match other.split_once('$') {
            Some((kind, "key")) => (kind, Side::Key),
            Some((kind, "value")) => (kind, Side::Value),
            _ => ("", Side::Value),
        },
    };
    let change = match kind {
        "extractfield" => read_extract(options, prefix),
        "replacefield" => read_replace(options, prefix),
        "insertfield" => read_insert(options, prefix),
        "maskfield" => FieldChange::Mask {
            fields: read_fields(options, &name("fields")),
            replacement: options.optional(&name("replacement"), "What stands for text and numbers."),
        },
        _ => {
            let remedy = format!("remove it and do its work in a consumer, or use {SUPPORTED}");
            options.fault(&name("type"), format!("the transform `{class}` is not supported; {remedy}"));
            options.inert(&name("*"), "The options of a refused transform.");
            return None;
        }
    };
    Some(Transform::Fields { side, change, defaults: ReplaceNull::read(options, prefix) })
}

fn read_fields(options: &mut Options, name: &str) -> Vec<String> {
    let fields = options.list(name, "", "The fields' names.");
    if fields.is_empty() {
        options.fault(name, "is missing; list the fields' names");
    }
    fields
}

fn read_extract(options: &mut Options, prefix: &str) -> FieldChange {
    let field = options.required(&format!("{prefix}field"), "The field's name.");
    let doc = "With V2, a dot leads into a struct unless it is between backticks.";
    if !options.choice(&format!("{prefix}field.syntax.version"), "V1", &[("V1", false), ("V2", true)], doc) {
        return FieldChange::Extract(vec![field]);
    }
    let mut quoted = false;
    let path = field.split(|character| {
        quoted ^= character == '`';
        character == '.' && !quoted
    });
    FieldChange::Extract(path.map(|name| name.trim_matches('`').into()).collect())
}

fn read_replace(options: &mut Options, prefix: &str) -> FieldChange {
    let mut either =
        |names: [&str; 2], doc| names.map(|name| options.list(&format!("{prefix}{name}"), "", doc)).concat();
    let include = either(["include", "whitelist"], "The only fields to keep.");
    let exclude = either(["exclude", "blacklist"], "The fields to remove.");
    let name = format!("{prefix}renames");
    let mut renames = Vec::new();
    for entry in options.list(&name, "", "New names, each as `old:new`.") {
        match entry.split_once(':') {
            Some((old, new)) => renames.push((old.trim().into(), new.trim().into())),
            None => options.fault(&name, format!("`{entry}` has no new name; write it as old:new")),
        }
    }
    FieldChange::Replace { include, exclude, renames }
}

fn read_insert(options: &mut Options, prefix: &str) -> FieldChange {
    options.refuse(&format!("{prefix}offset.field"), &[], "A record has no offset before it is sent; remove it.");
    let text = options.text_or_empty(&format!("{prefix}static.value"), "", "The text in `static.field`.");
    let sources = [
        ("topic", Inserted::Topic),
        ("partition", Inserted::Partition),
        ("timestamp", Inserted::Timestamp),
        ("static", Inserted::Text(text)),
    ];
    let read = |(kind, inserted)| {
        let given =
            options.optional(&format!("{prefix}{kind}.field"), "The new field's name; `!` makes it required.")?;
        Some((given.strip_suffix(['!', '?']).unwrap_or(&given).to_owned(), !given.ends_with('!'), inserted))
    };
    let fields: Vec<_> = sources.into_iter().filter_map(read).collect();
    if fields.is_empty() {
        options.fault(&format!("{prefix}static.field"), "is missing; set it, or topic.field or timestamp.field");
    }
    FieldChange::Insert(fields)
}
