//! What is usual in one narrow slice of a band, and whether it is now louder.

/// A window this far above the usual level starts or feeds a rise.
const RISE_DB: f32 = 4.0;
/// Fewer windows than this say nothing about what is usual, nor that something has stayed.
pub(super) const LEAST_WINDOWS: u32 = 5;
/// The usual level follows about this many windows: an hour of them, when they come each second.
const MEMORY_WINDOWS: f32 = 3600.0;
/// A rise that is still undecided after this many windows is taken as usual.
const PATIENCE_WINDOWS: f32 = 120.0;
/// The most that one gap between looks counts as learning.
const LONGEST_GAP_S: f64 = 300.0;

/// The count, mean and variance of some levels.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Moments {
    pub count: f32,
    pub mean: f32,
    pub variance: f32,
}

impl Moments {
    fn of(level: f32) -> Self {
        Self { count: 1.0, mean: level, variance: 0.0 }
    }

    fn merge(&mut self, other: Self) {
        let (share, gap) = (other.count / (self.count + other.count), other.mean - self.mean);
        self.mean += share * gap;
        self.variance =
            (1.0 - share) * (self.variance + share * gap * gap) + share * other.variance;
        self.count = (self.count + other.count).min(MEMORY_WINDOWS);
    }
}

/// A run of windows that are mostly louder than usual. It is learned only if it comes to nothing.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Rise {
    pub since_s: f64,
    pub levels: Moments,
    /// Loud windows less quiet ones, capped. The rise ends at 0.
    pub lead: u32,
    pub reported: bool,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Cell {
    pub usual: Moments,
    /// The loudest that it was for a few windows on end while learning, as under the site's own Wi-Fi.
    pub busiest_db: f32,
    pub learned_s: f32,
    smoothed_db: f32,
    /// The sum and number of the levels in the open window.
    window: (f32, u32),
    /// Windows in this run, and when the last ended.
    pub windows: u32,
    pub heard_s: Option<f64>,
    pub latest_db: f32,
    pub rise: Option<Rise>,
    /// Nothing is learned before this time, as an incident is open.
    pub held_until_s: f64,
    /// A drone's link accounts for its level before this time.
    pub explained_until_s: f64,
}

impl Cell {
    pub fn add(&mut self, level_db: f32) {
        self.window = (self.window.0 + level_db, self.window.1 + 1);
    }

    pub fn is_learning(&self, learn_s: f32) -> bool {
        self.learned_s < learn_s || self.usual.count < LEAST_WINDOWS as f32
    }

    pub fn latest_excess_db(&self) -> f32 {
        self.latest_db - self.usual.mean
    }

    /// Whether the window that ended at `now_s` was louder than usual.
    pub fn is_loud(&self, now_s: f64) -> bool {
        // Peaks of noise must not keep a strong emitter's rise alive after it has gone.
        let reported = self.rise.filter(|rise| rise.reported);
        let half_db = reported.map_or(0.0, |rise| (rise.levels.mean - self.usual.mean) / 2.0);
        self.heard_s == Some(now_s) && self.latest_excess_db() > half_db.clamp(RISE_DB, 10.0)
    }

    pub fn close_window(&mut self, now_s: f64, learn_s: f32) {
        let (sum, count @ 1..) = std::mem::take(&mut self.window) else { return };
        let gap_s =
            self.heard_s.replace(now_s).map_or(0.0, |last| (now_s - last).min(LONGEST_GAP_S));
        self.latest_db = sum / count as f32;
        self.windows = self.windows.wrapping_add(1);
        let may_learn = now_s >= self.held_until_s;
        if now_s < self.explained_until_s {
            self.rise = None;
        } else if !self.is_learning(learn_s) {
            self.watch(now_s, may_learn);
        } else if may_learn {
            self.usual.merge(Moments::of(self.latest_db));
            self.learned_s += gap_s as f32;
            if self.usual.count <= 3.0 || gap_s == 0.0 {
                self.smoothed_db = self.usual.mean;
            } else {
                self.smoothed_db += (self.latest_db - self.smoothed_db) / 3.0;
            }
            self.busiest_db = if self.usual.count <= 3.0 {
                self.smoothed_db
            } else {
                self.busiest_db.max(self.smoothed_db)
            };
        }
    }

    fn watch(&mut self, now_s: f64, may_learn: bool) {
        let loud = self.is_loud(now_s);
        let rise = self.rise.get_or_insert(Rise { since_s: now_s, ..Rise::default() });
        rise.levels.merge(Moments::of(self.latest_db));
        rise.lead =
            if loud { (rise.lead + 1).min(LEAST_WINDOWS) } else { rise.lead.saturating_sub(1) };
        let over = |rise: &mut Rise| {
            rise.lead == 0 || (!rise.reported && rise.levels.count >= PATIENCE_WINDOWS)
        };
        if let Some(rise) = self.rise.take_if(over)
            && may_learn
            && !rise.reported
        {
            self.usual.merge(rise.levels);
        }
    }

    /// How far its rise lies above the usual level, once that has lasted `seconds` and goes on.
    pub fn lasting_excess_db(&self, now_s: f64, seconds: f64) -> Option<f32> {
        let rise = self.rise.as_ref()?;
        let lasts = now_s - rise.since_s >= seconds && rise.levels.count >= LEAST_WINDOWS as f32;
        (lasts && rise.lead >= 3).then_some(rise.levels.mean - self.usual.mean)
    }

    /// Whether its rise is more than chance and more than its usual traffic. `scatter_db` is how
    /// far one window strays in the band's typical cell.
    pub fn stands_out(&self, scatter_db: f32) -> bool {
        self.rise.is_some_and(|rise| {
            // Noise in dB has deep nulls, so a mean of few windows errs more often low than high.
            let chance_db =
                4.5 * scatter_db * (2.0 / self.usual.count + 1.0 / rise.levels.count).sqrt();
            rise.levels.mean > (self.usual.mean + chance_db.max(6.0)).max(self.busiest_db + 3.0)
        })
    }
}
