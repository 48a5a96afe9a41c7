//! `rowtide completions`.

use clap::Command;
use clap_complete::Shell;

use super::console::{Failure, print_line};

/// Print the script that completes rowtide's commands and options in a shell
#[derive(clap::Args)]
pub struct Arguments {
    shell: Shell,
}

impl Arguments {
    pub fn execute(self, mut command: Command) -> Result<(), Failure> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "rowtide", &mut script);
        print_line(String::from_utf8_lossy(&script).trim_end());
        Ok(())
    }
}
