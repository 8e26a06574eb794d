//! The Python that has the packages in `scripts/requirements.txt`.

use std::env;

use tokio::process::Command;

/// `LEVERET_PYTHON`, or else `python3`. The process ends when it is dropped.
pub fn python() -> Command {
    let mut python = Command::new(env::var_os("LEVERET_PYTHON").unwrap_or("python3".into()));
    python.env("PYTHONDONTWRITEBYTECODE", "1").kill_on_drop(true);
    python
}
