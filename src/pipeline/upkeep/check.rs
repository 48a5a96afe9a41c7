//! Everything that would stop a run or do harm. No fault hides one that could still be found.

use super::peek;
use crate::config::Config;
use crate::config::sink::{KafkaSettings, StateLocation, Target};
use crate::model::{ErrorKind, Result, TableName};
use crate::record::Editor;
use crate::sink::Halt;
use crate::sink::database::Database;
use crate::sink::kafka::Survey;
use crate::sink::opensearch::OpenSearch;
#[cfg(feature = "rabbitmq")]
use crate::sink::rabbitmq::RabbitMq;
use crate::sink::registry::Registry;
use crate::sink::rocketmq::RocketMq;
use crate::source::{Reader, Review, Source, Steward};

pub async fn check<S: Source>(config: &Config, source: &S) -> Review {
    let mut review = Review::default();
    let mut target = None;
    let has_sink = match &config.sink.target {
        Target::Kafka(kafka) => broker(config, kafka, &mut review).map_err(|fault| review.add(fault)).is_ok(),
        Target::Database(database) => {
            target = Database::open(database, &Halt::default()).map_err(|fault| review.add(fault)).ok();
            target.is_some()
        }
        Target::OpenSearch(it) => OpenSearch::open(it, &Halt::default()).map_err(|fault| review.add(fault)).is_ok(),
        #[cfg(feature = "rabbitmq")]
        Target::RabbitMq(it) => RabbitMq::open(it, &Halt::default()).map_err(|fault| review.add(fault)).is_ok(),
        #[cfg(not(feature = "rabbitmq"))]
        Target::RabbitMq(_) => unreachable!("this build refuses such a config"),
        Target::RocketMq(it) => RocketMq::open(it, &Halt::default()).map_err(|fault| review.add(fault)).is_ok(),
        Target::Stdout(_) | Target::Sql(_) | Target::Program(_) => true,
    };
    let can_peek = has_sink || !matches!(config.sink.state, StateLocation::Topic(_) | StateLocation::Table);
    let state = can_peek.then(|| peek::<S::Position>(config).map_err(|fault| review.add(fault)).ok()).flatten();
    // A state that cannot be read is not known to be missing.
    let is_new = matches!(state, Some(None));
    let position = state.flatten().and_then(|state| state.position);

    // A server that cannot be reached is one fault, not one for each question.
    let mut steward = match source.steward().await {
        Ok(steward) => steward,
        Err(fault) => {
            review.add(fault);
            return review;
        }
    };
    let mode = config.snapshot.mode;
    match source.inspect(position.as_ref().filter(|_| mode.streams)).await {
        Ok(inspection) => {
            let taken = inspection.existing_slot.filter(|_| is_new && config.sink.is_implicit_stdout());
            review.warnings.extend(taken.map(|slot| {
                format!(
                    "the slot {slot} exists already, so a run needs bootstrap.servers, or sink.type=stdout set outright"
                )
            }));
        }
        Err(fault) if fault.kind == ErrorKind::PositionLost && mode.starts_over => {
            review.warnings.push(format!("{}. The next run takes a new snapshot", fault.cause));
        }
        Err(fault) => review.add(fault),
    }
    if mode.streams {
        match steward.review(is_new, config.snapshot.window.watermarks.as_ref()).await {
            Ok(found) => {
                review.faults.extend(found.faults);
                review.warnings.extend(found.warnings);
            }
            Err(fault) => review.add(fault),
        }
    }
    if let Err(fault) = tables(config, source, target, &mut review).await {
        review.add(fault);
    }
    for settings in config.record.registries().into_iter().flatten() {
        if let Err(fault) = async { Registry::new(settings)?.check().await }.await {
            review.add(fault);
        }
    }
    review
}

fn broker(config: &Config, kafka: &KafkaSettings, review: &mut Review) -> Result<()> {
    let brokers = Survey::connect(&kafka.producer.client, &config.connector.name)?.broker_count()?;
    let for_tables =
        kafka.creation.as_ref().map(|rules| rules.shape(&config.connector.topic_prefix).replication_factor);
    let for_state = if let StateLocation::Topic(topic) = &config.sink.state { topic.replication_factor } else { None };
    for (option, factor) in [("topic.creation.default", for_tables), ("state.topic", for_state)] {
        if let Some(factor) = factor.filter(|&factor| usize::try_from(factor).is_ok_and(|factor| factor > brokers)) {
            review.faults.push(format!(
                "{option}.replication.factor is {factor}, and the brokers that are up number {brokers}. Lower it, or start more"
            ));
        }
    }
    Ok(())
}

async fn tables<S: Source>(
    config: &Config,
    source: &S,
    mut target: Option<Database>,
    review: &mut Review,
) -> Result<()> {
    let (selection, mut reader) = (&config.connector.selection, source.reader().await?);
    let names = reader.tables().await?;
    if let Some(wanted) = &selection.signal_table {
        let name = names.iter().find(|name| selection.is_signal_table(name)).unwrap_or(wanted);
        let columns = reader.describe(name).await?.map(|table| table.columns.len());
        review.faults.extend(signal_table_fault(name, columns));
    }
    let mut editor = config.sink.row_rules().map(|rules| Editor::new(config, rules));
    for name in names.iter().filter(|name| !selection.is_signal_table(name)) {
        let Some(table) = reader.describe(name).await? else { continue };
        let copied = editor.as_mut().map_or(Ok(None), |editor| editor.view(&table));
        let checked = copied.and_then(|view| view.zip(target.as_mut()).map_or(Ok(()), |(view, it)| it.check(&view)));
        if let Err(fault) = checked {
            review.add(fault);
        } else if selection.key_columns(&table).is_empty() {
            review.warnings.push(format!(
                "{name} has no key, so its records have none, and an interrupted snapshot reads it again whole. \
                 Run ALTER TABLE ... ADD PRIMARY KEY, or name its key in message.key.columns"
            ));
        }
    }
    Ok(())
}

fn signal_table_fault(name: &TableName, columns: Option<usize>) -> Option<String> {
    let cause = match columns {
        None => "does not exist, or is hidden from this user".into(),
        Some(3) => return None,
        Some(count) => format!("has {count} columns instead of three"),
    };
    Some(format!(
        "the signal table {name} {cause}. Make it with CREATE TABLE {name} (id varchar(64) PRIMARY KEY, type varchar(32) NOT NULL, data text)"
    ))
}
