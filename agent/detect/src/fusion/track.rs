//! Where one aircraft has been, and where it could be now.

use std::time::Duration;

use rooivalk_contracts::Position;
use serde::{Deserialize, Serialize};

use super::clock::{Moment, When};
use super::site::{Placement, Rules, Vector, length, offset};
use crate::Aircraft;

/// How far two reports of one aircraft may differ through GNSS error alone.
const POSITION_ERROR_M: f64 = 40.0;
/// No degree of latitude or longitude is longer.
const LONGEST_DEGREE_M: f64 = 112_000.0;
/// How much faster than it says an aircraft may turn out to have flown.
const SPEED_MARGIN_MPS: f64 = 15.0;
/// The speed assumed of an aircraft that gives none, or has been out of hearing.
const ASSUMED_SPEED_MPS: f64 = 40.0;
/// Reports that lie no further apart than this are of the same moment.
pub const AT_ONCE: Duration = Duration::from_secs(10);
/// An aircraft that stays within this of one point is holding its position.
const STATION_M: f64 = 100.0;
const MAX_TRAIL: usize = 48;

/// One position report.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Fix {
    pub when: When,
    pub position: Position,
    pub height_m: Option<f32>,
    pub altitude_m: Option<f32>,
    pub speed_mps: Option<f32>,
    pub course_deg: Option<f32>,
}

impl Fix {
    pub fn of(aircraft: &Aircraft, when: When) -> Option<Self> {
        let height = |metres: &f32| (-999.0..=32_000.0).contains(metres);
        Some(Self {
            when,
            position: aircraft.position?,
            height_m: aircraft.height_m.filter(height),
            altitude_m: aircraft.altitude_m.filter(height),
            speed_mps: aircraft.speed_mps.filter(|speed| (0.0..255.0).contains(speed)),
            course_deg: aircraft.course_deg.filter(|course| (0.0..=360.0).contains(course)),
        })
    }

    /// By whichever clock says longer, since a program may post a whole flight in one go.
    pub fn seconds_from(&self, other: &Self) -> f64 {
        let stamped = (self.when.stamp.seconds() - other.when.stamp.seconds()).abs();
        self.when.made.apart(other.when.made).as_secs_f64().max(stamped)
    }

    pub fn metres_from(&self, other: &Self) -> f64 {
        length(offset(other.position, self.position))
    }

    pub fn is_level_with(&self, other: &Self, margin_m: f32) -> bool {
        self.height_m.zip(other.height_m).is_none_or(|(a, b)| (a - b).abs() <= margin_m)
    }

    pub fn is_at_once_with(&self, other: &Self) -> bool {
        self.seconds_from(other) <= AT_ONCE.as_secs_f64()
    }

    /// Whether one aircraft could have made both reports.
    pub fn reaches(&self, other: &Self) -> bool {
        let (a, b) = (self.position, other.position);
        let degrees = (a.lat() - b.lat()).abs() + (a.lon() - b.lon()).abs();
        if degrees * LONGEST_DEGREE_M <= POSITION_ERROR_M {
            return true;
        }
        let stated = self.speed_mps.zip(other.speed_mps).map(|(a, b)| f64::from(a.max(b)));
        let speed = match stated {
            Some(speed) if self.is_at_once_with(other) => speed + SPEED_MARGIN_MPS,
            _ => ASSUMED_SPEED_MPS.max(stated.unwrap_or(0.0)),
        };
        // The extra second is for receivers that relay a report late.
        self.metres_from(other) <= POSITION_ERROR_M + speed * (self.seconds_from(other) + 1.0)
    }

    pub fn stated_velocity(&self) -> Option<Vector> {
        let speed = f64::from(self.speed_mps?);
        if speed == 0.0 {
            return Some(Vector::zero());
        }
        let (east, north) = f64::from(self.course_deg?).to_radians().sin_cos();
        Some(Vector { x: east, y: north } * speed)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Track {
    pub last: Fix,
    #[serde(skip)]
    pub placement: Placement,
    /// The whole flight, thinned as it grows. It starts with the first fix.
    trail: Vec<Fix>,
    trail_step: Duration,
    /// A fix about a second old, and the velocity measured up to it.
    baseline: (Fix, Option<Vector2>),
    stay: Option<Stay>,
}

/// A [`Vector`] that can be saved.
type Vector2 = (f64, f64);

/// An unbroken time near the site.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Stay {
    entry: Fix,
    station: Fix,
    path_m: f64,
    loitering_since: Option<Moment>,
}

impl Track {
    pub fn new(fix: Fix, rules: &Rules) -> Self {
        let mut track = Self {
            last: fix,
            placement: Placement::default(),
            trail: vec![fix],
            trail_step: Duration::from_secs(1),
            baseline: (fix, None),
            stay: None,
        };
        track.extend(fix, rules);
        track
    }

