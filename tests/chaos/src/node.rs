//! One `leveret serve`, and the supervisor that starts it whenever no fault holds it down.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::history::{Event, Recorder};
use crate::lab::{Clock, Disk, Network};

const RESTART_PAUSE: Duration = Duration::from_millis(300);

#[derive(Clone, Copy)]
pub struct Addresses {
    pub amqp: SocketAddr,
    pub http: SocketAddr,
    pub cluster: SocketAddr,
}

/// What a node runs on.
pub struct Host {
    pub index: usize,
    pub binary: PathBuf,
    pub flags: Vec<String>,
    pub has_namespace: bool,
    pub disk: Option<Disk>,
    pub clock: Option<Clock>,
}

pub struct Node {
    pub host: Host,
    /// Passed to the next start only.
    pub extra_flags: Vec<String>,
    /// How many faults want it dead.
    pub held_down: u32,
    pub is_full: bool,
    /// A damaged file may go unread for long, so this lasts until the data directory is wiped.
    pub is_damaged: bool,
    frozen: u32,
    process: Option<Process>,
    not_before: Instant,
    recorder: Recorder,
}

struct Process {
    child: Child,
    log_start: usize,
    is_stopping: bool,
    met_full_disk: bool,
}

impl Node {
    pub fn new(host: Host, recorder: Recorder) -> Self {
        let (extra_flags, held_down, is_full, is_damaged, frozen, process) = Default::default();
        let not_before = Instant::now();
        Self { host, extra_flags, held_down, is_full, is_damaged, frozen, process, not_before, recorder }
    }

    pub fn data(&self) -> PathBuf {
        let own = format!("node-{}", self.host.index + 1);
        self.host.disk.as_ref().map_or(Path::new("."), |disk| Path::new(&disk.mount)).join(own)
    }

    fn log_path(&self) -> String {
        format!("node-{}.log", self.host.index + 1)
    }

    pub fn log(&self) -> String {
        self.log_from(0)
    }

    fn log_from(&self, start: usize) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()[start..]).into()
    }

    /// Whether the process that runs now has ever served clients.
    pub fn has_been_ready(&self) -> bool {
        self.process.as_ref().is_some_and(|process| self.log_from(process.log_start).contains(" ready "))
    }

    pub fn tend(&mut self) -> Result<()> {
        self.notice_exit()?;
        if self.process.is_none() && self.held_down + self.frozen == 0 && Instant::now() >= self.not_before {
            self.start()?;
        }
        Ok(())
    }

    fn start(&mut self) -> Result<()> {
        let log = File::options().create(true).append(true).open(self.log_path())?;
        let log_start = log.metadata()?.len() as usize;
        let Host { index, binary, flags, has_namespace, clock, .. } = &self.host;
        let mut command =
            if *has_namespace { Network::command(*index, binary) } else { Command::new(binary) };
        command.arg("serve").arg("--data-dir").arg(self.data()).args(flags).args(self.extra_flags.drain(..));
        command.env("LEVERET_CLUSTER_SECRET", "a-secret-that-only-this-trial-knows");
        clock.iter().for_each(|clock| clock.preload(&mut command));
        let child = command.stdout(log.try_clone()?).stderr(log).spawn()?;
        self.process = Some(Process { child, log_start, is_stopping: false, met_full_disk: self.is_full });
        self.recorder.record(Event::Started { node: *index });
        Ok(())
    }

    fn notice_exit(&mut self) -> Result<()> {
        let Some(process) = &mut self.process else { return Ok(()) };
        process.met_full_disk |= self.is_full;
        let Some(status) = process.child.try_wait()? else { return Ok(()) };
        let Some(process) = self.bury() else { return Ok(()) };
        if process.is_stopping && is_clean(status) {
            return Ok(());
        }
        self.not_before = Instant::now() + RESTART_PAUSE;
        let log = self.log_from(process.log_start);
        let cause = log.lines().rfind(|line| line.to_lowercase().contains("error"));
        let words = format!("{status}: {}", cause.unwrap_or("it did not say why"));
        let node = self.host.index;
        if cause.is_none() || !(process.met_full_disk || self.is_damaged) {
            self.recorder.record(Event::Crashed { node, words });
            return Ok(());
        }
        self.recorder.record(Event::GaveUp { node, words });
        // What its error tells the operator to do.
        if process.met_full_disk { Ok(()) } else { self.wipe() }
    }

    fn bury(&mut self) -> Option<Process> {
        let process = self.process.take()?;
        self.host.clock.iter().for_each(|clock| clock.forget(process.child.id()));
        Some(process)
    }

    fn signal(&self, signal: Signal) {
        // Until it has been waited for, the id is still our child's.
        if let Some(process) = &self.process {
            _ = kill(Pid::from_raw(process.child.id().cast_signed()), signal);
        }
    }

    /// Halts it where it is, ahead of a kill, so that it does not see others die or its disk go.
    pub fn halt(&mut self) -> Result<()> {
        self.notice_exit()?;
        self.signal(Signal::SIGSTOP);
        Ok(())
    }

    pub fn kill(&mut self) -> Result<()> {
        self.signal(Signal::SIGKILL);
        if let Some(process) = &mut self.process {
            process.child.wait()?;
        }
        self.bury();
        Ok(())
    }

    pub fn terminate(&mut self) {
        self.process.iter_mut().for_each(|process| process.is_stopping = true);
        self.signal(Signal::SIGTERM);
    }

    pub fn freeze(&mut self) {
        self.frozen += 1;
        self.signal(Signal::SIGSTOP);
    }

    pub fn thaw(&mut self) {
        self.frozen -= 1;
        if self.frozen == 0 {
            self.signal(Signal::SIGCONT);
        }
    }

    pub fn wipe(&mut self) -> Result<()> {
        if self.data().exists() {
            fs::remove_dir_all(self.data())?;
        }
        self.is_damaged = false;
        self.sync()
    }

    /// Or else a power cut would undo half of what was done to the files.
    pub fn sync(&self) -> Result<()> {
        self.host.disk.as_ref().map_or(Ok(()), Disk::sync)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        _ = self.kill();
    }
}

/// A process that has only just started has no handler yet.
fn is_clean(status: ExitStatus) -> bool {
    status.success() || status.signal() == Some(Signal::SIGTERM as i32)
}
