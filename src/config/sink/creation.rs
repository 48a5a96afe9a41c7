//! Kafka Connect's `topic.creation.*` rules.

use std::collections::BTreeMap;

use crate::config::{Options, Patterns};

const PREFIX: &str = "topic.creation.";

#[derive(Clone, Debug)]
pub struct TopicCreation {
    groups: Vec<Group>,
    default: TopicShape,
}

#[derive(Clone, Debug)]
struct Group {
    include: Patterns,
    exclude: Patterns,
    shape: TopicShape,
}

/// -1 leaves a number to the broker.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicShape {
    pub partitions: i32,
    pub replication_factor: i32,
    pub configs: BTreeMap<String, String>,
}

impl TopicShape {
    pub fn of_broker() -> Self {
        Self { partitions: -1, replication_factor: -1, configs: BTreeMap::new() }
    }
}

impl TopicCreation {
    /// `None` leaves the shape of topics to the broker.
    pub(super) fn read(options: &mut Options, is_enabled: bool) -> Option<Self> {
        let names = options.list(
            "topic.creation.groups",
            "",
            "A new topic gets the settings of the first matching group, else of `default`.",
        );
        let mut rules = options.family(
            PREFIX,
            "GROUP.*",
            "A group's `include` and `exclude` patterns, `partitions`, `replication.factor` and any topic setting.",
        );
        rules.retain(|(rule, value)| rule != "enable" && rule != "groups" && !value.trim().is_empty());
        let mut names: Vec<_> = names.iter().map(String::as_str).filter(|name| *name != "default").collect();
        names.push("default");

        let mut by_group = vec![BTreeMap::new(); names.len()];
        for (rule, value) in &rules {
            let settings = names
                .iter()
                .enumerate()
                .filter_map(|(index, name)| Some((index, rule.strip_prefix(name)?.strip_prefix('.')?)));
            match settings.min_by_key(|(_, setting)| setting.len()) {
                Some((index, setting)) => _ = by_group[index].insert(setting.to_owned(), value.trim().to_owned()),
                None => options.warn(
                    &format!("{PREFIX}{rule}"),
                    "has no effect, since topic.creation.groups does not list its group",
                ),
            }
        }
        let default = Group::read(options, "default", by_group.pop()?, &TopicShape::of_broker()).shape;
        let groups =
            names.iter().zip(by_group).map(|(name, rules)| Group::read(options, name, rules, &default)).collect();
        (is_enabled && !rules.is_empty()).then_some(Self { groups, default })
    }

    pub fn shape(&self, topic: &str) -> &TopicShape {
        let group = self.groups.iter().find(|group| group.include.matches(topic) && !group.exclude.matches(topic));
        group.map_or(&self.default, |group| &group.shape)
    }
}

impl Group {
    /// As in Kafka Connect, a group takes the default's two numbers but not its topic settings.
    fn read(options: &mut Options, name: &str, mut rules: BTreeMap<String, String>, default: &TopicShape) -> Self {
        let [include, exclude] = ["include", "exclude"].map(|rule| {
            let list = rules.remove(rule).unwrap_or_default();
            let items = list.split(',').map(str::trim).filter(|item| !item.is_empty());
            let case_sensitive: Vec<_> = items.map(|item| format!("(?-i:{item})")).collect();
            options.compile(&format!("{PREFIX}{name}.{rule}"), &case_sensitive.join(","))
        });
        let numbers = [("partitions", default.partitions), ("replication.factor", default.replication_factor)];
        let [partitions, replication_factor] = numbers.map(|(rule, default)| {
            let Some(given) = rules.remove(rule) else { return default };
            given.parse().ok().filter(|number| *number > 0 || *number == -1).unwrap_or_else(|| {
                let fault = format!("`{given}` is not allowed; use a positive number, or -1 for the broker's default");
                options.fault(&format!("{PREFIX}{name}.{rule}"), fault);
                default
            })
        });
        Self { include, exclude, shape: TopicShape { partitions, replication_factor, configs: rules } }
    }
}
