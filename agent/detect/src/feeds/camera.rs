//! Detections from cameras: the PhoenixRooivalk detector's webhook, and Frigate's events.

use rooivalk_contracts::text::printable;
use rooivalk_contracts::{Confidence, Timestamp};
use serde_json::Value;

use super::{Context, FeedError, Item, Outcome, clock, json};
use crate::{Aircraft, Observation, SensorKind};

/// What else flies, and so may explain another sensor's alarm. People and cars are not the agent's business.
const OTHER_FLIERS: [&str; 9] = [
    "bird",
    "airplane",
    "aeroplane",
    "plane",
    "aircraft",
    "helicopter",
    "kite",
    "balloon",
    "insect",
];

struct Detection<'a> {
    class: String,
    drone: bool,
    /// The key that holds the score, and its value.
    score: (&'static str, &'a Value),
    /// The camera and its number for the object, when it has one.
    track: Option<String>,
    /// Left, top, right and bottom, in pixels.
    corners: &'a Value,
}

pub(super) fn read_detector(body: &Value, context: &mut Context, each: &mut dyn FnMut(Outcome)) {
    let sent = match context.timeline.stamp(&body["timestamp"]) {
        Ok(sent) => sent,
        Err(error) => return each(Err(error)),
    };
    let alerts = body["alerts"].as_array().map_or(std::slice::from_ref(body), Vec::as_slice);
    for alert in alerts {
        // The camera's clock may be anywhere, but it does tell how long an alert waited for its batch.
        let age_s = clock::seconds_between(&alert["timestamp"], &body["timestamp"]);
        let found = &alert["detection"];
        let class = json::snake_case(json::text(&found["class_name"]).unwrap_or_default());
        let drone = found["is_drone"].as_bool().unwrap_or_else(|| json::names_a_drone(&class));
        let key = if drone && json::number(&found["drone_score"]).is_some() {
            "drone_score"
        } else {
            "confidence"
        };
        let camera = json::text(&alert["source_id"]).unwrap_or("camera");
        let track = json::number(&found["track_id"]).map(|number| format!("{camera}/{number}"));
        let detection =
            Detection { class, drone, score: (key, &found[key]), track, corners: &found["bbox"] };
        each(detection.observe(clock::before(sent, age_s.unwrap_or(0.0)), context));
    }
}

pub(super) fn read_frigate(after: &Value, context: &mut Context) -> Outcome {
    let class =
        json::snake_case(json::text(&after["label"]).ok_or(FeedError::Missing("after.label"))?);
    // An event's end only repeats its last sighting.
    if after["false_positive"] == true || json::number(&after["end_time"]).is_some() {
        return Ok(Item::Nothing);
    }
    let camera = json::text(&after["camera"]).unwrap_or("camera");
    let detection = Detection {
        drone: json::names_a_drone(&class),
        class,
        score: ("score", &after["score"]),
        track: json::text(&after["id"]).map(|id| format!("{}/{id}", printable(camera, 32))),
        corners: &after["box"],
    };
    detection.observe(context.timeline.stamp(&after["frame_time"])?, context)
}

impl Detection<'_> {
    fn observe(self, time: Timestamp, context: &Context) -> Outcome {
        let (key, score) = self.score;
        let score = json::number(score).ok_or(FeedError::Missing(key))?;
        Confidence::try_from(score).map_err(|error| FeedError::invalid(key, error))?;
        let other =
            OTHER_FLIERS.into_iter().find(|flier| self.class.split('_').any(|word| word == *flier));
        let Some(class) = self.drone.then_some("drone").or(other) else {
            return Ok(Item::Nothing);
        };
        let address = self.track.map(|track| printable(&track, 64));
        let aircraft = address.is_some().then(|| Aircraft { address, ..Aircraft::default() });
        let mut seen = context.observation(time, SensorKind::Camera, class, self.drone, score);
        for (index, name) in ["left_px", "top_px", "right_px", "bottom_px"].into_iter().enumerate()
        {
            seen.features
                .extend(json::number(&self.corners[index]).map(|pixels| (name.into(), pixels)));
        }
        Ok(Item::Observation(Observation { aircraft, ..seen }))
    }
}
