//! Opens the sink and the store that the settings name.

use std::time::Duration;

use super::Memory;
use crate::checkpoint::{Cadence, CheckpointStore, Directory, Owner, State, StateTable, Store, Stored};
use crate::client::Halt;
use crate::config::Connector;
use crate::config::sink::{SinkSettings, SqlSettings, StateLocation, Target, Transactions};
use crate::model::Result;
use crate::sink::Sink;
use crate::sink::database::{Database, MAX_IDLE_SECONDS};
use crate::sink::kafka::Kafka;
use crate::sink::opensearch::OpenSearch;
#[cfg(feature = "rabbitmq")]
use crate::sink::rabbitmq::RabbitMq;
use crate::sink::rocketmq::RocketMq;
use crate::sink::sql::{Redo, Undo};
use crate::sink::stdout::Stdout;

/// A sink's transaction ends at this size, even inside a source transaction.
const MAX_TRANSACTION_BYTES: usize = 256 << 20;
/// Long enough to spread a commit over many rows.
const DATABASE_CADENCE: Cadence = Cadence::Transactional {
    interval: Duration::from_millis(500),
    max_age: Duration::from_secs(MAX_IDLE_SECONDS / 2),
    max_bytes: MAX_TRANSACTION_BYTES,
};

pub struct Output {
    pub sink: Box<dyn Sink>,
    /// `None` where nothing is to be stored.
    pub journal: Option<CheckpointStore>,
    pub cadence: Cadence,
}

impl Output {
    pub fn open<C: State>(
        connector: &Connector,
        settings: &SinkSettings,
        memory: &Memory<C>,
        halt: &Halt,
    ) -> Result<(Self, Option<Stored<C>>)> {
        tracing::info!("records go to {}", settings.describe());
        let sink_is_implied = settings.is_implicit_stdout();
        let owner = Owner { connector: connector.name.clone(), sink: settings.name(), sink_is_implied };
        let open_journal = |store: Box<dyn Store>| CheckpointStore::open(store, owner.clone());
        // A fault in a directory is reported without waiting for the sink.
        let mut opened = match &settings.state {
            StateLocation::Directory(path) if settings.is_undo() => {
                Directory::unlocked(path)?.map(|directory| open_journal(Box::new(directory))).transpose()?
            }
            StateLocation::Directory(path) => Some(open_journal(Box::new(Directory::lock(path)?))?),
            StateLocation::Topic(_) | StateLocation::Table | StateLocation::Nowhere => None,
        };
        let (sink, cadence): (Box<dyn Sink>, _) = match &settings.target {
            Target::Stdout(stdout) => (Box::new(Stdout::open(*stdout)?), Cadence::Trailing),
            Target::Sql(sql @ SqlSettings { undo: Some(source), .. }) => {
                (Box::new(Undo::open(connector, sql, source, halt)?), Cadence::Trailing)
            }
            Target::Sql(sql) => {
                let path = if let StateLocation::Directory(path) = &settings.state { Some(path) } else { None };
                (
                    Box::new(Redo::open(connector.engine, sql, path.map(|path| Directory::marker(path)))?),
                    Cadence::Trailing,
                )
            }
            Target::Database(database) => {
                let sink = Database::open(database, halt)?;
                opened = Some(open_journal(Box::new(StateTable::claim(sink.link(), database, &connector.name)?))?);
                (Box::new(sink), DATABASE_CADENCE)
            }
            Target::OpenSearch(cluster) => (Box::new(OpenSearch::open(cluster, halt)?), Cadence::Trailing),
            #[cfg(feature = "rabbitmq")]
            Target::RabbitMq(broker) => (Box::new(RabbitMq::open(broker, halt)?), Cadence::Trailing),
            #[cfg(not(feature = "rabbitmq"))]
            Target::RabbitMq(_) => unreachable!("this build refuses such a config"),
            Target::RocketMq(brokers) => (Box::new(RocketMq::open(brokers, halt)?), Cadence::Trailing),
            Target::Program(handler) => (Box::new(handler.clone()), Cadence::Trailing),
            Target::Kafka(kafka) => {
                let mut sink = Kafka::open(kafka, halt)?;
                if let StateLocation::Topic(topic) = &settings.state {
                    opened = Some(memory.open_topic(&mut sink, (kafka, topic), owner.clone(), halt)?);
                }
                (Box::new(sink), kafka.transactions.as_ref().map_or(Cadence::Trailing, transactional))
            }
        };
        let (journal, stored) = opened.unzip();
        // An undo starts where the stored state is, and leaves it there.
        let journal = journal.filter(|_| !settings.is_undo());
        let stored = stored.flatten();
        if journal.is_some() {
            memory.found(stored.as_ref())?;
        }
        Ok((Self { sink, journal, cadence }, stored))
    }
}

/// A transaction leaves most of the broker's timeout for its commit.
fn transactional(transactions: &Transactions) -> Cadence {
    let (interval, max_age) = (transactions.interval, transactions.timeout / 6);
    Cadence::Transactional { interval, max_age, max_bytes: MAX_TRANSACTION_BYTES }
}
