//! Recordings, each on its own timeline. `classify` and the daemon's `file` sensors both come this way.

use std::sync::Arc;

use crossbeam_channel::{Receiver, bounded};
use rooivalk_detect::Observation;

use crate::Fault;
use crate::sensors::{Feed, Monitor, Report, Source, Stream, play_once};

/// Observations handed between threads at a time, when several recordings are merged.
const BATCH: usize = 64;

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
        let joins = replay.source.is_dated()
            && replay.source.recording().is_some_and(|path| path.is_file());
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
/// each report's sensor. Returns the faults of those that failed.
pub fn play_together(
    mut timeline: Vec<Replay>,
    sink: &mut (dyn FnMut(&Monitor, Report) + Send),
) -> Vec<Fault> {
    if timeline.len() == 1 {
        let only = timeline.remove(0);
        let monitor = only.monitor.clone();
        return only.play(&mut |report| sink(&monitor, report)).err().into_iter().collect();
    }
    std::thread::scope(|scope| {
        let (mut players, mut lanes) = (Vec::new(), Vec::new());
        for replay in timeline {
            let (sender, batches) = bounded(1);
            lanes.push(Lane {
                monitor: replay.monitor.clone(),
                batches,
                batch: Vec::new().into_iter(),
            });
            players.push(scope.spawn(move || {
                let mut batch = Vec::new();
                let played = replay.play(&mut |report| {
                    batch.push(report);
                    if batch.len() == BATCH {
                        let _ = sender.send(std::mem::take(&mut batch));
                    }
                });
                let _ = sender.send(batch);
                played
            }));
        }
        loop {
            lanes.retain_mut(Lane::refill);
            let Some(lane) = lanes.iter_mut().min_by_key(|lane| lane.next_time()) else { break };
            if let Some(report) = lane.batch.next() {
                sink(&lane.monitor, report);
            }
        }
        players.into_iter().filter_map(|player| player.join().ok()?.err()).collect()
    })
}

struct Lane {
    monitor: Arc<Monitor>,
    batches: Receiver<Vec<Report>>,
    batch: std::vec::IntoIter<Report>,
}

impl Lane {
    /// False once the recording has ended.
    fn refill(&mut self) -> bool {
        while self.batch.as_slice().is_empty() {
            let Ok(batch) = self.batches.recv() else { return false };
            self.batch = batch.into_iter();
        }
        true
    }

    /// `None`, which sorts first, for a report that has no time.
    fn next_time(&self) -> Option<rooivalk_contracts::Timestamp> {
        match self.batch.as_slice().first() {
            Some(Report::Observation(Observation { time, .. })) => Some(*time),
            _ => None,
        }
    }
}
