//! Opens the sink and the store that the settings name.

use crate::checkpoint::{Cadence, Directory, Journal, Owner, State, Stored};
use crate::config::Connector;
use crate::config::sink::SinkSettings;
use crate::model::Result;
use crate::sink::stdout::Stdout;
use crate::sink::{Halt, Sink};

pub struct Output {
    pub sink: Box<dyn Sink>,
    /// `None` where nothing is to be stored.
    pub journal: Option<Journal>,
    pub cadence: Cadence,
}

impl Output {
    pub fn open<C: State>(connector: &Connector, settings: &SinkSettings, _: &Halt) -> Result<(Self, Option<Stored<C>>)> {
        let owner = Owner { connector: connector.name.clone(), sink: "stdout", sink_is_implied: settings.is_implicit_stdout() };
        let (journal, stored) = match connector.ephemeral {
            true => (None, None),
            false => Journal::open(Box::new(Directory::lock(&settings.dir)?), owner).map(|(journal, stored)| (Some(journal), stored))?,
        };
        Ok((Self { sink: Box::new(Stdout::open(settings.stdout)?), journal, cadence: Cadence::Trailing }, stored))
    }
}
