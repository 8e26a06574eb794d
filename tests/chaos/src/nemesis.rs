//! Carries out a schedule's faults. Each is a task that strikes, waits and heals, so they may overlap in any way.

use std::cell::{Cell, RefCell};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::iproduct;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use tokio::time::{sleep, timeout};

use crate::clients::Workload;
use crate::fault::{Fault, Kind};
use crate::history::Event;
use crate::lab::{Disk, Network};
use crate::node::Node;

/// How long a kill waits for the moment that it aims at.
const LONGEST_AIM: Duration = Duration::from_secs(3);
const LONGEST_WAIT_FOR_FLOW: Duration = Duration::from_millis(1_500);

pub struct Nemesis<'a> {
    pub nodes: &'a [RefCell<Node>],
    pub network: Option<&'a Network>,
    pub workload: &'a Workload,
    pub has_cut_power: Cell<bool>,
}

impl Nemesis<'_> {
    pub async fn run(&self, faults: &[Fault]) -> Result<()> {
        let due = stream::iter(faults).then(async |fault| {
            sleep(fault.gap).await;
            if fault.awaits_flow {
                _ = timeout(LONGEST_WAIT_FOR_FLOW, self.workload.flowing()).await;
            }
            fault
        });
        let strike = async |fault: &Fault| {
            let recorder = &self.workload.recorder;
            let began = recorder.now();
            let hit = self.inflict(fault).await.with_context(|| format!("cannot inflict {fault}"))?;
            recorder.record(Event::Healed { fault: fault.clone(), began, hit });
            anyhow::Ok(())
        };
        due.map(strike).buffer_unordered(faults.len()).try_collect().await
    }

    /// False: it missed the moment or the file that it aimed at, and was a plain kill.
    async fn inflict(&self, fault: &Fault) -> Result<bool> {
        let Fault { kind, victims, spared, length, .. } = fault;
        let (first, mut random) = (victims[0], StdRng::seed_from_u64(fault.seed));
        let node = &self.nodes[first];
        let mut hit = true;
        match kind {
            Kind::Kill | Kind::KillMajority | Kind::KillAll => {
                self.kill(victims, *length, |_| Ok(())).await?
            }
            Kind::Restart => {
                node.borrow_mut().terminate();
                self.hold_down(victims, *length).await;
            }
            Kind::Freeze | Kind::LongFreeze => {
                node.borrow_mut().freeze();
                sleep(*length).await;
                node.borrow_mut().thaw();
            }
            Kind::KillInCheckpoint => {
                self.workload.surge();
                hit = self.await_checkpoint(first).await;
                self.kill(victims, *length, |_| Ok(())).await?;
            }
            Kind::KillInSnapshot => {
                self.kill(victims, Duration::ZERO, Node::wipe).await?;
                let state = node.borrow().data().join("state");
                hit = aim(|| files(&state).iter().any(|(_, file)| file.len() > 512 << 10)).await;
                self.kill(victims, *length, |_| Ok(())).await?;
            }
            Kind::KillInRejoin => {
                self.kill(victims, Duration::from_millis(10), Node::wipe).await?;
                sleep(Duration::from_millis(random.random_range(250..800))).await;
                hit = !node.borrow().has_been_ready();
                self.kill(&spared[..1], *length, |_| Ok(())).await?;
            }
            Kind::Isolate | Kind::Halves => {
                self.cut(fault, &both_ways(victims, spared), 100, *length).await?
            }
            Kind::OneWay => {
                let (from, to) = if random.random() { (victims, spared) } else { (spared, victims) };
                self.cut(fault, &one_way(from, to), 100, *length).await?;
            }
            Kind::Bridge => {
                let (left, right) = spared.split_at(spared.len() / 2);
                self.cut(fault, &both_ways(left, right), 100, *length).await?;
            }
            Kind::Flap => {
                let end = Instant::now() + *length;
                while Instant::now() < end {
                    let [down, up] =
                        [100..900, 50..400].map(|span| Duration::from_millis(random.random_range(span)));
                    self.cut(fault, &both_ways(victims, spared), 100, down).await?;
                    sleep(up).await;
                }
            }
            Kind::PacketLoss => {
                self.cut(fault, &both_ways(victims, spared), random.random_range(5..40), *length).await?;
            }
            Kind::SlowLink => {
                self.network()?.throttle(first, true)?;
                sleep(*length).await;
                self.network()?.throttle(first, false)?;
            }
            Kind::PowerCut | Kind::PowerCutAll => {
                self.has_cut_power.set(true);
                self.each(victims, Node::halt)?;
                self.each(victims, |node| disk(node)?.cut_power())?;
                self.each(victims, Node::kill)?;
                self.each(victims, |node| disk(node)?.remount())?;
                self.hold_down(victims, *length).await;
            }
            Kind::FullDisk => {
                node.borrow_mut().is_full = true;
                disk(&node.borrow())?.fill();
                self.workload.surge();
                sleep(*length).await;
                // Its logs have space set aside, which a start on the full disk does not find again.
                self.kill(victims, Duration::ZERO, |_| Ok(())).await?;
                sleep(*length).await;
                disk(&node.borrow())?.make_room()?;
                node.borrow_mut().is_full = false;
            }
            Kind::Wipe => self.kill(victims, *length, Node::wipe).await?,
            Kind::Truncate | Kind::FlipBit => {
                // The known limit in docs/storage.md: a power cut, and then damage to what was written just before.
                let can_tell = aim(|| !self.has_cut_power.get() || node.borrow().has_been_ready()).await;
                let spoil = |node: &mut Node| {
                    hit = can_tell && damage(node, *kind, &mut random)?;
                    Ok(())
                };
                self.kill(victims, *length, spoil).await?;
            }
            Kind::ClockForward | Kind::ClockBack => {
                let shift = |days| node.borrow().host.clock.as_ref().context("it has no clock")?.shift(days);
                shift(if *kind == Kind::ClockForward { 1 } else { -1 })?;
                sleep(*length).await;
                shift(0)?;
            }
        }
        Ok(hit)
    }

    fn each(&self, victims: &[usize], mut act: impl FnMut(&mut Node) -> Result<()>) -> Result<()> {
        victims.iter().try_for_each(|index| act(&mut self.nodes[*index].borrow_mut()))
    }

    async fn kill(
        &self,
        victims: &[usize],
        length: Duration,
        while_dead: impl FnMut(&mut Node) -> Result<()>,
    ) -> Result<()> {
        self.each(victims, Node::halt)?;
        self.each(victims, Node::kill)?;
        self.each(victims, while_dead)?;
        self.hold_down(victims, length).await;
        Ok(())
    }

    async fn hold_down(&self, victims: &[usize], length: Duration) {
        victims.iter().for_each(|index| self.nodes[*index].borrow_mut().held_down += 1);
        sleep(length).await;
        victims.iter().for_each(|index| self.nodes[*index].borrow_mut().held_down -= 1);
    }

    fn network(&self) -> Result<&Network> {
        self.network.context("there is no network to break")
    }

    async fn cut(
        &self,
        fault: &Fault,
        links: &[(usize, usize)],
        percent: u8,
        length: Duration,
    ) -> Result<()> {
        self.network()?.drop_packets(fault.seed, links, percent)?;
        sleep(length).await;
        self.network()?.mend(fault.seed)
    }

    /// Returns as the node begins to write to its checkpoints' write-ahead log.
    async fn await_checkpoint(&self, index: usize) -> bool {
        let (node, since) = (&self.nodes[index], SystemTime::now());
        let state = node.borrow().data().join("state");
        let is_written = |(path, file): &(PathBuf, fs::Metadata)| {
            path.extension().is_some_and(|end| end == "log")
                && file.len() > 0
                && file.modified().ok() > Some(since)
        };
        aim(|| files(&state).iter().any(is_written)).await
    }
}

