//! The prerequisites, seen from beside a connector that may be running.

use std::sync::Arc;

use super::peek;
use crate::client::Halt;
use crate::client::kafka::ClusterInspector;
use crate::config::Config;
use crate::config::sink::{StateLocation, Target};
use crate::model::Result;
use crate::pipeline::prerequisites::{self, Past};
use crate::sink::database::Database;
use crate::sink::opensearch::OpenSearch;
#[cfg(feature = "rabbitmq")]
use crate::sink::rabbitmq::RabbitMq;
use crate::sink::rocketmq::RocketMq;
use crate::source::{Review, Source, SourceAdmin};

/// What a run would wait for is among the faults.
pub async fn check<S: Source>(config: &Arc<Config>, source: &S) -> Review {
    let mut review = Review::default();
    let has_sink = open_sink(config).map_err(|fault| review.add(fault)).is_ok();
    let can_peek = has_sink || !matches!(config.sink.state, StateLocation::Topic(_) | StateLocation::Table);
    let state = can_peek.then(|| peek::<S::Position>(config).map_err(|fault| review.add(fault)).ok()).flatten();
    let past = state.map_or(Past::Unknown, Past::of);
    review.extend(prerequisites::review(config, source, &past, has_sink).await);
    // A running connector confirms new positions while this reads an old one. It stores each before it confirms it,
    // so the position is lost only if it is still the stored one.
    let has_moved = || peek::<S::Position>(config).is_ok_and(|now| Past::of(now).position() != past.position());
    match review.lost.take().filter(|_| !has_moved()) {
        Some(lost) if config.snapshot.mode.starts_over => {
            review.warnings.push(format!("{}. The next run takes a new snapshot", lost.cause));
        }
        lost => review.faults.extend(lost.map(|lost| lost.to_string())),
    }
    review.faults.append(&mut review.blockers);
    // A server that does not answer is among the faults already.
    if config.snapshot.mode.streams && review.transient.is_none() {
        review.warnings.extend(async { source.admin().await?.advise().await }.await.unwrap_or_default());
    }
    review
}

/// Opens it as a run does, but for Kafka's producer, which would fence one that runs.
fn open_sink(config: &Config) -> Result<()> {
    let halt = Halt::default();
    match &config.sink.target {
        Target::Kafka(kafka) => ClusterInspector::connect(&kafka.producer.client, &config.connector.name).map(drop),
        Target::Database(database) => Database::open(database, &halt).map(drop),
        Target::OpenSearch(cluster) => OpenSearch::open(cluster, &halt).map(drop),
        #[cfg(feature = "rabbitmq")]
        Target::RabbitMq(broker) => RabbitMq::open(broker, &halt).map(drop),
        #[cfg(not(feature = "rabbitmq"))]
        Target::RabbitMq(_) => unreachable!("this build refuses such a config"),
        Target::RocketMq(brokers) => RocketMq::open(brokers, &halt).map(drop),
        Target::Stdout(_) | Target::Sql(_) | Target::Program(_) => Ok(()),
    }
}
