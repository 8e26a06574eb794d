//! The machines that a trial plays on: a network, disks and a clock that are its own to break.

mod clock;
mod disk;
mod network;

use std::fs;
use std::os::unix::process::parent_id;
use std::process::Command;

use anyhow::{Context, Result, ensure};
pub use clock::Clock;
pub use disk::Disk;
pub use network::Network;

/// What a fault may need that not every machine offers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Need {
    /// Network namespaces, nftables and tc, which take root
    Network,
    /// File systems on loop devices, which take root
    Disks,
    /// libfaketime
    Clock,
}

impl Need {
    pub fn takes_namespaces(self) -> bool {
        self != Self::Clock
    }
}

/// Proof that this process has mount and network namespaces of its own, so that what it breaks is not the host's.
pub struct Isolation(());

impl Isolation {
    pub fn enter() -> Result<Self> {
        for kind in ["mnt", "net"] {
            let of = |process: &str| fs::read_link(format!("/proc/{process}/ns/{kind}"));
            ensure!(of("self")? != of(&parent_id().to_string())?, "this process shares its {kind} namespace");
        }
        // `ip netns` keeps its names in the first, and libfaketime its locks in the second.
        run("mount -n -t tmpfs chaos /run")?;
        run("mount -n -t tmpfs chaos /dev/shm")?;
        run("ip link set lo up")?;
        Ok(Self(()))
    }
}

/// Tries out all that the faults will ask of this machine.
pub fn probe(need: Need) -> Result<()> {
    match need {
        Need::Network => {
            let network = Network::new(&Isolation::enter()?, 2)?;
            network.drop_packets(0, &[(0, 1)], 50)?;
            network.throttle(0, true)
        }
        Need::Disks => {
            let disk = Disk::new(&Isolation::enter()?, 0)?;
            disk.cut_power()?;
            disk.remount()
        }
        Need::Clock => Clock::new().map(drop),
    }
}

/// Runs a command whose arguments have no spaces in them.
fn run(line: &str) -> Result<()> {
    let mut words = line.split(' ');
    let program = words.next().unwrap_or_default();
    let output =
        Command::new(program).args(words).output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}
