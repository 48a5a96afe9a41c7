//! From differences to findings.
//!
//! A topic is folded first and its table read afterwards, so a key that differs is a suspect and no more: it may have
//! changed in between, or the connector may lag. Either way a record for it is on its way, from a commit that the read
//! saw. So a suspect is cleared by a newer record, but for that one's TOAST placeholders, and
//! is reported only once the connector has passed the log's end.
//! The topic can also be ahead of the read, by a commit that was logged but not yet visible. That is why those who
//! remain are read again, in a view that has all that was streamed, and then get the same chance once more.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use foldhash::HashMap;
use tracing::{info, warn};

use super::case::Case;
use super::connector::{Connector, POLL, Suspect};
use super::settling;
use super::spill::Spill;
use super::subject::Subject;
use crate::client::kafka::Replay;
use crate::model::{Error, Position, Result};
use crate::record::Encoder;
use crate::source::{Chunk, KeyRange, Part, Reader, Source, VisibilityWait};

const KEYS_IN_A_QUERY: usize = 100;
const TRIES: u32 = 5;

pub struct Comparison<'a, S> {
    pub connector: Connector<'a, S>,
    /// The topics of all captured tables, where there is no checkpoint to show how far their writer has come.
    pub watched: Option<Vec<String>>,
    pub subjects: Vec<Subject>,
    pub encoder: Encoder,
    pub replay: Replay,
}

/// Keys that differ.
pub struct Suspects {
    pub cases: Spill,
    pub tables: BTreeSet<usize>,
}

impl Suspects {
    pub fn new() -> Result<Self> {
        Ok(Self { cases: Spill::new()?, tables: BTreeSet::new() })
    }

    pub fn add(&mut self, case: &Case) -> Result<()> {
        self.tables.insert(case.table);
        self.cases.push(case)
    }
}

/// How much of a table was compared.
#[derive(Default)]
pub struct Coverage {
    pub rows: u64,
    /// For some columns, the number of rows whose records do not show the value.
    pub blanks: BTreeMap<String, u64>,
}

