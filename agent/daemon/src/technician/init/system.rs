//! What `init` does to the box: files that the service's user can read, and systemd.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::process::Command;

use crate::Fault;
use crate::config::DEFAULT_PATH;
use crate::technician::file::write_whole;

const UNIT: &str = "rooivalk-agent.service";
const UNIT_FOLDERS: [&str; 3] =
    ["/etc/systemd/system", "/lib/systemd/system", "/usr/lib/systemd/system"];
pub(super) const RADIO_DROP_IN: &str = "/etc/systemd/system/rooivalk-agent.service.d/radio.conf";

/// Whether systemd runs this box, has the unit, and would start it with this config.
pub(in crate::technician) fn is_served_by_systemd(config: &Path) -> bool {
    config == Path::new(DEFAULT_PATH)
        && Path::new("/run/systemd/system").exists()
        && UNIT_FOLDERS.iter().any(|folder| Path::new(folder).join(UNIT).exists())
}

/// Who must be able to use what root writes. `None` is whoever runs `init`.
#[derive(Clone, Copy)]
pub(super) struct Owner(Option<(u32, u32)>);

impl Owner {
    /// The owner of the state directory, or else the package's user if this is the service's config.
    pub(super) fn of(state_dir: &Path, config: &Path) -> Self {
        let present = state_dir.metadata().ok().map(|folder| (folder.uid(), folder.gid()));
        let packaged = || (config == Path::new(DEFAULT_PATH)).then(|| id("-u").zip(id("-g")))?;
        let is_root = rustix::process::geteuid().is_root();
        Self(is_root.then(|| present.filter(|(uid, _)| *uid != 0).or_else(packaged)).flatten())
    }

    /// Makes the folder in which the key will be made. The key takes its owner from it.
    pub(super) fn make_state_dir(self, folder: &Path) -> Result<(), Fault> {
        let made = folder.parent().map_or(Ok(()), fs::create_dir_all);
        let made = made.and_then(|()| DirBuilder::new().recursive(true).mode(0o750).create(folder));
        // One that already holds root's files is not taken from root.
        let owner =
            self.0.filter(|_| fs::read_dir(folder).is_ok_and(|mut files| files.next().is_none()));
        made.and_then(|()| owner.map_or(Ok(()), |(uid, gid)| chown(folder, Some(uid), Some(gid))))
            .map_err(|error| {
                denied(format_args!("make {}", folder.display()), &error, "--state-dir")
            })
    }

    /// Writes a file that the service can read and others cannot.
    pub(super) fn write(self, path: &Path, bytes: &[u8]) -> Result<(), Fault> {
        let written = path.parent().map_or(Ok(()), fs::create_dir_all);
        written
            .and_then(|()| write_whole(path, 0o600, |out| out.write_all(bytes)))
            .and_then(|()| self.0.map_or(Ok(()), |(_, gid)| chown(path, None, Some(gid))))
            .and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o640)))
            .map_err(|error| denied(format_args!("write {}", path.display()), &error, "--config"))
    }
}

pub(super) fn denied(action: impl std::fmt::Display, error: &io::Error, flag: &str) -> Fault {
    let fault = Fault::io(action, error);
    match error.kind() {
        io::ErrorKind::PermissionDenied => {
            Fault::new(fault.what, format!("run this with sudo, or give {flag}"))
        }
        _ => fault,
    }
}

fn id(flag: &str) -> Option<u32> {
    let printed = Command::new("id").args([flag, "rooivalk"]).output().ok()?.stdout;
    String::from_utf8(printed).ok()?.trim().parse().ok()
}

pub(super) fn install_radio_drop_in() -> Result<(), Fault> {
    let (path, text) =
        (Path::new(RADIO_DROP_IN), include_str!("../../../../../systemd/radio.conf"));
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| write_whole(path, 0o644, |out| out.write_all(text.as_bytes())))
        .map_err(|error| Fault::io(format_args!("write {RADIO_DROP_IN}"), &error))?;
    systemctl(&["daemon-reload"])
}

/// Starts the service with the new config, now and at each boot.
pub(super) fn start_service() -> Result<(), Fault> {
    systemctl(&["enable", "--quiet", UNIT])?;
    systemctl(&["restart", UNIT])
}

fn systemctl(arguments: &[&str]) -> Result<(), Fault> {
    let ended = Command::new("systemctl").args(arguments).status();
    if ended.map_err(|error| Fault::io("run systemctl", &error))?.success() {
        return Ok(());
    }
    let what = format!("`systemctl {}` failed", arguments.join(" "));
    Err(Fault::new(
        what,
        "run `sudo rooivalk-agent doctor`, and read `journalctl -u rooivalk-agent`",
    ))
}
