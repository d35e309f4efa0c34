//! The one sentence that a guard acts on: what, where, how it moves, and who says so.

use rooivalk_contracts::text::printable;
use rooivalk_contracts::{Label, Summary};

use super::clock::Moment;
use super::craft::{Breach, Craft, Standing};
use super::engine::Fusion;
use super::gate::Ending;
use super::incident::{Exemption, Incident};
use super::site::{Fence, bearing_deg, length, offset};
use super::swarm::Crowd;
use super::track::{AT_ONCE, Track};
use super::verdict::Verdict;
use super::witness::{Nature, Witness};
use super::words::{self, compass, distance, duration};
use crate::SensorKind;

/// How readily a clause is dropped from a sentence that is too long.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Vital,
    Useful,
    Spare,
}

/// Each part starts with the space or comma that joins it to the one before.
#[derive(Default)]
struct Sentence(Vec<(Need, String)>);

impl Sentence {
    fn add(&mut self, need: Need, part: impl Into<String>) {
        self.0.push((need, part.into()));
    }

    fn finish(mut self) -> Summary {
        let chars = |parts: &[(Need, String)]| {
            parts.iter().map(|(_, part)| part.chars().count()).sum::<usize>()
        };
        while chars(&self.0) >= Summary::MAX_CHARS {
            let spare = (0..self.0.len()).max_by_key(|index| self.0[*index].0);
            let Some(index) = spare.filter(|index| self.0[*index].0 != Need::Vital) else { break };
            self.0.remove(index);
        }
        let mut text: String =
            self.0.into_iter().map(|(_, part)| part).chain([".".into()]).collect();
        text.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
        Summary::fitted(&text)
    }
}

impl Incident {
    /// The aircraft's ID, or the emitter's class and band.
    pub fn subject(&self) -> Option<String> {
        if self.crowd.is_some() {
            return Some("swarm".into());
        }
        let name = self.craft.as_ref().and_then(|craft| {
            craft.id().or(craft.addresses.first().map(|address| address.text.as_str()))
        });
        let link = || {
            let link = self.witnesses.iter().find(|witness| witness.kind == SensorKind::Rf)?;
            let band = link.emitter.as_ref().map(|emitter| words::band(emitter.center_hz));
            Some(
                [Some(link.class.clone()), band.or(link.address.clone())]
                    .into_iter()
                    .flatten()
                    .collect::<Vec<_>>()
                    .join(" "),
            )
        };
        name.map(str::to_owned).or_else(link).map(|subject| printable(&subject, 64))
    }
}

impl Fusion {
    pub(super) fn summary(
        &self,
        incident: &Incident,
        verdict: &Verdict,
        now: Moment,
        ending: Option<Ending>,
    ) -> Summary {
        let mut sentence = Sentence::default();
        let lasted = duration(incident.last.made.since(incident.first.made));
        match ending {
            Some(Ending::Silence) if lasted == "0 s" => sentence.add(Need::Vital, "Ended: "),
            Some(Ending::Silence) => sentence.add(Need::Vital, format!("Ended after {lasted}: ")),
            Some(Ending::RecordingEnded) => sentence.add(Need::Vital, "Recording ended: "),
            Some(Ending::Joined) => sentence.add(Need::Vital, "Joined to another incident: "),
            Some(Ending::Exempt(_)) => sentence.add(Need::Vital, "Stood down as expected here: "),
            None => {}
        }
        let silent = incident.silent_for(now);
        let live = ending.is_none() && silent <= AT_ONCE;
        match (&incident.craft, &incident.crowd) {
            (Some(craft), _) => self.describe_aircraft(
                &mut sentence,
                incident,
                craft,
                verdict,
                now,
                ending.is_some(),
            ),
            (None, Some(crowd)) => describe_swarm(&mut sentence, crowd, &lasted, verdict),
            (None, None) => self.describe_signs(&mut sentence, incident, now),
        }
        if !live && ending.is_none() && incident.track().is_none() {
            sentence.add(Need::Useful, format!(", silent for {}", duration(silent)));
        }
        if let Some(doubt) = incident.doubt.as_ref().filter(|_| !verdict.confirmed) {
            let sensor = printable(&doubt.sensor, 24);
            sentence.add(
                Need::Useful,
                format!(", but {sensor} classes what it sees as {}", doubt.class),
            );
        }
        if incident.craft.is_some() || verdict.confirmed {
            let senses = SensorKind::ALL.iter().filter(|kind| incident.has_kind(**kind));
            let senses: Vec<_> = senses.map(|kind| words::sense(*kind)).collect();
            sentence.add(Need::Spare, format!(" (by {})", words::list(&senses)));
        } else if incident.is_placeless_drone() && incident.doubt.is_none() {
            sentence.add(Need::Spare, " (unconfirmed)");
        }
        sentence.finish()
    }

