//! How topics, schemas and fields are named.

use super::{Rewrite, simple_name};
use crate::config::{Connector, Options};
use crate::model::Engine;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Adjustment {
    None,
    Avro,
    AvroUnicode,
}

impl Adjustment {
    pub(super) fn read(options: &mut Options, name: &str, doc: &'static str) -> Self {
        let modes = [("none", Self::None), ("avro", Self::Avro), ("avro_unicode", Self::AvroUnicode)];
        options.choice(name, "none", &modes, doc)
    }
}

/// Several tables on one topic, with a key field that keeps their rows apart.
#[derive(Clone, Debug)]
pub struct Reroute {
    pub topic: Rewrite,
    pub key_field: Option<String>,
    /// From the old topic to the key field's value.
    pub identifier: Option<Rewrite>,
}

impl Reroute {
    /// Reads options whose names go on with `topic.` after `prefix`, or with `key.` after `key_prefix`.
    pub(super) fn read(options: &mut Options, prefix: &str, key_prefix: &str) -> Option<Self> {
        let name = format!("{prefix}topic.regex");
        let pattern = options.required(&name, "The pattern of the topics to merge.");
        let replacement = options.required(&format!("{prefix}topic.replacement"), "The merged topic.");
        let key = |rest| format!("{key_prefix}key.{rest}");
        let is_unique = options.flag(&key("enforce.uniqueness"), true, "Adds a key field that names the table.");
        let field = options.text(&key("field.name"), "__dbz__physicalTableIdentifier", "That field's name.");
        let identifier = options.optional(&key("field.regex"), "A pattern of the old topic.").and_then(|pattern| {
            let replacement = options.required(&key("field.replacement"), "The key field's value.");
            Rewrite::compile(options, &key("field.regex"), &pattern, &replacement)
        });
        let topic = Rewrite::compile(options, &name, &pattern, &replacement)?;
        Some(Self { topic, key_field: is_unique.then_some(field), identifier })
    }

    pub fn identify(&self, old_topic: &str) -> String {
        self.identifier.as_ref().and_then(|rewrite| rewrite.apply(old_topic)).unwrap_or_else(|| old_topic.into())
    }
}

#[derive(Clone, Debug)]
pub struct Topics {
    pub delimiter: String,
    /// Whether the schema or database is part of a table's topic.
    pub with_namespace: bool,
    /// Whether a character that a topic cannot have becomes `_u` and its code, rather than `_`.
    pub unicode: bool,
    pub reroute: Option<Reroute>,
    pub heartbeat: String,
    pub transaction: String,
}

impl Topics {
    pub(super) fn read(options: &mut Options, connector: &Connector) -> Self {
        const NAME: &str = "topic.naming.strategy";
        let own = if connector.engine == Engine::Postgres { "Schema" } else { "Default" };
        let class = options.text(
            NAME,
            &format!("io.debezium.schema.{own}TopicNamingStrategy"),
            "Debezium's Schema or Default strategy, or their Unicode or Regex variants.",
        );
        let strategy = simple_name(&class).to_ascii_lowercase();
        let strategy = strategy.strip_suffix("topicnamingstrategy").unwrap_or_default();
        let variant = strategy.strip_prefix("schema").or(strategy.strip_prefix("default"));
        if !matches!(variant, Some("" | "unicode" | "regex")) {
            options.fault(NAME, format!("`{class}` is not supported; use one of Debezium's own, or a RegexRouter"));
        }

        let delimiter = read_part(options, "topic.delimiter", ".", "Joins the parts of a topic's name.");
        let old_prefix = read_part(
            options,
            "heartbeat.topics.prefix",
            "__debezium-heartbeat",
            "The older name of `topic.heartbeat.prefix`.",
        );
        let heartbeat = read_part(options, "topic.heartbeat.prefix", &old_prefix, "Starts the heartbeat topic's name.");
        let whole = read_part(options, "topic.heartbeat.name", "", "The heartbeat topic's whole name.");
        let transaction = read_part(options, "topic.transaction", "transaction", "Ends the transaction topic's name.");
        options.inert("topic.cache.size", "A topic is worked out once for each version of a table.");
        let prefix = &connector.topic_prefix;
        Self {
            with_namespace: strategy.starts_with(&own.to_ascii_lowercase()),
            unicode: variant == Some("unicode"),
            reroute: if variant == Some("regex") { Reroute::read(options, "", "topic.") } else { None },
            heartbeat: if whole.is_empty() { format!("{heartbeat}{delimiter}{prefix}") } else { whole },
            transaction: format!("{prefix}{delimiter}{transaction}"),
            delimiter,
        }
    }
}

fn read_part(options: &mut Options, name: &str, default: &str, doc: &'static str) -> String {
    let part = options.text(name, default, doc);
    if part != default && !part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) {
        options.fault(name, format!("`{part}` cannot be in a topic's name; use letters, digits, `.`, `_` and `-`"));
    }
    part
}