    pub fn first(&self) -> &Fix {
        self.trail.first().unwrap_or(&self.last)
    }

    /// The thinned flight, ending with the last fix.
    pub fn trail(&self) -> impl Iterator<Item = &Fix> {
        let earlier = |fix: &&Fix| fix.when.made < self.last.when.made;
        self.trail.iter().filter(earlier).chain([&self.last])
    }

    pub fn velocity(&self) -> Option<Vector> {
        // The stated velocity is the fresher, but an aircraft can understate it.
        let measured = self.baseline.1.map(Vector::from);
        let honest = |stated: &Vector| measured.is_none_or(|m| length(m) < length(*stated) + 10.0);
        self.last.stated_velocity().filter(honest).or(measured)
    }

    /// Adds a fix. A late one joins the trail and changes nothing else.
    pub fn extend(&mut self, fix: Fix, rules: &Rules) {
        self.add_to_trail(fix);
        if fix.when.made < self.last.when.made {
            return;
        }
        let flown_m = self.measure_velocity(fix);
        self.last = fix;
        self.place(rules);
        self.follow_stay(flown_m, rules);
    }

    pub fn place(&mut self, rules: &Rules) {
        self.placement = if rules.has_zones() {
            rules.place(self.last.position, self.last.height_m, self.velocity())
        } else {
            Placement::default()
        };
    }

    fn add_to_trail(&mut self, fix: Fix) {
        // From the end, where nearly every fix belongs.
        let before = self.trail.iter().rposition(|earlier| earlier.when.made <= fix.when.made);
        let at = before.map_or(0, |before| before + 1);
        let before = before.map(|before| self.trail[before].when.made);
        if before.is_none_or(|before| fix.when.made.since(before) >= self.trail_step) {
            self.trail.insert(at, fix);
        }
        if self.trail.len() > MAX_TRAIL {
            self.trail = self.trail.iter().step_by(2).copied().collect();
            self.trail_step = self.trail_step.saturating_mul(2);
        }
    }

    /// Returns the distance flown since the baseline, if this fix replaces it.
    fn measure_velocity(&mut self, fix: Fix) -> f64 {
        let (from, seconds) = (self.baseline.0, fix.seconds_from(&self.baseline.0));
        let mut flown_m = 0.0;
        if seconds >= 0.9 {
            let way = offset(from.position, fix.position);
            let steady = from.is_at_once_with(&fix) && from.reaches(&fix);
            self.baseline = (fix, steady.then(|| (way / seconds).x_y()));
            flown_m = length(way);
        }
        flown_m
    }

    fn follow_stay(&mut self, flown_m: f64, rules: &Rules) {
        let near = |metres| metres <= rules.gate.loiter_within.0;
        if self.placement.inside.is_none() && !self.placement.nearest_fence_m.is_some_and(near) {
            self.stay = None;
            return;
        }
        let (fix, limit) = (self.last, rules.gate.loiter_after.0);
        let Some(stay) = &mut self.stay else {
            self.stay = Some(Stay { entry: fix, station: fix, path_m: 0.0, loitering_since: None });
            return;
        };
        stay.path_m += flown_m;
        if stay.loitering_since.is_some() {
            return;
        }
        if fix.metres_from(&stay.station) > STATION_M {
            stay.station = fix;
        }
        let lasted = |since: &Fix| fix.when.made.since(since.when.made) >= limit;
        if lasted(&stay.station) {
            stay.loitering_since = Some(stay.station.when.made);
        } else if lasted(&stay.entry) && fix.metres_from(&stay.entry) < stay.path_m / 2.0 {
            // It circles or paces, where one that passes by flies straight.
            stay.loitering_since = Some(stay.entry.when.made);
        }
    }

    /// How long it has loitered, if it does.
    pub fn loitered(&self) -> Option<Duration> {
        Some(self.last.when.made.since(self.stay.as_ref()?.loitering_since?))
    }

    /// Whether `fix` lies where this track's own reports would put the aircraft at that time.
    pub fn predicts(&self, fix: &Fix) -> bool {
        let seconds = fix.seconds_from(&self.last);
        let ahead = if fix.when.made < self.last.when.made { -seconds } else { seconds };
        let (moved, slack_m) = match self.velocity() {
            Some(velocity) => (velocity * ahead, length(velocity) * (0.3 * seconds + 0.5)),
            None => (Vector::zero(), SPEED_MARGIN_MPS * seconds),
        };
        let missed_m = length(offset(self.last.position, fix.position) - moved);
        seconds <= 5.0 && missed_m <= 5.0 + slack_m && fix.is_level_with(&self.last, 10.0)
    }
}
