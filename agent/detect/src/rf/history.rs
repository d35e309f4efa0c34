//! The bursts gone by, against which a class judges the newest.

use heapless::HistoryBuf;

use super::band::{Band, off_lattice};
use super::burst::{Burst, Shape};

/// LTE is taken to stay where its sync symbol was found for this long.
const LTE_MEMORY_S: f64 = 5.0;
const LTE_SYNC_PERIOD_S: f64 = 5e-3;

/// Each kind has its own table, so that a flood of one does not wash out the rest.
#[derive(Default)]
pub(super) struct History {
    /// Narrow bursts: brief ones, which no drone link sends, those as wide as Bluetooth, and thinner ones.
    narrow: [HistoryBuf<Burst, 192>; 3],
    wide: HistoryBuf<Burst, 64>,
    steady: HistoryBuf<Burst, 32>,
    /// Bursts with wide 15 kHz OFDM, DroneID's codes or a line comb.
    structured: HistoryBuf<Burst, 64>,
    /// When and where each search for LTE's sync symbol was made, and the last that found it.
    searches: HistoryBuf<(f64, Band), 64>,
    lte: Option<(f64, Band)>,
    last_sync: Option<f64>,
}

impl History {
    pub fn add(&mut self, burst: &Burst) {
        if burst.shape == Shape::Narrow {
            let is_brief = !burst.may_last(280e-6..=f64::MAX);
            let table = if is_brief { 0 } else { 1 + usize::from(burst.width() < 330e3) };
            self.narrow[table].write(burst.clone());
        } else if burst.shape == Shape::Wide {
            self.wide.write(burst.clone());
        } else if burst.shape == Shape::Steady {
            self.steady.write(burst.clone());
        }
        if burst.look.line_comb.is_some()
            || burst.look.droneid_sync.is_some()
            || burst.shape != Shape::Narrow && burst.look.has_wide_ofdm()
        {
            self.structured.write(burst.clone());
        }
    }

    /// Narrow bursts as wide as `burst` from the `seconds` before it, newest first within each table.
    pub fn alike<'a>(
        &'a self,
        burst: &'a Burst,
        seconds: f64,
    ) -> impl Iterator<Item = &'a Burst> + Clone {
        let tables = &self.narrow[usize::from(burst.may_last(350e-6..=f64::MAX))..];
        let recent = move |other: &&Burst| other.end > burst.start - seconds;
        tables
            .iter()
            .flat_map(move |table| table.oldest_ordered().rev().take_while(recent))
            .filter(|other| other.start < burst.start && other.has_width_of(burst))
    }

    /// The latest wide bursts. They include those up to some milliseconds after the newest.
    pub fn wide(&self) -> impl Iterator<Item = &Burst> + Clone {
        self.wide.iter()
    }

    /// Whether `burst` is a steady signal that an earlier survey saw too, and so no long packet that was on
    /// when the floor was first learned.
    pub fn has_lasted(&self, burst: &Burst) -> bool {
        let saw_it =
            |other: &Burst| other.band.overlaps(burst.band) && burst.start - other.start > 35e-3;
        burst.shape == Shape::Steady && self.steady.iter().any(saw_it)
    }

    /// Bursts with 15 kHz OFDM or a line comb that overlap `burst` in frequency, within `seconds` of it.
    pub fn structured_near<'a>(
        &'a self,
        burst: &'a Burst,
        seconds: f64,
    ) -> impl Iterator<Item = &'a Burst> + Clone {
        self.structured.iter().filter(move |other| {
            other.band.overlaps(burst.band)
                && other.end > burst.start - seconds
                && other.start < burst.end + seconds
        })
    }

    /// Bursts of wide 15 kHz OFDM at the same time as `burst`, anywhere in the span.
    pub fn wide_ofdm_during<'a>(&'a self, burst: &'a Burst) -> impl Iterator<Item = &'a Burst> {
        self.structured.iter().filter(|other| {
            (other.look.has_wide_ofdm() || other.look.droneid_sync.is_some())
                && other.end > burst.start
                && other.start < burst.end
        })
    }

    pub fn note_lte_search(&mut self, burst: &Burst, sync: Option<f64>) {
        if let Some(time) = sync {
            // Now and then a part of one of DJI's own codes passes for it, but not on LTE's beat.
            let is_in_step = |last: f64| {
                time - last > 1e-3 && off_lattice(time - last, LTE_SYNC_PERIOD_S).abs() < 10e-6
            };
            if self.last_sync.replace(time).is_some_and(is_in_step) {
                self.lte = Some((burst.end, burst.band));
            }
        }
        self.searches.write((burst.end, burst.band));
    }

    pub fn has_lte_at(&self, burst: &Burst) -> bool {
        self.lte.is_some_and(|(time, band)| {
            band.overlaps(burst.band) && burst.start - time < LTE_MEMORY_S
        })
    }

    pub fn has_seen_lte_sync(&self, burst: &Burst) -> bool {
        self.last_sync.is_some_and(|time| burst.start - time < LTE_MEMORY_S)
    }

    /// The times of the recent searches in the band of `burst`.
    pub fn lte_searches<'a>(&'a self, burst: &'a Burst) -> impl Iterator<Item = f64> + Clone {
        let applies = |(time, band): &&(f64, Band)| {
            band.overlaps(burst.band) && burst.start - time < LTE_MEMORY_S
        };
        self.searches.iter().filter(applies).map(|(time, _)| *time)
    }
}
