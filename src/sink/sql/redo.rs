//! Prints each batch of changes as one transaction.

use std::fs;
use std::path::PathBuf;

use super::script::Script;
use crate::config::sink::SqlSettings;
use crate::model::{Edits, Engine, Error, Result};
use crate::sink::shared::console::Console;
use crate::sink::{Ack, Ending, RowSink, Sink};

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
        let mut console = Console::open()?;
        let script = Script::new(engine, settings);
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

impl RowSink for Redo {
    fn write(&mut self, edits: &Edits) -> Result<()> {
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
}

impl Sink for Redo {
    fn ack(&mut self) -> Result<Ack> {
        Ok(self.console.ack())
    }

    fn end(&mut self, ending: Ending) -> Result<()> {
        let is_exact = ending == Ending::Complete || self.repeats_until.is_none();
        self.marker.iter().filter(|_| is_exact).try_for_each(fs::remove_file).map_err(unmarkable)
    }
}

fn unmarkable(error: std::io::Error) -> Error {
    Error::fatal(format!("cannot write in state.dir: {error}"), "Set it to a directory that this user can write")
        .caused_by(error)
}
