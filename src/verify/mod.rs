//! Compares topics, folded, with their tables while writes go on. `docs/verify.md` explains why that raises no false alarm.

mod case;
mod cell;
mod choice;
mod comparison;
mod connector;
mod reading;
mod repair;
mod settling;
mod spill;
mod subject;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::admin::signal;
use crate::client::kafka::Replay;
use crate::config::Config;
use crate::model::{Error, Result, TableName};
use crate::source::Source;
use choice::Choice;
pub use comparison::Coverage;
use comparison::{Comparison, Suspects};
use connector::{Connector, Suspect};
use spill::Spill;
use subject::{Difference, Subject};

/// What to verify.
pub struct Audit {
    /// Names or patterns; all captured tables without any.
    pub tables: Vec<String>,
    pub repair: bool,
    /// How many keys to list for each table and kind of difference.
    pub listed: usize,
    /// How long the connector may take to catch up.
    pub wait: Duration,
    /// How long nothing must happen before nothing more is expected.
    pub settle: Duration,
}

#[derive(Default)]
pub struct Verdict {
    pub findings: Vec<Finding>,
    /// The tables that were not compared, each with the reason.
    pub refusals: Vec<(TableName, String)>,
    /// Whether the connector is known to have passed the differences.
    pub is_certain: bool,
    pub follows_repair: bool,
}

pub struct Finding {
    pub table: TableName,
    pub coverage: Coverage,
    /// By the names in [`Finding::KINDS`].
    pub counts: [u64; 5],
    /// Some of the keys, short ones first: the kind, the key's length, the key, and the columns that differ.
    pub examples: BTreeSet<(usize, usize, String, Vec<String>)>,
}

impl Finding {
    pub const KINDS: [&str; 5] = ["missing", "stale", "left over", "shared", "split"];

    /// Keeps `listed` examples of each kind.
    fn note(&mut self, subject: &Subject, key: &str, difference: Difference, listed: usize) {
        let (kind, fields) = match difference {
            Difference::Missing => (0, Vec::new()),
            Difference::Stale(fields) => (1, fields),
            Difference::LeftOver => (2, Vec::new()),
            Difference::Shared => (3, Vec::new()),
            Difference::Split => (4, Vec::new()),
        };
        self.counts[kind] += 1;
        let columns = fields.into_iter().map(|field| subject.column_name(field).to_owned()).collect();
        self.examples.insert((kind, key.len(), key.into(), columns));
        if self.counts[kind] > listed as u64 {
            let last = self.examples.range(..(kind + 1, 0, String::new(), Vec::new())).next_back().cloned();
            last.map(|last| self.examples.remove(&last));
        }
    }
}

pub async fn run<S: Source>(config: &Config, source: &S, audit: &Audit, mut tell: impl FnMut(&Verdict)) -> Result<()> {
    let kafka = choice::foldable(config)?;
    let mut encoder = subject::encoder(config);
    let Choice { subjects, refusals, topics } = choice::choose(config, source, &audit.tables, &mut encoder).await?;
    let refused = refusals.len();
    tell(&Verdict { refusals, ..Verdict::default() });
    if subjects.is_empty() {
        let remedy = "Name tables whose topics fold to their rows, and check the include lists";
        return Err(Error::fatal("no table can be compared", remedy));
    }

    let connector = Connector { config, source, audit };
    let has_checkpoint = connector.has_checkpoint()?;
    if audit.repair && !has_checkpoint {
        let cause = "--repair needs rowtide to run this connector, and it has no checkpoint";
        return Err(Error::fatal(cause, "Start it, or give this command the name and the state that it runs with"));
    }
    let room = if audit.repair { Some(signal::room(config, source).await?) } else { None };
    // A backlog's records would clear keys that are wrong for another reason.
    if has_checkpoint && connector.is_running().await? {
        let tables = subjects.iter().map(|subject| &subject.table.name).collect();
        connector.catch_up(&tables).await?.map_err(|Suspect(doubt)| {
            Error::fatal(format!("nothing was compared, since {doubt}"), "Verify again later, or raise --wait")
        })?;
    }

    let replay = Replay::connect(&kafka.consumer, &config.connector.name)?;
    let all = (0..subjects.len()).collect();
    let mut comparison =
        Comparison { connector, watched: (!has_checkpoint).then_some(topics), subjects, encoder, replay };
    let (verdict, suspects, doubt) = compare(&mut comparison, &all).await?;
    tell(&verdict);
    let Some(room) = room.filter(|_| doubt.is_none() && !suspects.tables.is_empty()) else {
        return conclude(&verdict, refused, doubt, "Run it with --repair to have the connector publish them again");
    };
    comparison.repair(suspects.cases, room).await?;
    let (mut verdict, _, doubt) = compare(&mut comparison, &suspects.tables).await?;
    verdict.follows_repair = true;
    tell(&verdict);
    conclude(&verdict, refused, doubt, "The warnings above or the connector's log say why they were not repaired")
}

fn conclude(verdict: &Verdict, refused: usize, doubt: Option<Suspect>, remedy: &str) -> Result<()> {
    let count: u64 = verdict.findings.iter().flat_map(|finding| finding.counts).sum();
    let differ = if count == 1 { "1 key differs".into() } else { format!("{count} keys differ") };
    match doubt {
        _ if count == 0 && refused == 0 => Ok(()),
        _ if count == 0 => Err(Error::fatal(
            if refused == 1 {
                "1 table was not compared".into()
            } else {
                format!("{refused} tables were not compared")
            },
            "To verify only the others, name them",
        )),
        None => Err(Error::fatal(differ, remedy)),
        Some(Suspect(doubt)) => Err(Error::fatal(
            format!("{differ}, which may be lag, since {doubt}"),
            "Verify again while the connector runs and has caught up, or raise --wait",
        )),
    }
}

async fn compare<S: Source>(
    comparison: &mut Comparison<'_, S>,
    tables: &BTreeSet<usize>,
) -> Result<(Verdict, Suspects, Option<Suspect>)> {
    let (mut findings, mut suspects) = (BTreeMap::new(), Suspects::new()?);
    for &index in tables {
        let coverage = comparison.screen(index, &mut suspects).await?;
        let table = comparison.subjects[index].table.name.clone();
        findings.insert(index, Finding { table, coverage, counts: [0; 5], examples: BTreeSet::new() });
    }
    let (Suspects { cases, tables }, doubt) = comparison.confirm(suspects).await?;
    let (mut parts, mut cases) = (cases.fold(), Spill::new()?);
    while let Some(part) = parts.next_part()? {
        for case in part {
            let subject = &comparison.subjects[case.table];
            if let Some((finding, difference)) = findings.get_mut(&case.table).zip(subject.difference(&case)) {
                finding.note(subject, &case.key, difference, comparison.connector.audit.listed);
                cases.push(&case)?;
            }
        }
    }
    let findings = findings.into_values().collect();
    Ok((Verdict { findings, is_certain: doubt.is_none(), ..Verdict::default() }, Suspects { cases, tables }, doubt))
}
