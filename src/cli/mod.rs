//! The command line.

use std::process::ExitCode;

/// Runs the `rowtide` command with the process's arguments.
pub fn main() -> ExitCode {
    ExitCode::FAILURE
}
