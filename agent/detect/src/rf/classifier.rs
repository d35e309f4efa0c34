//! From bursts to classes, batch after batch in order.

use std::sync::Arc;

use heapless::{Deque, HistoryBuf};
use rooivalk_contracts::Timestamp;

use super::band::DJI;
use super::block::Block;
use super::burst::{Burst, Candidate, Shape};
use super::emitters::Emitters;
use super::event::{Event, Sink, Spectrum, timestamp};
use super::front::Batch;
use super::history::History;
use super::look::Inspector;
use super::{Excerpt, classes};

/// A burst waits this long for those that overlap it to end, and for LTE to show its sync symbol.
const HOLD_S: f64 = 6e-3;
/// Seconds of signal that may be searched for LTE's sync symbol at a stretch, and in each second.
const SEARCH_SAVINGS_S: f64 = 30e-3;
const SEARCH_INCOME: f64 = 0.006;

pub(super) struct Classifier {
    epoch: Timestamp,
    /// The end of the newest block.
    now: f64,
    /// Bursts, each with the time at which it came in.
    held: Box<Deque<(f64, Candidate), 256>>,
    /// The last few to leave `held`, of which one still in it may be an echo.
    released: Box<HistoryBuf<Burst, 16>>,
    history: Box<History>,
    emitters: Emitters,
    inspector: Inspector,
    search_balance: f64,
    /// Bursts that overlap in time pay for it once, or a signal in many pieces would use up the balance at once.
    paid_until: f64,
}

impl Classifier {
    pub fn new(sensor: Arc<str>, epoch: Timestamp) -> Self {
        Self {
            epoch,
            now: 0.0,
            held: Box::default(),
            released: Box::default(),
            history: Box::default(),
            emitters: Emitters::new(sensor, epoch),
            inspector: Inspector::default(),
            search_balance: SEARCH_SAVINGS_S,
            paid_until: 0.0,
        }
    }

    /// Starts a new stretch at `origin`, after [`Self::flush`].
    pub fn restart(&mut self, origin: f64) {
        if origin < self.now - HOLD_S {
            *self.history = History::default();
            self.emitters.forget();
        }
        (self.now, self.search_balance, self.paid_until) = (origin, SEARCH_SAVINGS_S, origin);
    }

    pub fn take(&mut self, batch: &mut Batch, sink: Sink) {
        if let Some(block) = &batch.block {
            sink(Event::Spectrum(self.spectrum(block, &batch.floor)));
            self.now = block.end_time();
            let income = SEARCH_INCOME * (self.now - block.start_time());
            self.search_balance = SEARCH_SAVINGS_S.min(self.search_balance + income);
        }
        let with_buried = |mut found: Candidate| found.unearth().into_iter().chain([found]);
        for candidate in batch.candidates.drain(..).flat_map(with_buried) {
            if self.held.is_full() {
                self.release(sink);
            }
            if candidate.burst.shape != Shape::Narrow {
                self.search_for_lte(&candidate.burst, &candidate.excerpt);
                self.history.add(&candidate.burst);
            }
            self.held.push_back((self.now, candidate)).ok();
        }
        // DroneID's codes leave nothing to wait for.
        let is_due = |(since, held): &(f64, Candidate)| {
            self.now - since >= HOLD_S
                || held.burst.look.droneid_sync.is_some() && held.burst.shape == Shape::Wide
        };
        for _ in 0..self
            .held
            .iter()
            .zip(1..)
            .filter(|(held, _)| is_due(held))
            .last()
            .map_or(0, |(_, count)| count)
        {
            self.release(sink);
        }
        self.emitters.report_stopped(self.now, sink);
    }

    /// Classifies every burst that is still held.
    pub fn flush(&mut self, sink: Sink) {
        while !self.held.is_empty() {
            self.release(sink);
        }
    }

    pub fn finish(&mut self, sink: Sink) {
        self.emitters.report_stopped(f64::INFINITY, sink);
    }

    fn spectrum<'a>(&self, block: &'a Block, floor: &'a [f32]) -> Spectrum<'a> {
        Spectrum {
            time: timestamp(self.epoch, block.start_time()),
            tuning: block.grid.tuning,
            row_seconds: block.grid.row_seconds(),
            bins: block.grid.bins,
            rows: &block.rows,
            mean: &block.mean,
            floor,
            clipped: block.clipped,
            invalid: block.invalid,
        }
    }

    /// Outside DJI's bands, 15 kHz OFDM is LTE without further proof.
    fn search_for_lte(&mut self, burst: &Burst, excerpt: &Excerpt) {
        let is_in_doubt = burst.look.ofdm.is_some()
            && burst.look.droneid_sync.is_none()
            && DJI.iter().any(|band| band.overlaps(burst.band));
        if is_in_doubt && self.search_balance > 0.0 {
            self.search_balance -= (burst.end - burst.start.max(self.paid_until)).max(0.0);
            self.paid_until = self.paid_until.max(burst.end);
            self.history.note_lte_search(burst, self.inspector.lte_sync(burst, excerpt));
        }
    }

    fn release(&mut self, sink: Sink) {
        let Some((_, Candidate { burst, excerpt, .. })) = self.held.pop_front() else { return };
        let mut others = self.released.iter().chain(self.held.iter().map(|(_, held)| &held.burst));
        let is_echo = others.any(|other| is_echo(&burst, other));
        // A probe knows nothing of a signal's band, so it speaks only for what nothing else has found.
        let is_known = burst.shape == Shape::Probe
            && self.history.structured_near(&burst, 20e-3).any(|other| other.shape != Shape::Probe);
        if !is_echo && !is_known {
            if let Some((class, verdict)) = classes::classify(&burst, &self.history) {
                self.emitters.add(class, verdict, &burst, excerpt, sink);
            }
            if burst.shape == Shape::Narrow {
                self.history.add(&burst);
            }
        }
        self.released.write(burst);
    }
}

/// Whether `burst` is no signal of its own but a side lobe, a mirror image or a ripple of `source`.
fn is_echo(burst: &Burst, source: &Burst) -> bool {
    let slack = 1.5 * burst.resolution;
    if burst.start < source.start - slack || burst.end > source.end + slack {
        return false;
    }
    let shared_edges =
        u8::from(burst.start < source.start + slack) + u8::from(burst.end > source.end - slack);
    let is_recognised = burst.look.ofdm.is_some() && source.look.ofdm.is_none()
        || burst.look.droneid_sync.is_some();
    match (burst.shape, source.shape) {
        _ if is_recognised => false,
        // Something steady can cut DroneID in two, and leave enough of its codes in only one piece.
        (Shape::Narrow, Shape::Narrow) if source.look.droneid_sync.is_some() => shared_edges == 2,
        (Shape::Narrow, Shape::Wide) if burst.on_wide && burst.band.overlaps(source.band) => {
            shared_edges > 0 && burst.snr < 10.0 * source.snr && !burst.look.has_constant_envelope()
        }
        // The skirts of a strong narrow signal.
        (Shape::Wide, Shape::Narrow) if burst.band.overlaps(source.band) && source.on_wide => {
            source.snr > 10.0 * burst.snr
        }
        (Shape::Narrow | Shape::Wide, Shape::Narrow | Shape::Wide) => {
            shared_edges == 2 && source.snr > 16.0 * burst.snr || source.snr > 300.0 * burst.snr
        }
        _ => false,
    }
}
