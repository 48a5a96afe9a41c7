//! Opens the sink and the store that the settings name.

use crate::checkpoint::{Cadence, Directory, Journal, Owner, State, StateTopic, Store, Stored};
use crate::config::Connector;
use crate::config::sink::{SinkSettings, StateLocation, Target, Transactions};
use crate::model::Result;
use crate::sink::kafka::Kafka;
use crate::sink::stdout::Stdout;
use crate::sink::{Halt, Sink};

/// A Kafka transaction ends at this size, even inside a source transaction.
const MAX_TRANSACTION_BYTES: usize = 256 << 20;

pub struct Output {
    pub sink: Box<dyn Sink>,
    /// `None` where nothing is to be stored.
    pub journal: Option<Journal>,
    pub cadence: Cadence,
}

impl Output {
    pub fn open<C: State>(
        connector: &Connector,
        settings: &SinkSettings,
        halt: &Halt,
    ) -> Result<(Self, Option<Stored<C>>)> {
        tracing::info!("records go to {}", settings.describe());
        let open_journal = |store: Box<dyn Store>| {
            let sink_is_implied = settings.is_implicit_stdout();
            Journal::open(store, Owner { connector: connector.name.clone(), sink: settings.name(), sink_is_implied })
        };
        // A fault in a directory is reported without waiting for the sink.
        let mut opened = match &settings.state {
            StateLocation::Directory(path) => Some(open_journal(Box::new(Directory::lock(path)?))?),
            StateLocation::Topic(_) | StateLocation::Nowhere => None,
        };
        let (sink, cadence): (Box<dyn Sink>, _) = match &settings.target {
            Target::Stdout(stdout) => (Box::new(Stdout::open(*stdout)?), Cadence::Trailing),
            Target::Kafka(kafka) => {
                let mut sink = Kafka::open(kafka, halt)?;
                if let StateLocation::Topic(topic) = &settings.state {
                    let producer = sink.share_with_state(topic)?;
                    let store = StateTopic::claim(&topic.name, &connector.name, producer, &kafka.consumer, halt)?;
                    opened = Some(open_journal(Box::new(store))?);
                }
                (Box::new(sink), kafka.transactions.as_ref().map_or(Cadence::Trailing, transactional))
            }
        };
        let (journal, stored) = opened.unzip();
        Ok((Self { sink, journal, cadence }, stored.flatten()))
    }
}

/// A transaction leaves most of the broker's timeout for its commit.
fn transactional(transactions: &Transactions) -> Cadence {
    let (interval, max_age) = (transactions.interval, transactions.timeout / 6);
    Cadence::Transactional { interval, max_age, max_bytes: MAX_TRANSACTION_BYTES }
}
