//! The command line. Records and answers go to stdout, logs and errors to stderr.

mod adopt;
mod check;
mod completions;
mod config;
mod console;
mod drop;
mod log;
mod offsets;
mod run;
mod serve;
mod snapshot;
mod status;
mod verify;

use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, Parser, Subcommand};

use crate::model::Error;
use console::Failure;

const MAX_RUNTIME_THREADS: usize = 8;

const AFTER_HELP: &str = "\
Examples:
  rowtide run postgres://app@localhost/shop          print a database's rows, then its changes
  rowtide check connector.json                       find what would stop a Debezium config
  rowtide run connector.json --set bootstrap.servers=localhost:9092

Exit status: 0 when done or stopped by a signal, 1 on a failure, 2 on a fault in the command line or the config.";

/// Change data capture from PostgreSQL and MySQL into Kafka, with Debezium's configs and records
#[derive(Parser)]
#[command(name = "rowtide", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    log: log::Arguments,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Arguments),
    Check(check::Arguments),
    Snapshot(snapshot::Arguments),
    Status(status::Arguments),
    Adopt(adopt::Arguments),
    Offsets(offsets::Arguments),
    Verify(verify::Arguments),
    Drop(drop::Arguments),
    Serve(serve::Arguments),
    Completions(completions::Arguments),
}

/// Runs the `rowtide` command with the process's arguments.
pub fn main() -> ExitCode {
    // If the Kafka client used OpenSSL first, that would free its memory at the exit, under threads that still run.
    openssl::init();
    let cli = Cli::try_parse().unwrap_or_else(|error| without_secrets(error).exit());
    cli.log.start();
    let (status, message) = match execute(cli.command) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Run(error)) => (1, error.to_string()),
        Err(Failure::Config(faults)) => match faults.as_slice() {
            [fault] => (2, fault.clone()),
            _ => (2, format!("the config has {} faults:\n  {}", faults.len(), faults.join("\n  "))),
        },
    };
    cli.log.report_failure(&message);
    ExitCode::from(status)
}

fn execute(command: Command) -> Result<(), Failure> {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_RUNTIME_THREADS));
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build().map_err(|error| {
            Error::fatal(format!("cannot start: {error}"), "Raise the limits on threads and open files")
                .caused_by(error)
        })?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Run(arguments) => arguments.execute().await,
            Command::Check(arguments) => arguments.execute().await,
            Command::Snapshot(arguments) => arguments.execute().await,
            Command::Status(arguments) => arguments.execute().await,
            Command::Adopt(arguments) => arguments.execute().await,
            Command::Offsets(arguments) => arguments.execute(),
            Command::Verify(arguments) => arguments.execute().await,
            Command::Drop(arguments) => arguments.execute().await,
            Command::Serve(arguments) => arguments.execute().await,
            Command::Completions(arguments) => arguments.execute(Cli::command()),
        }
    });
    // All that matters is durable by now, and a thread stuck in a name lookup must not hold the exit up.
    runtime.shutdown_background();
    outcome
}

/// clap quotes the argument that it cannot place, which may be a URL, `--password=...` or a password by itself.
fn without_secrets(mut error: clap::Error) -> clap::Error {
    let kind = match error.kind() {
        ErrorKind::UnknownArgument => ContextKind::InvalidArg,
        ErrorKind::InvalidSubcommand => ContextKind::InvalidSubcommand,
        _ => ContextKind::InvalidValue,
    };
    let Some(ContextValue::String(argument)) = error.get(kind) else { return error };
    let shown = match argument.find([':', '=']) {
        Some(end) if argument.contains(['=', '@']) => &argument[..=end],
        _ if kind == ContextKind::InvalidArg && !argument.starts_with('-') => "",
        _ => return error,
    };
    error.insert(kind, ContextValue::String(format!("{shown}...")));
    error.remove(ContextKind::Suggested);
    error
}
