//! `scripts/chaos`: runs real clusters through seeded schedules of faults, and checks what their clients saw.
//!
//! A *campaign* starts this program again for each *trial*, which is one schedule on one cluster, in namespaces of
//! its own. It knows the broker only as an operator does: by its ports, its logs and its data directory.

mod campaign;
mod census;
mod checker;
mod clients;
mod fault;
mod flow;
mod history;
mod lab;
mod nemesis;
mod node;
mod schedule;
mod timeline;
mod trial;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use crate::lab::Need;

/// Runs clusters of three and five nodes through seeded schedules of faults, and checks what their clients saw.
#[derive(Parser)]
#[command(name = "scripts/chaos")]
pub struct Args {
    /// The leveret to run [default: build a release]
    #[arg(long)]
    binary: PathBuf,
    /// The first schedule. The others follow it [default: a random one]
    #[arg(long)]
    seed: Option<u32>,
    /// How many schedules to run
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(u32).range(1..))]
    schedules: u32,
    /// How many to run side by side
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=64))]
    jobs: u32,
    /// Leave out the faults that need these
    #[arg(long, value_delimiter = ',')]
    without: Vec<Need>,
    /// Where a failed schedule leaves its logs, history and timeline
    #[arg(long, default_value = "target/chaos")]
    out: PathBuf,
    /// Keep those of schedules that pass as well
    #[arg(long)]
    keep: bool,
    /// Go on after a schedule has failed
    #[arg(long)]
    keep_going: bool,
    #[arg(long, hide = true)]
    trial: Option<u64>,
    #[arg(long, hide = true)]
    probe: Option<Need>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let outcome = match (args.probe, args.trial) {
        (Some(need), _) => lab::probe(need),
        (_, Some(seed)) => trial::run(seed, &args),
        _ => campaign::run(args),
    };
    outcome.inspect_err(|error| eprintln!("{error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
