//! Follows a line or a pitch through time. Noise has a best fit at each moment too, but it jumps about.

use std::ops::Range;

/// A path through rows of levels, one row for each moment.
#[derive(Debug)]
pub(super) struct Track {
    /// The index in each row.
    pub path: Vec<usize>,
    /// The level there.
    pub levels: Vec<f32>,
}

impl Track {
    /// The path with the highest total that moves at most `reach` places from row to row.
    pub fn best(rows: &[Vec<f32>], reach: usize) -> Self {
        let width = rows.first().map_or(0, Vec::len);
        let around = |at: usize| at.saturating_sub(reach)..(at + reach + 1).min(width);
        let mut totals = rows.to_vec();
        for row in 1..rows.len() {
            for at in 0..width {
                totals[row][at] +=
                    totals[row - 1][around(at)].iter().copied().fold(f32::MIN, f32::max);
            }
        }
        let step_back = |allowed: &mut Range<usize>, row: &Vec<f32>| {
            let at = allowed.clone().max_by(|a, b| row[*a].total_cmp(&row[*b]))?;
            *allowed = around(at);
            Some(at)
        };
        let mut path: Vec<_> = totals.iter().rev().scan(0..width, step_back).collect();
        path.reverse();
        Self { levels: rows.iter().zip(&path).map(|(row, at)| row[*at]).collect(), path }
    }

    /// The mean level along it.
    pub fn level(&self) -> f32 {
        mean(self.levels.iter().copied()).max(0.0)
    }

    /// The places that it moves from one row to the next, on average.
    pub fn step(&self) -> f32 {
        mean(self.path.windows(2).map(|pair| pair[0].abs_diff(pair[1]) as f32))
    }
}

pub(super) fn mean(values: impl Iterator<Item = f32>) -> f32 {
    let (sum, count) =
        values.fold((0.0, 0.0_f32), |(sum, count), value| (sum + value, count + 1.0));
    sum / count.max(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_track_follows_a_weak_line_and_not_a_loud_blip_out_of_reach() {
        let rows = [[2, 0, 0, 0, 0], [0, 2, 0, 0, 3], [2, 0, 0, 0, 0]]
            .map(|row| row.map(|level| level as f32).to_vec());
        let track = Track::best(&rows, 1);
        assert_eq!((track.level(), track.step(), track.path), (2.0, 1.0, vec![0, 1, 0]));
    }
}
