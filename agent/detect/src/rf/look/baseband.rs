//! Cuts one band out of the samples, by overlapping transforms.

use std::ops::Range;

use multiversion::multiversion;
use wide::f32x4;

use super::LOUDEST;
use crate::rf::band::Band;
use crate::rf::block::Transforms;
use crate::rf::buffer::Buffer;
use crate::rf::burst::{Burst, Shape};
use crate::rf::{Complex32, Excerpt};

/// A segment is this many spectrogram frames long. An eighth at each end is spoilt and dropped.
const FRAMES_PER_SEGMENT: usize = 8;
/// The bins that are turned down together.
const GROUP: usize = 32;
/// The most samples made at once, which bounds the memory at the highest rates.
const MOST_SAMPLES: usize = 170_000;

/// The samples of one band, moved to the centre and thinned out.
#[derive(Clone, Copy)]
pub(in crate::rf) struct Baseband<'a> {
    pub samples: &'a [Complex32],
    /// The time of the first.
    pub start: f64,
    pub center_hz: f64,
    pub rate_hz: f64,
    /// The width of the band that was kept.
    pub width_hz: f64,
}

impl Baseband<'_> {
    /// The part that lies in `time`.
    pub fn during(&self, time: Range<f64>) -> Self {
        let index =
            |time: f64| (((time - self.start) * self.rate_hz) as usize).min(self.samples.len());
        let from = index(time.start);
        let samples = &self.samples[from..index(time.end).max(from)];
        Self { samples, start: self.start + from as f64 / self.rate_hz, ..*self }
    }

    pub fn samples_in(&self, seconds: f64) -> usize {
        (seconds * self.rate_hz).round() as usize
    }
}

#[derive(Default)]
pub(in crate::rf) struct Downconverter {
    transforms: Transforms,
    segment: Buffer,
    spectrum: Buffer,
    kept: Buffer,
    output: Buffer,
}

