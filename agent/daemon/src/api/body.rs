//! Request bodies, bounded in size, in time, and in the memory that all of them hold together.

use std::time::Duration;

use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use futures_util::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::Refusal;

const MAX_BYTES: usize = 8 << 20;
const MAX_TIME: Duration = Duration::from_secs(30);
const MAX_PAUSE: Duration = Duration::from_secs(10);
/// Bodies up to this size are bounded by the number of connections, and never wait behind large ones.
const SMALL_BYTES: usize = 64 << 10;

/// The bytes that larger ones may have together. Parsed, they take ten times as much.
static LARGE_BODIES: Semaphore = Semaphore::const_new(MAX_BYTES);

/// A whole request body.
pub struct Body {
    /// Its content.
    pub bytes: Bytes,
    _turn: Option<SemaphorePermit<'static>>,
}

impl Body {
    /// Runs `read` on the content: off the runtime's thread if it is large, so that the uplink keeps moving.
    pub async fn parse<T: Send + 'static>(
        &self,
        read: impl FnOnce(&[u8]) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        if self.bytes.len() <= SMALL_BYTES {
            return read(&self.bytes);
        }
        let bytes = self.bytes.clone();
        let parsed = tokio::task::spawn_blocking(move || read(&bytes)).await;
        parsed.map_err(|error| {
            Refusal::new(StatusCode::SERVICE_UNAVAILABLE, error, "send it again")
        })?
    }
}

impl<S: Sync> FromRequest<S> for Body {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Self, Refusal> {
        timeout(MAX_TIME, receive(request)).await.map_err(|_| too_slow())?
    }
}

async fn receive(request: Request) -> Result<Body, Refusal> {
    let declared = request.body().size_hint().lower();
    let waits_for_leave = request.headers().contains_key("expect");
    let mut pieces = request.into_body().into_data_stream();
    let (mut bytes, mut turn) = (Vec::new(), None);
    let mut fits = declared <= MAX_BYTES as u64;
    while fits
        && let Some(piece) = timeout(MAX_PAUSE, pieces.next()).await.map_err(|_| too_slow())?
    {
        let piece = piece.map_err(|error| {
            Refusal::new(
                StatusCode::BAD_REQUEST,
                format_args!("the body was cut: {error}"),
                "send it again",
            )
        })?;
        if turn.is_none() && bytes.len() + piece.len() > SMALL_BYTES {
            let share = if declared == 0 { MAX_BYTES as u32 } else { declared as u32 };
            turn = LARGE_BODIES.acquire_many(share).await.ok();
            bytes.reserve_exact((declared as usize).saturating_sub(bytes.len()));
        }
        fits = bytes.len() + piece.len() <= MAX_BYTES;
        bytes.extend_from_slice(&piece);
    }
    if fits {
        return Ok(Body { bytes: bytes.into(), _turn: turn });
    }
    if !waits_for_leave {
        // Closing on unread bytes resets the connection, and a client that is still sending would never see why.
        tokio::spawn(timeout(MAX_PAUSE, pieces.for_each(|_| async {})));
    }
    Err(Refusal::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        "the body is over 8 MiB",
        "send the lines in several requests",
    ))
}

fn too_slow() -> Refusal {
    Refusal::new(
        StatusCode::REQUEST_TIMEOUT,
        "the body took over 30 s, or paused for 10 s",
        "send smaller requests, without pauses",
    )
}
