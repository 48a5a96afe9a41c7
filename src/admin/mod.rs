//! What the commands beside `run` do with a connector's database and state. Only a removal changes or locks anything.

mod check;
mod removal;
pub mod signal;

use crate::checkpoint::{CheckpointStore, Directory, Owner, State, StateCopy, StateTable, Store, Stored};
use crate::client::Halt;
use crate::client::kafka::ClusterInspector;
use crate::config::Config;
use crate::config::sink::{DatabaseSettings, StateLocation, Target};
use crate::model::{Position, Result};
use crate::monitor::SnapshotStatus;
use crate::sink::database::Link;
use crate::source::{Source, SourceAdmin, with_source};
pub use check::check;
pub use removal::{Plan, remove};

use crate::pipeline::ConnectorState;

/// What the store and the server say of a connector.
#[derive(Default)]
pub struct Standing {
    pub has_state: bool,
    pub position: Option<String>,
    /// Only what is still owed is filled in.
    pub snapshot: Option<SnapshotStatus>,
    pub reader: Option<String>,
    pub lag_bytes: Option<u64>,
    pub retained_bytes: Option<u64>,
}

/// Fills in as much as it learns before an error.
pub async fn survey<S: Source>(config: &Config, source: &S, standing: &mut Standing) -> Result<()> {
    let state = peek::<S::Position>(config)?;
    let position = state.as_ref().and_then(|state| state.position.as_ref());
    (standing.has_state, standing.position) = (state.is_some(), position.map(ToString::to_string));
    let owed = state.as_ref().map(|state| SnapshotStatus::new(state.snapshots.backlog(), 0));
    standing.snapshot = owed.filter(|snapshot| snapshot.running);
    if config.snapshot.mode.streams {
        let mut admin = source.admin().await?;
        standing.reader = admin.server_objects().await?.reader;
        let measured = admin.measure(position).await?;
        (standing.lag_bytes, standing.retained_bytes) = (measured.lag_bytes, measured.retained_bytes);
    }
    Ok(())
}

/// Connects to the database and logs in.
pub async fn log_in(config: &Config) -> Result<()> {
    with_source!(config, source => source.admin().await.map(drop))
}

/// The stored state, read without locking or fencing. It blocks.
pub fn peek<P: Position>(config: &Config) -> Result<Option<ConnectorState<P>>> {
    let Some(Stored { mut state, mut attachments }) = read::<ConnectorState<P>>(config)? else { return Ok(None) };
    state.restore(&mut attachments)?;
    Ok(Some(state))
}

pub fn read<C: State>(config: &Config) -> Result<Option<Stored<C>>> {
    let owner = Owner { connector: config.connector.name.clone(), sink: config.sink.name(), sink_is_implied: false };
    let open = |store: Option<Box<dyn Store>>| match store {
        Some(store) => Ok(CheckpointStore::open(store, owner.clone())?.1),
        None => Ok(None),
    };
    match (&config.sink.state, &config.sink.target) {
        (StateLocation::Directory(path), _) => {
            let read = || open(Directory::unlocked(path)?.map(|directory| Box::new(directory) as _));
            // A running instance may have replaced the segments since the checkpoint was read.
            read().or_else(|_| read())
        }
        (StateLocation::Topic(topic), Target::Kafka(kafka)) => {
            let keys = ClusterInspector::connect(&kafka.consumer, &topic.name)?.fold(&topic.name)?;
            open(keys.map(|keys| Box::new(StateCopy::new(&topic.name, keys)) as _))
        }
        (_, Target::Database(database)) => open(state_table(config, database)?.map(|table| Box::new(table) as _)),
        _ => Ok(None),
    }
}

fn state_table(config: &Config, database: &DatabaseSettings) -> Result<Option<StateTable>> {
    StateTable::unclaimed(Link::open(database, &Halt::default())?, database, &config.connector.name)
}
