//! The local HTTP API.

mod body;
mod escalations;
mod events;
mod guard;
mod metrics;
mod refusal;
mod server;
mod settings;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, SET_COOKIE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
pub use body::Body;
pub use refusal::Refusal;
use serde::Serialize;
pub use server::{listen, serve};
pub use settings::{Settings, Token};

use crate::node::Node;

/// The answer to a post that was taken.
#[derive(Serialize)]
struct Accepted {
    accepted: usize,
}

struct Door {
    node: Node,
    settings: Settings,
    host_name: String,
}

/// Every route, behind the guard.
pub fn routes(node: Node, settings: Settings) -> Router {
    let host_name = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let door = Arc::new(Door { node: node.clone(), settings, host_name });
    Router::new()
        .route("/v1/escalations", post(escalations::post))
        .route("/v1/events", post(events::post_events))
        .route("/v1/camera", post(events::post_camera))
        .route("/v1/status", get(|State(node): State<Node>| async move { Json(node.status()) }))
        .route("/metrics", get(metrics::get))
        .merge(crate::console::routes())
        .fallback(|| async {
            Refusal::new(StatusCode::NOT_FOUND, "there is no such path", "docs/api.md lists them")
        })
        .layer(from_fn_with_state(door, keep_door))
        .with_state(node)
}

async fn keep_door(State(door): State<Arc<Door>>, request: Request, next: Next) -> Response {
    let mut response = match guard::admit(&request, &door.settings, &door.host_name) {
        Ok(guard::Admitted::Plainly) => next.run(request).await,
        Ok(guard::Admitted::WithCookie(cookie)) => {
            ([(SET_COOKIE, cookie)], next.run(request).await).into_response()
        }
        Err(refusal) => refusal.into_response(),
    };
    if response.status().is_client_error() || response.status().is_server_error() {
        door.node.refused_requests.fetch_add(1, Relaxed);
    }
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}
