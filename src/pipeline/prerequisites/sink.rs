//! What a sink that opens would still refuse later, and the schema registries.

use std::sync::Arc;

use super::Past;
use crate::client::Halt;
use crate::client::registry::Registry;
use crate::config::Config;
use crate::config::sink::{KafkaSettings, StateLocation, Target};
use crate::model::{Error, Result, Table};
use crate::record::Encoder;
use crate::sink::database::Database;
use crate::sink::kafka::{self, Destinations};
use crate::sink::opensearch::OpenSearch;
use crate::sink::rocketmq::RocketMq;
use crate::source::Review;

pub async fn review<P>(config: &Arc<Config>, tables: Vec<Arc<Table>>, past: &Past<P>, review: &mut Review) {
    let (shared, halt, is_first) = (config.clone(), Halt::default(), past.position().is_none());
    let _cancel = halt.on_drop();
    let asking = tokio::task::spawn_blocking(move || {
        let mut review = Review::default();
        if let Err(fault) = target(&shared, &tables, is_first, &halt, &mut review) {
            note(fault, &mut review);
        }
        review
    });
    review.extend(asking.await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic())));
    for settings in config.record.registries().into_iter().flatten() {
        if let Err(fault) = async { Registry::new(settings)?.check().await }.await {
            note(fault, review);
        }
    }
}

fn note(fault: Error, review: &mut Review) {
    if fault.is_transient() { review.blockers.push(fault.to_string()) } else { review.add(fault) }
}

/// It blocks. `is_first` says that the connector has no position yet.
fn target(config: &Config, tables: &[Arc<Table>], is_first: bool, halt: &Halt, review: &mut Review) -> Result<()> {
    match &config.sink.target {
        Target::Kafka(kafka) => {
            let state = if let StateLocation::Topic(topic) = &config.sink.state { Some(topic) } else { None };
            let refusals = kafka::review(kafka, state, &destinations(config, kafka, tables), halt)?;
            refusals.lasting.into_iter().for_each(|fault| review.add(fault));
            // A connector that has the topics in use goes on while a broker is down.
            let findings = if is_first { &mut review.faults } else { &mut review.warnings };
            findings.extend(refusals.passing.iter().map(Error::to_string));
            Ok(())
        }
        Target::Database(settings) => {
            let mut database = Database::open(settings, halt)?;
            check_each(tables, review, |table| database.check(table))
        }
        Target::OpenSearch(settings) => {
            let mut cluster = OpenSearch::open(settings, halt)?;
            check_each(tables, review, |table| cluster.check(table).map(drop))
        }
        Target::RocketMq(settings) => {
            let mut brokers = RocketMq::open(settings, halt)?;
            let mut encoder = Encoder::new(&config.connector, &config.record, &config.pipeline.database);
            check_each(tables, review, |table| {
                encoder.destinations(table).iter().try_for_each(|(topic, _)| brokers.check(topic))
            })
        }
        _ => Ok(()),
    }
}

/// Notes each lasting fault, and ends at an outage.
fn check_each(
    tables: &[Arc<Table>],
    review: &mut Review,
    mut check: impl FnMut(&Arc<Table>) -> Result<()>,
) -> Result<()> {
    for table in tables {
        match check(table) {
            Err(fault) if !fault.is_transient() => review.add(fault),
            outcome => outcome?,
        }
    }
    Ok(())
}

fn destinations(config: &Config, kafka: &KafkaSettings, tables: &[Arc<Table>]) -> Destinations {
    let mut encoder = Encoder::new(&config.connector, &config.record, &config.pipeline.database);
    let mut all = Destinations::from_iter(kafka.dead_letter_topic.clone().map(|topic| (topic, None)));
    let mut add = |found: Vec<(String, bool)>, whose: &dyn Fn() -> String| {
        for (topic, has_key) in found {
            let keyless = all.entry(topic).or_default();
            *keyless = keyless.take().or_else(|| (!has_key).then(whose));
        }
    };
    for table in tables {
        add(encoder.destinations(table), &|| format!("a record of {}", table.name));
    }
    add(encoder.other_destinations(&config.pipeline), &|| "one that the transforms make".into());
    all
}
