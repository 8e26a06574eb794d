//! A directory and a process group that do not outlive the test process, however it ends.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// Waits for its input to close, then cleans up and kills the group that it leads. It ignores the SIGHUP
/// that the kernel sends to an orphaned group with a stopped member.
const WATCHDOG: &str = r#"trap '' HUP; read -r _; rm -rf -- "$0" || rm -rf -- "$0"; kill -s KILL 0"#;

pub struct Sandbox {
    dir: TempDir,
    watchdog: Child,
}

impl Sandbox {
    pub fn create() -> Self {
        let dir = TempDir::with_prefix("leveret-test-").unwrap();
        let watchdog = Command::new("sh")
            .args(["-c", WATCHDOG])
            .arg(dir.path())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Self { dir, watchdog }
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn spawn(&self, command: &mut Command) -> Child {
        command.current_dir(self.dir()).process_group(self.watchdog.id().cast_signed()).stdin(Stdio::null());
        command.spawn().unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()))
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting closes the watchdog's input first.
        let _ = self.watchdog.wait();
    }
}
