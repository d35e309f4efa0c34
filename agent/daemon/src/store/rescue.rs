//! Replaces a damaged database with what can be read of it, and keeps the damaged one.
//!
//! The new database is built beside the old and then renamed, so a power cut at any step loses nothing more.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rooivalk_contracts::Timestamp;
use rooivalk_contracts::link::{Digest, LossCause, Ranges, Record, Rescue, unpack_blob};
use rusqlite::types::Value;
use rusqlite::{Connection, OpenFlags, params_from_iter};

use super::evidence::BlobRow;
use super::home::{self, DATABASE, Home};
use super::ledger::Ledger;
use super::row::{self, MAGIC, Seq, State};
use super::schema::{self, Sql};
use crate::Fault;

const DRAFT: &str = "store.db.draft";
const READY: &str = "store.db.rescued";
/// Damaged files are kept under this many names in turn.
const KEPT: u32 = 3;
/// How far past the last known row a scan looks for a readable one.
const MAX_PROBES: u64 = 100_000;

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// The first free name for a damaged file, or else the oldest.
fn keeping_name(folder: &Path) -> String {
    let names = (1..=KEPT).map(|number| format!("{DATABASE}.damaged-{number}"));
    let age = |name: &String| folder.join(name).metadata().and_then(|file| file.modified()).ok();
    names.min_by_key(age).unwrap_or_default()
}

/// Puts a rebuilt database, if there is one, in the place of the damaged one.
pub fn finish(home: &Home) -> Result<(), Fault> {
    let (ready, path) = (home.folder.join(READY), home.database());
    if !ready.exists() {
        return Ok(());
    }
    home.close_raw();
    let kept = home.folder.join(keeping_name(&home.folder));
    let swap = || {
        // The log goes first, so that it can never be replayed into the new database.
        for suffix in ["-shm", "-wal", ""] {
            match fs::rename(with_suffix(&path, suffix), with_suffix(&kept, suffix)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        fs::rename(&ready, &path)?;
        home::sync(&home.folder)
    };
    swap().map_err(|error| Fault::io(format_args!("replace {}", path.display()), &error))
}

/// Builds the database that [`finish`] puts in place. `known` is the latest ledger from elsewhere.
pub fn rebuild(
    home: &Home,
    cause: &str,
    known: Option<Ledger>,
    now: Timestamp,
) -> Result<Rescue, Fault> {
    rebuild_with(home, cause, known, Vec::new(), now)
}

/// As [`rebuild`], with packets that never reached the disk.
pub fn rebuild_with(
    home: &Home,
    cause: &str,
    known: Option<Ledger>,
    unwritten: Vec<Record>,
    now: Timestamp,
) -> Result<Rescue, Fault> {
    let (path, draft) = (home.database(), home.folder.join(DRAFT));
    let clear =
        || ["", "-wal", "-shm"].map(|end| fs::remove_file(with_suffix(&draft, end)).is_ok());
    clear();
    let old = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_ONLY).ok();
    let (at, kept_as) = (now, keeping_name(&home.folder));
    let rescue = Rescue { at, cause: cause.to_owned(), kept_as, rescued: 0, lost: 0 };
    let built = schema::open(&draft, 1 << 20).and_then(|new| {
        new.execute_batch("PRAGMA journal_mode = OFF; BEGIN")?;
        let ledger = salvage(home, old.as_ref(), &new, known, unwritten, rescue)?;
        ledger.save(&new)?;
        new.execute_batch("COMMIT")?;
        Ok(ledger.rescue)
    });
    let ready = built.map_err(|error| error.fault(&draft)).and_then(|rescue| {
        let renamed = home::sync(&draft).and_then(|()| fs::rename(&draft, home.folder.join(READY)));
        renamed.map_err(|error| Fault::io(format_args!("write {}", draft.display()), &error))?;
        rescue.ok_or_else(|| Fault::new("the rescue left no record", "start the agent again"))
    });
    clear();
    ready.inspect(|Rescue { kept_as, rescued, lost, .. }| {
        let what = format!(
            "{} is damaged ({cause}): {rescued} packets rescued, {lost} lost, the file kept as {kept_as}",
            path.display()
        );
        tracing::error!("{}", Fault::new(what, "check the card with `dmesg`, and the power supply"));
    })
}

fn salvage(
    home: &Home,
    old: Option<&Connection>,
    new: &Connection,
    known: Option<Ledger>,
    unwritten: Vec<Record>,
    rescue: Rescue,
) -> rusqlite::Result<Ledger> {
    let saved = old.and_then(|old| Ledger::load(old).ok());
    let saved_seq = saved.as_ref().map(|ledger| ledger.seq);
    let before = saved.into_iter().chain(known).max_by_key(|ledger| ledger.seq).unwrap_or_default();
    let mut after = Ledger { held: [0; 4], stale_ids: 0, ..before.clone() };

    let mut unread = Ranges::span(saved_seq.unwrap_or(0) + 1, Record::MAX_SEQ);
    if let Some(old) = old {
        let sql = "SELECT record, state, why, seq FROM packets WHERE seq >= ? ORDER BY seq";
        let read = |row: &rusqlite::Row<'_>| {
            Ok((row::read(row)?.0, row.get(1)?, row.get::<_, Option<Vec<u8>>>(2)?))
        };
        unread.add(&scan(old, sql, before.seq, read, |(record, state, why)| {
            keep(new, &record, state, why.as_deref())
        })?);
        after.dropped_evidence += copy_evidence(old, new)?;
        for table in ["notes", "advisories", "telemetry"] {
            copy_table(old, new, table)?;
        }
    }
    unwritten.iter().try_for_each(|record| keep(new, record, State::Queued, None))?;
    let search = |file: &File| {
        carve(file, |record, state| {
            if unread.contains(record.seq) { keep(new, record, state, None) } else { Ok(()) }
        })
    };
    home.read_raw(search).transpose()?;
    File::open(home.log()).iter().try_for_each(search)?;

    let sql = "SELECT seq, state FROM packets ORDER BY seq";
    let mut found = Ranges::default();
    for row in new.prepare(sql)?.query_map([], |row| <(Seq, State)>::try_from(row))? {
        let (Seq(seq), state) = row?;
        after.shift(1, None, Some(state));
        found.insert(seq, seq);
    }
    let sql = "SELECT record FROM packets WHERE seq > ? ORDER BY seq DESC LIMIT 1";
    if let Some((last, _)) = new.all(sql, [Seq(before.seq)], row::read)?.pop() {
        (after.seq, after.hash) = (last.seq, last.hash());
    }
    let highest_telemetry = new.first::<(Seq,)>("SELECT id FROM telemetry ORDER BY id DESC", [])?;
    after.telemetry = after.telemetry.max(highest_telemetry.map_or(0, |row| row.0.0));
    after.indexed_to = after.seq;
    let lost = before.owed().saturating_sub(after.owed());
    after.dropped += lost;
    after.accepted = after.accepted.max(after.dropped + found.count());
    if lost > 0 {
        let gone = unread.within(&Ranges::span(1, after.seq)).without(&found);
        after.declare(LossCause::Damaged, &gone);
    }
    after.rescue = Some(Rescue { rescued: found.count(), lost, ..rescue });
    Ok(after)
}

