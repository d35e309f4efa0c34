//! Finds the one packet that makes a broker hang up, without blaming packets for a bad link.
//!
//! Packets that were in flight at two hang-ups running go again one message at a time, in ever smaller
//! batches. One that is alone in flight at three more is set aside.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rooivalk_contracts::Channel;
use rooivalk_contracts::link::Ranges;

const STRIKES: u8 = 3;
/// The size limit doubles after this many acknowledgements.
const RECOVERY_ACKS: u32 = 16;
const FIRST_RETRY: Duration = Duration::from_secs(120);
const LAST_RETRY: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Suspicion {
    suspects: Ranges,
    careful: bool,
    strikes: u8,
    convicted: Ranges,
    /// Hang-ups running for each topic that carries no packets.
    topic_strikes: BTreeMap<Channel, u8>,
    /// A broker may have a size limit that it does not announce.
    size_limit: Option<usize>,
    acks: u32,
    retry: Option<(Instant, Duration)>,
}

impl Suspicion {
    /// Whether only one message may be in flight.
    pub fn is_careful(&self) -> bool {
        self.careful
    }

    pub fn size_limit(&self) -> usize {
        self.size_limit.unwrap_or(usize::MAX)
    }

    /// The broker answered a message, so it is not the one.
    pub fn acquit(&mut self, channel: Channel, seqs: Option<&Ranges>) {
        self.topic_strikes.remove(&channel);
        if let Some(seqs) = seqs {
            self.suspects = self.suspects.without(seqs);
            self.convicted = self.convicted.without(seqs);
            self.careful &= !self.suspects.is_empty();
        }
        self.acks += u32::from(!self.careful);
        if self.acks >= RECOVERY_ACKS {
            self.acks = 0;
            self.size_limit = self.size_limit.and_then(|bytes| bytes.max(128).checked_mul(2));
        }
    }

    /// The connection ended with `seqs` in flight, in messages of up to `largest` bytes. Returns those
    /// to set aside.
    pub fn hang_up(&mut self, seqs: &Ranges, largest: usize) -> Ranges {
        if seqs.is_empty() {
            return Ranges::default();
        }
        let (known, again) = (seqs.within(&self.convicted), seqs.within(&self.suspects));
        if !known.is_empty() {
            return known;
        }
        if again.is_empty() {
            (self.suspects, self.careful, self.strikes) = (seqs.clone(), false, 0);
            return Ranges::default();
        }
        let alone = self.careful && seqs.count() == 1;
        self.strikes =
            if alone && self.suspects == again { self.strikes + 1 } else { u8::from(alone) };
        if self.strikes >= STRIKES {
            self.convicted.add(&again);
            (self.suspects, self.careful, self.size_limit) = (Ranges::default(), false, None);
            return again;
        }
        (self.suspects, self.careful) = (again, true);
        (self.size_limit, self.acks) = (Some(largest / 4), 0);
        Ranges::default()
    }

    /// The connection ended with another kind of message in flight. Says whether to hold its topic.
    pub fn strike(&mut self, channel: Channel, size: usize) -> bool {
        let strikes = self.topic_strikes.entry(channel).or_default();
        *strikes = strikes.saturating_add(1);
        if channel == Channel::Blobs && *strikes > 1 {
            (self.size_limit, self.acks) = (Some(size / 4), 0);
        }
        *strikes > STRIKES
    }

    /// The store has nothing to send, so any suspects are gone from it.
    pub fn dismiss(&mut self) {
        (self.suspects, self.careful) = (Ranges::default(), false);
    }

    /// Packets were set aside, and are to get another try.
    pub fn plan_retry(&mut self, now: Instant) {
        self.retry = Some(match self.retry {
            Some((at, wait)) if at > now => (at, wait),
            Some((_, wait)) => (now + (wait * 2).min(LAST_RETRY), (wait * 2).min(LAST_RETRY)),
            None => (now + FIRST_RETRY, FIRST_RETRY),
        });
    }

    pub fn retry_at(&self) -> Option<Instant> {
        self.retry.map(|(at, _)| at)
    }
}
