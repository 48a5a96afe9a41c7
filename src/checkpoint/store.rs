//! The stored form of a checkpoint and its attachments.
//!
//! Attachment changes go into segments, which are never altered. A segment is durable before the checkpoint that names
//! it and is removed only after one that does not, so a crash at any point leaves a whole state, the old or the new.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{CheckpointUpdate, State, StorageBackend, StoredCheckpoint, segment};
use crate::model::{Attachments, Error, Result};

const VERSION: u32 = 1;
/// The segments are merged into one when there are this many, or when most of their bytes are out of date.
const MAX_SEGMENTS: usize = 128;
const TOLERATED_WASTE: usize = 1 << 20;

/// Whom a checkpoint was made for.
#[derive(Clone, Debug)]
pub struct Owner {
    pub connector: String,
    pub sink: &'static str,
    /// The user did not choose the sink, so a checkpoint that was made for another is refused.
    pub sink_is_implied: bool,
}

#[derive(Serialize, Deserialize)]
struct Envelope<C> {
    version: u32,
    connector: String,
    sink: String,
    segments: Vec<Segment>,
    state: C,
}

#[derive(Clone, Serialize, Deserialize)]
struct Segment {
    name: String,
    length: usize,
    crc32: u32,
}

pub struct CheckpointStore {
    backend: Box<dyn StorageBackend>,
    owner: Owner,
    segments: Vec<Segment>,
    attachments: Attachments,
    /// The store may hold segments that no checkpoint names.
    has_orphans: bool,
}

impl CheckpointStore {
    /// Replaces whatever the store holds.
    pub fn restore<C: State>(
        backend: Box<dyn StorageBackend>,
        owner: Owner,
        stored: &StoredCheckpoint<C>,
    ) -> Result<Self> {
        let mut store = Self::blank(backend, owner);
        let attachments = stored.attachments.iter().map(|(name, content)| (name.clone(), Some(content.clone())));
        store.save(&CheckpointUpdate { state: stored.state.clone(), attachments: attachments.collect() })?;
        Ok(store)
    }

    fn blank(backend: Box<dyn StorageBackend>, owner: Owner) -> Self {
        Self { backend, owner, segments: Vec::new(), attachments: Attachments::new(), has_orphans: true }
    }

    /// Writes nothing, so a state that is refused stays as it was.
    pub fn open<C: State>(
        backend: Box<dyn StorageBackend>,
        owner: Owner,
    ) -> Result<(Self, Option<StoredCheckpoint<C>>)> {
        let mut store = Self::blank(backend, owner);
        let stored = store.backend.read_checkpoint()?.map(|content| store.load(&content)).transpose()?;
        Ok((store, stored))
    }

    fn load<C: State>(&mut self, content: &[u8]) -> Result<StoredCheckpoint<C>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } = serde_json::from_slice(content).map_err(|error| self.damaged(error))?;
        if version > VERSION {
            return Err(Error::fatal(
                format!("the checkpoint in {} has format {version}, from a newer rowtide than this one", self.backend),
                "Run the release that wrote it, or a later one. The state was left as it is",
            ));
        }
        let envelope: Envelope<&RawValue> = serde_json::from_slice(content).map_err(|error| self.damaged(error))?;
        self.check_owner(&envelope)?;
        let state = serde_json::from_str(envelope.state.get()).map_err(|error| {
            Error::fatal(
                format!("the checkpoint in {} does not fit this connector ({error})", self.backend),
                "If it was made for another kind of database, give this connector a state of its own. It was left as it is",
            )
        })?;
        for Segment { name, length, crc32 } in &envelope.segments {
            let content = self.backend.read_segment(name)?;
            let changes = content
                .filter(|content| content.len() == *length && crc32fast::hash(content) == *crc32)
                .and_then(|content| segment::decode(&content))
                .ok_or_else(|| self.damaged(format_args!("the segment {name} is missing or altered")))?;
            changes.iter().for_each(|change| change.apply_to(&mut self.attachments));
        }
        self.segments = envelope.segments;
        Ok(StoredCheckpoint { state, attachments: self.attachments.clone() })
    }

    fn check_owner(&self, Envelope { connector, sink, .. }: &Envelope<&RawValue>) -> Result<()> {
        let Self { backend, owner, .. } = self;
        if *connector != owner.connector {
            return Err(Error::fatal(
                format!("{backend} holds the state of the connector `{connector}`, and this is `{}`", owner.connector),
                format!(
                    "Give each connector its own state.dir or state.topic. To go on from this state, set name={connector}"
                ),
            ));
        }
        if owner.sink_is_implied && sink != owner.sink {
            return Err(Error::fatal(
                format!("the checkpoint in {backend} was made for the sink `{sink}`, and this config names no sink"),
                format!(
                    "Set bootstrap.servers to go on into Kafka. With sink.type={} the changes are printed, and `{sink}` never gets them",
                    owner.sink
                ),
            ));
        }
        Ok(())
    }

    fn damaged(&self, how: impl std::fmt::Display) -> Error {
        Error::fatal(
            format!("the state in {} is damaged ({how})", self.backend),
            "It was left as it is. Restore it from a copy, or remove it to start over with a new snapshot",
        )
    }

    pub fn verify(&mut self) -> Result<()> {
        self.backend.verify()
    }

    /// After an error the store must not be used again.
    pub fn save<C: State>(&mut self, update: &CheckpointUpdate<C>) -> Result<()> {
        let changes = update.attachments.iter().map(|(name, content)| (name, content.as_ref()));
        let changes: Vec<_> = changes.filter(|(name, content)| self.attachments.get(*name) != *content).collect();
        if !changes.is_empty() {
            for &(name, content) in &changes {
                match content {
                    Some(content) => self.attachments.insert(name.clone(), content.clone()),
                    None => self.attachments.remove(name),
                };
            }
            let content = if self.is_worth_merging() {
                self.segments.clear();
                self.has_orphans = true;
                segment::encode(self.attachments.iter().map(|(name, content)| (name, Some(content))))
            } else {
                segment::encode(changes.iter().copied())
            };
            let name = uuid::Uuid::new_v4().simple().to_string();
            self.backend.write_segment(&name, &content)?;
            self.segments.push(Segment { name, length: content.len(), crc32: crc32fast::hash(&content) });
        }
        let envelope = Envelope {
            version: VERSION,
            connector: self.owner.connector.clone(),
            sink: self.owner.sink.into(),
            segments: self.segments.clone(),
            state: &update.state,
        };
        let content = serde_json::to_vec(&envelope)
            .map_err(|error| Error::fatal(format!("cannot encode the checkpoint: {error}"), "Report this message"))?;
        self.backend.write_checkpoint(&content)?;
        if std::mem::take(&mut self.has_orphans) {
            self.backend.retain_segments(&self.segments.iter().map(|segment| &*segment.name).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    fn is_worth_merging(&self) -> bool {
        let stored: usize = self.segments.iter().map(|segment| segment.length).sum();
        let live: usize = self.attachments.iter().map(|(name, content)| segment::size(name, Some(content))).sum();
        self.segments.len() >= MAX_SEGMENTS || stored > 2 * live + TOLERATED_WASTE
    }
}