impl<S: Source> Comparison<'_, S> {
    /// Adds the keys in which a table and its topic differ.
    pub async fn screen(&mut self, index: usize, suspects: &mut Suspects) -> Result<Coverage> {
        let (subject, mut spill) = (&mut self.subjects[index], Spill::new()?);
        info!("comparing {} with the topic {}", subject.table.name, subject.topic);
        let mut truncates = HashMap::default();
        subject.rewind();
        subject.read_on(&self.replay, |key, record| {
            let Some(key) = key else {
                truncates.insert(record.place.partition, record.place);
                return Ok(());
            };
            spill.push(&Case { table: index, key, record, ..Case::default() })
        })?;

        let (mut reader, mut range, mut rows) = (None, KeyRange::default(), 0);
        loop {
            let chunk = read(self.connector.source, &mut reader, subject, Part::Range(range)).await?;
            subject
                .cases(&chunk.table, &chunk.rows, &mut self.encoder)?
                .iter()
                .try_for_each(|case| spill.push(case))?;
            rows += chunk.rows.len() as u64;
            let Some(last) = chunk.more_after else { break };
            range = KeyRange { after: Some(last), through: None };
        }
        drop(reader);

        let counts = |case: &Case| case.rows > 0 || !truncates.values().any(|place| case.record.place.precedes(place));
        let (mut parts, mut blanks) = (spill.fold(), BTreeMap::new());
        while let Some(cases) = parts.next_where(counts)? {
            cases.iter().filter(|case| subject.difference(case).is_some()).try_for_each(|case| suspects.add(case))?;
            cases.iter().flat_map(Subject::blanks).for_each(|field| *blanks.entry(field).or_default() += 1);
        }
        let blanks = blanks.into_iter().map(|(field, count)| (subject.column_name(field).to_owned(), count));
        Ok(Coverage { rows, blanks: blanks.collect() })
    }

    /// Keeps the suspects that neither a write nor the connector's lag explains, unless there is a doubt.
    pub async fn confirm(&mut self, suspects: Suspects) -> Result<(Suspects, Option<Suspect>)> {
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
    ) -> Result<(Suspects, std::result::Result<Option<S::Position>, Suspect>)> {
        if suspects.tables.is_empty() {
            return Ok((suspects, Ok(None)));
        }
        let waited = match &self.watched {
            Some(topics) => settling::wait(&self.connector, &self.replay, topics).await?.map(|()| None),
            None => {
                let tables = suspects.tables.iter().map(|&index| &self.subjects[index].table.name).collect();
                self.connector.catch_up(&tables).await?.map(Some)
            }
        };
        let mut truncated = BTreeSet::new();
        for &table in &suspects.tables {
            self.subjects[table].read_on(&self.replay, |key, record| {
                let Some(key) = key else {
                    truncated.insert(table);
                    return Ok(());
                };
                suspects.cases.push(&Case {
                    table,
                    key,
                    record: record.renewed(),
                    has_changed: true,
                    ..Case::default()
                })
            })?;
        }
        let (mut parts, mut left) = (suspects.cases.fold(), Suspects::new()?);
        while let Some(cases) = parts.next_where(|case| !truncated.contains(&case.table))? {
            for case in cases.into_iter().filter(|case| self.subjects[case.table].difference(case).is_some()) {
                left.add(&Case { has_changed: false, ..case })?;
            }
        }
        Ok((left, waited))
    }

    /// Keeps those that still differ from the table, as a read finds it that sees all up to `position`.
    async fn read_again(&mut self, suspects: Suspects, position: Option<&S::Position>) -> Result<Suspects> {
        let (mut parts, mut left, mut reader) = (suspects.cases.fold(), Suspects::new()?, None);
        while let Some(mut cases) = parts.next_part()? {
            let tables = cases.chunk_by_mut(|one, other| one.table == other.table);
            for cases in tables.flat_map(|cases| cases.chunks_mut(KEYS_IN_A_QUERY)) {
                self.refresh(cases, position, &mut reader).await?;
                let mut differing = cases.iter().filter(|case| self.subjects[case.table].difference(case).is_some());
                differing.try_for_each(|case| left.add(case))?;
            }
        }
        Ok(left)
    }

    /// Gives cases of one table their rows of now. One whose key cannot be asked for stays as it is.
    /// Only the values that have found their row are kept for a repair.
    async fn refresh(
        &mut self,
        cases: &mut [Case],
        position: Option<&S::Position>,
        reader: &mut Option<S::Reader>,
    ) -> Result<()> {
        let (subject, began) = (&self.subjects[cases[0].table], Instant::now());
        let asked = cases.iter_mut().filter_map(|case| Some((subject.values(case, &mut self.encoder)?, case)));
        let (keys, asked): (Vec<_>, Vec<_>) = asked.unzip();
        if keys.is_empty() {
            return Ok(());
        }
        let mut wait = VisibilityWait::new();
        let chunk = loop {
            match read(self.connector.source, reader, subject, Part::Keys(keys.clone())).await {
                Ok(chunk) if position.is_none_or(|position| position.is_visible_in(&chunk.view)) => break chunk,
                Ok(_) if wait.pause_within(began, self.connector.audit.wait).await => {}
                Ok(_) => {
                    let cause = "a transaction is in the topics but not yet visible in the database";
                    return Err(Error::fatal(cause, VisibilityWait::REMEDY));
                }
                // A topic can have keys that the server takes for no value of the column's type.
                Err(fault) if !fault.is_transient() && asked.iter().any(|case| case.rows == 0) => {
                    warn!("some keys cannot be read again: {}", fault.cause);
                    asked.into_iter().for_each(|case| case.values.clear());
                    return Ok(());
                }
                Err(fault) => return Err(fault),
            }
        };
        let found = subject.cases(&chunk.table, &chunk.rows, &mut self.encoder)?;
        for case in asked {
            if case.rows > 0 && !case.record.is_delete() && !found.iter().any(|row| row.key == case.key) {
                // Either its delete is on the way and will clear it, or its values do not find it.
                // A repair would then take the row for absent, so it is not given them.
                case.values.clear();
                continue;
            }
            (case.rows, case.cells, case.values) = Default::default();
            for row in found.iter().filter(|row| row.key == case.key) {
                (case.rows, case.cells, case.values) = (case.rows + 1, row.cells.clone(), row.values.clone());
            }
        }
        Ok(())
    }
}

/// Reads a chunk, on a new connection if the `idle` one fails.
async fn read<S: Source>(
    source: &S,
    idle: &mut Option<S::Reader>,
    subject: &Subject,
    part: Part,
) -> Result<Chunk<S::Position>> {
    let (request, mut tries) = (subject.request(part), 0);
    loop {
        let attempt = async {
            let mut reader = source.reuse_or_open_reader(idle.take()).await?;
            let chunk = reader.chunk(&request).await?.ok_or_else(|| subject.altered())?;
            *idle = Some(reader);
            Ok::<_, Error>(chunk)
        };
        tries += 1;
        match attempt.await {
            Err(fault) if fault.is_transient() && tries < TRIES => warn!("{}. Trying again", fault.cause),
            outcome => return outcome,
        }
        tokio::time::sleep(POLL * (1 << tries)).await;
    }
}