    fn describe_aircraft(
        &self,
        sentence: &mut Sentence,
        incident: &Incident,
        craft: &Craft,
        verdict: &Verdict,
        now: Moment,
        ended: bool,
    ) {
        let maker = craft.maker.as_deref().map_or_default(|maker| printable(maker, 16) + " ");
        sentence.add(Need::Vital, format!("{maker}drone "));
        match (craft.id(), craft.addresses.first()) {
            (Some(id), _) => sentence.add(Need::Vital, printable(id, 40)),
            (None, address) => {
                sentence.add(Need::Vital, if ended { "with no ID" } else { "with no ID so far" });
                address.iter().for_each(|a| {
                    sentence.add(Need::Spare, format!(" ({})", printable(&a.text, 20)))
                });
            }
        }
        match &craft.track {
            Some(track) => {
                let stale =
                    incident.position_expires(&self.rules).is_some_and(|expiry| expiry <= now);
                let age = (stale && !ended).then(|| duration(now.since(track.last.when.arrived)));
                describe_situation(sentence, track, verdict.label, age, ended);
                self.describe_place(sentence, track, stale || ended);
            }
            None => {
                let verbs = if ended { " was in range and gave" } else { " is in range but gives" };
                sentence.add(Need::Vital, format!("{verbs} no position"));
                craft
                    .rssi_dbm
                    .iter()
                    .for_each(|rssi| sentence.add(Need::Spare, format!(", signal {rssi:.0} dBm")));
            }
        }
        if craft.emergency {
            sentence.add(Need::Useful, ", and has declared an emergency");
        }
        let caveat = match craft.standing {
            Standing::Strayed(Breach::WrongTime) => {
                "; it claims a site serial outside its permitted time"
            }
            Standing::Strayed(Breach::WrongPlace) => {
                "; it claims a site serial but left its permitted space"
            }
            Standing::Strayed(Breach::NoPosition) => {
                "; it claims a site serial that needs a position"
            }
            Standing::Strayed(Breach::TwoPlaces) => "; this site serial is in two places at once",
            _ if craft.cloned => "; this serial is in two places at once",
            _ => return,
        };
        sentence.add(Need::Vital, caveat);
    }

    fn describe_place(&self, sentence: &mut Sentence, track: &Track, past: bool) {
        let fix = &track.last;
        let from_site = self.site_position().map(|site| offset(site, fix.position));
        sentence.add(
            Need::Vital,
            match from_site {
                Some(way) if length(way) < 5.0 => " at the site's centre".to_owned(),
                Some(way) => {
                    let bearing = bearing_deg(way).round() % 360.0;
                    format!(
                        " {} {} ({bearing:03}°) of the site",
                        distance(length(way)),
                        compass(way)
                    )
                }
                None => format!(" at {:.5}, {:.5}", fix.position.lat(), fix.position.lon()),
            },
        );
        if let Some(Fence { zone, distance_m, time_s }) =
            track.placement.fence.as_ref().filter(|_| !track.placement.is_breach())
        {
            let (zone, metres) = (printable(zone, 24), distance(*distance_m));
            sentence.add(
                Need::Useful,
                match time_s.filter(|_| !past) {
                    Some(seconds) => {
                        let time = duration(std::time::Duration::from_secs_f64(seconds.max(1.0)));
                        format!(", {metres} and {time} from the {zone} fence")
                    }
                    None if *distance_m == 0.0 => format!(", over {zone} but outside its heights"),
                    None => format!(", {metres} from the {zone} fence"),
                },
            );
        }
        match (fix.height_m, fix.altitude_m) {
            (Some(height), _) if height < 0.5 => sentence.add(Need::Useful, ", at ground level"),
            (Some(height), _) => sentence.add(Need::Useful, format!(", {height:.0} m up")),
            (None, Some(altitude)) => {
                sentence.add(Need::Spare, format!(", at {altitude:.0} m GNSS altitude"))
            }
            (None, None) => {}
        }
        let then = if past { "then " } else { "" };
        match track.velocity().map(|velocity| (velocity, length(velocity))) {
            Some((_, ..1.0)) if fix.height_m.is_some_and(|h| h >= 0.5) => {
                sentence.add(Need::Useful, format!(", {then}hovering"))
            }
            Some((_, ..1.0)) => sentence.add(Need::Spare, format!(", {then}not moving")),
            Some((velocity, speed)) => {
                sentence.add(
                    Need::Useful,
                    format!(", {then}heading {} at {speed:.0} m/s", compass(velocity)),
                );
            }
            None => {}
        }
    }

