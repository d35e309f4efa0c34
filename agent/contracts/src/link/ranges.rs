//! Sets of sequence numbers.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Record, RunId};
use crate::InvalidValue;

/// Sequence numbers by run.
pub type Seqs = BTreeMap<RunId, Ranges>;

/// A set of sequence numbers, written `[[first, last], ...]` with both ends included.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<(u64, u64)>")]
pub struct Ranges(Vec<(u64, u64)>);

impl Ranges {
    /// The numbers from `first` to `last`.
    pub fn span(first: u64, last: u64) -> Self {
        Self(if first <= last { vec![(first, last)] } else { Vec::new() })
    }

    /// The ranges in ascending order. None touches another.
    pub fn spans(&self) -> &[(u64, u64)] {
        &self.0
    }

    /// Each number in ascending order. A set from outside may hold 2^63 of them: use [`Self::spans`].
    pub fn iter(&self) -> impl Iterator<Item = u64> + '_ {
        self.0.iter().flat_map(|&(first, last)| first..=last)
    }

    /// Whether the set holds no number.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many numbers the set holds.
    pub fn count(&self) -> u64 {
        self.0.iter().map(|(first, last)| last - first + 1).sum()
    }

    /// Whether the set holds `seq`.
    pub fn contains(&self, seq: u64) -> bool {
        let at = self.0.partition_point(|span| span.1 < seq);
        self.0.get(at).is_some_and(|span| span.0 <= seq)
    }

    /// Adds the numbers from `first` to `last`.
    pub fn insert(&mut self, first: u64, last: u64) {
        if first > last {
            return;
        }
        let from = self.0.partition_point(|span| span.1.saturating_add(1) < first);
        let to = self.0.partition_point(|span| span.0 <= last.saturating_add(1));
        let touched = self.0[from..to].iter();
        let merged =
            touched.fold((first, last), |all, span| (all.0.min(span.0), all.1.max(span.1)));
        self.0.splice(from..to, [merged]);
    }

    /// Adds all of `other`.
    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|&(first, last)| self.insert(first, last));
    }

    /// The numbers that are here and not in `other`.
    pub fn without(&self, other: &Self) -> Self {
        let mut rest = Vec::new();
        for &(mut first, last) in &self.0 {
            let from = other.0.partition_point(|cut| cut.1 < first);
            for cut in other.0[from..].iter().take_while(|cut| cut.0 <= last) {
                if cut.0 > first {
                    rest.push((first, cut.0 - 1));
                }
                first = cut.1.saturating_add(1);
            }
            if first <= last {
                rest.push((first, last));
            }
        }
        Self(rest)
    }

    /// The numbers that are both here and in `other`.
    pub fn within(&self, other: &Self) -> Self {
        self.without(&self.without(other))
    }

    /// Keeps the lowest `spans` ranges.
    pub fn truncate(&mut self, spans: usize) {
        self.0.truncate(spans);
    }

    /// Fills the narrowest gaps until at most `spans` ranges are left.
    pub fn coarsen(&mut self, spans: usize) {
        let mut gaps: Vec<_> = self.0.windows(2).map(|pair| (pair[0].1, pair[1].0)).collect();
        gaps.sort_unstable_by_key(|(before, after)| after - before);
        gaps.truncate(self.0.len().saturating_sub(spans));
        gaps.into_iter().for_each(|(before, after)| self.insert(before, after));
    }
}

impl FromIterator<u64> for Ranges {
    fn from_iter<I: IntoIterator<Item = u64>>(seqs: I) -> Self {
        let mut set = Self::default();
        seqs.into_iter().for_each(|seq| set.insert(seq, seq));
        set
    }
}

impl TryFrom<Vec<(u64, u64)>> for Ranges {
    type Error = InvalidValue;

    fn try_from(mut spans: Vec<(u64, u64)>) -> Result<Self, InvalidValue> {
        spans.sort_unstable();
        let mut set = Self::default();
        for (first, last) in spans {
            if first > last || last > Record::MAX_SEQ {
                let found = format_args!("[{first},{last}]");
                return Err(InvalidValue::new(found, "a range of sequence numbers"));
            }
            set.insert(first, last);
        }
        Ok(set)
    }
}

/// Written `1-5, 9`.
impl fmt::Display for Ranges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (first, last)) in self.0.iter().enumerate() {
            write!(f, "{}{first}", if index > 0 { ", " } else { "" })?;
            if first != last {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn ranges_behave_like_a_plain_set() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut both = || {
                let (mut ranges, mut plain) = (Ranges::default(), BTreeSet::new());
                for _ in 0..rng.u8(..8) {
                    let first = rng.u64(..60);
                    let last = first + rng.u64(..9);
                    ranges.insert(first, last);
                    plain.extend(first..=last);
                }
                (ranges, plain)
            };
            let ((a, plain_a), (b, plain_b)) = (both(), both());
            assert!(a.iter().eq(plain_a.iter().copied()));
            assert!((0..70).all(|seq| a.contains(seq) == plain_a.contains(&seq)));
            assert_eq!(a.without(&b), (&plain_a - &plain_b).into_iter().collect());
            assert_eq!(a.within(&b), (&plain_a & &plain_b).into_iter().collect());
        }
    }

    #[test]
    fn coarsening_fills_the_narrowest_gaps() {
        let mut set: Ranges = [1, 3, 10, 20, 22].into_iter().collect();
        set.coarsen(3);
        assert_eq!(set.to_string(), "1-3, 10, 20-22");
    }
}
