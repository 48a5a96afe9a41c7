//! What a command tells its user: lines on stdout, a confirmation prompt, and how it failed.

use std::io::Write;

use crate::model::Error;

pub enum Failure {
    /// The command line or the config has these faults, so nothing was tried.
    Config(Vec<String>),
    Run(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Run(error)
    }
}

/// Ignores a closed stdout, which changes nothing about what the command did.
pub fn print_line(line: &str) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

pub fn confirmed(warning: &str) -> bool {
    let _ = write!(std::io::stderr(), "{warning} Go on? [y/N] ");
    let mut reply = String::new();
    std::io::stdin().read_line(&mut reply).is_ok() && ["y", "yes"].contains(&reply.trim().to_lowercase().as_str())
}
