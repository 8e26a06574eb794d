//! Runs many trials, each in a sandbox that goes when this process does, however that ends.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use itertools::Itertools;
use leveret_tests::Sandbox;
use parking_lot::Mutex;

use crate::Args;
use crate::fault::RECIPES;
use crate::lab::Need;
use crate::trial::{REPORT_FILE, Report};

const LONGEST_TRIAL: Duration = Duration::from_secs(240);
const HARNESS: &str = "leveret-chaos";
const OWN_LOG: &str = "harness.log";

#[derive(Default)]
struct Totals {
    passed: usize,
    failed: Vec<u64>,
    faults: BTreeMap<String, usize>,
    confirmed: usize,
    snapshots: usize,
    recoveries: Vec<Duration>,
}

pub fn run(mut args: Args) -> Result<()> {
    // Copies, so that a build in the meantime changes nothing.
    let programs = Sandbox::create();
    let binary = programs.dir().join("leveret");
    fs::copy(&args.binary, &binary).with_context(|| format!("cannot read {:?}", args.binary))?;
    fs::copy(env::current_exe()?, binary.with_file_name(HARNESS))?;
    args.binary = binary;
    args.without = missing(&args);
    let first = u64::from(args.seed.unwrap_or_else(rand::random));
    let seeds = Mutex::new(first..first + u64::from(args.schedules));
    let (totals, started) = (Mutex::new(Totals::default()), Instant::now());
    let next_seed = || seeds.lock().next().filter(|_| args.keep_going || totals.lock().failed.is_empty());
    thread::scope(|scope| {
        for _ in 0..args.jobs {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    let outcome = trial(seed, &args);
                    totals.lock().add(seed, outcome, &args);
                }
            });
        }
    });
    totals.into_inner().conclude(started.elapsed())
}

/// What this machine lacks, or the user left out.
fn missing(args: &Args) -> Vec<Need> {
    let is_missing = |need: &Need| {
        let reason = if args.without.contains(need) {
            "as asked".into()
        } else {
            let probe = [format!("--probe={}", name(*need))];
            let Err(error) = rerun(&Sandbox::create(), need.takes_namespaces(), args, &probe) else {
                return false;
            };
            error.to_string()
        };
        let kinds = RECIPES.iter().filter(|recipe| recipe.need == Some(*need)).map(|recipe| recipe.kind);
        println!("Leaving out {:?} ({reason})", kinds.format(", "));
        true
    };
    Need::value_variants().iter().copied().filter(is_missing).collect()
}

fn name(need: Need) -> String {
    format!("{need:?}").to_lowercase()
}

fn without_flags(args: &Args) -> impl Iterator<Item = String> {
    args.without.iter().map(|need| format!("--without={}", name(*need)))
}

/// Runs this program in the sandbox, and waits for it.
fn rerun(sandbox: &Sandbox, isolated: bool, args: &Args, flags: &[String]) -> Result<()> {
    let harness = args.binary.with_file_name(HARNESS);
    let mut command = Command::new(if isolated { Path::new("unshare") } else { &harness });
    if isolated {
        command.args(["--mount", "--net", "--propagation=private"]).arg(&harness);
    }
    for (name, _) in env::vars().filter(|(name, _)| name.starts_with("LEVERET_") && name != "LEVERET_LOG") {
        command.env_remove(name);
    }
    let log = sandbox.dir().join(OWN_LOG);
    command.arg("--binary").arg(&args.binary).args(flags).stderr(File::create(&log)?);
    let (mut child, started) = (sandbox.spawn(&mut command), Instant::now());
    while started.elapsed() < LONGEST_TRIAL {
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{}", fs::read_to_string(log)?.trim());
            return Ok(());
        }
        thread::sleep(Duration::from_millis(20));
    }
    child.kill()?;
    child.wait()?;
    bail!("it had not ended after {LONGEST_TRIAL:?}")
}

fn trial(seed: u64, args: &Args) -> Result<Report> {
    let sandbox = Sandbox::create();
    let isolated =
        Need::value_variants().iter().any(|need| need.takes_namespaces() && !args.without.contains(need));
    let flags: Vec<_> = without_flags(args).chain([format!("--trial={seed}")]).collect();
    let report = rerun(&sandbox, isolated, args, &flags)
        .and_then(|()| Ok(serde_json::from_slice::<Report>(&fs::read(sandbox.dir().join(REPORT_FILE))?)?));
    if args.keep || !report.as_ref().is_ok_and(|report| report.violations.is_empty()) {
        keep(sandbox.dir(), &args.out.join(format!("seed-{seed}")))?;
    }
    report
}

fn keep(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if entry.path().extension().is_some() {
            fs::copy(entry.path(), to.join(entry.file_name()))?;
        }
    }
    Ok(())
}

impl Totals {
    fn add(&mut self, seed: u64, outcome: Result<Report>, args: &Args) {
        let problems = match outcome {
            Ok(Report { nodes, recovery, faults, confirmed, snapshots, violations })
                if violations.is_empty() =>
            {
                let count: usize = faults.values().sum();
                println!(
                    "seed {seed}: {nodes} nodes, {count} faults, {confirmed} confirmed, recovered in {recovery:.1?}"
                );
                faults.into_iter().for_each(|(kind, count)| *self.faults.entry(kind).or_default() += count);
                self.passed += 1;
                self.confirmed += confirmed;
                self.snapshots += snapshots;
                return self.recoveries.push(recovery);
            }
            Ok(report) => report.violations,
            Err(error) => vec![format!("{error:#}")],
        };
        self.failed.push(seed);
        println!("seed {seed}: FAILED\n  {}", problems.join("\n  "));
        println!("  Logs, history and timeline: {}", args.out.join(format!("seed-{seed}")).display());
        println!("  Again: scripts/chaos --seed={seed} --schedules=1 {}", without_flags(args).join(" "));
    }

    fn conclude(mut self, elapsed: Duration) -> Result<()> {
        self.recoveries.sort();
        if let Some(slowest) = self.recoveries.last() {
            let (faults, median) =
                (self.faults.values().sum::<usize>(), self.recoveries[self.recoveries.len() / 2]);
            println!(
                "{faults} faults: {}",
                self.faults.iter().map(|(kind, count)| format!("{count} {kind}")).join(", ")
            );
            println!(
                "{} messages confirmed, {} snapshots installed, in {elapsed:.0?}",
                self.confirmed, self.snapshots
            );
            println!("Recovery after the last fault: median {median:.1?}, slowest {slowest:.1?}");
        }
        println!("chaos: {} passed, {} failed", self.passed, self.failed.len());
        ensure!(self.failed.is_empty(), "failed seeds: {}", self.failed.iter().join(", "));
        Ok(())
    }
}
