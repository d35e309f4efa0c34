//! The state directory: its lock, the node's key, and the witness.

use std::cell::RefCell;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use rooivalk_contracts::link::NodeKey;

use super::ledger::Ledger;
use super::schema::PAGE_BYTES;
use crate::Fault;

/// The database's name in the state directory.
pub const DATABASE: &str = "store.db";
const LOCK: &str = "store.lock";
/// The key's name in the state directory.
pub const KEY: &str = "node.key";

/// A state directory that this process has to itself.
pub struct Home {
    pub folder: PathBuf,
    lock: File,
    /// The database as a plain file. Closing it would cancel SQLite's locks, so it stays open.
    raw: RefCell<Option<File>>,
}

fn make_folder(folder: &Path) -> Result<(), Fault> {
    let made = DirBuilder::new().recursive(true).mode(0o750).create(folder);
    made.map_err(|error| Fault::io(format_args!("make {}", folder.display()), &error))
}

impl Home {
    pub fn lock(folder: &Path) -> Result<Self, Fault> {
        make_folder(folder)?;
        let path = folder.join(LOCK);
        let fault = |error| Fault::io(format_args!("lock {}", path.display()), &error);
        let mut options = OpenOptions::new();
        let lock = options.read(true).write(true).create(true).open(&path).map_err(fault)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { folder: folder.to_owned(), lock, raw: RefCell::default() }),
            Err(TryLockError::WouldBlock) => Err(Fault::new(
                format!("another agent is already using the state directory {}", folder.display()),
                "stop it, or give this one a `state_dir` of its own",
            )),
            Err(TryLockError::Error(error)) => Err(fault(error)),
        }
    }

    pub fn database(&self) -> PathBuf {
        self.folder.join(DATABASE)
    }

    pub fn log(&self) -> PathBuf {
        self.database().with_extension("db-wal")
    }

    /// Gives `read` the database's raw bytes, if it can be opened.
    pub fn read_raw<T>(&self, read: impl FnOnce(&File) -> T) -> Option<T> {
        let raw = &mut *self.raw.borrow_mut();
        *raw = raw.take().or_else(|| File::open(self.database()).ok());
        raw.as_mut().and_then(|file| file.rewind().ok().map(|()| read(file)))
    }

    /// Only while SQLite has the database closed.
    pub fn close_raw(&self) {
        self.raw.take();
    }

    /// SQLite deletes the log of a database that has no pages. This gives such a one a blank page, so
    /// that its log can be rescued, and says whether it did.
    pub fn save_orphaned_log(&self) -> bool {
        let is_empty = |path: PathBuf| path.metadata().map_or(true, |file| file.len() == 0);
        let blank = || OpenOptions::new().append(true).create(true).open(self.database());
        is_empty(self.database())
            && !is_empty(self.log())
            && blank().and_then(|file| file.set_len(PAGE_BYTES)).is_ok()
    }

    /// Copies a committed ledger into the lock file. SQLite takes a cut log for a shorter history and
    /// says nothing, so only a copy outside it can show the loss. The copy may lag, and is not synced.
    pub fn witness(&self, ledger: &[u8]) {
        let _ = self.lock.write_all_at(ledger, 0);
    }

    /// The last ledger given to [`Self::witness`], if it can be read.
    pub fn witnessed(&self) -> Option<Ledger> {
        let mut bytes = vec![0; 16 << 10];
        let size = self.lock.read_at(&mut bytes, 0).ok()?;
        // The tail of a longer ledger may follow.
        serde_json::Deserializer::from_slice(&bytes[..size]).into_iter().next()?.ok()
    }
}

pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

pub fn random<const N: usize>() -> Result<[u8; N], Fault> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| {
        Fault::new(format!("cannot get random bytes: {error}"), "allow the getrandom system call")
    })?;
    Ok(bytes)
}

fn read_key(path: &Path) -> io::Result<NodeKey> {
    let (mut text, mut seed) = (Vec::new(), [0; 32]);
    File::open(path)?.take(256).read_to_end(&mut text)?;
    hex::decode_to_slice(text.trim_ascii(), &mut seed)
        .map_err(|_| io::Error::new(io::ErrorKind::InvalidData, "it is not 64 hex digits"))?;
    Ok(NodeKey::from_seed(&seed))
}

/// The key of the node whose state is in `folder`.
pub fn load_key(folder: &Path) -> Result<NodeKey, Fault> {
    let path = folder.join(KEY);
    read_key(&path).map_err(|error| Fault::io(format_args!("read {}", path.display()), &error))
}

/// As [`load_key`], but makes the folder and the key if there is none. A damaged key is moved aside
/// and replaced, since a node that cannot start watches nothing.
pub fn make_key(folder: &Path) -> Result<NodeKey, Fault> {
    let path = folder.join(KEY);
    let fault = |error| Fault::io(format_args!("make {}", path.display()), &error);
    match read_key(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            fs::rename(&path, path.with_extension("key.damaged")).map_err(fault)?;
            let what = format!("{} is damaged, so the node has a new key", path.display());
            tracing::error!("{}", Fault::new(what, "enrol the node again at the collector"));
        }
        _ => return load_key(folder),
    }
    make_folder(folder)?;
    write_key(folder, &path, &random()?).map_err(fault)?;
    load_key(folder)
}

fn write_key(folder: &Path, path: &Path, seed: &[u8; 32]) -> io::Result<()> {
    let draft = path.with_extension("key.new");
    let _ = fs::remove_file(&draft);
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
    // Root may make the key for the service's user. No one else can, or needs to.
    let owner = folder.metadata()?;
    let _ = fchown(&file, Some(owner.uid()), Some(owner.gid()));
    writeln!(file, "{}", hex::encode(seed))?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    sync(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_made_once_and_only_its_owner_can_read_it() {
        let folder = tempfile::tempdir().unwrap();
        let key = make_key(folder.path()).unwrap().public();
        assert_eq!(make_key(folder.path()).unwrap().public(), key);
        assert_eq!(folder.path().join(KEY).metadata().unwrap().mode() & 0o777, 0o600);
    }

    #[test]
    fn a_second_agent_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let _first = Home::lock(folder.path()).unwrap();
        assert!(Home::lock(folder.path()).is_err_and(|fault| fault.what.contains("another agent")));
    }
}
