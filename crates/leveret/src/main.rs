//! The `leveret` binary: the command line, configuration and wiring. It holds no broker rules.

mod config;
mod serve;

use std::{
    env,
    io::{self, IsTerminal},
    process::ExitCode,
};

use anyhow::Context;
use clap::{Parser, Subcommand};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tracing_subscriber::EnvFilter;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// openraft reports every failed heartbeat to a dead peer as an error.
const DEFAULT_LOG_FILTER: &str = "warn,leveret=info,openraft=off";

/// A clustered AMQP 0-9-1 broker that loses no message when a node fails
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a node
    Serve(config::Flags),
    /// Put load on any AMQP 0-9-1 broker, and measure it
    Perf(Box<leveret_perf::Args>),
    /// Move the waiting messages of another broker, such as RabbitMQ, into this one
    Migrate(Box<leveret_migrate::Args>),
}

fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    start_logging()?;
    if let Err(error) = raise_open_file_limit() {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    match command {
        Command::Serve(flags) => serve::run(config::load(flags)?),
        Command::Perf(args) => leveret_perf::run(*args),
        Command::Migrate(args) => leveret_migrate::run(*args),
    }
}

fn start_logging() -> anyhow::Result<()> {
    let filter = env::var("LEVERET_LOG").ok().filter(|filter| !filter.is_empty());
    let filter =
        EnvFilter::try_new(filter.as_deref().unwrap_or(DEFAULT_LOG_FILTER)).context("LEVERET_LOG")?;
    let colour = io::stderr().is_terminal();
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr).with_ansi(colour).init();
    Ok(())
}

/// The usual soft limit of 1,024 would cap the connections.
fn raise_open_file_limit() -> nix::Result<()> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard)
}
