//! The frequency fields of a row. A sweep repeats its segments in order, so each is worked out once.

use super::fields::Fields;
use crate::spectrum::bands::WATCHED;

/// A sweep of more segments, or longer fields, is read all the same, only more slowly.
const MOST_SEGMENTS: usize = 8192;
const MOST_TEXT: usize = 96;

#[derive(Debug, Clone, Copy)]
pub(super) struct Segment {
    /// The first bin's lower edge.
    pub low_hz: f64,
    pub step_hz: f64,
    /// A row may have one more value than this, which is no bin.
    pub bins: usize,
    /// Whether it touches a band that the baseline watches.
    pub watched: bool,
    /// Whether `soapy_power` wrote it, which dates its rows in UTC.
    pub is_soapy: bool,
}

#[derive(Default)]
pub(super) struct Segments {
    /// The segments of the last sweep, each with its text up to the first level.
    sweep: Vec<(Vec<u8>, Segment)>,
    next: usize,
}

pub(super) fn is_range(low_hz: f64, high_hz: f64, step_hz: f64) -> bool {
    -1e7 < low_hz && low_hz < high_hz && high_hz < 1e12 && (0.01..1e9).contains(&step_hz)
}

/// The lower edge and the number of the bins of a row that has these `levels`.
fn bins(low_hz: f64, high_hz: f64, step_hz: f64, levels: &[u8]) -> (f64, usize) {
    let stated = ((high_hz - low_hz) / step_hz).round().max(1.0) as usize;
    let end = levels.iter().rposition(|byte| !b", ".contains(byte)).unwrap_or(0);
    let all_but_one = memchr::memchr_iter(b',', &levels[..end]).count();
    // `rtl_power` repeats its last value, and with `-c` has up to two bins more than its range. The
    // upper of its two middle bins is centred on the middle of that range.
    if all_but_one > 1 && (stated..=stated + 2).contains(&all_but_one) {
        ((low_hz + high_hz - (all_but_one + 1) as f64 * step_hz) / 2.0, all_but_one)
    } else {
        (low_hz, stated)
    }
}

/// `soapy_power` writes its frequencies as floats and its levels in full, where the others round to two
/// decimals. A spreadsheet may give their frequencies a decimal point, but not their levels more digits.
fn is_soapy(mut fields: Fields<'_>) -> bool {
    let decimals = |text: &[u8]| text.iter().rev().position(|&byte| byte == b'.');
    let [low_hz, _, _, _, levels @ ..] =
        std::array::from_fn::<_, 8, _>(|_| decimals(fields.text()));
    low_hz.is_some() && levels.iter().any(|count| *count > Some(3))
}

impl Segments {
    /// Takes `hz_low, hz_high, hz_step, samples` off the front of a row.
    pub fn take(&mut self, fields: &mut Fields<'_>) -> Option<Segment> {
        let line = fields.0;
        for place in [self.next, 0] {
            if let Some((text, segment)) =
                self.sweep.get(place).filter(|(text, _)| line.starts_with(text))
            {
                (fields.0, self.next) = (&line[text.len()..], place + 1);
                return Some(*segment);
            }
        }
        let [low_hz, high_hz, step_hz, samples] = std::array::from_fn(|_| fields.number());
        if !is_range(low_hz, high_hz, step_hz) || samples.is_nan() {
            return None;
        }
        let (low_hz, bins) = bins(low_hz, high_hz, step_hz, fields.0);
        let is_soapy = is_soapy(Fields(line));
        let segment = Segment {
            // `soapy_power` names a bin by its middle.
            low_hz: if is_soapy { low_hz - step_hz / 2.0 } else { low_hz },
            is_soapy,
            step_hz,
            bins,
            watched: WATCHED.iter().any(|band| band.overlaps(low_hz, high_hz)),
        };
        let text = &line[..line.len() - fields.0.len()];
        if text.ends_with(b",") && text.len() <= MOST_TEXT && self.next < MOST_SEGMENTS {
            match self.sweep.get_mut(self.next) {
                Some(old) => *old = (text.to_vec(), segment),
                None => self.sweep.push((text.to_vec(), segment)),
            }
            self.next += 1;
        }
        Some(segment)
    }
}
