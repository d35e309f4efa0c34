//! The store's state, its transactions and its upkeep. Sibling files add the rules.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rooivalk_contracts::link::{Rescue, RunId};
use rusqlite::Connection;

use super::accept::Spill;
use super::home::{self, Home};
use super::ids::Ids;
use super::ledger::Ledger;
use super::marks::Marks;
use super::outbox::Outbox;
use super::room::Limits;
use super::row::State;
use super::schema::{self, OpenError, Sql};
use super::{Now, Status, rescue};
use crate::Fault;

/// How long acknowledgements gather before they are saved. Losing them only repeats packets.
const MARK_DELAY: Duration = Duration::from_millis(100);
/// How often a disk that failed is tried again.
const RETRY: Duration = Duration::from_secs(2);
/// The same for a rescue, which copies the whole database each time.
const RESCUE_RETRY: Duration = Duration::from_secs(60);

pub struct Engine {
    pub(super) db: Connection,
    /// `None` in a simulation.
    home: Option<Home>,
    pub(super) limits: Limits,
    pub(super) run: RunId,
    /// Ahead of the saved one only by what is in `spill`, and by what can be lost without harm.
    pub(super) ledger: Ledger,
    pub(super) ids: Ids,
    pub(super) spill: Spill,
    pub(super) marks: Marks,
    pub(super) outbox: Outbox,
    /// The database's size: measured at each commit, and estimated within a transaction.
    pub(super) used: u64,
    /// Set while the cap costs packets.
    pub(super) full: Option<Fault>,
    disk_fault: Option<Fault>,
    damage: Option<String>,
    /// Whether it was opened on a full disk, and must be opened again to let readers in.
    is_exclusive: bool,
    syncing: bool,
    upkeep_at: Option<Instant>,
}

/// Whether a commit waits for the disk.
#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    Synced,
    /// A power cut may undo it.
    Lazy,
}

impl Engine {
    /// Also returns the damage that it found and mended.
    pub(super) fn open(
        home: Home,
        max_bytes: u64,
        run: RunId,
    ) -> Result<(Self, Option<Rescue>), Fault> {
        let (limits, path) = (Limits::new(max_bytes), home.database());
        rescue::finish(&home)?;
        // A killed agent may have left a commit unsynced, which a repeated post would be told is safe.
        let _ = home::sync(&home.log());
        let was_emptied = home.save_orphaned_log();
        let witnessed = home.witnessed();
        let cause = match load(&path, &limits) {
            _ if was_emptied => "it is empty".to_owned(),
            Ok((_, ledger, ..)) if witnessed.as_ref().is_some_and(|seen| seen.seq > ledger.seq) => {
                "its latest commits are missing".to_owned()
            }
            Ok(parts) => return Ok((Self::from_parts(parts, Some(home), limits, run), None)),
            Err(OpenError::Sqlite(error)) if schema::is_damage(&error) => error.to_string(),
            Err(error) => return Err(error.fault(&path)),
        };
        let rescue = rescue::rebuild(&home, &cause, witnessed, crate::clock::wall())?;
        rescue::finish(&home)?;
        let parts = load(&path, &limits).map_err(|error| error.fault(&path))?;
        Ok((Self::from_parts(parts, Some(home), limits, run), Some(rescue)))
    }

    fn from_parts(parts: Parts, home: Option<Home>, limits: Limits, run: RunId) -> Self {
        let (db, ledger, ids, used) = parts;
        let is_exclusive = schema::is_exclusive(&db);
        let no_room =
            || Fault::new("the store's disk is full", "free some disk space; no restart is needed");
        Self {
            db,
            home,
            limits,
            run,
            ledger,
            ids,
            spill: Spill::default(),
            marks: Marks::default(),
            outbox: Outbox::default(),
            used,
            full: None,
            disk_fault: is_exclusive.then(no_room),
            damage: None,
            is_exclusive,
            syncing: true,
            upkeep_at: None,
        }
    }

    fn path(&self) -> PathBuf {
        self.home.as_ref().map_or_default(Home::database)
    }

    pub fn status(&self) -> Status {
        let mut ledger = self.ledger.clone();
        let sent = self.marks.sent.count().min(ledger.held(State::Queued));
        ledger.shift(sent, Some(State::Queued), Some(State::Sent));
        Status {
            queue: ledger.queue(),
            seq: ledger.seq,
            bytes: self.used,
            max_bytes: self.limits.cap,
            fault: self.disk_fault.clone().or_else(|| self.full.clone()),
            rescue: ledger.rescue,
        }
    }