async fn aim(mut is_time: impl FnMut() -> bool) -> bool {
    let end = Instant::now() + LONGEST_AIM;
    while !is_time() {
        if Instant::now() > end {
            return false;
        }
        sleep(Duration::from_millis(1)).await;
    }
    true
}

fn disk(node: &Node) -> Result<&Disk> {
    node.host.disk.as_ref().context("it has no disk of its own")
}

fn one_way(from: &[usize], to: &[usize]) -> Vec<(usize, usize)> {
    iproduct!(from.iter().copied(), to.iter().copied()).collect()
}

fn both_ways(left: &[usize], right: &[usize]) -> Vec<(usize, usize)> {
    [one_way(left, right), one_way(right, left)].concat()
}

fn files(directory: &Path) -> Vec<(PathBuf, fs::Metadata)> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?))).collect()
}

/// Spoils one of the files that hold data. False: there is none.
fn damage(node: &mut Node, kind: Kind, random: &mut StdRng) -> Result<bool> {
    let mut files = ["log", "state"].map(|database| files(&node.data().join(database))).concat();
    files.retain(|(path, file)| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        file.len() > 0 && (name.ends_with(".log") || name.ends_with(".sst") || name.starts_with("MANIFEST"))
    });
    files.sort_by(|a, b| a.0.cmp(&b.0));
    let Some((path, metadata)) = files.choose(random) else { return Ok(false) };
    let file = File::options().read(true).write(true).open(path)?;
    let offset = random.random_range(0..metadata.len());
    if kind == Kind::Truncate {
        file.set_len(offset)?;
    } else {
        let mut byte = [0];
        file.read_exact_at(&mut byte, offset)?;
        file.write_all_at(&[byte[0] ^ 1 << random.random_range(0..8)], offset)?;
    }
    eprintln!("{kind:?}: {} at {offset} of {}", path.display(), metadata.len());
    node.is_damaged = true;
    node.sync()?;
    Ok(true)
}
