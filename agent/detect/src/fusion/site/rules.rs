//! The site's settings, checked and ready to apply.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use rooivalk_contracts::cloud::{Mute, OwnAircraft, Policy};
use rooivalk_contracts::{Confidence, Position, Timestamp};

use super::area::{Area, Outline, Placement, Shape};
use super::map_file::{self, MAX_DISTANCE_M, Piece};
use super::plane::{Plane, Vector};
use super::settings::{GateSettings, Privacy, Settings, ZoneKind, ZoneSettings};
use crate::units::{Metres, Span};

/// How far outside its zone GNSS error may put one of the site's own aircraft.
const PERMIT_MARGIN_M: f64 = 10.0;
/// A wall clock before 2020 has not been set.
const CLOCK_SET_AFTER_S: f64 = 1_577_836_800.0;

/// Every position report is compared with each of them.
const MAX_ZONES: usize = 256;

/// What fusion judges by. The default has no zones and exempts nothing.
#[derive(Debug, Clone)]
pub struct Rules {
    pub(crate) site: Option<Position>,
    pub(crate) privacy: Privacy,
    pub(crate) gate: GateSettings,
    pub(crate) own_aircraft: Vec<OwnAircraft>,
    pub(crate) mutes: Vec<Mute>,
    areas: Arc<[Area]>,
    timezone: TimeZone,
}

/// A setting that cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{section}.{key}: {problem}")]
pub struct RuleError {
    /// Its section, such as `zone`.
    pub section: &'static str,
    /// Which of the sections of that name, from 0.
    pub index: Option<usize>,
    /// Its key.
    pub key: &'static str,
    /// What is wrong.
    pub problem: String,
    /// What to do about it.
    pub fix: String,
}

/// A key, what is wrong with it, and what to do.
type Misfit = (&'static str, String, &'static str);

impl Default for Rules {
    fn default() -> Self {
        Self::unchecked(&Settings::default(), Vec::new(), TimeZone::UTC)
    }
}

impl Rules {
    /// Checks `settings` and reports every fault. `read` gives the bytes of a zone's GeoJSON file.
    pub fn new(
        settings: &Settings,
        mut read: impl FnMut(&Path) -> io::Result<Vec<u8>>,
    ) -> Result<Self, Vec<RuleError>> {
        let mut errors = Vec::new();
        let mut report = |section, index, (key, problem, fix): Misfit| {
            errors.push(RuleError { section, index, key, problem, fix: fix.to_owned() });
        };
        let timezone = timezone(settings).unwrap_or_else(|misfit| {
            report("site", None, misfit);
            TimeZone::UTC
        });
        let mut areas = Vec::new();
        if settings.zones.len() > MAX_ZONES {
            let problem = format!("a site has at most {MAX_ZONES} zones");
            report(
                "zone",
                Some(MAX_ZONES),
                ("name", problem, "put those of one kind in one GeoJSON file"),
            );
        }
        for (index, zone) in settings.zones.iter().enumerate().take(MAX_ZONES) {
            if settings.zones[..index].iter().any(|earlier| earlier.name == zone.name) {
                let problem = format!("two zones are named `{}`", zone.name);
                report("zone", Some(index), ("name", problem, "give each its own name"));
            }
            match zone_areas(zone, settings.site.position, &mut read) {
                Ok(found) => areas.extend(found),
                Err(misfit) => report("zone", Some(index), misfit),
            }
        }
        for (index, own) in settings.own_aircraft.iter().enumerate() {
            if let Err(misfit) = check_own(own, &settings.zones) {
                report("own_aircraft", Some(index), misfit);
            }
        }
        for (index, mute) in settings.mutes.iter().enumerate() {
            if let Err(misfit) = check_mute(mute) {
                report("mute", Some(index), misfit);
            }
        }
        check_gate(&settings.gate).for_each(|misfit| report("gate", None, misfit));
        if errors.is_empty() { Ok(Self::unchecked(settings, areas, timezone)) } else { Err(errors) }
    }

    fn unchecked(settings: &Settings, areas: Vec<Area>, timezone: TimeZone) -> Self {
        Self {
            site: settings.site.position,
            privacy: settings.privacy.clone(),
            gate: settings.gate.clone(),
            own_aircraft: settings.own_aircraft.clone(),
            mutes: settings.mutes.clone(),
            areas: areas.into(),
            timezone,
        }
    }

    /// These rules with the cloud's policy laid over them: its thresholds replace theirs, and its lists add to theirs.
    pub fn with_policy(&self, policy: &Policy) -> Self {
        let mut rules = self.clone();
        let gate = &mut rules.gate;
        gate.review_below = policy.thresholds.review_below.unwrap_or(gate.review_below);
        gate.analysis_below = policy.thresholds.analysis_below.unwrap_or(gate.analysis_below);
        rules.own_aircraft.extend_from_slice(&policy.own_aircraft);
        rules.mutes.extend(policy.mutes.iter().filter(|mute| check_mute(mute).is_ok()).cloned());
        rules
    }

    /// The confidence below which a packet asks for cloud analysis.
    pub fn analysis_below(&self) -> Confidence {
        self.gate.analysis_below
    }

