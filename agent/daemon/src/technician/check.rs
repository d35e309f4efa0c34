//! `check`: the daemon's own loader, with nothing started.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use super::screen::{Screen, counted};
use crate::Fault;
use crate::cli::output::Exit;
use crate::config::{Config, Findings};

pub(super) fn run(path: &Path) -> Result<(), Exit> {
    let config = Config::load(path)?;
    if !config.warnings.0.is_empty() {
        return Err(config.warnings.into());
    }
    as_service_user(path, &config).map_err(Findings::from)?;
    Screen::new().line(format_args!("{} is good: {}", path.display(), describe(&config)))
}

pub(super) fn describe(config: &Config) -> String {
    format!("node {}, {}", config.name, counted(config.sensors.len() as u64, "sensor"))
}

/// Root can read every file, so it checks again as the user who owns the state directory and runs the service.
pub(super) fn as_service_user(path: &Path, config: &Config) -> Result<(), Fault> {
    let is_root = rustix::process::geteuid().is_root();
    let owner = config.state_dir.metadata().ok().filter(|folder| is_root && folder.uid() != 0);
    let (Some(owner), Ok(program)) = (owner, std::env::current_exe()) else { return Ok(()) };
    let mut check = Command::new(program);
    check.arg("check").arg("--config").arg(path).uid(owner.uid()).gid(owner.gid());
    // If that user cannot even run this program, the service runs another.
    let Some(failed) = check.output().ok().filter(|ended| ended.status.code() == Some(1)) else {
        return Ok(());
    };
    let said = String::from_utf8_lossy(&failed.stderr);
    let faults = said.lines().filter(|line| !line.is_empty() && !line.starts_with("fix: "));
    let faults: Vec<_> = faults.map(|line| line.trim_start_matches("error: ")).collect();
    Err(Fault::new(
        format!("root can use this config, but the service's user cannot:\n{}", faults.join("\n")),
        format!(
            "run `chgrp {} FILE` and `chmod 640 FILE` on each file named, and keep it out of /root and /home",
            owner.gid()
        ),
    ))
}
