//! Runs a live receiver. One thread reads it and never waits for the analysis, which has another.

use std::time::{Duration, Instant};

use crossbeam_channel as channel;
use rooivalk_contracts::Timestamp;
use rooivalk_detect::rf::Tuning;

use super::cycle::{Cycle, DWELL};
use super::listener::{Listener, yield_to_others};
use super::loss::Loss;
use super::receiver::Receiver;
use super::{Plan, Settings};
use crate::Fault;
use crate::sensors::{Feed, Monitor};

const BLOCK: Duration = Duration::from_millis(5);
/// A fifth of a second of a HackRF.
const QUEUE_BYTES: usize = 8 << 20;
const LOSING: &str = "losing_samples";

struct Block {
    bytes: Vec<u8>,
    /// Its tuning and time, unless it follows on from the block before.
    fresh: Option<(Tuning, Timestamp)>,
    lost_before: u64,
}

/// The reading end.
struct Pump<'a> {
    receiver: Receiver<'a>,
    monitor: &'a Monitor,
    blocks: channel::Sender<Block>,
    spares: channel::Receiver<Vec<u8>>,
    /// Tunings at which the analysis has heard a drone.
    drones: channel::Receiver<Tuning>,
    block_bytes: usize,
    /// The analysis keeps time from here by counting samples, so the wall clock may do as it likes.
    epoch: (Instant, Timestamp),
    next_time: Timestamp,
    lost: u64,
    lost_in_all: u64,
}

