//! The blobs that go with a packet. The same observations always give the same bytes.

use std::sync::Arc;

use rooivalk_contracts::BlobRef;
use serde_json::{Value, json};

use super::craft::{Craft, Standing};
use super::engine::Fusion;
use super::incident::Incident;
use super::outcome::Evidence;
use super::site::{bearing_deg, length, offset};
use super::track::{Fix, Track};
use super::verdict::Verdict;
use super::witness::Witness;
use crate::{Attachment, Sensitivity};

impl Fusion {
    /// The incident's document first, then its files, then the operator's data if that stays here.
    pub(super) fn evidence(
        &self,
        incident: &Incident,
        verdict: &Verdict,
        files: Vec<Attachment>,
    ) -> Vec<Evidence> {
        let privacy = &self.rules.privacy;
        let operator = incident.operator.as_ref();
        let files: Vec<_> = files
            .into_iter()
            .map(|file| {
                let may_leave = file.sensitivity == Sensitivity::Shareable || privacy.share_iq;
                self.blob(file.media_type, file.bytes, may_leave)
            })
            .collect();
        let leaving = files.iter().filter(|file| file.may_leave);
        let document = json!({
            "version": 1,
            "label": verdict.label,
            "subject": incident.subject(),
            "first_seen": incident.first.stamp,
            "duration_s": tenths(incident.last.made.since(incident.first.made).as_secs_f64()),
            "sources": incident.witnesses.iter().map(source).collect::<Vec<_>>(),
            "aircraft": incident.craft.as_ref().map(aircraft),
            "place": incident.track().map(|track| self.place(track)),
            "track": incident.track().map(|track| track.trail().map(|fix| point(incident, fix)).collect::<Vec<_>>()),
            "swarm": incident.crowd.as_ref().map(|crowd| json!({"identities": crowd.count})),
            "disputed_by": incident.doubt.as_ref().map(|d| json!({"kind": d.kind, "sensor": d.sensor, "class": d.class})),
            "operator": operator.filter(|_| privacy.share_operator),
            "operator_withheld": (incident.had_operator && !privacy.share_operator).then_some(true),
            "files": leaving.map(|file| json!({"ref": file.reference, "media_type": file.media_type})).collect::<Vec<_>>(),
        });
        let private = operator.filter(|_| !privacy.share_operator);
        let private = private
            .map(|operator| self.document(json!({"version": 1, "operator": operator}), false));
        let mut blobs = vec![self.document(document, true)];
        for blob in files.into_iter().chain(private) {
            if blobs.iter().all(|known| known.reference != blob.reference) {
                blobs.push(blob);
            }
        }
        blobs
    }

    pub(super) fn document(&self, mut document: Value, may_leave: bool) -> Evidence {
        prune(&mut document);
        self.blob("application/json", document.to_string().into_bytes().into(), may_leave)
    }

    fn blob(&self, media_type: &'static str, bytes: Arc<[u8]>, may_leave: bool) -> Evidence {
        Evidence { reference: BlobRef::of(&self.site_id, &bytes), media_type, bytes, may_leave }
    }

    fn place(&self, track: &Track) -> Value {
        let from_site = self.site_position().map(|site| offset(site, track.last.position));
        let fence = track.placement.fence.as_ref();
        let moving = track.velocity().filter(|velocity| length(*velocity) > 0.0);
        json!({
            "distance_m": from_site.map(|way| length(way).round()),
            "bearing_deg": from_site.map(|way| bearing_deg(way).round() % 360.0),
            "altitude_m": track.last.altitude_m.map(tenths),
            "speed_mps": track.velocity().map(|velocity| tenths(length(velocity))),
            "course_deg": moving.map(|velocity| bearing_deg(velocity).round() % 360.0),
            "inside": track.placement.inside.as_ref().map(|(_, zone)| zone),
            "fence": fence.map(|fence| &fence.zone),
            "fence_m": fence.map(|fence| fence.distance_m.round()),
            "fence_s": fence.and_then(|fence| fence.time_s).map(tenths),
            "loitered_s": track.loitered().map(|time| time.as_secs()),
        })
    }
}

fn source(witness: &Witness) -> Value {
    let emitter = witness.emitter.as_ref().map(|emitter| {
        json!({
            "center_hz": emitter.center_hz.round(),
            "bandwidth_hz": emitter.bandwidth_hz.round(),
            "snr_db": tenths(emitter.snr_db),
            "hopping": emitter.hopping,
        })
    });
    json!({
        "kind": witness.kind,
        "sensor": witness.sensor,
        "class": witness.class,
        "confidence": witness.confidence,
        "count": witness.count,
        "emitter": emitter,
        "features": witness.features,
    })
}

fn aircraft(craft: &Craft) -> Value {
    json!({
        "ids": craft.ids,
        "addresses": craft.addresses.iter().map(|address| &address.text).collect::<Vec<_>>(),
        "transports": craft.transports,
        "maker": craft.maker,
        "airframe": craft.airframe,
        "rssi_dbm": craft.rssi_dbm.map(tenths),
        "emergency": craft.emergency.then_some(true),
        "two_places": craft.cloned.then_some(true),
        "own_serial": if let Standing::Strayed(breach) = craft.standing { Some(breach) } else { None },
    })
}

fn point(incident: &Incident, fix: &Fix) -> Value {
    let seconds = tenths(fix.when.made.since(incident.first.made).as_secs_f64());
    json!([seconds, fix.position.lat(), fix.position.lon(), fix.height_m.map(tenths)])
}

fn tenths(value: impl Into<f64>) -> f64 {
    (value.into() * 10.0).round() / 10.0
}

/// Leaves out the keys of what is unknown or empty.
fn prune(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|_, field| {
            prune(field);
            !(field.is_null()
                || field.as_array().is_some_and(Vec::is_empty)
                || field.as_object().is_some_and(|fields| fields.is_empty()))
        }),
        Value::Array(items) => items.iter_mut().for_each(prune),
        _ => {}
    }
}
