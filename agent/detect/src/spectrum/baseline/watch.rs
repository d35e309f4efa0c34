//! One band's cells, and what their rises amount to.

use std::collections::VecDeque;
use std::ops::Range;

use super::cell::Cell;
use crate::Attachment;
use crate::spectrum::bands::Band;
use crate::spectrum::{Look, decibels, power, quantile, spectrogram_png};

/// How long an emitter must stay to count, and how long a raised floor must.
pub(super) const EMITTER_STAYS_S: f64 = 10.0;
const FLOOR_STAYS_S: f64 = 5.0;
/// Nothing is learned for this long after the last sign of an incident, as by default it stays open so long.
pub(super) const HOLD_S: f64 = 150.0;
/// A cell that has not been looked at for this long is out of view.
const IN_VIEW_S: f64 = 600.0;
const REPORT_EVERY_S: f64 = 5.0;
/// Wider than any drone's link.
const WIDEST_LINK_HZ: f64 = 60e6;
const PICTURE_ROWS: usize = 48;

/// Something that has risen and stayed.
pub(super) struct Finding {
    pub interference: bool,
    /// Whether it has not been reported before.
    pub new: bool,
    pub hertz: (f64, f64),
    pub excess_db: f32,
    pub lasted_s: f64,
}

pub(super) struct Watch {
    pub band: &'static Band,
    pub cells: Vec<Cell>,
    touched: bool,
    reported_s: f64,
    /// Whole decibels over the usual level in the latest windows.
    history: VecDeque<i8>,
}

impl Watch {
    pub fn new(band: &'static Band) -> Self {
        let cells =
            vec![Cell::default(); ((band.high_hz - band.low_hz) / band.cell_hz).round() as usize];
        Self { band, cells, touched: false, reported_s: 0.0, history: VecDeque::new() }
    }

    /// The cells that `low_hz` to `high_hz` touches.
    pub fn span(&self, low_hz: f64, high_hz: f64) -> Range<usize> {
        let place = |hertz: f64| (hertz - self.band.low_hz) / self.band.cell_hz;
        let end = (place(high_hz).ceil() as usize).min(self.cells.len());
        (place(low_hz) as usize).min(end)..end
    }

    pub fn in_view(&self, now_s: f64) -> impl Iterator<Item = &Cell> {
        self.cells
            .iter()
            .filter(move |cell| cell.heard_s.is_some_and(|heard| now_s - heard < IN_VIEW_S))
    }

    /// Gives each cell the mean power of the bins whose middles lie in it.
    pub fn add(&mut self, look: &Look<'_>) {
        let step = look.step_hz / self.band.cell_hz;
        let mut place = (look.low_hz - self.band.low_hz) / self.band.cell_hz + step / 2.0;
        let mut rest = look.levels_db;
        while !rest.is_empty() && place < self.cells.len() as f64 {
            // Bins below the band are passed over as one run.
            let index = if place < 0.0 { -1 } else { place as i32 };
            let mut count = 0;
            while count < rest.len() && place < f64::from(index + 1) {
                (place, count) = (place + step, count + 1);
            }
            let bins;
            (bins, rest) = rest.split_at(count.max(1));
            let Some(cell) = self.cells.get_mut(index as usize) else { continue };
            let level_db = match bins {
                [only] => *only,
                several => {
                    let known = several.iter().filter(|level| level.is_finite());
                    let (sum, count) = known
                        .fold((0.0, 0.0), |(sum, count), &level| (sum + power(level), count + 1.0));
                    decibels(sum / count)
                }
            };
            if level_db.is_finite() {
                cell.add(level_db);
                self.touched = true;
            }
        }
    }

    /// Ends the window, and returns what is due to be reported.
    pub fn close_window(&mut self, now_s: f64, learn_s: f32) -> Vec<Finding> {
        if !std::mem::take(&mut self.touched) {
            return Vec::new();
        }
        self.cells.iter_mut().for_each(|cell| cell.close_window(now_s, learn_s));
        self.history
            .drain(..self.history.len().saturating_sub((PICTURE_ROWS - 1) * self.cells.len()));
        self.history.extend(self.cells.iter().map(|cell| cell.latest_excess_db() as i8));
        if !self.cells.iter().any(|cell| cell.lasting_excess_db(now_s, FLOOR_STAYS_S).is_some()) {
            return Vec::new();
        }
        let mut findings = match self.raised_floor(now_s, learn_s) {
            Some(floor) => vec![floor],
            None => self.emitters(now_s),
        };
        if now_s - self.reported_s >= REPORT_EVERY_S || findings.iter().any(|finding| finding.new) {
            self.reported_s = now_s;
        } else {
            findings.clear();
        }
        findings
    }

