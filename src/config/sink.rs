//! The sink options.

use std::path::PathBuf;

use super::{Connector, Options};

#[derive(Clone, Debug)]
pub struct SinkSettings {
    pub stdout: StdoutSettings,
    pub dir: PathBuf,
    is_implied: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct StdoutSettings {
    pub keys_are_json: bool,
    pub values_are_json: bool,
}

impl SinkSettings {
    pub fn read(options: &mut Options, connector: &Connector) -> Self {
        let is_json = |name| options.peek(name).is_none_or(|class| class.ends_with(".JsonConverter"));
        let stdout = StdoutSettings { keys_are_json: is_json("key.converter"), values_are_json: is_json("value.converter") };
        options.choice("sink.type", "stdout", &[("stdout", ())], "Where records go.");
        let dir = options.optional("state.dir", "Keeps state in files there.");
        let dir = dir.map_or_else(|| PathBuf::from("rowtide-state").join(&connector.name), PathBuf::from);
        Self { stdout, dir, is_implied: options.peek("sink.type").is_none() }
    }

    /// Records go to stdout only because the config names no sink.
    pub fn is_implicit_stdout(&self) -> bool {
        self.is_implied
    }
}
