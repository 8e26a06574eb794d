//! One node's wall clock, shifted by a preloaded libfaketime. Its monotonic clock, and the host's, stay true.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::run;

const SHIFT_FILE: &str = "clock";

pub struct Clock {
    preloads: String,
}

impl Clock {
    pub fn new() -> Result<Self> {
        let debian = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
        let places = [&debian, "/usr/lib64", "/usr/lib", "/usr/local/lib"];
        let paths = places.map(|place| format!("{place}/faketime/libfaketimeMT.so.1"));
        let shim =
            paths.iter().find(|path| Path::new(path).exists()).context("libfaketime is not installed")?;
        fs::write("wall_only.c", include_str!("wall_only.c"))?;
        run("cc -shared -fPIC -o wall_only wall_only.c")?;
        let clock = Self { preloads: format!("./wall_only:{shim}") };
        clock.shift(0)?;
        Ok(clock)
    }

    pub fn preload(&self, command: &mut Command) {
        command.env("LD_PRELOAD", &self.preloads).envs([
            ("FAKETIME_TIMESTAMP_FILE", SHIFT_FILE),
            ("FAKETIME_NO_CACHE", "1"),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
            ("FAKETIME_FORCE_MONOTONIC_FIX", "0"),
            ("NO_FAKE_STAT", "1"),
        ]);
    }

    pub fn shift(&self, days: i32) -> Result<()> {
        fs::write("clock.new", format!("{days:+}d\n"))?;
        Ok(fs::rename("clock.new", SHIFT_FILE)?)
    }

    /// The library cannot clean up after a process that was killed.
    pub fn forget(&self, process: u32) {
        for name in ["faketime_shm", "sem.faketime_sem"] {
            _ = fs::remove_file(format!("/dev/shm/{name}_{process}"));
        }
    }
}
