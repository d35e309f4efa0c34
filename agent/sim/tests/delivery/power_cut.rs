//! Power cuts, by a SQLite VFS that knows which writes were synced.

#![expect(unsafe_code, reason = "SQLite's VFS is a C interface")]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use rooivalk_agent::store::{Entry, Evidence, Reader, Settings, Store, Submission};
use rooivalk_contracts::BlobRef;
use rooivalk_contracts::units::Size;
use rusqlite::ffi::{
    sqlite3_file, sqlite3_io_methods, sqlite3_vfs, sqlite3_vfs_find, sqlite3_vfs_register,
};
use serde_json::json;
use uuid::Uuid;

/// Only a folder of this name is watched.
const WATCHED: &str = "power-cut";

type Files = BTreeMap<PathBuf, Vec<u8>>;

#[derive(Default)]
struct Disk {
    /// Each watched handle's path and real methods.
    open: BTreeMap<usize, (PathBuf, sqlite3_io_methods)>,
    synced: Files,
    acknowledged: u64,
    /// What a cut just before each sync would have left, and how many packets were acknowledged by then.
    cuts: Vec<(Files, u64)>,
}

static DISK: LazyLock<Mutex<Disk>> = LazyLock::new(Mutex::default);
// SAFETY: a null name asks for the default VFS, which lives for ever.
static REAL_VFS: LazyLock<usize> =
    LazyLock::new(|| unsafe { sqlite3_vfs_find(std::ptr::null()) } as usize);

impl Disk {
    /// The synced bytes, with none, some or all of the blocks written since.
    fn cut(&mut self, folder: &Path) {
        let mut rng = fastrand::Rng::with_seed(self.cuts.len() as u64);
        let (mut files, share) = (Files::new(), [0.0, 0.0, 0.6, 1.0][rng.usize(..4)]);
        for name in ["store.db", "store.db-wal"] {
            let live = fs::read(folder.join(name)).unwrap_or_default();
            let mut left = self.synced.get(&folder.join(name)).cloned().unwrap_or_default();
            for (index, block) in live.chunks(512).enumerate().filter(|_| rng.f64() < share) {
                left.resize(left.len().max(index * 512 + block.len()), 0);
                left[index * 512..][..block.len()].copy_from_slice(block);
            }
            files.insert(name.into(), left);
        }
        files.insert("store.lock".into(), fs::read(folder.join("store.lock")).unwrap());
        self.cuts.push((files, self.acknowledged));
    }
}

unsafe extern "C" fn open(
    _: *mut sqlite3_vfs,
    name: *const c_char,
    file: *mut sqlite3_file,
    flags: c_int,
    out_flags: *mut c_int,
) -> c_int {
    let real = *REAL_VFS as *mut sqlite3_vfs;
    // SAFETY: SQLite's arguments go on unchanged, and an opened file has methods.
    unsafe {
        let code = (*real).xOpen.unwrap()(real, name, file, flags, out_flags);
        let path = if name.is_null() { "" } else { CStr::from_ptr(name).to_str().unwrap() };
        if code == 0 && path.contains(WATCHED) {
            let methods = *(*file).pMethods;
            DISK.lock().unwrap().open.insert(file as usize, (path.into(), methods));
            (*file).pMethods =
                Box::leak(Box::new(sqlite3_io_methods { xSync: Some(sync), ..methods }));
        }
        code
    }
}

unsafe extern "C" fn sync(file: *mut sqlite3_file, flags: c_int) -> c_int {
    let mut disk = DISK.lock().unwrap();
    let (path, methods) = disk.open[&(file as usize)].clone();
    if disk.acknowledged > 0 {
        disk.cut(path.parent().unwrap());
    }
    disk.synced.insert(path.clone(), fs::read(path).unwrap_or_default());
    // SAFETY: these are the methods that the file was opened with.
    unsafe { methods.xSync.unwrap()(file, flags) }
}

fn entry(number: u64) -> Entry {
    let (id, site) = (Uuid::from_u64_pair(1, number), "depot".parse().unwrap());
    let mut packet = crate::line(number);
    packet["site_id"] = json!(site);
    packet["telemetry_refs"] = json!([BlobRef::of(&site, id.as_bytes())]);
    packet["requires_cloud_analysis"] = json!(false);
    let escalation = json!({"packet": packet, "observed_at": 1.8e9, "incident": id, "state": "open", "risk": "high"});
    let evidence = vec![Evidence::new(id.as_bytes(), "application/octet-stream", true)];
    Entry { escalation: serde_json::from_value(escalation).unwrap(), evidence, why: None }
}

#[test]
fn a_power_cut_loses_no_acknowledged_packet_and_parts_none_from_its_evidence() {
    // SAFETY: the copy is leaked, and differs from the real VFS only in its name and `xOpen`.
    unsafe {
        let real = *(*REAL_VFS as *const sqlite3_vfs);
        let shim = sqlite3_vfs { zName: c"power-cut".as_ptr(), xOpen: Some(open), ..real };
        assert_eq!(sqlite3_vfs_register(Box::leak(Box::new(shim)), 1), 0);
    }
    // A small cap makes for frequent checkpoints.
    let (root, settings) = (tempfile::tempdir().unwrap(), Settings { max_size: Size(2 << 20) });
    let store = Store::open(&root.path().join(WATCHED), &settings).unwrap();
    for number in 1..=60 {
        let escalations = vec![entry(number)];
        store.submit_blocking(Submission { escalations, ..Submission::default() }).unwrap();
        DISK.lock().unwrap().acknowledged = number;
    }
    let cuts = std::mem::take(&mut DISK.lock().unwrap().cuts);
    assert!(cuts.len() > 60, "each commit syncs, and so do checkpoints");
    for (index, (files, acknowledged)) in cuts.into_iter().enumerate() {
        let folder = root.path().join(index.to_string());
        fs::create_dir(&folder).unwrap();
        files.iter().for_each(|(name, bytes)| fs::write(folder.join(name), bytes).unwrap());
        assert_eq!(Store::open(&folder, &settings).unwrap().rescued(), None, "cut {index}");
        let reader = Reader::open(&folder).unwrap();
        let packets = reader.packets_after(0, 100).unwrap();
        assert!(packets.len() as u64 >= acknowledged, "cut {index}");
        for packet in packets {
            let reference = &packet.record.escalation.packet.telemetry_refs[0];
            assert!(reader.blob(reference).unwrap().is_some(), "cut {index}");
        }
    }
}
