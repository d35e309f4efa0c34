//! A packet as the collector reports it.

use rooivalk_contracts::link::{Record, RunId, Uptime};
use rooivalk_contracts::{
    EdgeEscalationPacket, Escalation, IncidentState, Name, NodeName, Position, RiskLevel,
    Timestamp, word_enum,
};
use serde::Serialize;
use uuid::Uuid;

use crate::db::{self, Db, FromRow, Json, Row, params};

/// A verified packet. As JSON, it is one line of the collector's output.
#[derive(Debug, Clone, Serialize)]
pub struct Arrival<'a> {
    /// The seven fields.
    pub packet: &'a EdgeEscalationPacket,
    /// The node that signed it.
    pub node_id: &'a Name,
    /// Its number in that node's chain.
    pub seq: u64,
    /// The start of the agent that numbered it.
    pub run: RunId,
    /// When the deciding observation was made.
    pub observed_at: Timestamp,
    /// Present when the node's clock was not set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock: Option<Clock>,
    /// When it reached the collector.
    pub received_at: Timestamp,
    /// The node's incident.
    pub incident: Uuid,
    /// Where that incident stands.
    pub state: IncidentState,
    /// The risk, as the node judged it.
    pub risk: RiskLevel,
    /// The aircraft's ID, or the emitter's class and band.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<&'a str>,
    /// Where the aircraft is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// Whether this is a drill.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub test: bool,
}

word_enum!(
    /// What `observed_at` is worth, for a packet made before its node's clock was set.
    Clock {
        /// It was worked out from the node's uptime.
        Corrected = "corrected",
        /// It is the wrong time that the node gave.
        Unset = "unset",
    }
);

impl<'a> Arrival<'a> {
    /// `booted_at` is when the record's boot began, if it names one and that is known.
    pub(crate) fn new(
        node_id: &'a Name,
        record: &'a Record,
        received_at: Timestamp,
        booted_at: Option<Timestamp>,
    ) -> Self {
        let escalation = &record.escalation;
        let (observed_at, clock) = match (record.unset_clock, booted_at) {
            (Some(uptime), Some(start)) => (uptime.after(start), Some(Clock::Corrected)),
            (unset, _) => (escalation.observed_at, unset.map(|_| Clock::Unset)),
        };
        Self {
            packet: &escalation.packet,
            node_id,
            seq: record.seq,
            run: record.run,
            observed_at,
            clock,
            received_at,
            incident: escalation.incident,
            state: escalation.state,
            risk: escalation.risk,
            subject: escalation.subject.as_deref(),
            position: escalation.position,
            test: escalation.test,
        }
    }

    /// The best time for comparing it with other packets.
    pub(crate) fn time(&self) -> Timestamp {
        if self.clock == Some(Clock::Unset) { self.received_at } else { self.observed_at }
    }
}

/// The columns that make a [`Record`].
pub(crate) const RECORD_COLUMNS: &str = "packet, observed_at, incident, state, risk, subject, \
    position, test, run, seq, prev, boot, uptime_ms";

impl FromRow for Record {
    fn from_row(row: &mut Row) -> db::Result<Self> {
        let escalation = Escalation {
            packet: row.take::<Json<_>>()?.0,
            observed_at: row.take()?,
            incident: row.take()?,
            state: row.take()?,
            risk: row.take()?,
            subject: row.take()?,
            position: row.take()?,
            test: row.take()?,
        };
        let (run, seq, prev, boot, ms) = FromRow::from_row(row)?;
        let unset_clock = Option::zip(boot, ms).map(|(boot, ms)| Uptime { boot, ms });
        Ok(Self { escalation, run, seq, prev, unset_clock })
    }
}

/// A row of the `packets` view.
pub(crate) struct StoredPacket {
    /// The node's key in the database.
    pub node_key: i64,
    pub node: NodeName,
    pub record: Record,
    received_at: Timestamp,
    booted_at: Option<Timestamp>,
}

impl StoredPacket {
    /// The query for packets. `rest` follows the view's name.
    pub fn select(rest: &str) -> String {
        format!(
            "SELECT node, site_id, node_id, {RECORD_COLUMNS}, received_at, booted_at FROM packets {rest}"
        )
    }

    pub fn find(db: &Db, event_id: Uuid) -> db::Result<Option<Self>> {
        db.optional(&Self::select("WHERE event_id = ?1"), &params![event_id])
    }

    pub fn arrival(&self) -> Arrival<'_> {
        Arrival::new(&self.node.node_id, &self.record, self.received_at, self.booted_at)
    }
}

impl FromRow for StoredPacket {
    fn from_row(row: &mut Row) -> db::Result<Self> {
        let (node_key, node, record, received_at, booted_at) = FromRow::from_row(row)?;
        Ok(Self { node_key, node, record, received_at, booted_at })
    }
}