impl Downconverter {
    /// The burst at a power of about 1, whatever the scale of the input.
    pub(super) fn for_burst(&mut self, burst: &Burst, excerpt: &Excerpt) -> Option<Baseband<'_>> {
        if burst.shape != Shape::Narrow
            && excerpt.band.width() > 0.6 * burst.span_hz
            && !burst.outshone
        {
            return self.whole_span(excerpt, burst.level);
        }
        let ceiling = if burst.shape == Shape::Wide { LOUDEST } else { 1e9 };
        self.run(excerpt, excerpt.band, Some((burst.level, ceiling)))
    }

    /// Where one signal fills most of the span, a filter would cost much and remove little.
    fn whole_span(&mut self, excerpt: &Excerpt, level: f32) -> Option<Baseband<'_>> {
        let grid = excerpt.grid().filter(|_| !excerpt.is_empty())?;
        let wanted = ((excerpt.samples.end - excerpt.samples.start) as usize).min(MOST_SAMPLES);
        if self.output.len() < wanted {
            self.output.resize(wanted, Complex32::ZERO);
        }
        let samples = &mut self.output[..wanted];
        excerpt.read(excerpt.samples.start as i64, samples);
        let offset = mean(&samples[..wanted.min(8192)]);
        remove_offset(samples, offset, level.sqrt().recip());
        let (center_hz, rate_hz) = (grid.tuning.center_hz(), grid.tuning.rate_hz());
        Some(Baseband {
            samples,
            start: grid.time_of_sample(excerpt.samples.start),
            center_hz,
            rate_hz,
            width_hz: rate_hz,
        })
    }

    /// With `(level, ceiling)`, a bin of the spectrogram at `level` comes out at 1, and none above `ceiling`.
    pub fn run(
        &mut self,
        excerpt: &Excerpt,
        band: Band,
        levels: Option<(f32, f32)>,
    ) -> Option<Baseband<'_>> {
        let grid = excerpt.grid().filter(|_| !excerpt.is_empty())?;
        let size = grid.bins * FRAMES_PER_SEGMENT;
        let (middle, bin_hz) = (size / 2, grid.tuning.rate_hz() / size as f64);
        // Bins are numbered from the span's lower edge.
        let bin_at = |frequency: f64| {
            (((frequency - grid.tuning.span().low) / bin_hz).round() as usize).min(size)
        };
        let width = (bin_at(band.high) - bin_at(band.low)).max(8) & !1;
        let low = bin_at(band.low).min(size - width);
        let center = low + width / 2;
        // The tests on narrow bursts need some samples to a symbol, and can afford them.
        let oversampling = match band.width() {
            // The second harmonic of the symbol rate must not fold back.
            ..300e3 => 2.6,
            ..2.5e6 => 1.7,
            _ => 1.0,
        };
        let small = ((width as f64 * oversampling) as usize).next_power_of_two().clamp(32, size);
        let (forward, inverse) = (self.transforms.forward(size), self.transforms.inverse(small));
        self.segment.resize(size, Complex32::ZERO);
        self.spectrum.resize(size, Complex32::ZERO);
        self.kept.resize(small, Complex32::ZERO);

        let (level, ceiling) = levels.unwrap_or((1.0, f32::INFINITY));
        let scale = (size as f32 * level.sqrt()).recip();
        let wanted = ((excerpt.samples.end - excerpt.samples.start) as usize / (size / small))
            .min(MOST_SAMPLES);
        let mut first = excerpt.samples.start as i64 - size as i64 / 8;
        let mut turn = Complex32::ONE;
        self.output.clear();
        while self.output.len() < wanted {
            excerpt.read(first, &mut self.segment);
            self.transforms.run(&*forward, &mut self.segment, &mut self.spectrum);
            self.spectrum[0] = Complex32::ZERO;
            let passed = &mut self.segment[..width];
            copy_wrapping(&self.spectrum, (low + middle) % size, passed);
            shape_band(passed, turn * scale, ceiling / size as f32);
            self.kept.fill(Complex32::ZERO);
            self.kept[..width / 2].copy_from_slice(&passed[width / 2..]);
            self.kept[small - width / 2..].copy_from_slice(&passed[..width / 2]);
            self.transforms.run(&*inverse, &mut self.kept, &mut self.spectrum[..small]);
            self.output.extend_from_slice(&self.spectrum[small / 8..small * 7 / 8]);
            first += size as i64 * 3 / 4;
            // Three quarters of a segment later, a shift by one bin has turned by three quarters.
            turn *= Complex32::I.powu((center % 4) as u32);
        }
        Some(Baseband {
            samples: &self.output[..wanted],
            start: grid.time_of_sample(excerpt.samples.start),
            center_hz: grid.tuning.span().low + center as f64 * bin_hz,
            rate_hz: small as f64 * bin_hz,
            width_hz: width as f64 * bin_hz,
        })
    }
}

pub(super) fn mean(values: &[Complex32]) -> Complex32 {
    // A sum in any order can be vectorised.
    let add = |sum: Complex32, value: &Complex32| {
        Complex32::new(sum.re.algebraic_add(value.re), sum.im.algebraic_add(value.im))
    };
    values.iter().fold(Complex32::ZERO, add) / values.len().max(1) as f32
}

#[multiversion(targets("x86_64+avx2+fma"))]
pub(super) fn remove_offset(values: &mut [Complex32], offset: Complex32, gain: f32) {
    values.iter_mut().for_each(|value| *value = (*value - offset) * gain);
}

fn copy_wrapping(ring: &[Complex32], from: usize, into: &mut [Complex32]) {
    let (head, tail) = into.split_at_mut(into.len().min(ring.len() - from));
    head.copy_from_slice(&ring[from..][..head.len()]);
    tail.copy_from_slice(&ring[..tail.len()]);
}

/// Applies `gain`, holds the mean power of each group of bins to `ceiling`, and softens the band's edges.
#[multiversion(targets("x86_64+avx2+fma"))]
fn shape_band(bins: &mut [Complex32], gain: Complex32, ceiling: f32) {
    bins.iter_mut().for_each(|bin| *bin *= gain);
    for group in bins.chunks_mut(GROUP) {
        let excess = correlate(group, group).energy / (ceiling * group.len() as f32);
        if excess > 1.0 {
            let cut = excess.sqrt().recip();
            group.iter_mut().for_each(|bin| *bin *= cut);
        }
    }
    let last = bins.len() - 1;
    for (index, weight) in [0.2, 0.5, 0.8].into_iter().enumerate() {
        bins[index] *= weight;
        bins[last - index] *= weight;
    }
}

