//! A few milliseconds of samples, and their spectrogram.

use std::f32::consts::TAU;
use std::sync::Arc;

use multiversion::multiversion;
use rustfft::{Fft, FftPlanner};

use super::Complex32;
use super::buffer::Buffer;
use super::format::as_floats_mut;
use super::grid::{FRAMES_PER_ROW, Grid, ROWS_PER_TILE};

/// Samples as they came, kept for a close look, with the power in each row and bin.
#[derive(Clone)]
pub(super) struct Block {
    pub grid: Grid,
    /// The number of its first sample in the stretch.
    pub first_sample: u64,
    /// Whole rows of samples.
    pub bytes: Buffer<u8>,
    pub rows: Buffer<f32>,
    /// The mean of each [`ROWS_PER_TILE`] rows. The last tile of a stretch may have fewer.
    pub tiles: Buffer<f32>,
    pub mean: Buffer<f32>,
    pub clipped: f32,
    pub invalid: f32,
}

impl Block {
    pub fn new(grid: Grid) -> Self {
        let (bytes, rows, tiles, mean) = Default::default();
        Self { grid, first_sample: 0, bytes, rows, tiles, mean, clipped: 0.0, invalid: 0.0 }
    }

    /// Says where in the stream the bytes that it is about to get belong.
    pub fn place(&mut self, grid: Grid, first_sample: u64) {
        (self.grid, self.first_sample) = (grid, first_sample);
    }

    pub fn end_sample(&self) -> u64 {
        self.first_sample + (self.bytes.len() / self.grid.format.bytes_per_sample()) as u64
    }

    pub fn start_time(&self) -> f64 {
        self.grid.time_of_sample(self.first_sample)
    }

    pub fn end_time(&self) -> f64 {
        self.grid.time_of_sample(self.end_sample())
    }
}

/// Fourier transforms of any length, planned once each.
pub(super) struct Transforms {
    planner: FftPlanner<f32>,
    scratch: Buffer,
}

impl Default for Transforms {
    fn default() -> Self {
        Self { planner: FftPlanner::new(), scratch: Buffer::default() }
    }
}

impl Transforms {
    pub fn forward(&mut self, len: usize) -> Arc<dyn Fft<f32>> {
        self.planner.plan_fft_forward(len)
    }

    pub fn inverse(&mut self, len: usize) -> Arc<dyn Fft<f32>> {
        self.planner.plan_fft_inverse(len)
    }

    /// Transforms each `fft.len()` values of `input` into `output`, and leaves rubbish in `input`.
    pub fn run(&mut self, fft: &dyn Fft<f32>, input: &mut [Complex32], output: &mut [Complex32]) {
        if self.scratch.len() < fft.get_outofplace_scratch_len() {
            self.scratch.resize(fft.get_outofplace_scratch_len(), Complex32::ZERO);
        }
        fft.process_outofplace_with_scratch(input, output, &mut self.scratch);
    }
}

/// One thread's buffers for making spectrograms.
#[derive(Default)]
pub(super) struct Spectrograph {
    transforms: Transforms,
    /// The window of every frame in a row, once for I and once for Q.
    window: Buffer<f32>,
    frames: Buffer,
    spectra: Buffer,
    /// The three middle bins of every frame in the block.
    middles: Vec<[Complex32; 3]>,
}

impl Spectrograph {
    /// Works out all that `block` holds from its bytes.
    pub fn fill(&mut self, block: &mut Block) {
        let Grid { format, bins, .. } = block.grid;
        if self.frames.len() != block.grid.row_samples() {
            self.plan(bins);
        }
        let fft = self.transforms.forward(bins);
        let row_bytes = block.grid.row_samples() * format.bytes_per_sample();
        let rows = block.bytes.len() / row_bytes;
        block.rows.resize(rows * bins, 0.0);
        block.tiles.resize(rows.div_ceil(ROWS_PER_TILE) * bins, 0.0);
        block.mean.resize(bins, 0.0);

        self.middles.clear();
        for (bytes, row) in block.bytes.chunks(row_bytes).zip(block.rows.chunks_mut(bins)) {
            format.decode(bytes, &mut self.frames);
            multiply(as_floats_mut(&mut self.frames), &self.window);
            self.transforms.run(&*fft, &mut self.frames, &mut self.spectra);
            add_powers(&self.spectra, row);
            let frames = self.spectra.chunks(bins);
            self.middles.extend(frames.filter_map(|frame| frame[bins / 2 - 1..].first_chunk()));
        }
        remove_dc_spike(&self.middles, &mut block.rows, bins);
        for (rows, tile) in
            block.rows.chunks(bins * ROWS_PER_TILE).zip(block.tiles.chunks_mut(bins))
        {
            average(rows, tile);
        }
        average(&block.tiles, &mut block.mean);

        let (clipped, invalid) = format.count_damage(&block.bytes);
        let values = (2 * rows * block.grid.row_samples()) as f32;
        (block.clipped, block.invalid) = (clipped as f32 / values, invalid as f32 / values);
    }

