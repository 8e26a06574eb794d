//! Finds the `leveret` executable.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// `LEVERET_BINARY`, or else the executable of the profile that the tests were built with.
pub static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(path) = env::var_os("LEVERET_BINARY") {
        return workspace().join(path);
    }
    let test = env::current_exe().unwrap();
    let profile_dir = test.ancestors().nth(2).expect("tests run from <target>/<profile>/deps");
    build(profile_dir);
    profile_dir.join("leveret")
});

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Cargo does not build another package's executable for a test, which would find none, or a stale one.
fn build(profile_dir: &Path) {
    let Some(cargo) = env::var_os("CARGO") else { return };
    let profile = profile_dir.file_name().unwrap();
    let mut command = Command::new(cargo);
    command.current_dir(workspace()).args(["build", "--workspace", "--bin", "leveret"]);
    if profile != "debug" {
        command.arg("--profile").arg(profile);
    }
    // These describe the test package, and would rerun every build script that watches them.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    let output = command.output().unwrap();
    assert!(output.status.success(), "leveret did not build:\n{}", String::from_utf8_lossy(&output.stderr));
}
