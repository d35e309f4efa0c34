//! The way in: bytes to blocks, and blocks through the steps.

use std::mem;
use std::sync::Arc;

use rooivalk_contracts::Timestamp;

use super::block::Block;
use super::classifier::Classifier;
use super::crew::{Crew, Job};
use super::event::Sink;
use super::front::FrontEnd;
use super::grid::Grid;
use super::{Helper, SampleFormat, Tuning};

/// Blocks that may be with the helpers at once: enough to keep them busy, few enough to bound memory.
const BACKLOG: u64 = 8;

/// Turns one receiver's samples into [`Event`](super::Event)s, in bounded memory.
pub struct Analyzer {
    epoch: Timestamp,
    /// The block being filled, which nothing shares yet, and how many of its bytes are.
    filling: Arc<Block>,
    filled: usize,
    crew: Crew,
    front: FrontEnd,
    classifier: Classifier,
}

impl Analyzer {
    /// `start` is the time of the first sample; all later times are counted in samples from it.
    pub fn new(sensor: Arc<str>, format: SampleFormat, tuning: Tuning, start: Timestamp) -> Self {
        let grid = Grid::new(format, tuning, 0.0);
        Self {
            epoch: start,
            filling: Arc::new(Block::new(grid)),
            filled: 0,
            crew: Crew::default(),
            front: FrontEnd::new(grid),
            classifier: Classifier::new(sensor, start),
        }
    }

    /// Work for one more thread. The events stay the same, but may come out of a later call.
    pub fn helper(&self) -> Helper {
        self.crew.helper()
    }

    /// Takes any number of bytes, which may end in the middle of a sample.
    pub fn push(&mut self, mut bytes: &[u8], sink: Sink) {
        while !bytes.is_empty() {
            let spare = self.spare();
            let (now, later) = bytes.split_at(spare.len().min(bytes.len()));
            spare[..now.len()].copy_from_slice(now);
            self.advance(now.len(), sink);
            bytes = later;
        }
    }

    /// Room to read into, which saves the copy that [`Self::push`] makes. Never empty.
    pub fn spare(&mut self) -> &mut [u8] {
        let block = Arc::make_mut(&mut self.filling);
        block.bytes.resize(block.grid.block_bytes(), 0);
        &mut block.bytes[self.filled..]
    }

    /// Takes the first `count` bytes of [`Self::spare`].
    pub fn advance(&mut self, count: usize, sink: Sink) {
        self.filled += count.min(self.spare().len());
        if self.filled == self.filling.bytes.len() {
            self.submit_block();
        }
        self.collect(BACKLOG, sink);
    }

    /// Waits for the helpers, so that no event is held up while the source is silent.
    pub fn settle(&mut self, sink: Sink) {
        self.collect(0, sink);
    }

    /// Says that the next sample was taken at `time` with `tuning`. Call it after lost samples too.
    pub fn retune(&mut self, tuning: Tuning, time: Timestamp, sink: Sink) {
        self.end_stretch(sink);
        let origin = (time.micros() - self.epoch.micros()) as f64 / 1e6;
        let grid = Grid::new(self.filling.grid.format, tuning, origin);
        Arc::make_mut(&mut self.filling).place(grid, 0);
        self.front.restart(grid);
        self.classifier.restart(origin);
    }

    /// Ends the stream and reports all that is left.
    pub fn finish(&mut self, sink: Sink) {
        self.end_stretch(sink);
        self.classifier.finish(sink);
    }

    fn end_stretch(&mut self, sink: Sink) {
        let grid = self.filling.grid;
        self.filled -= self.filled % (grid.row_samples() * grid.format.bytes_per_sample());
        if self.filled > 0 {
            self.submit_block();
        }
        self.settle(sink);
        self.front.finish(&mut |batch| self.crew.submit(Job::Look(batch)));
        self.settle(sink);
        self.classifier.flush(sink);
    }

    fn submit_block(&mut self) {
        Arc::make_mut(&mut self.filling).bytes.truncate(mem::take(&mut self.filled));
        let mut next = self.front.spare_block();
        Arc::make_mut(&mut next).place(self.filling.grid, self.filling.end_sample());
        self.crew.submit(Job::Transform(mem::replace(&mut self.filling, next)));
    }

    fn collect(&mut self, backlog: u64, sink: Sink) {
        while let Some(job) = self.crew.next(backlog) {
            match job {
                Job::Transform(block) => {
                    self.front.take(block, &mut |batch| self.crew.submit(Job::Look(batch)));
                }
                Job::Look(mut batch) => {
                    self.classifier.take(&mut batch, sink);
                    self.front.recycle(batch);
                }
            }
        }
    }
}
