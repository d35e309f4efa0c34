//! `GET /console/live`: server-sent events. Each is made when the socket has room for it, so a
//! console that stops reading only misses some.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::response::sse::{self, Sse};
use futures_util::stream;
use rooivalk_detect::fusion::Rules;
use tokio::sync::{Semaphore, SemaphorePermit, broadcast, watch};
use tokio::time::{Interval, MissedTickBehavior};

use crate::api::Refusal;
use crate::node::{Event, Node};
use crate::sensors::SpectrumRow;

/// Well below the API's connections, so that consoles cannot crowd out posts.
static SEATS: Semaphore = Semaphore::const_new(32);

/// The page also takes this as the node's pulse.
const STATUS_EVERY: Duration = Duration::from_secs(1);

struct Viewer {
    node: Node,
    pulse: Interval,
    rules: watch::Receiver<Rules>,
    events: broadcast::Receiver<Event>,
    rows: broadcast::Receiver<Arc<SpectrumRow>>,
    _seat: SemaphorePermit<'static>,
}

pub(super) async fn get(State(node): State<Node>) -> Result<impl IntoResponse, Refusal> {
    let _seat = SEATS.try_acquire().map_err(|_| {
        Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "32 consoles are open already", "close one")
    })?;
    let mut pulse = tokio::time::interval(STATUS_EVERY);
    pulse.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut rules = node.rules.subscribe();
    rules.mark_changed();
    let (events, rows) = (node.events.subscribe(), node.waterfall.subscribe());
    node.pipeline.show_tracks();
    let viewer = Viewer { node, pulse, rules, events, rows, _seat };
    Ok(Sse::new(stream::unfold(
        viewer,
        |mut viewer| async move { Some((viewer.next().await, viewer)) },
    )))
}

impl Viewer {
    async fn next(&mut self) -> Result<sse::Event, axum::Error> {
        let named = |name| sse::Event::default().event(name);
        loop {
            tokio::select! {
                _ = self.pulse.tick() => return named("status").json_data(self.node.status()),
                Ok(()) = self.rules.changed() => return named("zones").json_data(self.rules.borrow().outlines()),
                event = self.events.recv() => match event {
                    Ok(Event::Tracks(tracks)) => return named("tracks").json_data(&*tracks),
                    Ok(Event::Packet(_) | Event::Advisory(_)) => {}
                    Err(_lagged) => self.node.pipeline.show_tracks(),
                },
                row = self.rows.recv() => {
                    if let Ok(row) = row {
                        return named("row").json_data(&*row);
                    }
                }
            }
        }
    }
}
