//! Counts what this process has done, and serves the counts to Prometheus.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::http::header::CONTENT_TYPE;
use futures_util::future::join_all;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use rooivalk_contracts::text::printable;
use tokio::time::timeout;

use crate::ledger::Reason;

/// So many refusals for one reason are logged in a minute. The rest are only counted.
const LOGGED_PER_MINUTE: u32 = 10;
/// Scrapers must not take the descriptors that the broker and the database need.
const MAX_CONNECTIONS: usize = 32;
const MAX_TIME: Duration = Duration::from_secs(5);
const MAX_REQUEST_BYTES: usize = 64 << 10;

type Labelled = Family<[(&'static str, &'static str); 1], Counter>;

macro_rules! metrics {
    ($($name:ident: $kind:ty = $help:literal,)+) => {
        #[derive(Default)]
        pub struct Metrics {
            $(#[doc = $help] pub $name: $kind,)+
            logged: Mutex<HashMap<Reason, (Instant, u32)>>,
        }

        impl Metrics {
            fn registry(&self) -> Registry {
                let mut registry = Registry::with_prefix("rooivalk_cloud");
                $(registry.register(stringify!($name), $help, self.$name.clone());)+
                registry
            }
        }
    };
}

metrics! {
    broker_connected: Gauge = "Whether the collector is subscribed",
    messages: Counter = "Messages from the broker",
    packets: Counter = "Packets stored for the first time",
    repeats: Counter = "Packets that were already stored",
    refused: Labelled = "Messages that were refused, held or quarantined",
    blobs: Labelled = "Writes of evidence to the object store",
    advisories: Labelled = "Advisories settled",
    model_tokens: Labelled = "Tokens, by the model server's count",
    site_incidents: Counter = "Site incidents opened or changed",
    alerts: Labelled = "Alerts raised",
    webhook_posts: Labelled = "Posts to the webhook",
    database_failures: Counter = "Times that the database failed",
    nodes: Gauge = "Nodes with a pinned key, in the whole fleet",
    nodes_silent: Gauge = "Nodes that are silent now, in the whole fleet",
}

/// Adds to the counter of `family` that has this label.
pub fn count(family: &Labelled, label: &'static str, value: &'static str, by: u64) {
    family.get_or_create(&[(label, value)]).inc_by(by);
}

impl Metrics {
    /// Counts and logs a message that was not taken.
    pub fn refuse(&self, from: &dyn Display, reason: Reason, cause: &dyn Display) {
        count(&self.refused, "reason", reason.as_str(), 1);
        let mut logged = self.logged.lock().unwrap_or_else(PoisonError::into_inner);
        let (since, lines) = logged.entry(reason).or_insert_with(|| (Instant::now(), 0));
        if since.elapsed() > Duration::from_secs(60) {
            (*since, *lines) = (Instant::now(), 0);
        }
        if *lines < LOGGED_PER_MINUTE {
            *lines += 1;
            let [from, cause] = [from, cause].map(|text| printable(&text.to_string(), 300));
            if reason == Reason::AwaitingKey {
                tracing::info!("a message from {from} is {cause}");
            } else {
                tracing::warn!("refused a message from {from} ({reason}): {cause}");
            }
        }
    }

    /// Answers `GET /metrics` for as long as it is polled.
    pub async fn serve(self: Arc<Self>, listener: tokio::net::TcpListener) {
        let registry = Arc::new(self.registry());
        let page = move || async move {
            let mut text = String::new();
            // Writing to a string cannot fail.
            let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
            ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
        };
        let routes = axum::Router::new().route("/metrics", axum::routing::get(page));
        let mut http = http1::Builder::new();
        http.keep_alive(false).max_buf_size(MAX_REQUEST_BYTES);
        let answer_in_turn = async || {
            loop {
                let Ok((socket, _)) = listener.accept().await else {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let service = TowerToHyperService::new(routes.clone());
                let _ =
                    timeout(MAX_TIME, http.serve_connection(TokioIo::new(socket), service)).await;
            }
        };
        join_all((0..MAX_CONNECTIONS).map(|_| answer_in_turn())).await;
    }
}
