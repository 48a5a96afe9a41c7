//! Changes as SQL on standard output, or the SQL that undoes them.
//!
//! All is printed inside transactions. A client runs a last line that was cut short, and half a DELETE deletes too much.

mod grants;
mod mysql;
mod postgres;
mod redo;
mod script;
mod side_effects;
mod undo;

use super::{OpenSink, SinkContext, SinkFactory};
use crate::config::sink::SqlSettings;
use crate::model::Result;
use redo::Redo;
use undo::Undo;

impl SinkFactory for SqlSettings {
    fn open(&self, context: &SinkContext<'_>) -> Result<OpenSink> {
        let SinkContext { connector, halt, crash_marker, .. } = context;
        Ok(match &self.undo {
            Some(source) => OpenSink::rows(Undo::open(connector, self, source, halt)?, self.rules()),
            None => OpenSink::rows(Redo::open(connector.engine, self, crash_marker.clone())?, self.rules()),
        })
    }
}
