//! `rowtide verify`: folds each topic to the last record of each key, and compares that with the table while writes go
//! on. `comparison.rs` explains why that raises no false alarm.

mod catch_up;
mod comparison;
mod digest;
mod key_state;
mod options;
mod parser;
mod repair;
mod report;
mod selection;
mod settling;
mod spill;
mod table;

use std::collections::{BTreeMap, BTreeSet};

use crate::admin::signal;
use crate::client::kafka::TopicScanner;
use crate::config::Config;
use crate::model::{Error, Result};
use crate::source::Source;
use catch_up::{ConnectorWatch, NotCaughtUp};
use comparison::{Comparison, Suspects};
pub use options::VerifyOptions;
pub use report::{Coverage, Example, Report, TableReport};
use selection::TableSelection;
use spill::Spill;

pub async fn run<S: Source>(
    config: &Config,
    source: &S,
    options: &VerifyOptions,
    mut show: impl FnMut(&Report),
) -> Result<()> {
    let kafka = selection::check_config(config)?;
    let mut encoder = table::encoder(config);
    let TableSelection { tables, refusals, topics } =
        selection::select(config, source, &options.tables, &mut encoder).await?;
    let refused = refusals.len();
    show(&Report { refusals, ..Report::default() });
    if tables.is_empty() {
        let remedy = "Name tables whose topics fold to their rows, and check the include lists";
        return Err(Error::fatal("no table can be compared", remedy));
    }

    let connector = ConnectorWatch { config, source, options };
    let has_checkpoint = connector.has_checkpoint()?;
    if options.repair && !has_checkpoint {
        let cause = "--repair needs rowtide to run this connector, and it has no checkpoint";
        return Err(Error::fatal(cause, "Start it, or give this command the name and the state that it runs with"));
    }
    let room = if options.repair { Some(signal::room(config, source).await?) } else { None };
    // A backlog's records would clear keys that are wrong for another reason.
    if has_checkpoint && connector.is_running().await? {
        let names = tables.iter().map(|compared| &compared.table.name).collect();
        connector.catch_up(&names).await?.map_err(|NotCaughtUp(lag)| {
            Error::fatal(format!("nothing was compared, since {lag}"), "Verify again later, or raise --wait")
        })?;
    }

    let scanner = TopicScanner::connect(&kafka.consumer, &config.connector.name)?;
    let all = (0..tables.len()).collect();
    let mut comparison =
        Comparison { connector, watched: (!has_checkpoint).then_some(topics), tables, encoder, scanner };
    let (report, suspects, lag) = compare(&mut comparison, &all).await?;
    show(&report);
    let Some(room) = room.filter(|_| lag.is_none() && !suspects.tables.is_empty()) else {
        return conclude(&report, refused, lag, "Run it with --repair to have the connector publish them again");
    };
    comparison.repair(suspects.states, room).await?;
    let (mut report, _, lag) = compare(&mut comparison, &suspects.tables).await?;
    report.follows_repair = true;
    show(&report);
    conclude(&report, refused, lag, "The warnings above or the connector's log say why they were not repaired")
}

fn conclude(report: &Report, refused: usize, lag: Option<NotCaughtUp>, remedy: &str) -> Result<()> {
    let count: u64 = report.tables.iter().map(TableReport::differing_keys).sum();
    let differ = if count == 1 { "1 key differs".into() } else { format!("{count} keys differ") };
    match lag {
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
        Some(NotCaughtUp(lag)) => Err(Error::fatal(
            format!("{differ}, which may be lag, since {lag}"),
            "Verify again while the connector runs and has caught up, or raise --wait",
        )),
    }
}

async fn compare<S: Source>(
    comparison: &mut Comparison<'_, S>,
    tables: &BTreeSet<usize>,
) -> Result<(Report, Suspects, Option<NotCaughtUp>)> {
    let mut reports = BTreeMap::new();
    let mut suspects = Suspects::new()?;
    for &index in tables {
        let coverage = comparison.find_suspects(index, &mut suspects).await?;
        let table = comparison.tables[index].table.name.clone();
        reports.insert(index, TableReport { table, coverage, differences: BTreeMap::new() });
    }
    let (Suspects { states, tables }, lag) = comparison.confirm(suspects).await?;
    let mut parts = states.fold();
    let mut states = Spill::new()?;
    while let Some(part) = parts.next_part()? {
        for state in part {
            let compared = &comparison.tables[state.table];
            if let Some((table_report, difference)) = reports.get_mut(&state.table).zip(compared.difference(&state)) {
                table_report.note(compared, &state.key, difference, comparison.connector.options.listed);
                states.push(&state)?;
            }
        }
    }
    let report = Report { tables: reports.into_values().collect(), is_certain: lag.is_none(), ..Report::default() };
    Ok((report, Suspects { states, tables }, lag))
}
