//! GeoJSON (RFC 7946), a feature on each line. Properties are flat, as GIS programs want them.

use std::io::{self, Write};

use rooivalk_contracts::{Confidence, IncidentState, NodeName, Position, RiskLevel, Timestamp};
use serde::Serialize;
use uuid::Uuid;

use super::Writer;
use super::tracks::Track;
use crate::store::{Delivery, StoredPacket};
use crate::technician::screen::json;

pub(super) struct Collection<'a> {
    out: &'a mut dyn Write,
    node: &'a NodeName,
    separator: &'static str,
}

#[derive(Serialize)]
#[serde(tag = "type")]
struct Feature<'a> {
    geometry: Option<Geometry>,
    properties: Properties<'a>,
}

/// With no third number: that would be a height above the ellipsoid, and a track's is above the ground.
#[derive(Serialize)]
#[serde(tag = "type", content = "coordinates")]
enum Geometry {
    Point([f64; 2]),
    LineString(Vec<[f64; 2]>),
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Properties<'a> {
    Packet {
        node: String,
        incident: Uuid,
        subject: Option<&'a str>,
        risk: RiskLevel,
        observed_at: Timestamp,
        event_id: Uuid,
        event_label: &'a str,
        summary: &'a str,
        confidence: Confidence,
        state: IncidentState,
        delivery: Delivery,
        test: bool,
        clock_unset: bool,
    },
    Track {
        node: String,
        incident: Uuid,
        subject: Option<&'a str>,
        risk: RiskLevel,
        times: Vec<Timestamp>,
        heights_m: Vec<Option<f64>>,
    },
}

fn pair(position: Position) -> [f64; 2] {
    [position.lon(), position.lat()]
}

impl<'a> Collection<'a> {
    pub(super) fn begin(out: &'a mut dyn Write, node: &'a NodeName) -> io::Result<Self> {
        out.write_all(br#"{"type":"FeatureCollection","features":["#)?;
        Ok(Self { out, node, separator: "" })
    }

    fn feature(
        &mut self,
        geometry: Option<Geometry>,
        properties: Properties<'_>,
    ) -> io::Result<()> {
        let separator = std::mem::replace(&mut self.separator, ",");
        write!(self.out, "{separator}\n{}", json(&Feature { geometry, properties })?)
    }
}

impl Writer for Collection<'_> {
    fn packet(&mut self, StoredPacket { record, delivery, .. }: &StoredPacket) -> io::Result<()> {
        let (escalation, packet) = (&record.escalation, &record.escalation.packet);
        let properties = Properties::Packet {
            node: self.node.to_string(),
            incident: escalation.incident,
            subject: escalation.subject.as_deref(),
            risk: escalation.risk,
            observed_at: escalation.observed_at,
            event_id: packet.event_id,
            event_label: packet.event_label.as_str(),
            summary: packet.summary.as_str(),
            confidence: packet.confidence,
            state: escalation.state,
            delivery: *delivery,
            test: escalation.test,
            clock_unset: record.unset_clock.is_some(),
        };
        self.feature(escalation.position.map(pair).map(Geometry::Point), properties)
    }

    fn track(&mut self, Track { incident, subject, risk, fixes }: &Track) -> io::Result<()> {
        let geometry = match &fixes[..] {
            [only] => Geometry::Point(pair(only.position)),
            _ => Geometry::LineString(fixes.iter().map(|fix| pair(fix.position)).collect()),
        };
        let properties = Properties::Track {
            node: self.node.to_string(),
            incident: *incident,
            subject: subject.as_deref(),
            risk: *risk,
            times: fixes.iter().map(|fix| fix.time).collect(),
            heights_m: fixes.iter().map(|fix| fix.height_m).collect(),
        };
        self.feature(Some(geometry), properties)
    }

    fn finish(&mut self) -> io::Result<()> {
        self.out.write_all(b"\n]}\n")
    }
}
