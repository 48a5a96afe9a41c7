//! Which tables can be compared, and why the others cannot.

use std::collections::BTreeMap;

use super::table::ComparedTable;
use crate::config::Config;
use crate::config::record::{Converter, Skipped};
use crate::config::sink::{KafkaSettings, ReadBack};
use crate::model::{Error, Result, TableName};
use crate::record::Encoder;
use crate::snapshot::TableList;
use crate::source::{Reader, Source, SourceAdmin};

#[derive(Default)]
pub struct TableSelection {
    pub tables: Vec<ComparedTable>,
    pub refusals: Vec<(TableName, String)>,
    /// The topics of all captured tables, compared or not.
    pub topics: Vec<String>,
}

/// Refuses a config under which no topic folds to its table.
pub fn check_config(config: &Config) -> Result<&KafkaSettings> {
    let refuse = |cause: &str, remedy: &str| Err(Error::fatal(format!("nothing can be compared: {cause}"), remedy));
    let Skipped { create, update, delete, .. } = config.record.skipped;
    match config.sink.read_back() {
        ReadBack::Topics(_) if create || update || delete => refuse(
            "skipped.operations leaves inserts, updates or deletes out",
            "Only a connector that publishes all three has topics that fold to their tables",
        ),
        ReadBack::Topics(_) if config.record.registries().iter().any(Option::is_some) => {
            refuse("verify cannot read Avro", "It takes values in JSON, and keys in JSON or text")
        }
        ReadBack::Topics(_) if config.record.flat_format().is_some() => {
            refuse("verify cannot read canal or river messages", "It takes Debezium's records, in JSON")
        }
        ReadBack::Topics(_) if !matches!(config.record.key_converter, Converter::Json { .. } | Converter::String) => {
            refuse("the keys are neither JSON nor text", "Use JsonConverter or StringConverter as key.converter")
        }
        ReadBack::Topics(kafka) => Ok(kafka),
        ReadBack::Unsupported => {
            refuse("the records do not go to Kafka", "Set bootstrap.servers to the cluster that has the topics")
        }
    }
}

/// Selects among the tables that `names` match, or without any among all captured ones.
pub async fn select<S: Source>(
    config: &Config,
    source: &S,
    names: &[String],
    encoder: &mut Encoder,
) -> Result<TableSelection> {
    let mut reader = source.reader().await?;
    let captured = reader.tables().await?;
    let list = TableList::parse(names).map_err(|why| Error::fatal(why, "Correct the list of tables"))?;
    if let unknown @ [_, ..] = list.unmatched(&captured).as_slice() {
        return Err(Error::fatal(
            format!("no captured table matches {}", unknown.join(", ")),
            "Write each as schema.table (MySQL: database.table), and check the config's include lists",
        ));
    }
    let is_wanted = |name: &TableName| match names {
        [] => !config.connector.selection.is_signal_table(name),
        _ => list.matches(name),
    };
    let partly_streamed: BTreeMap<_, _> = source.admin().await?.partly_streamed(&captured).await?.into_iter().collect();
    let mut by_topic = BTreeMap::<_, Vec<_>>::new();
    captured.iter().for_each(|name| by_topic.entry(encoder.topic_of(name)).or_default().push(name));

    let mut selected =
        TableSelection { topics: by_topic.keys().flatten().cloned().collect(), ..TableSelection::default() };
    for sharers in by_topic.values().filter(|sharers| sharers.iter().any(|name| is_wanted(name))) {
        let mut outcomes = Vec::new();
        for &name in sharers {
            outcomes
                .extend(reader.describe(name).await?.map(|table| (name, ComparedTable::new(table, config, encoder))));
        }
        let discriminators_of = |outcome: &std::result::Result<ComparedTable, _>| {
            outcome.as_ref().map_or(Vec::new(), |compared| compared.discriminators().to_vec())
        };
        let discriminators: Vec<_> =
            outcomes.iter().map(|(name, outcome)| (*name, discriminators_of(outcome))).collect();
        for (name, outcome) in outcomes.into_iter().filter(|(name, _)| is_wanted(name)) {
            let own = discriminators_of(&outcome);
            let is_alike = |other: &[_]| own.is_empty() || own == other;
            let twin = discriminators.iter().find(|(other, theirs)| *other != name && is_alike(theirs));
            match (outcome, twin) {
                _ if let Some(cause) = partly_streamed.get(name) => {
                    let reason = format!("{cause}, so its topic is not meant to hold the table");
                    selected.refusals.push((name.clone(), reason));
                }
                (Ok(mut compared), None) => {
                    compared.index = selected.tables.len();
                    selected.tables.push(compared);
                }
                (Ok(ComparedTable { topic, .. }), Some((other, _))) => {
                    let reason = format!(
                        "it shares the topic {topic} with {other}, and no field of a JSON key tells them apart"
                    );
                    selected.refusals.push((name.clone(), reason));
                }
                (Err(reason), _) => selected.refusals.push((name.clone(), reason)),
            }
        }
    }
    Ok(selected)
}
