//! Logs in the shape that `hackrf_sweep` writes.

use std::io::{self, Write};
use std::ops::Range;

use fastrand::Rng;

/// Writes `sweeps` sweeps of `megahertz`, `per_second` of them a second, in unaveraged 1 MHz bins.
/// `rise_db` is given the time and the frequency in MHz, and says how far that bin lies above the noise.
pub fn write_sweep_log(
    out: &mut impl Write,
    megahertz: Range<u32>,
    (sweeps, per_second): (u64, u64),
    rise_db: impl Fn(f64, u32) -> f32,
) -> io::Result<()> {
    let mut rng = Rng::with_seed(sweeps);
    for micros in (0..sweeps).map(|sweep| sweep * 1_000_000 / per_second) {
        let (seconds, fraction) = (micros / 1_000_000, micros % 1_000_000);
        let (hour, minute, second) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
        let stamp = format!(
            "2026-03-{:02}, {hour:02}:{minute:02}:{second:02}.{fraction:06}",
            14 + seconds / 86_400
        );
        // Each tuning gives two rows 10 MHz apart, and the next fills in between.
        for low in megahertz
            .clone()
            .step_by(20)
            .flat_map(|first| [0, 10, 5, 15].map(|offset| first + offset))
        {
            write!(out, "{stamp}, {low}000000, {}000000, 1000000.00, 20", low + 5)?;
            for bin in low..low + 5 {
                let noise_db = 10.0 * (-(1.0 - rng.f32()).ln()).log10();
                write!(out, ", {:.2}", noise_db - 65.0 + rise_db(micros as f64 / 1e6, bin))?;
            }
            writeln!(out)?;
        }
    }
    Ok(())
}
