//! The box itself: its disk, the node's key and store, and its clock.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rooivalk_contracts::Timestamp;
use rooivalk_contracts::units::Size;
use rustix::fs::{Access, access, statfs, statvfs};

use super::Verdict;
use crate::Fault;
use crate::store::{self, DATABASE, KEY, Now, Reader, load_key};
use crate::technician::screen::{counted, roughly, to_the_second};

const LEAST_FREE: u64 = 4 << 20;
const TMPFS: u32 = 0x0102_1994;
const SET_THE_CLOCK: &str =
    "run `sudo timedatectl set-ntp true`, or with no network `sudo date -us \"YYYY-MM-DD HH:MM\"`";

pub(super) fn disk(state_dir: &Path, max_size: Size) -> Result<Verdict, Fault> {
    let shown = state_dir.display();
    // The agent makes what is missing.
    let folder = state_dir.ancestors().find(|folder| folder.exists()).unwrap_or(state_dir);
    if !folder.is_dir() {
        let what = format!("{} is a file, so {shown} cannot be a folder", folder.display());
        return Err(Fault::new(what, "move that file, or change `state_dir`"));
    }
    let unusable =
        |error: rustix::io::Errno| Fault::io(format_args!("write in {shown}"), &error.into());
    access(folder, Access::WRITE_OK).map_err(unusable)?;
    strays(state_dir)?;
    let space = statvfs(folder).map_err(unusable)?;
    let is_volatile = statfs(folder).is_ok_and(|system| system.f_type as u32 == TMPFS);
    let files = std::fs::read_dir(state_dir).into_iter().flatten().flatten();
    let used = files.filter_map(|file| Some(file.metadata().ok()?.len())).sum();
    judge_space(
        state_dir,
        space.f_bavail.saturating_mul(space.f_frsize),
        used,
        max_size,
        is_volatile,
    )
}

fn judge_space(
    state_dir: &Path,
    free: u64,
    used: u64,
    max_size: Size,
    is_volatile: bool,
) -> Result<Verdict, Fault> {
    let facts = format!("{} has {:.1} free", state_dir.display(), Size(free));
    if free < LEAST_FREE {
        let fix =
            "free some space, as with `sudo journalctl --vacuum-size=20M` and `sudo apt clean`";
        Err(Fault::new(format!("the disk is full: {facts}"), fix))
    } else if is_volatile {
        let what = format!(
            "{facts}, but it is in memory, so a power cut would lose the queue and the key"
        );
        Ok(Verdict::Warn(Fault::new(what, "put `state_dir` on the card")))
    } else if free.saturating_add(used) < max_size.0 {
        let what = format!("{facts}, and the store may grow to {max_size:.1}");
        Ok(Verdict::Warn(Fault::new(what, "free some space, or lower `max_size` under [store]")))
    } else {
        Ok(Verdict::Ok(facts))
    }
}

/// Files that root left behind by running the agent by hand, and which the service cannot open.
fn strays(state_dir: &Path) -> Result<(), Fault> {
    let Some(owner) = state_dir.metadata().ok().filter(|folder| folder.uid() != 0) else {
        return Ok(());
    };
    let mut files = std::fs::read_dir(state_dir).into_iter().flatten().flatten();
    let is_stray = |file: &std::fs::DirEntry| {
        file.metadata().is_ok_and(|file| file.is_file() && file.uid() != owner.uid())
    };
    files.find(is_stray).map_or(Ok(()), |stray| {
        let folder = state_dir.display();
        Err(Fault::new(
            format!("{} does not belong to the service's user", stray.path().display()),
            format!("run `sudo chown -R {}:{} {folder}`", owner.uid(), owner.gid()),
        ))
    })
}

pub(super) fn key(state_dir: &Path) -> Result<Verdict, Fault> {
    let path = state_dir.join(KEY);
    let Ok(file) = path.metadata() else {
        let what = format!("{} does not exist yet", path.display());
        return Ok(Verdict::Warn(Fault::new(what, "start the agent once, and it makes one")));
    };
    let fix = "run this with sudo; if the key is damaged, restart the agent and enrol its new key";
    let key = load_key(state_dir).map_err(|fault| Fault::new(fault.what, fix))?;
    if file.mode() & 0o077 != 0 {
        let what = format!("other users can read the node's key, {}", path.display());
        return Err(Fault::new(what, format!("run `sudo chmod 600 {}`", path.display())));
    }
    Ok(Verdict::Ok(key.public().to_string()))
}

/// `running` is the agent's own word, which knows more than the file.
pub(super) fn store(state_dir: &Path, running: Option<&store::Status>) -> Result<Verdict, Fault> {
    let status = match running {
        Some(status) => status.clone(),
        None if state_dir.join(DATABASE).exists() => Reader::open(state_dir)?.status()?,
        None => return Ok(Verdict::Ok("none yet".into())),
    };
    let queue = status.queue;
    let facts = format!("{} pending, {:.1}", counted(queue.pending, "packet"), Size(status.bytes));
    Ok(match (status.fault, status.rescue) {
        (Some(fault), _) => return Err(fault),
        (None, Some(rescue)) => Verdict::Warn(Fault::new(
            format!("{facts}; it was found damaged on {}", to_the_second(rescue.at)),
            "replace the SD card, and check the power supply",
        )),
        _ if queue.dropped > 0 => Verdict::Warn(Fault::new(
            format!("{facts}; {} given up for lack of room", counted(queue.dropped, "packet")),
            "raise `max_size` under [store]",
        )),
        _ => Verdict::Ok(facts),
    })
}

pub(super) fn clock(state_dir: &Path) -> Result<Verdict, Fault> {
    let written = state_dir.join(DATABASE).metadata().and_then(|file| file.modified());
    judge_clock(&Now::read(), written.ok().map(Timestamp::from))
}

/// Shown by `status` too.
pub(in crate::technician) fn unset_clock(now: &Now) -> Option<Fault> {
    let what = format!("the clock was never set: it says {}", to_the_second(now.wall));
    now.time().is_none().then(|| Fault::new(what, SET_THE_CLOCK))
}

fn judge_clock(now: &Now, store_written: Option<Timestamp>) -> Result<Verdict, Fault> {
    let (shown, behind_s) =
        (to_the_second(now.wall), store_written.unwrap_or_default().since(now.wall).as_secs());
    if let Some(fault) = unset_clock(now) {
        Err(fault)
    } else if behind_s > 3600 {
        let what = format!(
            "the clock says {shown}, {} before the store was last written",
            roughly(behind_s)
        );
        Err(Fault::new(what, SET_THE_CLOCK))
    } else {
        Ok(Verdict::Ok(shown))
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    #[test]
    fn a_full_disk_is_broken_and_a_small_or_volatile_one_is_warned_of() {
        let judge = |free: u64, used: u64, is_volatile| {
            judge_space(Path::new("/state"), free << 20, used << 20, Size(256 << 20), is_volatile)
        };
        assert!(judge(1, 0, false).unwrap_err().what.contains("disk is full"));
        assert_matches!(judge(100, 0, false), Ok(Verdict::Warn(f)) if f.fix.contains("max_size"));
        assert!(
            matches!(judge(900, 0, true), Ok(Verdict::Warn(f)) if f.what.contains("power cut"))
        );
        assert_matches!(judge(100, 200, false), Ok(Verdict::Ok(_)));
    }

    #[test]
    fn a_clock_in_1970_is_broken() {
        let now = Now { wall: Timestamp::from_seconds(90.0), ..Now::read() };
        assert!(judge_clock(&now, None).unwrap_err().what.contains("never set: it says 1970"));
    }
}