    fn describe_signs(&self, sentence: &mut Sentence, incident: &Incident, now: Moment) {
        let mut links = incident.witnesses.iter().filter(|witness| witness.kind == SensorKind::Rf);
        match (links.next(), incident.witnesses.first()) {
            (Some(link), _) => describe_link(sentence, incident.nature, link, links),
            (None, Some(witness)) => {
                let sensor = printable(&witness.sensor, 40);
                sentence.add(
                    Need::Vital,
                    match witness.kind {
                        SensorKind::Audio => format!("drone-like sound at microphone {sensor}"),
                        SensorKind::Camera => format!("drone-like object on camera {sensor}"),
                        _ => format!("drone reported by {sensor}"),
                    },
                );
            }
            (None, None) => {}
        }
        if incident.nature != Nature::Drone {
            return;
        }
        sentence.add(Need::Spare, ", position unknown");
        let own_is_flying = self.incidents.iter().any(|other| {
            other.exemption() == Some(Exemption::OwnAircraft) && other.silent_for(now) <= AT_ONCE
        });
        if own_is_flying && incident.exemption().is_none() {
            sentence.add(Need::Useful, ", while the site's own aircraft flies");
        }
    }
}

/// The verb and the zone. `age` is that of a position that is no longer current.
fn describe_situation(
    sentence: &mut Sentence,
    track: &Track,
    label: Label,
    age: Option<String>,
    ended: bool,
) {
    let zone = track.placement.inside.as_ref().map(|(_, zone)| printable(zone, 24));
    let inside = zone.map_or_default(|zone| format!(" inside {zone},"));
    sentence.add(
        Need::Vital,
        match (age, label, track.loitered()) {
            _ if ended => format!(" was last seen{inside}"),
            (Some(age), Label::SignalLoss, _) => format!(" vanished {age} ago{inside}"),
            (Some(age), ..) => format!(
                " was last located {age} ago{}",
                if inside.is_empty() { "," } else { &inside }
            ),
            (None, Label::FastIngress, _) => " is closing fast,".to_owned(),
            (None, Label::Loitering, Some(time)) => {
                format!(
                    " has loitered for {}{}",
                    duration(time),
                    if inside.is_empty() { "," } else { &inside }
                )
            }
            (None, ..) => format!(" is{inside}"),
        },
    );
}

fn describe_link<'a>(
    sentence: &mut Sentence,
    nature: Nature,
    link: &Witness,
    others: impl Iterator<Item = &'a Witness>,
) {
    let class = words::class(&link.class);
    sentence.add(
        Need::Vital,
        match nature {
            Nature::Drone => format!("drone-like radio signal ({class})"),
            Nature::UnknownEmitter if link.class == crate::Observation::UNKNOWN => {
                "new unidentified emitter".to_owned()
            }
            Nature::UnknownEmitter => format!("new emitter ({class})"),
            Nature::Interference => "raised noise floor".to_owned(),
        },
    );
    match &link.emitter {
        Some(emitter) => {
            let (band, center) =
                (words::band(emitter.center_hz), words::megahertz(emitter.center_hz));
            sentence.add(
                Need::Vital,
                match nature {
                    Nature::Interference => format!(" in the {band} band around {center}"),
                    _ if emitter.hopping => format!(" hopping in the {band} band"),
                    _ => format!(" at {center}"),
                },
            );
            if emitter.bandwidth_hz > 0.0 {
                sentence
                    .add(Need::Spare, format!(", {} wide", words::megahertz(emitter.bandwidth_hz)));
            }
            if emitter.snr_db >= 0.5 {
                let floor = if nature == Nature::Interference { "usual" } else { "the noise" };
                sentence.add(Need::Useful, format!(", {:.0} dB above {floor}", emitter.snr_db));
            }
        }
        None => {
            let maker = link.maker.as_deref().map_or_default(|maker| printable(maker, 16) + " ");
            sentence.add(
                Need::Vital,
                match &link.address {
                    Some(address) => format!(" from {maker}address {}", printable(address, 20)),
                    None => format!(" heard by {}", printable(&link.sensor, 40)),
                },
            );
        }
    }
    let mut classes: Vec<_> = others
        .filter(|other| other.class != link.class)
        .map(|other| words::class(&other.class))
        .collect();
    classes.dedup();
    if !classes.is_empty() {
        sentence.add(Need::Useful, format!(", also {}", words::list(&classes)));
    }
}

fn describe_swarm(sentence: &mut Sentence, crowd: &Crowd, lasted: &str, verdict: &Verdict) {
    sentence.add(
        Need::Vital,
        "swarm or flood of forged IDs: too many new aircraft to follow one by one",
    );
    if crowd.count > 1 {
        sentence.add(Need::Useful, format!(", {} more identities in {lasted}", crowd.count));
    }
    if let Some((zone, _)) =
        crowd.breach.as_ref().filter(|_| verdict.label == Label::PerimeterBreachCandidate)
    {
        sentence.add(
            Need::Vital,
            format!(", at least one claiming to be inside {}", printable(zone, 24)),
        );
    }
}