/// How alike two stretches of samples are.
#[derive(Clone, Copy, Default)]
pub(super) struct Correlation {
    /// The sum of each later sample times the conjugate of the earlier.
    pub product: Complex32,
    /// The mean of the two energies.
    pub energy: f32,
}

impl Correlation {
    /// At most 1 in size. Its angle is how far the signal turned from the one to the other.
    pub fn coefficient(self) -> Complex32 {
        self.product * self.energy.max(1e-20).recip()
    }
}

#[inline(always)]
pub(super) fn correlate(earlier: &[Complex32], later: &[Complex32]) -> Correlation {
    let len = earlier.len().min(later.len());
    let ((pairs, odd), (later_pairs, later_odd)) =
        (earlier[..len].as_chunks(), later[..len].as_chunks());
    let [mut straight, mut crossed, mut energy] = [f32x4::ZERO; 3];
    let mut add = |[a, b]: [Complex32; 2], [c, d]: [Complex32; 2]| {
        let (x, y) = (
            f32x4::from_array([a.re, a.im, b.re, b.im]),
            f32x4::from_array([c.re, c.im, d.re, d.im]),
        );
        straight += x * y;
        crossed += x * f32x4::from_array([c.im, c.re, d.im, d.re]);
        energy += x * x + y * y;
    };
    pairs.iter().zip(later_pairs).for_each(|(a, b)| add(*a, *b));
    odd.iter().zip(later_odd).for_each(|(a, b)| add([*a, Complex32::ZERO], [*b, Complex32::ZERO]));
    let [a, b, c, d] = crossed.to_array();
    Correlation {
        product: Complex32::new(straight.reduce_add(), (a + c) - (b + d)),
        energy: energy.reduce_add() / 2.0,
    }
}

/// The correlation of `samples` with those `lag` later, in cells of `cell` samples, which need not be whole.
pub(super) fn correlate_in_cells(
    samples: &[Complex32],
    lag: usize,
    cell: f64,
) -> impl Iterator<Item = Correlation> {
    let cells = (samples.len().saturating_sub(lag) as f64 / cell) as u64;
    let step = (cell * 65536.0) as u64;
    (0..cells).map(move |index| {
        let (from, to) = (((index * step) >> 16) as usize, (((index + 1) * step) >> 16) as usize);
        correlate(&samples[from..to], &samples[from + lag..])
    })
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;
    use std::sync::Arc;

    use super::*;
    use crate::rf::block::Block;
    use crate::rf::grid::Grid;
    use crate::rf::{SampleFormat, Tuning};

    #[test]
    fn a_cut_keeps_its_own_tone_unbroken_and_drops_the_neighbour() {
        for offset_hz in [-7.01e6, 3.0e6, 3.01e6, 3.02e6, 3.03e6] {
            let mut block =
                Block::new(Grid::new(SampleFormat::Cf32, Tuning::new(2437e6, 20e6).unwrap(), 0.0));
            let tone =
                |hz: f64, n: u32| Complex32::cis(((hz * f64::from(n) / 20e6).fract() * TAU) as f32);
            let samples =
                (0..20_480).map(|n| tone(offset_hz + 1e5, n) * 0.5 + tone(offset_hz + 2e6, n));
            block.bytes = samples.flat_map(|x| [x.re, x.im]).flat_map(f32::to_le_bytes).collect();
            let band = Band::around(2437e6 + offset_hz, 1e6);
            let cut = Excerpt::new([Arc::new(block)].iter(), 100e-6..900e-6, band).cut();

            let step = tone((2437e6 + offset_hz + 1e5 - cut.center_hz) * 20e6 / cut.rate_hz, 1);
            assert_eq!(cut.rate_hz, 2.5e6);
            assert!(cut.samples.len() >= 1999);
            for pair in cut.samples.windows(2) {
                assert!(
                    (pair[0].norm() - 0.5).abs() < 0.05 && (pair[0] * step - pair[1]).norm() < 0.06
                );
            }
        }
    }
}
