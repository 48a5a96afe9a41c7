//! Prints the SQL that undoes a range of changes, newest first.

use super::script::Script;
use super::side_effects::SideEffects;
use super::{mysql, postgres};
use crate::client::Halt;
use crate::client::temp_file::{self, FileDeque};
use crate::config::sink::SqlSettings;
use crate::config::{Connector, SourceSettings};
use crate::model::{Edits, Error, Result};
use crate::sink::shared::console::Console;
use crate::sink::{Ack, Ending, RowSink, Sink};

/// Prints nothing until its range has ended, and so nothing if any change in it cannot be undone.
pub struct Undo {
    script: Script,
    spool: FileDeque,
    side_effects: SideEffects,
    is_exact: bool,
    /// Whether a table in the range has a trigger that can be turned off.
    has_triggers: bool,
}

impl Undo {
    pub fn open(connector: &Connector, settings: &SqlSettings, source: &SourceSettings, halt: &Halt) -> Result<Self> {
        let selection = &connector.selection;
        let is_exact = !settings.allows_inexact;
        let side_effects = match source {
            SourceSettings::Postgres(source) => halt.wait(postgres::side_effects(source, selection))?,
            SourceSettings::Mysql(source) if is_exact => halt.wait(mysql::side_effects(source, selection))?,
            SourceSettings::Mysql(_) => Ok(SideEffects::default()),
        };
        let mut script = Script::new(connector.engine, settings);
        let mut side_effects = side_effects?;
        script.loosely_keyed = std::mem::take(&mut side_effects.loosely_keyed);
        Ok(Self { script, spool: FileDeque::default(), side_effects, is_exact, has_triggers: false })
    }
}

impl RowSink for Undo {
    fn write(&mut self, edits: &Edits) -> Result<()> {
        let mut text = String::new();
        for edit in edits.list.iter().rev() {
            self.script.undo(edit, &edits.rows, &mut text)?;
            if self.is_exact {
                self.side_effects.check(edit, &edits.rows)?;
            }
            self.has_triggers = self.has_triggers || self.side_effects.triggered.contains(&edit.table.name);
        }
        if text.is_empty() { Ok(()) } else { self.spool.push_back(|out| out.extend(text.as_bytes())).map_err(unusable) }
    }
}

impl Sink for Undo {
    /// An undo stores no checkpoint and confirms nothing.
    fn ack(&mut self) -> Result<Ack> {
        Ok(Ack::DONE)
    }

    fn end(&mut self, ending: Ending) -> Result<()> {
        if ending == Ending::Stopped {
            return Err(Error::fatal(
                "the undo was stopped before its range's end",
                "Nothing was printed. Run it again",
            ));
        }
        let mut console = Console::open()?;
        console.end_half_line()?;
        let [opening, closing] = self.script.undo_frame(self.has_triggers);
        console.write(opening.as_bytes())?;
        while let Some(piece) = self.spool.pop_back().map_err(unusable)? {
            console.write(piece)?;
        }
        console.write(closing.as_bytes())?;
        console.ack().wait()
    }
}

fn unusable(error: std::io::Error) -> Error {
    temp_file::unusable("the undo", error)
}
