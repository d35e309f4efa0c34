//! Keeps each site's incidents, and joins those in which several nodes see the same thing.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use rooivalk_contracts::{
    Complexity, Confidence, Label, ModelTier, Name, PolicyStatus, RiskLevel, RoutePath,
    RoutingDecision, Telemetry, Timestamp,
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::earlier;
use super::visit::Visit;
use crate::Arrival;
use crate::advisory::History;
use crate::db::{self, FromRow, Json, Row, params};

/// Incidents this close in time are one: two missed updates, or as much error between clocks.
const NEAR: Duration = Duration::from_secs(60);
const HISTORY: Duration = Duration::from_secs(History::DAYS * 24 * 3600);
const REVIEW_BELOW: f64 = 0.65;

const TRACK: &str = "INSERT INTO incidents AS old
        (node, incident, site_id, subject, first_at, last_at, severity, label, confidence)
    VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?6, ?7, ?8)
    ON CONFLICT (node, incident) DO UPDATE SET
        subject = CASE WHEN ?5 >= old.last_at THEN ?4 ELSE old.subject END,
        first_at = CASE WHEN ?5 < old.first_at THEN ?5 ELSE old.first_at END,
        last_at = CASE WHEN ?5 > old.last_at THEN ?5 ELSE old.last_at END,
        severity = CASE WHEN ?6 >= old.severity THEN ?6 ELSE old.severity END,
        label = CASE WHEN ?6 >= old.severity THEN ?7 ELSE old.label END,
        confidence = CASE WHEN ?6 >= old.severity THEN ?8 ELSE old.confidence END
    RETURNING first_at, last_at, site_incident";

/// One aircraft or emitter, as several nodes of a site saw it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SiteIncident {
    /// The `event_id` of the packet that first joined two nodes' incidents.
    pub id: Uuid,
    pub site_id: Name,
    pub subject: String,
    pub nodes: BTreeSet<Name>,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
    pub decision: RoutingDecision,
}

/// One node's part in a site incident.
struct Member {
    node_id: Name,
    first_at: Timestamp,
    last_at: Timestamp,
    severity: u8,
    label: String,
    confidence: Confidence,
}

impl FromRow for Member {
    fn from_row(row: &mut Row) -> db::Result<Self> {
        let (node_id, first_at, last_at, severity, label, confidence) = FromRow::from_row(row)?;
        Ok(Self { node_id, first_at, last_at, severity, label, confidence })
    }
}

impl SiteIncident {
    /// The one that a node's incident belongs to.
    pub fn of(db: &db::Db, node: i64, incident: Uuid) -> db::Result<Option<Self>> {
        let found: Option<Json<Self>> = db.optional(
            "SELECT body FROM incidents JOIN site_incidents ON site_incidents.id = site_incident
             WHERE node = ?1 AND incident = ?2",
            &params![node, incident],
        )?;
        Ok(found.map(|json| json.0))
    }

    /// The site takes the worst that any node saw, so joining never lowers a risk.
    fn summarise(id: Uuid, arrival: &Arrival, members: &[Member]) -> Option<Self> {
        let worst = members.iter().max_by_key(|member| member.severity)?;
        let scores = members.iter().map(|member| member.confidence);
        let confidence = scores.max_by(|a, b| a.get().total_cmp(&b.get()))?;
        let unsure = confidence.get() < REVIEW_BELOW;
        let analysed = arrival.packet.requires_cloud_analysis;
        Some(Self {
            id,
            site_id: arrival.packet.site_id.clone(),
            subject: subject(arrival).to_owned(),
            nodes: members.iter().map(|member| member.node_id.clone()).collect(),
            first_at: members.iter().map(|member| member.first_at).min()?,
            last_at: members.iter().map(|member| member.last_at).max()?,
            decision: RoutingDecision {
                intent: worst.label.clone(),
                complexity: Complexity::Medium,
                risk_level: *RiskLevel::ALL.get(usize::from(worst.severity))?,
                policy_status: if unsure { PolicyStatus::Review } else { PolicyStatus::Allow },
                needs_tool: false,
                recommended_tier: if analysed { ModelTier::Llm } else { ModelTier::Slm },
                recommended_path: RoutePath::Mesh,
                confidence,
            },
        })
    }
}

