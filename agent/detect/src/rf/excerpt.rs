//! The samples of one burst, still in the blocks that they came in.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use rooivalk_contracts::Timestamp;

use super::Complex32;
use super::band::Band;
use super::block::Block;
use super::event::timestamp;
use super::grid::Grid;
use super::look::Downconverter;

/// Enough for the longest look at the highest rate.
const MOST_BLOCKS: usize = 16;

/// The samples of one burst. It keeps whole blocks alive, so use it and let it go.
#[derive(Clone, Default)]
pub struct Excerpt {
    blocks: heapless::Vec<Arc<Block>, MOST_BLOCKS>,
    pub(super) samples: Range<u64>,
    pub(super) band: Band,
    pub(super) epoch: Timestamp,
}

/// A burst on its own: filtered to its band and moved to the centre.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Cut {
    /// The time of the first sample.
    pub start: Timestamp,
    /// The frequency in the middle of the cut.
    pub center_hz: f64,
    /// Samples a second.
    pub rate_hz: f64,
    /// At most 8 ms of them, at the scale of the input.
    pub samples: Vec<Complex32>,
}

impl Excerpt {
    /// As much of `time` as `blocks`, which are in order, still hold.
    pub(super) fn new<'a>(
        blocks: impl Iterator<Item = &'a Arc<Block>>,
        time: Range<f64>,
        band: Band,
    ) -> Self {
        let touched =
            |block: &&Arc<Block>| block.start_time() < time.end && time.start < block.end_time();
        let blocks: heapless::Vec<_, MOST_BLOCKS> =
            blocks.filter(touched).take(MOST_BLOCKS).cloned().collect();
        let samples = blocks.first().zip(blocks.last()).map_or(0..0, |(first, last)| {
            let within =
                |time| first.grid.sample_at(time).clamp(first.first_sample, last.end_sample());
            within(time.start)..within(time.end)
        });
        Self { blocks, samples, band, epoch: Timestamp::EPOCH }
    }

    /// As much of `time` as its blocks hold.
    pub(super) fn part(&self, time: Range<f64>, band: Band) -> Self {
        Self::new(self.blocks.iter(), time, band)
    }

    /// Whether it holds no samples.
    pub fn is_empty(&self) -> bool {
        self.samples.is_empty()
    }

    /// Filters the burst out of the samples. An empty excerpt gives an empty cut.
    pub fn cut(&self) -> Cut {
        let mut downconverter = Downconverter::default();
        downconverter.run(self, self.band, None).map_or_else(Cut::default, |baseband| Cut {
            start: timestamp(self.epoch, baseband.start),
            center_hz: baseband.center_hz,
            rate_hz: baseband.rate_hz,
            samples: baseband.samples.to_vec(),
        })
    }

    pub(super) fn grid(&self) -> Option<Grid> {
        self.blocks.first().map(|block| block.grid)
    }

    /// Fills `samples` from sample number `first` on, with zeros where the blocks do not reach.
    pub(super) fn read(&self, first: i64, samples: &mut [Complex32]) {
        let len = samples.len() as i64;
        let index = |sample: u64| (sample as i64 - first).clamp(0, len) as usize;
        let mut filled = 0;
        for block in &self.blocks {
            let (from, to) = (index(block.first_sample), index(block.end_sample()));
            if from < to {
                let skipped = (first + from as i64 - block.first_sample as i64) as usize;
                let format = block.grid.format;
                samples[filled..from].fill(Complex32::ZERO);
                format.decode(
                    &block.bytes[skipped * format.bytes_per_sample()..],
                    &mut samples[from..to],
                );
                filled = to;
            }
        }
        samples[filled..].fill(Complex32::ZERO);
    }
}

impl fmt::Debug for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Excerpt").field("samples", &self.samples).finish_non_exhaustive()
    }
}
