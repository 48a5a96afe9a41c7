//! `rowtide completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Failure, answer};

/// Print the script that completes rowtide's commands and options in a shell
#[derive(clap::Args)]
pub struct Arguments {
    shell: Shell,
}

impl Arguments {
    pub fn execute(self) -> Result<(), Failure> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "rowtide", &mut script);
        answer(String::from_utf8_lossy(&script).trim_end());
        Ok(())
    }
}
