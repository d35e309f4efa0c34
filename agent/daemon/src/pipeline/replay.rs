//! Recordings, each on its own timeline. `classify` and the daemon's `file` sensors both come this way.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use rooivalk_detect::Observation;

use crate::Fault;
use crate::sensors::{Feed, Monitor, Report, Source, Stream, play_once};

/// How many reports all recordings together hand between threads at a time.
const BATCH_IN_ALL: usize = 1024;
const SHORTEST_BATCH: usize = 64;

/// A recording that is ready to play.
pub struct Replay {
    /// What reads it.
    pub source: Arc<dyn Source>,
    /// Its health.
    pub monitor: Arc<Monitor>,
    /// Its bytes, if it is a pipe that is open already.
    pub stream: Option<Stream>,
    /// What its sensor remembered.
    pub memory: Option<Vec<u8>>,
}

impl Replay {
    fn is_dated_file(&self) -> bool {
        self.source.recording().is_some_and(|path| path.is_file()) && self.source.is_dated()
    }

    /// Plays it to its end.
    pub fn play(self, sink: &mut (dyn FnMut(Report) + Send)) -> Result<(), Fault> {
        play_once(
            &*self.source,
            &mut Feed::new(self.monitor, sink).with_stream(self.stream).with_memory(self.memory),
        )
    }
}

/// Sorts recordings into those that share a timeline: all the dated files, and each other one alone.
/// A pipe is alone too, as the rest would wait for it.
pub fn timelines(replays: Vec<Replay>) -> Vec<Vec<Replay>> {
    let (mut timelines, mut dated): (Vec<Vec<Replay>>, _) = (Vec::new(), None);
    for replay in replays {
        let joins = replay.is_dated_file();
        match dated.filter(|_| joins).and_then(|index: usize| timelines.get_mut(index)) {
            Some(timeline) => timeline.push(replay),
            None => {
                dated = dated.or(joins.then_some(timelines.len()));
                timelines.push(vec![replay]);
            }
        }
    }
    timelines
}

/// Plays the recordings of one timeline into `sink`, earliest observation first, with the monitor of
/// each report's sensor. Returns the faults of those that failed. With `read_ahead`, even a lone file is
/// read by another thread, and so has ended before `sink` has had all of it.
pub fn play_together(
    mut timeline: Vec<Replay>,
    read_ahead: bool,
    sink: &mut (dyn FnMut(&Monitor, &mut Report) + Send),
) -> Vec<Fault> {
    if timeline.len() == 1 && !(read_ahead && timeline[0].is_dated_file()) {
        let only = timeline.remove(0);
        let monitor = only.monitor.clone();
        return only
            .play(&mut |mut report| sink(&monitor, &mut report))
            .err()
            .into_iter()
            .collect();
    }
    let batch_len = (BATCH_IN_ALL / timeline.len().max(1)).max(SHORTEST_BATCH);
    std::thread::scope(|scope| {
        let (mut players, mut lanes) = (Vec::new(), Vec::new());
        for replay in timeline {
            let ((filled, batches), (used, spares)) = (bounded(1), unbounded());
            let monitor = replay.monitor.clone();
            lanes.push(Lane { monitor, batches, used, batch: Vec::new(), next: 0 });
            players.push(scope.spawn(move || play_in_batches(replay, batch_len, filled, spares)));
        }
        loop {
            lanes.retain_mut(Lane::refill);
            let Some(lane) = lanes.iter_mut().min_by_key(|lane| lane.next_time()) else { break };
            sink(&lane.monitor, &mut lane.batch[lane.next]);
            lane.next += 1;
        }
        players.into_iter().filter_map(|player| player.join().ok()?.err()).collect()
    })
}

/// Reports come back in `spares`, as memory is freed far quicker by the thread that took it.
fn play_in_batches(
    replay: Replay,
    batch_len: usize,
    filled: Sender<Vec<Report>>,
    spares: Receiver<Vec<Report>>,
) -> Result<(), Fault> {
    let (mut batch, mut len) = (Vec::new(), 0);
    let played = replay.play(&mut |report| {
        let is_large = matches!(&report, Report::Observation(seen) if !seen.attachments.is_empty());
        match batch.get_mut(len) {
            Some(used) => *used = report,
            None => batch.push(report),
        }
        len += 1;
        if len == batch_len || is_large {
            batch.truncate(std::mem::take(&mut len));
            let _ = filled.send(std::mem::take(&mut batch));
            batch = spares.try_recv().unwrap_or_default();
        }
    });
    batch.truncate(len);
    let _ = filled.send(batch);
    played
}

struct Lane {
    monitor: Arc<Monitor>,
    batches: Receiver<Vec<Report>>,
    used: Sender<Vec<Report>>,
    batch: Vec<Report>,
    next: usize,
}

impl Lane {
    /// False once the recording has ended.
    fn refill(&mut self) -> bool {
        while self.next == self.batch.len() {
            let Ok(batch) = self.batches.recv() else { return false };
            let _ = self.used.send(std::mem::replace(&mut self.batch, batch));
            self.next = 0;
        }
        true
    }

    /// `None`, which sorts first, for a report that has no time.
    fn next_time(&self) -> Option<rooivalk_contracts::Timestamp> {
        match self.batch.get(self.next) {
            Some(Report::Observation(Observation { time, .. })) => Some(*time),
            _ => None,
        }
    }
}