    /// The site's position, if the config gives it.
    pub fn site_position(&self) -> Option<Position> {
        self.site
    }

    /// The zones, for drawing.
    pub fn outlines(&self) -> Vec<Outline> {
        self.areas.iter().map(Area::outline).collect()
    }

    pub(crate) fn has_zones(&self) -> bool {
        self.areas.iter().any(|area| area.kind != ZoneKind::Flight)
    }

    pub(crate) fn place(
        &self,
        position: Position,
        height_m: Option<f32>,
        velocity: Option<Vector>,
    ) -> Placement {
        Placement::among(&self.areas, position, height_m, velocity)
    }

    /// The entries for the aircraft `id`. It may have several, for different places and times.
    pub(crate) fn permits<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a OwnAircraft> {
        self.own_aircraft.iter().filter(move |own| own.id.trim().eq_ignore_ascii_case(id))
    }

    pub(crate) fn permits_time(&self, own: &OwnAircraft, time: Timestamp) -> bool {
        if own.hours.is_empty() && own.from.is_none() && own.until.is_none() {
            return true;
        }
        let local = self.timezone.to_datetime(time.into());
        time.seconds() > CLOCK_SET_AFTER_S
            && own.from.is_none_or(|from| from <= time)
            && own.until.is_none_or(|until| time <= until)
            && (own.hours.is_empty() || own.hours.iter().any(|hours| hours.contain(local)))
    }

    pub(crate) fn permits_place(
        &self,
        own: &OwnAircraft,
        position: Position,
        height_m: Option<f32>,
    ) -> bool {
        let holds = |area: &Area| {
            own.zones.contains(&area.zone)
                && area.spans(height_m)
                && area.distance_m(position) <= PERMIT_MARGIN_M
        };
        own.ceiling.zip(height_m).is_none_or(|(ceiling, height)| f64::from(height) <= ceiling.0)
            && (own.zones.is_empty() || self.areas.iter().any(holds))
    }
}

fn timezone(settings: &Settings) -> Result<TimeZone, Misfit> {
    let Some(name) = &settings.site.timezone else { return Ok(TimeZone::system()) };
    TimeZone::get(name).map_err(|_| {
        let fix = "use a name from `timedatectl list-timezones`, such as \"Africa/Johannesburg\"; install tzdata if it has none";
        ("timezone", format!("`{}` is not a known time zone", name.escape_debug()), fix)
    })
}

fn zone_areas(
    zone: &ZoneSettings,
    site: Option<Position>,
    read: &mut impl FnMut(&Path) -> io::Result<Vec<u8>>,
) -> Result<Vec<Area>, Misfit> {
    let pieces = match (zone.radius, &zone.geojson) {
        (Some(radius), None) if zone.feature.is_none() => vec![circle(zone, radius, site)?],
        (None, Some(path)) if zone.center.is_none() => {
            let in_file =
                |(problem, fix)| ("geojson", format!("{}: {problem}", path.display()), fix);
            let site = site.ok_or_else(|| {
                let problem = "polygons cannot be checked without the site's position".to_owned();
                ("geojson", problem, "add `position = { lat = …, lon = … }` under [site]")
            })?;
            let bytes = read(path).map_err(|error| {
                in_file((error.to_string(), "check the path, which starts at the config file"))
            })?;
            map_file::read(&bytes, zone.feature.as_deref(), site).map_err(in_file)?
        }
        _ => {
            let problem = format!("zone `{}` must be either a circle or a file", zone.name);
            let fix = "give `radius` (and `center`), or else `geojson` (and `feature`)";
            return Err(("name", problem, fix));
        }
    };
    let area = |piece: Piece| {
        // Barometric heights dip below 0 on the ground, so a floor of 0 is no floor.
        let floor = zone.floor.or(piece.floor).filter(|floor| floor.0 > 0.0);
        let ceiling = zone.ceiling.or(piece.ceiling).map_or(f64::INFINITY, |ceiling| ceiling.0);
        if ceiling <= floor.unwrap_or_default().0 {
            let problem = format!("zone `{}` has its ceiling at or below its floor", zone.name);
            return Err(("ceiling", problem, "raise the ceiling, or remove it"));
        }
        Ok(Area {
            zone: zone.name.clone(),
            title: piece.name.as_deref().unwrap_or(zone.name.as_str()).into(),
            kind: zone.kind.unwrap_or(ZoneKind::Protected),
            heights_m: floor.map_or(f64::NEG_INFINITY, |floor| floor.0)..=ceiling,
            plane: piece.plane,
            shape: piece.shape,
        })
    };
    pieces.into_iter().map(area).collect()
}

