//! From spectrogram rows to bursts, block after block in order.

mod budget;
mod floor;
mod runs;
mod steady;
mod track;
mod tracker;

use std::collections::VecDeque;
use std::sync::Arc;

use self::budget::Budget;
use self::floor::Floor;
use self::runs::Row;
use self::steady::Survey;
use self::tracker::Tracker;
use super::Excerpt;
use super::block::Block;
use super::burst::{Burst, Candidate};
use super::grid::{Grid, ROWS_PER_TILE};
use super::look;

/// Signal that is read before the first burst is sought, so that the floor is right from the first row.
const PRIMING_S: f64 = 16e-3;
/// How far back a close look can reach, as far as the bytes allow.
const KEPT_S: f64 = 26e-3;
const KEPT_BYTES: usize = 6 << 20;
/// Bursts that one block may yield. Real bands stay far below it.
const MOST_BURSTS: usize = 256;

/// What the front end made of one block.
#[derive(Default)]
pub(super) struct Batch {
    /// `None` in the last batch of a stretch, which holds the bursts that were still on.
    pub block: Option<Arc<Block>>,
    pub floor: Vec<f32>,
    pub candidates: Vec<Candidate>,
}

type Bursts = heapless::Vec<Burst, MOST_BURSTS>;

pub(super) struct FrontEnd {
    grid: Grid,
    /// `None` until enough blocks are kept to learn it from.
    floor: Option<Floor>,
    row: Row,
    tracker: Tracker,
    survey: Survey,
    budget: Budget,
    bursts: Box<Bursts>,
    kept: VecDeque<Arc<Block>>,
    /// Blocks to fill again once no excerpt holds them.
    retired: Vec<Arc<Block>>,
    spare_batches: Vec<Batch>,
}

impl FrontEnd {
    pub fn new(grid: Grid) -> Self {
        Self {
            grid,
            floor: None,
            row: Row::new(&grid),
            tracker: Tracker::new(grid),
            survey: Survey::new(grid.origin),
            budget: Budget::default(),
            bursts: Box::default(),
            kept: VecDeque::new(),
            retired: Vec::new(),
            spare_batches: Vec::new(),
        }
    }

    /// Starts a new stretch, after [`Self::finish`]. The floor outlives a mere gap in the samples.
    pub fn restart(&mut self, grid: Grid) {
        if grid.tuning != self.grid.tuning {
            self.floor = None;
            self.survey = Survey::new(grid.origin);
            self.budget = Budget::default();
        } else if grid.origin < self.grid.origin {
            self.survey = Survey::new(grid.origin);
        }
        (self.grid, self.row, self.tracker) = (grid, Row::new(&grid), Tracker::new(grid));
    }

    pub fn spare_block(&mut self) -> Arc<Block> {
        match self.retired.iter().rposition(|block| Arc::strong_count(block) == 1) {
            Some(index) => self.retired.remove(index),
            None => Arc::new(Block::new(self.grid)),
        }
    }

    pub fn recycle(&mut self, mut batch: Batch) {
        batch.block = None;
        self.spare_batches.push(batch);
    }

    pub fn take(&mut self, block: Arc<Block>, emit: &mut dyn FnMut(Batch)) {
        self.kept.push_back(Arc::clone(&block));
        if self.floor.is_some() {
            self.scan(block, emit);
        } else if self.kept.len() >= self.blocks_in(PRIMING_S) {
            self.prime(emit);
        }
        // One more than the time needs, as a burst may end at the very start of the newest block.
        if self.kept.len() > self.blocks_in(KEPT_S) {
            self.retired.extend(self.kept.pop_front());
        }
    }

    /// Ends the stretch, and with it every burst.
    pub fn finish(&mut self, emit: &mut dyn FnMut(Batch)) {
        if self.floor.is_none() && !self.kept.is_empty() {
            self.prime(emit);
        }
        if let Some(floor) = &self.floor {
            self.tracker.finish(floor.levels(), &mut self.bursts);
            emit(self.batch(None));
        }
        self.retired.extend(self.kept.drain(..));
    }

    fn blocks_in(&self, seconds: f64) -> usize {
        let by_time = (seconds / self.grid.block_seconds()).ceil() as usize;
        by_time.min(KEPT_BYTES / self.grid.block_bytes())
    }

    fn prime(&mut self, emit: &mut dyn FnMut(Batch)) {
        self.floor = Some(Floor::learn(&self.grid, self.kept.iter().map(|block| &**block)));
        for index in 0..self.kept.len() {
            self.scan(Arc::clone(&self.kept[index]), emit);
        }
    }

    fn scan(&mut self, block: Arc<Block>, emit: &mut dyn FnMut(Batch)) {
        let Some(floor) = &mut self.floor else { return };
        let bins = self.grid.bins;
        for (tile, rows) in block.tiles.chunks(bins).zip(block.rows.chunks(bins * ROWS_PER_TILE)) {
            if rows.len() == bins * ROWS_PER_TILE
                && let Some(rise) = floor.update(tile)
            {
                self.survey.note_step(rise, block.end_time());
            }
            for power in rows.chunks(bins) {
                self.row.measure(power, floor.inverse());
                self.tracker.advance(&self.row, floor.levels(), &mut self.bursts);
            }
        }
        let in_hand = self.kept.front().zip(self.kept.back());
        let in_hand = in_hand.map_or(0.0..0.0, |(first, last)| first.start_time()..last.end_time());
        self.survey.run(&self.grid, floor.levels(), block.end_time(), in_hand, &mut self.bursts);
        self.budget.earn(block.end_time() - block.start_time());
        emit(self.batch(Some(block)));
    }

    fn batch(&mut self, block: Option<Arc<Block>>) -> Batch {
        let mut batch = self.spare_batches.pop().unwrap_or_default();
        batch.block = block;
        batch.floor.clear();
        batch.floor.extend_from_slice(self.floor.as_ref().map_or(&[], Floor::levels));
        for burst in self.bursts.drain(..) {
            let time = look::time_to_examine(&burst);
            let wants_look =
                look::is_needed(&burst) && self.budget.spend(&burst, time.end - time.start);
            let excerpt = Excerpt::new(self.kept.iter(), time, look::band_to_examine(&burst));
            batch.candidates.push(Candidate { burst, excerpt, wants_look });
        }
        batch
    }
}
