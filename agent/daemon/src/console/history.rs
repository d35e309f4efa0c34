//! What the console reads from the store. No request costs more as the queue grows.

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use rooivalk_contracts::BlobRef;
use rooivalk_contracts::cloud::Advisory;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use uuid::Uuid;

use crate::Fault;
use crate::api::Refusal;
use crate::node::Node;
use crate::store::{Reader, StoredPacket};

const PACKETS_READ: u32 = 200;
const MAX_INCIDENTS: usize = 30;
const MAX_PACKETS_EACH: usize = 12;
const MAX_EVIDENCE_EACH: usize = 8;

/// However many consoles ask, they keep one core busy at most.
static READING: Semaphore = Semaphore::const_new(1);

#[derive(Serialize)]
pub(super) struct Incident {
    id: Uuid,
    /// Newest first.
    packets: Vec<StoredPacket>,
    /// The latest.
    advisory: Option<Advisory>,
    evidence: Vec<Exhibit>,
}

#[derive(Serialize)]
struct Exhibit {
    #[serde(rename = "ref")]
    reference: BlobRef,
    /// `None` if it is not on this node.
    media_type: Option<String>,
}

async fn read<T: Send + 'static>(
    node: Node,
    query: impl FnOnce(&Reader) -> Result<T, Fault> + Send + 'static,
) -> Result<T, Refusal> {
    let turn = READING.acquire().await;
    let answer = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        query(&Reader::open(&node.state_dir)?)
    });
    let answer = answer.await.unwrap_or_else(|error| Err(Fault::new(error, "try again")));
    answer.map_err(|fault| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, fault.what, fault.fix))
}

/// `GET /console/incidents`: the latest, newest first.
pub(super) async fn incidents(State(node): State<Node>) -> Result<Json<Vec<Incident>>, Refusal> {
    read(node, latest_incidents).await.map(Json)
}

fn latest_incidents(reader: &Reader) -> Result<Vec<Incident>, Fault> {
    let mut incidents: Vec<Incident> = Vec::new();
    for stored in reader.latest_packets(PACKETS_READ)? {
        let id = stored.record.escalation.incident;
        if incidents.len() < MAX_INCIDENTS && incidents.iter().all(|incident| incident.id != id) {
            incidents.push(Incident {
                id,
                packets: Vec::new(),
                advisory: None,
                evidence: Vec::new(),
            });
        }
        if let Some(incident) = incidents.iter_mut().find(|incident| incident.id == id) {
            incident.add(stored, reader)?;
        }
    }
    Ok(incidents)
}

impl Incident {
    fn add(&mut self, stored: StoredPacket, reader: &Reader) -> Result<(), Fault> {
        let packet = &stored.record.escalation.packet;
        if self.advisory.is_none() {
            self.advisory = reader.advisory(packet.event_id)?;
        }
        if self.packets.len() == MAX_PACKETS_EACH {
            return Ok(());
        }
        for reference in &packet.telemetry_refs {
            if self.evidence.len() == MAX_EVIDENCE_EACH {
                break;
            }
            let media_type = reader.media_type(reference)?;
            // Each packet's document retells the whole incident, so only the latest is worth showing.
            let retold =
                !self.packets.is_empty() && media_type.as_deref() == Some("application/json");
            if !retold && self.evidence.iter().all(|exhibit| exhibit.reference != *reference) {
                self.evidence.push(Exhibit { reference: reference.clone(), media_type });
            }
        }
        self.packets.push(stored);
        Ok(())
    }
}

#[derive(Deserialize)]
pub(super) struct Wanted {
    #[serde(rename = "ref")]
    reference: BlobRef,
}

/// `GET /console/evidence?ref=`: a blob, unless the privacy settings keep it on the node.
pub(super) async fn evidence(
    State(node): State<Node>,
    wanted: Result<Query<Wanted>, QueryRejection>,
) -> Result<impl IntoResponse, Refusal> {
    let Query(Wanted { reference }) = wanted.map_err(|_| {
        Refusal::new(
            StatusCode::BAD_REQUEST,
            "no evidence is named",
            "add ?ref= and one of a packet's `telemetry_refs`",
        )
    })?;
    let blob = read(node, move |reader| reader.blob(&reference)).await?.ok_or_else(|| {
        Refusal::new(
            StatusCode::NOT_FOUND,
            "this node does not hold that evidence",
            "ask the cloud with `rooivalk-cloud blob`",
        )
    })?;
    if !blob.may_leave {
        let fix = "to share such evidence from now on, set `share_operator` or `share_iq` under [privacy]";
        return Err(Refusal::new(
            StatusCode::FORBIDDEN,
            "the privacy settings keep this on the node",
            fix,
        ));
    }
    // A tool's output may be anything, so a browser shows only the types that cannot run.
    let (media_type, disposition) = match blob.media_type.as_str() {
        "image/png" => ("image/png", "inline"),
        "image/jpeg" => ("image/jpeg", "inline"),
        "application/json" => ("application/json", "inline"),
        "application/x-tar" => ("application/x-tar", "attachment; filename=evidence.sigmf"),
        _ => ("application/octet-stream", "attachment; filename=evidence.bin"),
    };
    Ok(([(CONTENT_TYPE, media_type), (CONTENT_DISPOSITION, disposition)], blob.bytes))
}
