//! Finds the keys in which a topic and its table differ, and reports one only if neither a write nor lag explains it.
//!
//! A topic is folded first and its table read afterwards, so a key that differs is only a suspect: it may have changed
//! in between, or the connector may lag. Either way a record for it is on its way, from a commit that the read saw. So
//! a newer record clears a suspect, except in the columns where it has a TOAST placeholder, and a suspect is reported
//! only once the connector has passed the log's end.
//!
//! The topic can also be ahead of the read, by a commit that was logged but not yet visible. So the remaining suspects
//! are read again, in a view that sees all that was streamed, and then newer records may clear them once more.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use foldhash::HashMap;
use tracing::{info, warn};

use super::catch_up::{ConnectorWatch, NotCaughtUp, POLL};
use super::key_state::KeyState;
use super::report::Coverage;
use super::settling;
use super::spill::Spill;
use super::table::ComparedTable;
use crate::client::Backoff;
use crate::client::kafka::TopicScanner;
use crate::model::{Error, Position, Result};
use crate::record::Encoder;
use crate::source::{Chunk, KeyRange, Part, Reader, Source, VisibilityWait};

const KEYS_IN_A_QUERY: usize = 100;
const TRIES: u32 = 5;

pub struct Comparison<'a, S> {
    pub connector: ConnectorWatch<'a, S>,
    /// The topics of all captured tables, where there is no checkpoint to show how far their writer has come.
    pub watched: Option<Vec<String>>,
    pub tables: Vec<ComparedTable>,
    pub encoder: Encoder,
    pub scanner: TopicScanner,
}

/// The keys that differ so far, and the indexes of their tables.
pub struct Suspects {
    pub states: Spill,
    pub tables: BTreeSet<usize>,
}

impl Suspects {
    pub fn new() -> Result<Self> {
        Ok(Self { states: Spill::new()?, tables: BTreeSet::new() })
    }

    pub fn add(&mut self, state: &KeyState) -> Result<()> {
        self.tables.insert(state.table);
        self.states.push(state)
    }
}

