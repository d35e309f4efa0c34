//! Files that are whole or absent, so that a full USB stick or a power cut leaves nothing that looks finished.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Writes beside `path`, syncs, and renames. A pipe or a device is simply written to.
pub(super) fn write_whole<T>(
    path: &Path,
    mode: u32,
    write: impl FnOnce(&mut dyn Write) -> io::Result<T>,
) -> io::Result<T> {
    let fill = |file: &File| {
        let mut out = BufWriter::with_capacity(64 << 10, file);
        write(&mut out).and_then(|written| out.flush().map(|()| written))
    };
    if path.metadata().is_ok_and(|target| !target.is_file()) {
        return fill(&OpenOptions::new().write(true).open(path)?);
    }
    // A link keeps pointing where it did.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let draft = path.with_added_extension(format!("{:08x}.partial", fastrand::u32(..)));
    let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&draft)?;
    let written = fill(&file).and_then(|written| {
        file.sync_all()?;
        fs::rename(&draft, &path).map(|()| written)
    });
    match (&written, path.parent()) {
        // Some file systems cannot sync a folder.
        (Ok(_), Some(folder)) => drop(File::open(folder).and_then(|folder| folder.sync_all())),
        _ => drop(fs::remove_file(draft)),
    }
    written
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out.csv");
        write_whole(&path, 0o600, |out| out.write_all(b"old")).unwrap();
        let fail = |out: &mut dyn Write| {
            out.write_all(b"half").and(Err::<(), _>(io::ErrorKind::StorageFull.into()))
        };
        assert!(write_whole(&path, 0o600, fail).is_err());
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}