impl Visit<'_, '_> {
    pub(super) fn track_incident(&mut self, arrival: &Arrival) -> db::Result<()> {
        let packet = arrival.packet;
        if arrival.test || (arrival.subject.is_none() && !packet.requires_cloud_analysis) {
            return Ok(());
        }
        let (first_at, last_at, joined): (_, _, Option<Uuid>) = self.db.one(
            TRACK,
            &params![
                self.node.id,
                arrival.incident,
                packet.site_id,
                subject(arrival),
                arrival.time(),
                arrival.risk as u8,
                packet.event_label,
                packet.confidence
            ],
        )?;
        // Two nodes with a deaf sensor of one name have two faults.
        let is_fault = packet.event_label.as_str() == Label::OperatorAttentionRequired.as_str();
        if arrival.subject.is_none() || (is_fault && joined.is_none()) {
            return Ok(());
        }
        self.join_peers(arrival, first_at..=last_at, joined)
    }

    fn join_peers(
        &mut self,
        arrival: &Arrival,
        span: RangeInclusive<Timestamp>,
        joined: Option<Uuid>,
    ) -> db::Result<()> {
        let peers: Vec<(i64, Uuid, Option<Uuid>)> = self.db.all(
            "SELECT node, incident, site_incident FROM incidents
             WHERE site_id = ?1 AND subject = ?2 AND last_at >= ?3 AND first_at <= ?4 AND node <> ?5
             ORDER BY last_at LIMIT 64",
            &params![
                self.name.site_id,
                subject(arrival),
                earlier(*span.start(), NEAR),
                *span.end() + NEAR,
                self.node.id
            ],
        )?;
        if peers.is_empty() && joined.is_none() {
            return Ok(());
        }
        let mut existing: BTreeSet<_> =
            peers.iter().filter_map(|peer| peer.2).chain(joined).collect();
        let id = existing.pop_first().unwrap_or(arrival.packet.event_id);
        for absorbed in existing {
            let merge = "UPDATE incidents SET site_incident = ?1 WHERE site_incident = ?2";
            self.db.execute(merge, &params![id, absorbed])?;
            self.db.execute("DELETE FROM site_incidents WHERE id = ?1", &params![absorbed])?;
        }
        let own = (self.node.id, arrival.incident, joined);
        let loose = peers.iter().chain([&own]).filter(|member| member.2.is_none());
        self.db.execute_each(
            "UPDATE incidents SET site_incident = ?1 WHERE node = ?2 AND incident = ?3",
            loose.map(|(node, incident, _)| params![id, *node, *incident]),
        )?;
        self.decide(id, arrival)
    }

    fn decide(&mut self, id: Uuid, arrival: &Arrival) -> db::Result<()> {
        let members: Vec<Member> = self.db.all(
            "SELECT node_id, first_at, last_at, severity, label, confidence
             FROM incidents JOIN nodes ON nodes.id = node WHERE site_incident = ?1 ORDER BY first_at",
            &params![id],
        )?;
        let Some(incident) = SiteIncident::summarise(id, arrival, &members) else { return Ok(()) };
        let before = SiteIncident::of(self.db, self.node.id, arrival.incident)?;
        self.db.execute(
            "INSERT INTO site_incidents (id, site_id, first_at, body) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (id) DO UPDATE SET first_at = ?3, body = ?4",
            &params![id, incident.site_id, incident.first_at, Json(&incident)],
        )?;
        let gist = |of: &SiteIncident| {
            (of.nodes.len(), of.decision.risk_level, of.decision.intent.clone())
        };
        if before.is_none_or(|before| gist(&before) != gist(&incident)) {
            let (trace_id, decision) = (arrival.packet.event_id, incident.decision.clone());
            self.store_telemetry(&Telemetry::Routing { trace_id, decision })?;
            self.effects.site_incidents.push(incident);
        }
        Ok(())
    }

    /// What the site has seen of this packet's subject. What other nodes see now is not history.
    pub(super) fn history(&self, arrival: &Arrival) -> db::Result<History> {
        let time = arrival.time();
        let (earlier_incidents, last_seen) = self.db.one(
            "SELECT count(*), max(last_at) FROM (
                 SELECT last_at FROM incidents
                 WHERE site_id = ?1 AND subject = ?2 AND last_at BETWEEN ?3 AND ?4 AND incident <> ?5
                     AND (node = ?7 OR last_at < ?8)
                 ORDER BY last_at DESC LIMIT ?6) AS latest",
            &params![
                self.name.site_id,
                subject(arrival),
                earlier(time, HISTORY),
                time, arrival.incident, History::MAX_COUNT, self.node.id, earlier(time, NEAR)
            ],
        )?;
        let joined = SiteIncident::of(self.db, self.node.id, arrival.incident)?;
        let nodes = joined.into_iter().flat_map(|incident| incident.nodes);
        let also_seen_by = nodes.filter(|node| *node != self.name.node_id).collect();
        Ok(History { earlier_incidents, last_seen, also_seen_by })
    }
}

fn subject<'a>(arrival: &Arrival<'a>) -> &'a str {
    arrival.subject.unwrap_or(arrival.packet.event_label.as_str())
}
