//! What the clerk does between messages: whatever the database says has fallen due.

use std::time::{Duration, Instant};

use super::clerk::{Clerk, Halt, now};
use crate::db::{DbError, Durability};
use crate::ledger::{self, Reason, Task, Work, outbox};
use crate::metrics::count;

const TICK: Duration = Duration::from_millis(250);
/// Every so many ticks, look for what another process has left, and count the fleet.
const TICKS_PER_LOOK: u64 = 4;
const TICKS_PER_CENSUS: u64 = 20;
const TICKS_PER_TRIM: u64 = 240;
const TRIM_AFTER_BYTES: usize = 8 << 20;
const WAKES_AT_ONCE: usize = 500;
/// How long a collector listens before it calls any node silent: it may have been deaf itself.
const SETTLING: Duration = Duration::from_secs(10);

/// When the next tick is, and which chores may have something to do.
pub struct Agenda {
    pub held: bool,
    pub uploads: bool,
    pub posts: bool,
    pub untrimmed_bytes: usize,
    unprinted: bool,
    wakes: bool,
    ticks: u64,
    next_tick: Instant,
    hearing_since: Instant,
}

impl Agenda {
    pub fn new() -> Self {
        let (held, uploads, posts, unprinted, wakes, untrimmed_bytes, ticks) = Default::default();
        let (next_tick, hearing_since) = (Instant::now(), Instant::now());
        Self {
            held,
            uploads,
            posts,
            untrimmed_bytes,
            unprinted,
            wakes,
            ticks,
            next_tick,
            hearing_since,
        }
    }

    /// How long the clerk may wait for a message.
    pub fn idle_time(&self) -> Duration {
        if self.held || self.uploads || self.posts || self.unprinted || self.wakes {
            return Duration::ZERO;
        }
        self.next_tick.saturating_duration_since(Instant::now())
    }

    /// Notes that heartbeats could not be read.
    pub fn deaf_until_now(&mut self) {
        self.hearing_since = Instant::now();
    }
}

impl Clerk<'_> {
    /// Each chore does a bounded share, so that messages never wait for long.
    pub(super) fn do_chores(&mut self) -> Result<(), Halt> {
        if self.agenda.next_tick <= Instant::now() {
            self.tick()?;
        }
        if self.agenda.untrimmed_bytes > TRIM_AFTER_BYTES {
            self.trim()?;
        }
        if std::mem::take(&mut self.agenda.unprinted)
            && let Some((row, packets)) = outbox::claim_unprinted(&self.ledger.db, now())?
        {
            self.agenda.unprinted = true;
            self.print(&packets.iter().map(|packet| packet.arrival()).collect::<Vec<_>>(), row)?;
        }
        if std::mem::take(&mut self.agenda.held) {
            let tasks = ledger::released(&self.ledger.db)?;
            self.agenda.held = !tasks.is_empty();
            self.record(tasks)?;
        }
        if std::mem::take(&mut self.agenda.wakes) {
            let nodes = ledger::nodes_due(&self.ledger.db, now(), WAKES_AT_ONCE)?;
            self.agenda.wakes = nodes.len() == WAKES_AT_ONCE;
            self.record(nodes.into_iter().map(|node| Task { node, work: Work::Wake }).collect())?;
        }
        let db = &self.ledger.db;
        if let (true, room @ 1..) =
            (std::mem::take(&mut self.agenda.uploads), self.errands.room_for_blobs())
        {
            let uploads = ledger::claim_uploads(db, now(), room)?;
            uploads.into_iter().for_each(|upload| self.errands.store_blob(upload));
        }
        if let (true, room @ 1..) =
            (std::mem::take(&mut self.agenda.posts), self.errands.room_for_posts())
        {
            outbox::claim_posts(db, now(), room)?
                .into_iter()
                .for_each(|post| self.errands.post(post));
        }
        Ok(())
    }

    fn tick(&mut self) -> Result<(), DbError> {
        let agenda = &mut self.agenda;
        let tick = agenda.ticks;
        (agenda.ticks, agenda.next_tick) = (tick + 1, Instant::now() + TICK);
        let listened = self.outlet.age().min(agenda.hearing_since.elapsed());
        self.ledger.rules.judges_silence =
            listened >= SETTLING.min(self.ledger.rules.silence_grace).max(TICK);
        agenda.wakes = !self.outlet.age().is_zero();
        if tick.is_multiple_of(TICKS_PER_LOOK) {
            (agenda.held, agenda.uploads, agenda.posts, agenda.unprinted) =
                (true, true, true, true);
        }
        if tick.is_multiple_of(TICKS_PER_CENSUS) {
            let (nodes, silent) = ledger::census(&self.ledger.db)?;
            self.metrics.nodes.set(nodes);
            self.metrics.nodes_silent.set(silent);
        }
        if tick.is_multiple_of(TICKS_PER_TRIM) { self.trim() } else { Ok(()) }
    }

    fn trim(&mut self) -> Result<(), DbError> {
        self.agenda.untrimmed_bytes = 0;
        let db = &self.ledger.db;
        let (uploads, posts) = db.transaction(Durability::Lazy, &["/trim"], || {
            ledger::trim_set_aside(db)?;
            Ok::<_, DbError>((ledger::trim_uploads(db, now())?, outbox::expire_posts(db, now())?))
        })?;
        count(&self.metrics.refused, "reason", Reason::Unfinished.as_str(), uploads);
        if posts > 0 {
            count(&self.metrics.webhook_posts, "outcome", "abandoned", posts);
            tracing::error!("gave up {posts} posts that the webhook has refused for three days");
        }
        Ok(())
    }
}