    /// Whether there has been anything new to send since this was last asked.
    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.outbox.has_news)
    }

    pub(super) fn set_cap(&mut self, cap: u64) {
        (self.limits, self.full) = (Limits::new(cap), None);
        if let Err(error) = schema::limit_log(&self.db, self.limits.checkpoint) {
            self.fail(&error);
        }
    }

    pub(super) fn note(&mut self, key: &str) -> Option<Vec<u8>> {
        let found = self.db.first::<(Vec<u8>,)>("SELECT value FROM notes WHERE key = ?", [key]);
        found.map_err(|error| self.fail(&error)).ok()?.map(|row| row.0)
    }

    /// Runs `work` in a transaction, after whatever waits in memory for the disk.
    pub(super) fn transact<T>(
        &mut self,
        durability: Durability,
        work: impl FnOnce(&mut Self) -> rusqlite::Result<T>,
    ) -> Result<T, Fault> {
        let before = self.ledger.clone();
        let attempt = || {
            let syncing = durability == Durability::Synced || self.spill.is_waiting();
            if syncing != self.syncing {
                self.db.pragma_update(
                    None,
                    "synchronous",
                    if syncing { "FULL" } else { "NORMAL" },
                )?;
                self.syncing = syncing;
            }
            self.db.run("BEGIN IMMEDIATE", [])?;
            self.write_spill()?;
            let value = work(self)?;
            let ledger = self.ledger.save(&self.db)?;
            self.used = schema::used_bytes(&self.db)?;
            self.db.run("COMMIT", [])?;
            self.home.iter().for_each(|home| home.witness(&ledger));
            Ok(value)
        };
        match { attempt }() {
            Ok(value) => {
                self.spill = Spill::default();
                let proven = |_: &mut Fault| {
                    self.damage.is_none()
                        && !self.is_exclusive
                        && (durability == Durability::Synced || has_space(&self.home, &self.limits))
                };
                if self.disk_fault.take_if(proven).is_some() {
                    tracing::info!("the store can be written again");
                }
                let mostly_delivered =
                    self.ledger.owed() < self.ledger.held.iter().sum::<u64>() / 2;
                self.full.take_if(|_| mostly_delivered || self.used < self.limits.data / 10 * 8);
                Ok(value)
            }
            Err(error) => {
                // SQLite has often rolled back by itself.
                let _ = self.db.run("ROLLBACK", []);
                self.ledger = before;
                self.used = schema::used_bytes(&self.db).unwrap_or(self.used);
                Err(self.fail(&error))
            }
        }
    }

    /// Notes a failure, for status and for [`Self::upkeep`] to mend.
    pub(super) fn fail(&mut self, error: &rusqlite::Error) -> Fault {
        let fault = schema::fault(&self.path(), error);
        if schema::is_damage(error) && self.damage.is_none() {
            self.damage = Some(error.to_string());
            self.upkeep_at = None;
        } else if self.disk_fault.is_none() {
            tracing::error!("{fault}");
        }
        self.disk_fault = Some(fault.clone());
        fault
    }

    pub(super) fn is_writable(&self) -> bool {
        self.disk_fault.is_none()
    }

    /// Does one short step of deferred work if any is due, and says when to call again.
    pub fn upkeep(&mut self, now: &Now) -> Option<Instant> {
        let wait = if self.damage.is_some() || self.is_writable() && self.has_chores() {
            Duration::ZERO
        } else if !self.is_writable() {
            RETRY
        } else if !self.marks.is_empty() {
            MARK_DELAY
        } else {
            self.upkeep_at = None;
            return None;
        };
        let urgent = wait.is_zero() && self.is_writable();
        let due = *self.upkeep_at.get_or_insert(now.mono + wait);
        if due > now.mono && !urgent {
            return Some(due);
        }
        let (done, retry) = match self.damage.clone() {
            Some(cause) => (self.rescue(&cause, now), RESCUE_RETRY),
            None if self.is_exclusive && has_space(&self.home, &self.limits) => {
                (self.reopen(), RETRY)
            }
            None => (self.chore(), RETRY),
        };
        self.upkeep_at = done.is_err().then(|| now.mono + retry);
        self.upkeep_at.or(Some(now.mono))
    }

    fn has_chores(&self) -> bool {
        self.ids.has_chores(&self.ledger) || self.has_history_to_prune() || self.marks.is_large()
    }

    fn chore(&mut self) -> Result<(), Fault> {
        if !self.marks.is_empty() || self.spill.is_waiting() {
            self.save_marks()
        } else if !self.is_writable() {
            // A transaction that changes nothing writes nothing, and would prove nothing.
            let rewrite = has_space(&self.home, &self.limits).then_some(schema::VERSION);
            self.transact(Durability::Lazy, |engine| {
                rewrite.map_or(Ok(()), |same| engine.db.pragma_update(None, "user_version", same))
            })
        } else if self.has_history_to_prune() {
            self.transact(Durability::Lazy, Self::prune_history)
        } else {
            self.tend_ids()
        }
    }

    fn reopen(&mut self) -> Result<(), Fault> {
        let path = self.path();
        disconnect(&mut self.db, &path)?;
        self.db =
            schema::open(&path, self.limits.checkpoint).map_err(|error| error.fault(&path))?;
        (self.syncing, self.is_exclusive) = (true, schema::is_exclusive(&self.db));
        Ok(())
    }

    fn rescue(&mut self, cause: &str, now: &Now) -> Result<(), Fault> {
        let Some(home) = &self.home else { return Ok(()) };
        let (path, spilled) = (home.database(), self.spill.records().cloned().collect());
        let known = Some(self.ledger.clone());
        let replaced = rescue::rebuild_with(home, cause, known, spilled, now.wall).and_then(|_| {
            disconnect(&mut self.db, &path)?;
            rescue::finish(home)?;
            load(&path, &self.limits).map_err(|error| error.fault(&path))
        });
        let parts = replaced.inspect_err(|fault| self.disk_fault = Some(fault.clone()))?;
        // A packet may come back in an earlier state, so all that is queued is offered afresh.
        let (marks, mut outbox) = (std::mem::take(&mut self.marks), Outbox::default());
        outbox.has_news = true;
        *self = Self {
            marks,
            outbox,
            ..Self::from_parts(parts, self.home.take(), self.limits, self.run)
        };
        Ok(())
    }

    /// Saves what it can in a moment, and folds the log into the database.
    pub(super) fn close(mut self) {
        if !self.marks.is_empty() || self.spill.is_waiting() || self.ledger.spent.1 > 0 {
            let _ = self.save_marks();
        }
        if self.damage.is_none() {
            self.checkpoint();
        }
    }

    /// Empties the log, unless a reader is in the way.
    pub(super) fn checkpoint(&self) {
        let _ = self.db.busy_timeout(Duration::from_millis(200));
        let _ = self.db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
    }
}

