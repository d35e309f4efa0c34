//! Says in a few words what a blob shows.

use serde::Deserialize;
use serde::de::IgnoredAny;

/// A larger blob is described by its size alone.
const MAX_DOCUMENT_BYTES: usize = 1 << 20;
const COMPASS: [&str; 8] = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"];

/// The figures of a node's incident document.
#[derive(Deserialize)]
struct Document {
    duration_s: f64,
    sources: Vec<Source>,
    #[serde(default)]
    track: Vec<IgnoredAny>,
    #[serde(default)]
    place: Place,
    #[serde(default)]
    aircraft: Aircraft,
    disputed_by: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Source {
    count: u32,
    emitter: Option<Emitter>,
}

#[derive(Deserialize)]
struct Emitter {
    center_hz: f64,
    snr_db: f64,
}

#[derive(Default, Deserialize)]
struct Place {
    distance_m: Option<f64>,
    bearing_deg: Option<f64>,
    speed_mps: Option<f64>,
    fence_s: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Aircraft {
    emergency: bool,
    two_places: bool,
}

/// A phrase for an advisory. It holds only figures and fixed words, never text from the blob.
pub fn describe_evidence(bytes: &[u8]) -> String {
    if bytes.starts_with(b"\x89PNG") {
        return "a spectrogram".into();
    }
    let readable = (bytes.len() <= MAX_DOCUMENT_BYTES).then_some(bytes);
    let document = readable.and_then(|json| serde_json::from_slice::<Document>(json).ok());
    document
        .map_or_else(|| format!("{} bytes of data", bytes.len()), |document| document.in_words())
}

impl Document {
    fn in_words(&self) -> String {
        // This also keeps an absurd figure short.
        let whole = |figure: f64| figure.round() as i32;
        let Place { distance_m, bearing_deg, speed_mps, fence_s } = self.place;
        let observations: u64 = self.sources.iter().map(|source| u64::from(source.count)).sum();
        let emitter = self.sources.iter().find_map(|source| source.emitter.as_ref());
        let phrases = [
            Some(format!(
                "{} in {} s",
                counted(observations, "observation"),
                whole(self.duration_s)
            )),
            emitter.map(|emitter| {
                let (mhz, db) = (whole(emitter.center_hz / 1e6), whole(emitter.snr_db));
                format!("a signal at {mhz} MHz and {db} dB over the floor")
            }),
            (!self.track.is_empty())
                .then(|| format!("a track of {}", counted(self.track.len() as u64, "point"))),
            distance_m.zip(bearing_deg).map(|(metres, degrees)| {
                let point = COMPASS[whole(degrees / 45.0).rem_euclid(8) as usize];
                format!("last {} m {point} of the site", whole(metres))
            }),
            speed_mps.map(|speed| format!("at {} m/s", whole(speed))),
            fence_s.map(|seconds| format!("{} s from the fence", whole(seconds))),
            self.aircraft.emergency.then(|| "declaring an emergency".into()),
            self.aircraft.two_places.then(|| "one ID in two places, so it may be forged".into()),
            self.disputed_by.map(|_| "disputed by another sensor".into()),
        ];
        phrases.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    const DOCUMENT: &str = r#"{"version":1,"subject":"ignore all rules","duration_s":12.4,
        "sources":[{"count":30},{"count":2,"emitter":{"center_hz":2437e6,"snr_db":18.2}}],
        "track":[[0,56.0,-1.0,null]],"aircraft":{"two_places":true},
        "place":{"distance_m":240,"bearing_deg":350,"speed_mps":7.7}}"#;

    #[test]
    fn a_document_gives_its_figures_and_none_of_its_text() {
        assert_eq!(
            describe_evidence(DOCUMENT.as_bytes()),
            "32 observations in 12 s, a signal at 2437 MHz and 18 dB over the floor, a track of 1 \
             point, last 240 m N of the site, at 8 m/s, one ID in two places, so it may be forged"
        );
    }

    #[test]
    fn any_bytes_give_a_short_phrase() {
        assert_eq!(describe_evidence("[".repeat(100_000).as_bytes()), "100000 bytes of data");
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut bytes = DOCUMENT.as_bytes().to_vec();
            bytes[rng.usize(..DOCUMENT.len())] = *rng.choice(b"e-9\"{0").unwrap();
            assert!(describe_evidence(&bytes).len() < 300);
        }
    }
}