pub(super) fn run(settings: &Settings, plan: Plan, feed: &mut Feed<'_>) -> Result<(), Fault> {
    let Plan { format, rate_hz, mut tunings } = plan;
    let monitor = feed.monitor();
    let receiver = Receiver::open(settings, rate_hz, monitor.clone())?;
    if let Some(reach) = &receiver.reach
        && let Some(beyond) = tunings.iter().find(|tuning| !reach.holds(tuning.center_hz()))
    {
        let fault = Fault::new(
            reach.excludes(beyond.center_hz()),
            "set `bands` or `center` within its reach",
        );
        tunings.retain(|tuning| reach.holds(tuning.center_hz()));
        if tunings.is_empty() {
            return Err(fault);
        }
        feed.warn(fault);
    }
    let block_bytes = (rate_hz * BLOCK.as_secs_f64()) as usize * format.bytes_per_sample();
    let (blocks, queue) = channel::bounded((QUEUE_BYTES / block_bytes).max(4));
    let ((recycle, spares), (heard_drone, drones)) = (channel::unbounded(), channel::bounded(16));
    let (first, start) = ((format, tunings[0]), feed.now());
    let epoch = (Instant::now(), start);
    let pump = Pump {
        receiver,
        monitor: &monitor,
        blocks,
        spares,
        drones,
        block_bytes,
        epoch,
        next_time: start,
        lost: 0,
        lost_in_all: 0,
    };
    std::thread::scope(|scope| {
        let analysis =
            std::thread::Builder::new().name("iq".into()).spawn_scoped(scope, move || {
                yield_to_others();
                let listener =
                    Listener::new(settings, Some(settings.setup(rate_hz)), first, start, feed);
                analyse(listener, queue, recycle, heard_drone)
            });
        let analysis = analysis.map_err(|error| Fault::io("start a thread", &error))?;
        let pumped = pump.run(&tunings);
        pumped.and(analysis.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn analyse(
    mut listener: Listener<'_, '_>,
    queue: channel::Receiver<Block>,
    recycle: channel::Sender<Vec<u8>>,
    heard_drone: channel::Sender<Tuning>,
) -> Result<(), Fault> {
    let mut loss = Loss::new(Instant::now());
    for block in &queue {
        if listener.feed().is_stopping() {
            break;
        }
        if let Some((tuning, time)) = block.fresh {
            listener.retune(tuning, time);
        }
        listener.push(&block.bytes);
        let _ = recycle.send(block.bytes);
        if queue.is_empty() {
            listener.settle();
        }
        let _ = listener.drone_at().map(|tuning| heard_drone.try_send(tuning));
        if loss.count(block.lost_before, Instant::now()) {
            let what = format!(
                "the processor cannot keep up, and {:.0}% of the samples are lost",
                loss.share * 100.0
            );
            let fault = Fault::new(
                what,
                "lower `rate`, stop other programs, or check that the box is not throttled by heat",
            );
            listener.feed().attention(LOSING, (loss.lasting == Some(true)).then_some(fault));
        }
        listener.feed().figure("dropped_percent", (loss.share * 1000.0).round() / 10.0);
    }
    listener.finish()
}

impl Pump<'_> {
    fn run(mut self, tunings: &[Tuning]) -> Result<(), Fault> {
        // A receiver that fails at one tuning must not keep the agent from all the others.
        let status = self.monitor.status("");
        let mut cycle = Cycle::new(tunings.to_vec(), status.restarts as usize);
        let dwell_blocks =
            if tunings.len() == 1 { u64::MAX } else { DWELL.div_duration_f64(BLOCK) as u64 };
        self.lost_in_all = status.figures.get("dropped_blocks").map_or(0, |count| *count as u64);
        self.monitor.figure("dropped_blocks", self.lost_in_all as f64);
        let expected_s =
            if tunings.len() == 1 { 0.0 } else { DWELL.as_secs_f64() * tunings.len() as f64 };
        self.monitor.figure("revisit_s", expected_s.round());
        let mut round_started = None;
        let mut scratch = vec![0; self.block_bytes];
        loop {
            let now = Instant::now();
            self.drones.try_iter().for_each(|tuning| cycle.favour(tuning, now));
            let (tuning, starts_round) = cycle.advance(now);
            if starts_round && let Some(before) = round_started.replace(now) {
                self.monitor
                    .figure("revisit_s", ((now - before).as_secs_f64() * 10.0).round() / 10.0);
            }
            self.monitor.figure("center_hz", tuning.center_hz());
            self.receiver.tune(tuning, &mut scratch)?;
            if !self.dwell(tuning, dwell_blocks)? {
                return Ok(());
            }
        }
    }

    /// Passes on `count` blocks, or drops them. False once the receiver or the analysis has ended.
    fn dwell(&mut self, tuning: Tuning, count: u64) -> Result<bool, Fault> {
        let (mut follows_on, mut unsent) = (false, None);
        for _ in 0..count {
            let mut bytes: Vec<u8> =
                unsent.take().or_else(|| self.spares.try_recv().ok()).unwrap_or_default();
            bytes.resize(self.block_bytes, 0);
            let filled = self.receiver.fill(&mut bytes)?;
            if filled == 0 {
                return Ok(false);
            }
            bytes.truncate(filled);
            self.monitor.heard(1);
            // Once behind, drop until half the queue is free: a few long stretches show more than many scraps.
            let room = self.blocks.capacity().unwrap_or(0) / if self.lost > 0 { 2 } else { 1 };
            if self.blocks.len() >= room {
                (self.lost, self.lost_in_all) = (self.lost + 1, self.lost_in_all + 1);
                self.monitor.figure("dropped_blocks", self.lost_in_all as f64);
                (follows_on, unsent) = (false, Some(bytes));
                if self.spares.try_recv().is_err_and(|error| error.is_disconnected()) {
                    return Ok(false);
                }
                continue;
            }
            if !follows_on {
                self.next_time =
                    (self.next_time + BLOCK).max(self.epoch.1 + self.epoch.0.elapsed());
            }
            let fresh = (!follows_on).then_some((tuning, self.next_time));
            let sent = self.blocks.send(Block {
                bytes,
                fresh,
                lost_before: std::mem::take(&mut self.lost),
            });
            if sent.is_err() || filled < self.block_bytes {
                return Ok(false);
            }
            (follows_on, self.next_time) = (true, self.next_time + BLOCK);
        }
        Ok(true)
    }
}