    fn plan(&mut self, bins: usize) {
        let scale = (0.375 * (bins * FRAMES_PER_ROW) as f32).sqrt().recip();
        let hann = |n: usize| 0.5 - 0.5 * (TAU * n as f32 / bins as f32).cos();
        // Changing the sign of every other sample puts the centre frequency in the middle bin.
        let weight = |n: usize| hann(n % bins) * if n.is_multiple_of(2) { scale } else { -scale };
        self.window = (0..bins * FRAMES_PER_ROW).flat_map(|n| [weight(n); 2]).collect();
        self.frames = Buffer::filled(Complex32::ZERO, bins * FRAMES_PER_ROW);
        self.spectra = self.frames.clone();
    }
}

/// Takes the receiver's offset out of the middle bins, where it would hide a thin link.
fn remove_dc_spike(middles: &[[Complex32; 3]], rows: &mut [f32], bins: usize) {
    const FRAMES: usize = FRAMES_PER_ROW * ROWS_PER_TILE;
    let mean = |frames: &[[Complex32; 3]]| {
        frames.iter().map(|[_, middle, _]| middle).sum::<Complex32>() / frames.len() as f32
    };
    let tiles = middles.as_chunks::<FRAMES>().0.iter().map(|tile| {
        let offset = mean(tile);
        (tile.iter().map(|[_, middle, _]| (middle - offset).norm_sqr()).sum::<f32>(), offset)
    });
    // The quietest tile shows it best. A carrier just off the centre is as steady there, but turns.
    let quietest = tiles.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, offset)| offset);
    let Some(offset) = quietest.filter(|it| (mean(middles) - it).norm_sqr() < it.norm_sqr()) else {
        return;
    };
    // The window spreads it over three bins.
    let spike = [offset * -0.5, offset, offset * -0.5];
    for (row, frames) in rows.chunks_mut(bins).zip(middles.as_chunks::<FRAMES_PER_ROW>().0) {
        for (bin, power) in row[bins / 2 - 1..][..3].iter_mut().enumerate() {
            *power = frames.iter().map(|frame| (frame[bin] - spike[bin]).norm_sqr()).sum();
        }
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn multiply(values: &mut [f32], weights: &[f32]) {
    for (value, weight) in values.iter_mut().zip(weights) {
        *value *= weight;
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn add_powers(spectra: &[Complex32], row: &mut [f32]) {
    let bins = row.len();
    let frames: [&[Complex32]; FRAMES_PER_ROW] =
        std::array::from_fn(|n| &spectra[n * bins..][..bins]);
    for (bin, power) in row.iter_mut().enumerate() {
        let (mut re, mut im) = (0.0, 0.0);
        for frame in frames {
            re += frame[bin].re * frame[bin].re;
            im += frame[bin].im * frame[bin].im;
        }
        *power = re + im;
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn average(rows: &[f32], mean: &mut [f32]) {
    let weight = mean.len() as f32 / rows.len() as f32;
    mean.fill(0.0);
    for row in rows.chunks_exact(mean.len()) {
        for (mean, power) in mean.iter_mut().zip(row) {
            *mean += power * weight;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rf::{SampleFormat, Tuning};

    #[test]
    fn a_tone_lands_in_its_own_bin_with_its_power() {
        let grid = Grid::new(SampleFormat::Cf32, Tuning::new(2437e6, 20e6).unwrap(), 0.0);
        let mut block = Block::new(grid);
        let tone = (0..2048).map(|n| Complex32::cis(TAU * (n % 4) as f32 / 4.0));
        block.bytes = tone.flat_map(|x| [x.re, x.im]).flat_map(f32::to_le_bytes).collect();
        Spectrograph::default().fill(&mut block);

        let peak = (0..grid.bins).max_by(|a, b| block.mean[*a].total_cmp(&block.mean[*b])).unwrap();
        assert_eq!(grid.frequency_at(peak as f64 + 0.5), 2442e6);
        assert!((block.mean.iter().sum::<f32>() / grid.bins as f32 - 1.0).abs() < 1e-3);
    }

    #[test]
    fn an_offset_is_removed_and_a_weaker_tone_beside_it_kept() {
        let grid = Grid::new(SampleFormat::Cf32, Tuning::new(2437e6, 20e6).unwrap(), 0.0);
        let mut block = Block::new(grid);
        let samples = (0..16_384).map(|n| Complex32::cis(TAU * n as f32 / 1024.0) + 30.0);
        block.bytes = samples.flat_map(|x| [x.re, x.im]).flat_map(f32::to_le_bytes).collect();
        Spectrograph::default().fill(&mut block);
        assert!((block.mean.iter().sum::<f32>() / grid.bins as f32 - 1.0).abs() < 1e-2);
    }
}
