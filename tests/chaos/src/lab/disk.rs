//! A node's disk: ext4 on an image that the trial made. The image is in memory, so syncs are quick, but the file
//! system on it still keeps unsynced writes in its page cache, and loses them when it is shut down.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use anyhow::{Result, ensure};

use super::{Isolation, run};

const BYTES: u64 = 2 << 30;
const LOOP_DEVICES: u64 = 7;

pub struct Disk {
    image: String,
    pub mount: String,
}

impl Disk {
    pub fn new(_: &Isolation, node: usize) -> Result<Self> {
        let disk = Self { image: format!("/run/disk{node}.img"), mount: format!("/run/disk{node}") };
        File::create(&disk.image)?.set_len(BYTES)?;
        fs::create_dir(&disk.mount)?;
        run(&format!("mkfs.ext4 -q -m 0 -J size=16 -E lazy_itable_init,lazy_journal_init {}", disk.image))?;
        disk.mount()?;
        Ok(disk)
    }

    /// The loop device is freed with the mount, and the mount with the namespace.
    fn mount(&self) -> Result<()> {
        run(&format!("mount -n -o loop,noinit_itable {} {}", self.image, self.mount))
    }

    /// Stops the file system at once, without flushing its data or its journal.
    pub fn cut_power(&self) -> Result<()> {
        let major = fs::metadata(&self.mount)?.dev() >> 8 & 0xfff;
        ensure!(major == LOOP_DEVICES, "{} is not on a loop device", self.mount);
        run(&format!("xfs_io -x -c shutdown {}", self.mount))
    }

    pub fn remount(&self) -> Result<()> {
        run(&format!("umount -n {}", self.mount))?;
        self.mount()
    }

    pub fn sync(&self) -> Result<()> {
        run(&format!("sync -f {}", self.mount))
    }

    pub fn fill(&self) {
        // It takes all the space that there is, and then fails.
        _ = run(&format!("fallocate -l {BYTES} {}/filler", self.mount));
    }

    pub fn make_room(&self) -> Result<()> {
        File::create(format!("{}/filler", self.mount))?.sync_all()?;
        Ok(())
    }
}
