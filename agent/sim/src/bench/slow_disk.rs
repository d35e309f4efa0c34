//! Makes a quick disk sync as slowly as a plain one, for this program and all that it starts.

use std::process::Command;

use anyhow::{Context, Result, ensure};

const WRAPPER: &str = r#"
#include <sys/syscall.h>
#include <unistd.h>
int fsync(int file) { usleep(DELAY); return syscall(SYS_fsync, file); }
int fdatasync(int file) { usleep(DELAY); return syscall(SYS_fdatasync, file); }
"#;

/// Runs the benchmarks called `names` with `micros` added to every sync.
pub fn run_again(micros: u32, names: &[String]) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (source, library) = (folder.path().join("slow.c"), folder.path().join("slow.so"));
    std::fs::write(&source, WRAPPER)?;
    // PostgreSQL runs as a user of its own.
    std::fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    let mut compile = Command::new("cc");
    compile
        .args(["-shared", "-fPIC", &format!("-DDELAY={micros}"), "-o"])
        .args([&library, &source]);
    ensure!(compile.status().context("cannot run cc")?.success(), "cannot build the wrapper");
    let mut again = Command::new(std::env::current_exe()?);
    again.arg("bench").args(names).env("LD_PRELOAD", library);
    ensure!(again.status()?.success(), "the benchmarks did not finish");
    Ok(())
}
