//! `POST /v1/events` and `/v1/camera`: observations from other programs, to be fused.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use rooivalk_contracts::Timestamp;
use rooivalk_detect::Observation;
use rooivalk_detect::feeds::{self, FeedError, LineError};

use super::{Accepted, Body, Refusal};
use crate::node::Node;

type Reader = fn(&[u8], Timestamp, &Arc<str>) -> Result<Vec<Observation>, LineError>;

pub(super) async fn post_events(
    State(node): State<Node>,
    body: Body,
) -> Result<Json<Accepted>, Refusal> {
    fuse(&node, body, "api", feeds::read_events).await
}

pub(super) async fn post_camera(
    State(node): State<Node>,
    body: Body,
) -> Result<Json<Accepted>, Refusal> {
    fuse(&node, body, "camera", feeds::read_camera).await
}

async fn fuse(
    node: &Node,
    body: Body,
    sensor: &'static str,
    read: Reader,
) -> Result<Json<Accepted>, Refusal> {
    let observations = body
        .parse(move |bytes| read(bytes, crate::clock::wall(), &sensor.into()).map_err(refusal))
        .await?;
    let accepted = observations.len();
    let stopping = || {
        Refusal::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the agent is stopping",
            "send it again when it has restarted",
        )
    };
    node.pipeline.observe(observations).await.ok_or_else(stopping)?;
    Ok(Json(Accepted { accepted }))
}

fn refusal(LineError { line, cause }: LineError) -> Refusal {
    let is_too_large =
        matches!(cause, FeedError::TooMany | FeedError::TooLong | FeedError::TooIntricate);
    let status = if is_too_large { StatusCode::PAYLOAD_TOO_LARGE } else { StatusCode::BAD_REQUEST };
    Refusal::new(status, &cause, cause.fix()).at_line(line)
}
