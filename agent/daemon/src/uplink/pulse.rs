//! When heartbeats go, and which of a receipt's requests to resend are heeded.

use std::time::{Duration, Instant};

use rooivalk_contracts::link::{Digest, Heartbeat, Receipt, Seqs, Wanted};

const SECOND: Duration = Duration::from_secs(1);
/// A heartbeat follows traffic once it has paused this long.
const SETTLE: Duration = Duration::from_secs(2);
const SPACING: Duration = Duration::from_secs(5);
/// After this many heartbeats that await a receipt in vain, the site has no collector any more.
const UNANSWERED_LIMIT: u32 = 1440;

pub struct Pulse {
    interval: Duration,
    /// `None` until the first heartbeat of a connection.
    sent_at: Option<Instant>,
    early_at: Option<Instant>,
    settled_at: Option<Instant>,
    /// What the last heartbeat awaited, and whether there was more.
    asked: (Seqs, Vec<Digest>),
    more: bool,
    unanswered: u32,
    /// What was last sent again. If the same is missed again, it waits, twice as long each time.
    resent: (Seqs, Vec<Wanted>),
    patience: Duration,
    resend_at: Option<Instant>,
}

impl Pulse {
    pub fn new(interval: Duration) -> Self {
        Self {
            interval,
            sent_at: None,
            early_at: None,
            settled_at: None,
            asked: Default::default(),
            more: false,
            unanswered: 0,
            resent: Default::default(),
            patience: SECOND,
            resend_at: None,
        }
    }

    pub fn interval(&self) -> Duration {
        self.interval
    }

    pub fn restart(&mut self) {
        self.sent_at = None;
    }

    /// When the next heartbeat is due. `None` is at once.
    pub fn due_at(&self) -> Option<Instant> {
        let last = self.sent_at?;
        let early = self.early_at.map(|at| at.max(last + SECOND));
        let settled = self.settled_at.map(|at| at.max(last + SPACING));
        [Some(last + self.interval), early, settled].into_iter().flatten().min()
    }

    /// There is news.
    pub fn hurry(&mut self, now: Instant) {
        self.early_at.get_or_insert(now);
    }

    /// Something was delivered that a receipt should cover.
    pub fn after_traffic(&mut self, now: Instant) {
        self.settled_at = Some(now + SETTLE);
    }

    /// Says whether the collector is to be given up.
    pub fn sent(&mut self, now: Instant, heartbeat: &Heartbeat, more: bool) -> bool {
        (self.sent_at, self.early_at, self.settled_at) = (Some(now), None, None);
        (self.asked, self.more) =
            ((heartbeat.awaiting.clone(), heartbeat.awaiting_blobs.clone()), more);
        self.unanswered += u32::from(!heartbeat.awaiting.is_empty());
        self.unanswered == UNANSWERED_LIMIT
    }

    /// Cuts `receipt.missing` down to what was asked about and is due, and takes from it the blobs to
    /// send again. Other gaps are packets that are still queued or on their way.
    pub fn answered(&mut self, now: Instant, receipt: &mut Receipt) -> Vec<Wanted> {
        self.unanswered = 0;
        let (seqs, blobs) = &mut self.asked;
        let count = |seqs: &Seqs| seqs.values().map(|seqs| seqs.count()).sum::<u64>();
        let before = (count(seqs), blobs.len());
        for (run, asked) in seqs.iter_mut() {
            *asked = asked.without(&receipt.held.get(run).cloned().unwrap_or_default());
        }
        blobs.retain(|digest| !receipt.held_blobs.contains(digest));
        let mut progress = before != (count(seqs), blobs.len());

        receipt.missing.retain(|run, missing| {
            *missing = missing.within(&seqs.get(run).cloned().unwrap_or_default());
            !missing.is_empty()
        });
        let wanted = receipt.wanted_blobs.extract_if(.., |wanted| blobs.contains(&wanted.sha256));
        let mut request = (std::mem::take(&mut receipt.missing), wanted.collect::<Vec<_>>());
        if request != Default::default() {
            let repeated = request == self.resent;
            if repeated && self.resend_at.is_some_and(|at| now < at) {
                request = Default::default();
            } else {
                self.patience =
                    if repeated { (self.patience * 2).min(SECOND * 3600) } else { SECOND * 4 };
                (self.resent, self.resend_at) = (request.clone(), Some(now + self.patience));
                (self.asked, progress) = (Default::default(), false);
            }
        }
        if progress && std::mem::take(&mut self.more) {
            self.hurry(now);
        }
        receipt.missing = request.0;
        request.1
    }
}