impl<S: Source> Comparison<'_, S> {
    /// Adds the keys in which a table and its topic differ.
    pub async fn find_suspects(&mut self, index: usize, suspects: &mut Suspects) -> Result<Coverage> {
        let compared = &mut self.tables[index];
        let mut spill = Spill::new()?;
        info!("comparing {} with the topic {}", compared.table.name, compared.topic);
        let mut truncates = HashMap::default();
        compared.rewind();
        compared.read_topic(&self.scanner, |key, record| {
            let Some(key) = key else {
                truncates.insert(record.position.partition, record.position);
                return Ok(());
            };
            spill.push(&KeyState { table: index, key, record, ..KeyState::default() })
        })?;

        let mut reader = None;
        let mut range = KeyRange::default();
        let mut rows = 0;
        loop {
            let chunk = read(self.connector.source, &mut reader, compared, Part::Range(range)).await?;
            compared
                .states(&chunk.table, &chunk.rows, &mut self.encoder)?
                .iter()
                .try_for_each(|state| spill.push(state))?;
            rows += chunk.rows.len() as u64;
            let Some(last) = chunk.more_after else { break };
            range = KeyRange { after: Some(last), through: None };
        }
        drop(reader);

        let survives_truncates = |state: &KeyState| {
            state.rows > 0 || !truncates.values().any(|position| state.record.position.precedes(position))
        };
        let mut parts = spill.fold();
        let mut blanks = BTreeMap::new();
        while let Some(states) = parts.next_where(survives_truncates)? {
            states
                .iter()
                .filter(|state| compared.difference(state).is_some())
                .try_for_each(|state| suspects.add(state))?;
            states.iter().flat_map(ComparedTable::blanks).for_each(|field| *blanks.entry(field).or_default() += 1);
        }
        let blanks = blanks.into_iter().map(|(field, count)| (compared.column_name(field).to_owned(), count));
        Ok(Coverage { rows, blanks: blanks.collect() })
    }

    /// Keeps the suspects that neither a write nor the connector's lag explains. With a [`NotCaughtUp`], lag may still
    /// explain them.
    pub async fn confirm(&mut self, suspects: Suspects) -> Result<(Suspects, Option<NotCaughtUp>)> {
        let (suspects, waited) = self.clear(suspects).await?;
        let position = match waited {
            Ok(position) if !suspects.tables.is_empty() => position,
            waited => return Ok((suspects, waited.err())),
        };
        let suspects = self.read_again(suspects, position.as_ref()).await?;
        let (suspects, waited) = self.clear(suspects).await?;
        Ok((suspects, waited.err()))
    }

    /// Waits for the connector, and clears the keys that have got a newer record.
    async fn clear(
        &mut self,
        mut suspects: Suspects,
    ) -> Result<(Suspects, std::result::Result<Option<S::Position>, NotCaughtUp>)> {
        if suspects.tables.is_empty() {
            return Ok((suspects, Ok(None)));
        }
        let waited = match &self.watched {
            Some(topics) => settling::wait(&self.connector, &self.scanner, topics).await?.map(|()| None),
            None => {
                let tables = suspects.tables.iter().map(|&index| &self.tables[index].table.name).collect();
                self.connector.catch_up(&tables).await?.map(Some)
            }
        };
        let mut truncated = BTreeSet::new();
        for &table in &suspects.tables {
            self.tables[table].read_topic(&self.scanner, |key, record| {
                let Some(key) = key else {
                    truncated.insert(table);
                    return Ok(());
                };
                suspects.states.push(&KeyState {
                    table,
                    key,
                    record: record.superseded(),
                    has_changed: true,
                    ..KeyState::default()
                })
            })?;
        }
        let mut parts = suspects.states.fold();
        let mut left = Suspects::new()?;
        while let Some(states) = parts.next_where(|state| !truncated.contains(&state.table))? {
            for state in states.into_iter().filter(|state| self.tables[state.table].difference(state).is_some()) {
                left.add(&KeyState { has_changed: false, ..state })?;
            }
        }
        Ok((left, waited))
    }

    /// Keeps the suspects that still differ from the table, in a read that sees every commit up to `position`.
    async fn read_again(&mut self, suspects: Suspects, position: Option<&S::Position>) -> Result<Suspects> {
        let mut parts = suspects.states.fold();
        let mut left = Suspects::new()?;
        let mut reader = None;
        while let Some(mut states) = parts.next_part()? {
            let tables = states.chunk_by_mut(|one, other| one.table == other.table);
            for states in tables.flat_map(|states| states.chunks_mut(KEYS_IN_A_QUERY)) {
                self.refresh(states, position, &mut reader).await?;
                let mut differing = states.iter().filter(|state| self.tables[state.table].difference(state).is_some());
                differing.try_for_each(|state| left.add(state))?;
            }
        }
        Ok(left)
    }

    /// Reads the current rows of some keys of one table. A key that cannot be turned back into values stays as it is.
    /// Only values that have found their row are kept for a repair.
    async fn refresh(
        &mut self,
        states: &mut [KeyState],
        position: Option<&S::Position>,
        reader: &mut Option<S::Reader>,
    ) -> Result<()> {
        let compared = &self.tables[states[0].table];
        let began = Instant::now();
        let asked = states.iter_mut().filter_map(|state| Some((compared.values(state, &mut self.encoder)?, state)));
        let (keys, asked): (Vec<_>, Vec<_>) = asked.unzip();
        if keys.is_empty() {
            return Ok(());
        }
        let mut wait = VisibilityWait::new();
        let chunk = loop {
            match read(self.connector.source, reader, compared, Part::Keys(keys.clone())).await {
                Ok(chunk) if position.is_none_or(|position| position.is_visible_in(&chunk.view)) => break chunk,
                Ok(_) if wait.pause_within(began, self.connector.options.wait).await => {}
                Ok(_) => {
                    let cause = "a transaction is in the topics but not yet visible in the database";
                    return Err(Error::fatal(cause, VisibilityWait::REMEDY));
                }
                // A topic can have keys that the server takes for no value of the column's type.
                Err(fault) if !fault.is_transient() && asked.iter().any(|state| state.rows == 0) => {
                    warn!("some keys cannot be read again: {}", fault.cause);
                    asked.into_iter().for_each(|state| state.values.clear());
                    return Ok(());
                }
                Err(fault) => return Err(fault),
            }
        };
        let found = compared.states(&chunk.table, &chunk.rows, &mut self.encoder)?;
        for state in asked {
            if state.rows > 0 && !state.record.is_delete() && !found.iter().any(|row| row.key == state.key) {
                // Either its delete is on the way and will clear it, or its values do not find it.
                // A repair would then take the row for absent, so it is not given them.
                state.values.clear();
                continue;
            }
            state.rows = 0;
            state.digests.clear();
            state.values.clear();
            for row in found.iter().filter(|row| row.key == state.key) {
                state.rows += 1;
                state.digests = row.digests.clone();
                state.values = row.values.clone();
            }
        }
        Ok(())
    }
}

/// Reads a chunk, on a new connection if the `idle` one fails.
async fn read<S: Source>(
    source: &S,
    idle: &mut Option<S::Reader>,
    compared: &ComparedTable,
    part: Part,
) -> Result<Chunk<S::Position>> {
    let request = compared.request(part);
    let mut backoff = Backoff::new(2 * POLL, 16 * POLL);
    loop {
        let attempt = async {
            let mut reader = source.reuse_or_open_reader(idle.take()).await?;
            let chunk = reader.chunk(&request).await?.ok_or_else(|| compared.altered())?;
            *idle = Some(reader);
            Ok::<_, Error>(chunk)
        };
        let pause = backoff.next_pause();
        match attempt.await {
            Err(fault) if fault.is_transient() && backoff.failures() < TRIES => warn!("{}. Trying again", fault.cause),
            outcome => return outcome,
        }
        tokio::time::sleep(pause).await;
    }
}