fn circle(zone: &ZoneSettings, radius: Metres, site: Option<Position>) -> Result<Piece, Misfit> {
    let center = zone.center.or(site).ok_or_else(|| {
        let fix = "give it a `center`, or add `position = { lat = …, lon = … }` under [site]";
        ("radius", format!("zone `{}` has no centre", zone.name), fix)
    })?;
    let swapped = "swap `lat` and `lon` here or in site.position";
    map_file::near_site(center.lat(), center.lon(), site.unwrap_or(center), swapped)
        .map_err(|(problem, fix)| ("center", format!("zone `{}` {problem}", zone.name), fix))?;
    if !(1.0..=MAX_DISTANCE_M).contains(&radius.0) {
        return Err(("radius", format!("a radius of {radius} is no use"), "give 1 m to 100 km"));
    }
    let (plane, shape) = (Plane::at(center), Shape::Circle { radius_m: radius.0 });
    Ok(Piece { name: None, floor: None, ceiling: None, plane, shape })
}

fn check_own(own: &OwnAircraft, zones: &[ZoneSettings]) -> Result<(), Misfit> {
    if own.id.trim().is_empty() {
        return Err((
            "id",
            "the ID is empty".into(),
            "give the serial that the aircraft broadcasts",
        ));
    }
    if let Some(name) = own.zones.iter().find(|name| zones.iter().all(|zone| zone.name != **name)) {
        return Err((
            "zones",
            format!("no zone is named `{name}`"),
            "use the `name` of a [[zone]]",
        ));
    }
    if own.from.zip(own.until).is_some_and(|(from, until)| until <= from) {
        return Err((
            "until",
            "the permit ends before it starts".into(),
            "put `until` after `from`",
        ));
    }
    Ok(())
}

fn check_mute(mute: &Mute) -> Result<(), Misfit> {
    if mute.frequency.0 < 1e6 {
        let problem = format!("{} is below every receiver's range", mute.frequency);
        return Err(("frequency", problem, "give the unit, as in \"2437 MHz\""));
    }
    if mute.width.0 < 1e3 || mute.width > Mute::MAX_WIDTH {
        let problem = format!("{} is not the width of one emitter", mute.width);
        return Err(("width", problem, "give 1 kHz to 40 MHz, with the unit"));
    }
    Ok(())
}

fn check_gate(gate: &GateSettings) -> impl Iterator<Item = Misfit> {
    let (second, hour) = (Duration::from_secs(1), Duration::from_secs(3600));
    let spans = [
        ("loiter_after", gate.loiter_after, second..=hour, "give 1 s to 1 h"),
        ("ingress_within", gate.ingress_within, second..=second * 600, "give 1 s to 10 min"),
        ("lost_after", gate.lost_after, second..=hour, "give 1 s to 1 h"),
        ("close_after", gate.close_after, second..=hour, "give 1 s to 1 h"),
        ("tool_wait", gate.tool_wait, Duration::ZERO..=second * 10, "give at most 10 s"),
    ];
    let spans = spans.into_iter().filter(|(_, Span(span), range, _)| !range.contains(span));
    let speed = (!(1.0..=100.0).contains(&gate.ingress_speed_mps)).then(|| {
        (
            "ingress_speed_mps",
            format!("{} is out of range", gate.ingress_speed_mps),
            "give 1 to 100",
        )
    });
    let order = (gate.close_after <= gate.lost_after).then(|| {
        let problem = format!(
            "an incident would close before its signal counts as lost, at {}",
            gate.lost_after
        );
        ("close_after", problem, "make it longer than `lost_after`")
    });
    spans
        .map(|(key, span, _, fix)| (key, format!("{span} is out of range"), fix))
        .chain(speed)
        .chain(order)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rules(settings: serde_json::Value) -> Result<Rules, Vec<RuleError>> {
        Rules::new(&serde_json::from_value(settings).unwrap(), |_| {
            Err(io::ErrorKind::NotFound.into())
        })
    }

    #[test]
    fn every_fault_is_reported_at_once_with_its_key() {
        let errors = rules(json!({
            "site": {"position": {"lat": 56.0, "lon": -1.0}, "timezone": "Mars/Olympus"},
            "zone": [
                {"name": "a", "radius": 100, "center": {"lat": -1.0, "lon": 56.0}},
                {"name": "a", "radius": 100, "floor": 50, "ceiling": 40},
                {"name": "b", "geojson": "gone.geojson"},
                {"name": "c"},
            ],
            "own_aircraft": [{"id": "X", "zones": ["d"]}],
            "mute": [{"frequency": 2437}, {"frequency": "2437 MHz", "width": "80 MHz"}],
            "gate": {"close_after": "10s", "tool_wait": "1 min"},
        }));
        let errors = errors.unwrap_err();
        let keys: Vec<_> = errors.iter().map(|error| error.key).collect();
        let expected =
            "timezone center name ceiling geojson name zones frequency width tool_wait close_after";
        assert_eq!(keys.join(" "), expected);
        assert!(errors[1].problem.contains("swapped"));
    }

    #[test]
    fn an_unset_clock_satisfies_no_limit_of_time() {
        let until = "2030-01-01T00:00:00Z";
        let rules = rules(json!({"own_aircraft": [{"id": "X", "until": until}]})).unwrap();
        let permitted =
            |time: &str| rules.permits_time(&rules.own_aircraft[0], time.parse().unwrap());
        assert!(permitted("2027-01-01T00:00:00Z"));
        assert!(!permitted("1970-01-01T00:05:00Z"));
    }
}
