//! What a sink that opens would still refuse later, and the schema registries.

use std::sync::Arc;

use super::Past;
use crate::config::Config;
use crate::config::sink::{KafkaSettings, StateLocation, Target};
use crate::model::{Error, Result, Table};
use crate::sink::Halt;
use crate::sink::database::Database;
use crate::sink::kafka::Survey;
use crate::sink::registry::Registry;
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
    if fault.is_transient() { review.outages.push(fault.to_string()) } else { review.add(fault) }
}

/// It blocks. `is_first` says that the connector has no position yet.
fn target(config: &Config, tables: &[Arc<Table>], is_first: bool, halt: &Halt, review: &mut Review) -> Result<()> {
    match &config.sink.target {
        Target::Kafka(kafka) => broker(config, kafka, is_first, review),
        Target::Database(settings) => {
            let mut database = Database::open(settings, halt)?;
            for table in tables {
                match database.check(table) {
                    Err(fault) if !fault.is_transient() => review.add(fault),
                    outcome => outcome?,
                }
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

fn broker(config: &Config, kafka: &KafkaSettings, is_first: bool, review: &mut Review) -> Result<()> {
    let brokers = Survey::connect(&kafka.producer.client, &config.connector.name)?.broker_count()?;
    let for_tables =
        kafka.creation.as_ref().map(|rules| rules.shape(&config.connector.topic_prefix).replication_factor);
    let for_state = if let StateLocation::Topic(topic) = &config.sink.state { topic.replication_factor } else { None };
    for (option, factor) in [("topic.creation.default", for_tables), ("state.topic", for_state)] {
        if let Some(factor) = factor.filter(|&factor| usize::try_from(factor).is_ok_and(|factor| factor > brokers)) {
            // A connector that has its topics goes on while a broker is down.
            let findings = if is_first { &mut review.faults } else { &mut review.warnings };
            findings.push(format!(
                "{option}.replication.factor is {factor}, and the brokers that are up number {brokers}. Lower it, or start more"
            ));
        }
    }
    Ok(())
}