/// Adds a packet. Of two copies, the one that got further counts.
fn keep(
    new: &Connection,
    record: &Record,
    state: State,
    why: Option<&[u8]>,
) -> rusqlite::Result<()> {
    let seq = Seq(record.seq);
    if new.run("UPDATE packets SET state = min(state, ?) WHERE seq = ?", (state, seq))? == 0 {
        row::insert(new, record, state, why)?;
        let id = record.escalation.packet.event_id;
        new.run("INSERT OR REPLACE INTO ids VALUES (?, ?)", (id.as_bytes(), seq))?;
    }
    Ok(())
}

/// Passes on each row that can be read, and returns the ids that could not. `sql` takes the first id
/// and ends its columns with the id. Only a failure of `keep` is an error.
fn scan<T>(
    old: &Connection,
    sql: &str,
    highest: u64,
    read: impl Fn(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    mut keep: impl FnMut(T) -> rusqlite::Result<()>,
) -> rusqlite::Result<Ranges> {
    let Ok(mut query) = old.prepare(sql) else { return Ok(Ranges::span(0, Record::MAX_SEQ)) };
    let id_column = query.column_count() - 1;
    let (mut unread, mut next, mut last_read) = (Ranges::default(), 0, 0);
    while next <= highest.max(last_read) + MAX_PROBES {
        let mut rows = query.query([Seq(next)])?;
        loop {
            let row = match rows.next() {
                Ok(Some(row)) => row,
                Ok(None) => return Ok(unread),
                Err(_) => break,
            };
            let (Ok(Seq(id)), Ok(value)) = (row.get(id_column), read(row)) else { break };
            if !(next..=Record::MAX_SEQ).contains(&id) {
                break;
            }
            keep(value)?;
            (next, last_read) = (id + 1, id);
        }
        unread.insert(next, next);
        next += 1;
    }
    unread.insert(next, Record::MAX_SEQ);
    Ok(unread)
}

fn copy_table(old: &Connection, new: &Connection, table: &str) -> rusqlite::Result<()> {
    let columns = new.prepare(&format!("SELECT * FROM {table}"))?.column_count();
    let insert = format!("INSERT OR IGNORE INTO {table} VALUES ({})", vec!["?"; columns].join(","));
    let sql = format!("SELECT *, rowid FROM {table} WHERE rowid >= ? ORDER BY rowid");
    let read = |row: &rusqlite::Row<'_>| (0..columns).map(|index| row.get(index)).collect();
    let keep = |values: Vec<Value>| new.run(&insert, params_from_iter(values)).map(drop);
    scan(old, &sql, 0, read, keep).map(drop)
}

/// Returns how many blobs were found to be bad.
fn copy_evidence(old: &Connection, new: &Connection) -> rusqlite::Result<u64> {
    let mut bad = 0;
    let sql = "SELECT *, id FROM evidence WHERE id >= ? ORDER BY id";
    let whole = |packed: &[u8], digest: &Digest| unpack_blob(packed, digest).is_ok();
    scan(old, sql, 0, BlobRow::read, |blob| match blob.bytes(old, 0, blob.size) {
        Ok(packed)
            if whole(&packed, &blob.digest) && BlobRow::find(new, &blob.digest)?.is_none() =>
        {
            blob.insert(new, &packed)
        }
        _ => {
            bad += 1;
            Ok(())
        }
    })?;
    Ok(bad)
}

/// Finds whole records in a file's raw bytes, which works when SQLite cannot even open it.
fn carve(
    file: &File,
    mut keep: impl FnMut(&Record, State) -> rusqlite::Result<()>,
) -> rusqlite::Result<()> {
    let mut window = Vec::new();
    while file.take(256 << 10).read_to_end(&mut window).is_ok_and(|read| read > 0) {
        for at in memchr::memmem::find_iter(&window, MAGIC).filter(|at| *at > 0) {
            if let Some(record) = row::unframe(&window[at..]) {
                keep(&record, State::from_number(window[at - 1].into()).unwrap_or(State::Queued))?;
            }
        }
        window.drain(..window.len().saturating_sub(schema::PAGE_BYTES as usize));
    }
    Ok(())
}
