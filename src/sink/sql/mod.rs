//! Changes as SQL on standard output, or the SQL that undoes them.
//!
//! All is printed inside transactions. A client runs a last line that was cut short, and half a DELETE deletes too much.

mod grants;
mod mysql;
mod postgres;
mod script;
mod side_effects;
mod spool;

use std::fs;
use std::path::PathBuf;

use super::console::Console;
use super::{Receipt, Sink};
use crate::client::Halt;
use crate::config::sink::SqlSettings;
use crate::config::{Connector, SourceSettings};
use crate::model::{Edits, Engine, Error, Records, Result};
use script::Script;
use side_effects::SideEffects;
use spool::Spool;

/// How far the source's clock may be ahead of ours, in microseconds.
const CLOCK_MARGIN: i64 = 10_000_000;

pub struct Redo {
    console: Console,
    script: Script,
    text: String,
    /// A file that is there unless the last run stored a checkpoint of all that it printed.
    marker: Option<PathBuf>,
    /// Changes up to this time may have been printed already.
    repeats_until: Option<i64>,
}

impl Redo {
    pub fn open(engine: Engine, settings: &SqlSettings, marker: Option<PathBuf>) -> Result<Self> {
        let has_crashed = marker.as_ref().is_some_and(|marker| marker.exists());
        let (mut console, script) = (Console::open()?, Script::new(engine, settings));
        if has_crashed {
            console.drop_half_line()?;
        }
        console.end_half_line()?;
        console.write(script.redo_preamble().as_bytes())?;
        marker.iter().try_for_each(|marker| fs::write(marker, "")).map_err(unmarkable)?;
        let repeats_until = has_crashed.then(|| jiff::Timestamp::now().as_microsecond() + CLOCK_MARGIN);
        Ok(Self { console, script, text: String::new(), marker, repeats_until })
    }
}

impl Sink for Redo {
    fn write(&mut self, Records { edits, .. }: &Records) -> Result<()> {
        const BEGIN: &str = "BEGIN;\n";
        let Edits { list, rows, overlap_snapshot } = edits;
        self.text.replace_range(.., BEGIN);
        self.text.shrink_to(1 << 20);
        for edit in list {
            self.repeats_until.take_if(|until| edit.origin.time > *until);
            self.script.redo(edit, rows, *overlap_snapshot || self.repeats_until.is_some(), &mut self.text)?;
        }
        if self.text == BEGIN {
            return Ok(());
        }
        self.script.check_foreign_keys(true, &mut self.text);
        self.text.push_str("COMMIT;\n");
        self.console.write(self.text.as_bytes())
    }

    fn receipt(&mut self) -> Receipt {
        self.console.receipt()
    }

    fn end(&mut self, is_complete: bool) -> Result<()> {
        let is_exact = is_complete || self.repeats_until.is_none();
        self.marker.iter().filter(|_| is_exact).try_for_each(fs::remove_file).map_err(unmarkable)
    }
}

fn unmarkable(error: std::io::Error) -> Error {
    Error::fatal(format!("cannot write in state.dir: {error}"), "Set it to a directory that this user can write")
}

/// Prints nothing until its range has ended, and so nothing if any change in it cannot be undone.
pub struct Undo {
    script: Script,
    spool: Spool,
    side_effects: SideEffects,
    is_exact: bool,
    /// Whether a table in the range has a trigger that can be turned off.
    has_triggers: bool,
}

impl Undo {
    pub fn open(connector: &Connector, settings: &SqlSettings, source: &SourceSettings, halt: &Halt) -> Result<Self> {
        let (selection, is_exact) = (&connector.selection, !settings.allows_inexact);
        let side_effects = match source {
            SourceSettings::Postgres(source) => halt.wait(postgres::side_effects(source, selection))?,
            SourceSettings::Mysql(source) if is_exact => halt.wait(mysql::side_effects(source, selection))?,
            SourceSettings::Mysql(_) => Ok(SideEffects::default()),
        };
        let (mut script, mut side_effects) = (Script::new(connector.engine, settings), side_effects?);
        script.loosely_keyed = std::mem::take(&mut side_effects.loosely_keyed);
        Ok(Self { script, spool: Spool::new()?, side_effects, is_exact, has_triggers: false })
    }
}

impl Sink for Undo {
    fn write(&mut self, Records { edits, .. }: &Records) -> Result<()> {
        let mut text = String::new();
        for edit in edits.list.iter().rev() {
            self.script.undo(edit, &edits.rows, &mut text)?;
            if self.is_exact {
                self.side_effects.check(edit, &edits.rows)?;
            }
            self.has_triggers = self.has_triggers || self.side_effects.triggered.contains(&edit.table.name);
        }
        if text.is_empty() { Ok(()) } else { self.spool.push(text.as_bytes()) }
    }

    /// An undo stores no checkpoint and confirms nothing.
    fn receipt(&mut self) -> Receipt {
        Box::new(|| Ok(()))
    }

    fn end(&mut self, is_complete: bool) -> Result<()> {
        if !is_complete {
            return Err(Error::fatal(
                "the undo was stopped before its range's end",
                "Nothing was printed. Run it again",
            ));
        }
        let mut console = Console::open()?;
        console.end_half_line()?;
        let [opening, closing] = self.script.undo_frame(self.has_triggers);
        console.write(opening.as_bytes())?;
        while let Some(piece) = self.spool.pop()? {
            console.write(&piece)?;
        }
        console.write(closing.as_bytes())?;
        console.receipt()()
    }
}