    /// A rise of nearly all that is in view, if that is more than one narrow link could fill.
    fn raised_floor(&mut self, now_s: f64, learn_s: f32) -> Option<Finding> {
        let known = self.in_view(now_s).filter(|cell| !cell.is_learning(learn_s)).count();
        let risen = |cell: &Cell| cell.rise.is_some_and(|rise| rise.lead >= 2);
        let count = self.in_view(now_s).filter(|cell| risen(cell)).count();
        if count < 4 || count * 10 < known * 7 {
            return None;
        }
        let cells = self.cells.iter().position(risen)?..self.cells.iter().rposition(risen)? + 1;
        let lasting: Vec<f32> = self
            .in_view(now_s)
            .filter_map(|cell| cell.lasting_excess_db(now_s, FLOOR_STAYS_S))
            .collect();
        // Few cells of unaveraged noise can rise together by chance, so one must stand out alone.
        let scatter_db = self.scatter_db(now_s);
        let certain = count >= 16 || self.in_view(now_s).any(|cell| cell.stands_out(scatter_db));
        let beyond_traffic = self
            .in_view(now_s)
            .filter(|cell| cell.rise.is_some_and(|rise| rise.levels.mean > cell.busiest_db + 2.0));
        let wide = cells.len() as f64 * self.band.cell_hz >= 1e6;
        let most = 2 * lasting.len().min(beyond_traffic.count()) >= known;
        if !(certain && wide && most) || quantile(lasting, 0.5)? < 5.0 {
            return None;
        }
        self.report(cells, now_s, FLOOR_STAYS_S, true)
    }

    /// Runs of rising cells in which at least one stands out.
    fn emitters(&mut self, now_s: f64) -> Vec<Finding> {
        const BRIDGE: usize = 3;
        let scatter_db = self.scatter_db(now_s);
        let mut runs: Vec<(Range<usize>, bool)> = Vec::new();
        let mut quiet = BRIDGE;
        for (index, cell) in
            self.cells.iter().enumerate().filter(|(_, cell)| cell.heard_s.is_some())
        {
            if cell.rise.is_none_or(|rise| rise.lead < 3) {
                quiet += 1;
                continue;
            }
            let proven = cell.rise.is_some_and(|rise| rise.reported)
                || (cell.lasting_excess_db(now_s, EMITTER_STAYS_S).is_some()
                    && cell.stands_out(scatter_db));
            match runs.last_mut().filter(|_| quiet < BRIDGE) {
                Some((run, any_proven)) => {
                    (run.end, *any_proven) = (index + 1, *any_proven || proven)
                }
                None => runs.push((index..index + 1, proven)),
            }
            quiet = 0;
        }
        let proven = runs.into_iter().filter(|(_, proven)| *proven);
        let findings = proven.filter_map(|(run, _)| {
            let interference =
                self.band.gnss || run.len() as f64 * self.band.cell_hz > WIDEST_LINK_HZ;
            self.report(run, now_s, EMITTER_STAYS_S, interference)
        });
        findings.collect()
    }

    fn scatter_db(&self, now_s: f64) -> f32 {
        // A variance from a few windows is too small more often than not.
        let unbiased =
            |cell: &Cell| cell.usual.variance * cell.usual.count / (cell.usual.count - 2.0);
        quantile(self.in_view(now_s).map(unbiased), 0.5).unwrap_or(0.0).sqrt()
    }

    /// Describes the rise of `cells` and keeps it from being learned. `None` if it is not heard now, or
    /// most of it has not lasted `stays_s`.
    fn report(
        &mut self,
        cells: Range<usize>,
        now_s: f64,
        stays_s: f64,
        interference: bool,
    ) -> Option<Finding> {
        let edge = |index: usize| self.band.low_hz + index as f64 * self.band.cell_hz;
        let hertz = (edge(cells.start), edge(cells.end));
        let cells = &mut self.cells[cells];
        let heard = || cells.iter().filter(|cell| cell.heard_s == Some(now_s));
        if 2 * heard().filter(|cell| cell.is_loud(now_s)).count() < heard().count().max(1) {
            return None;
        }
        let rises = || cells.iter().filter_map(|cell| Some((cell.rise?, cell.usual.mean)));
        let finding = Finding {
            interference,
            new: !rises().any(|(rise, _)| rise.reported),
            hertz,
            excess_db: quantile(rises().map(|(rise, usual_db)| rise.levels.mean - usual_db), 0.5)?,
            lasted_s: quantile(rises().map(|(rise, _)| (now_s - rise.since_s) as f32), 0.5)?.into(),
        };
        if finding.new && finding.lasted_s < stays_s {
            return None;
        }
        for cell in cells {
            cell.held_until_s = now_s + HOLD_S;
            cell.rise.iter_mut().for_each(|rise| rise.reported = true);
        }
        Some(finding)
    }

    /// The band's latest windows, as decibels over the usual level.
    pub fn picture(&self) -> Option<Attachment> {
        let levels_db: Vec<f32> =
            self.history.iter().map(|&level| f32::from(level.max(0))).collect();
        spectrogram_png(&levels_db, self.cells.len())
    }
}