fn disconnect(db: &mut Connection, path: &Path) -> Result<(), Fault> {
    *db = Connection::open_in_memory().map_err(|error| schema::fault(path, &error))?;
    Ok(())
}

/// A small commit can fit the log's old blocks when the disk is still full.
fn has_space(home: &Option<Home>, limits: &Limits) -> bool {
    let disk = home.as_ref().and_then(|home| rustix::fs::statvfs(&home.folder).ok());
    disk.is_none_or(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) >= limits.step_bytes)
}

type Parts = (Connection, Ledger, Ids, u64);

fn load(path: &Path, limits: &Limits) -> Result<Parts, OpenError> {
    Ok(parts(schema::open(path, limits.checkpoint)?)?)
}

fn parts(db: Connection) -> rusqlite::Result<Parts> {
    let ledger = Ledger::load(&db)?;
    let (ids, used) = (Ids::load(&db, &ledger)?, schema::used_bytes(&db)?);
    Ok((db, ledger, ids, used))
}

#[cfg(test)]
impl Engine {
    pub fn in_memory(max_bytes: u64) -> Self {
        let limits = Limits::new(max_bytes);
        Self::from_parts(load(":memory:".as_ref(), &limits).unwrap(), None, limits, RunId(1))
    }

    /// Becomes the store that the next run finds after a `kill -9`.
    pub fn kill(&mut self) {
        self.set_disk_full(false);
        let db = std::mem::replace(&mut self.db, Connection::open_in_memory().unwrap());
        *self = Self::from_parts(parts(db).unwrap(), None, self.limits, RunId(self.run.0 + 1));
    }

    pub fn set_disk_full(&self, full: bool) {
        self.db.pragma_update(None, "query_only", full).unwrap();
    }
}
