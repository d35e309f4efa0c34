//! Publishes to nodes.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use rooivalk_contracts::Channel;
use rumqttc::{
    AsyncClient, Event, Incoming, PubAck, PubAckReason, PublishOptions, PublishProperties,
};

use super::{BrokerSettings, Terms};
use crate::ledger::Publication;

/// More than a topic, the properties and MQTT's header can add to a payload.
const ENVELOPE_BYTES: usize = 512;
/// Past this much that the broker has not taken, more is dropped, and nodes ask for it again.
const MAX_WAITING_BYTES: usize = 32 << 20;
const WRITE_RIGHTS: &str = "fix: let this user write each node's receipts, live-wire and policy";

/// The way out through the present connection, if there is one.
#[derive(Default)]
pub struct Outlet(Mutex<Option<Connection>>);

struct Connection {
    client: Arc<AsyncClient>,
    terms: Terms,
    since: Instant,
    warned: bool,
    /// The size of each message that the broker has not yet taken, and their sum.
    waiting: VecDeque<usize>,
    waiting_bytes: usize,
}

impl Outlet {
    pub(super) fn open(&self, client: &Arc<AsyncClient>, terms: Terms) {
        let (client, since) = (client.clone(), Instant::now());
        let (warned, waiting, waiting_bytes) = Default::default();
        *self.connection() =
            Some(Connection { client, terms, since, warned, waiting, waiting_bytes });
    }

    /// Whether it was open.
    pub(super) fn close(&self) -> bool {
        self.connection().take().is_some()
    }

    /// Takes the broker's answer. A refusal is logged once for each connection.
    pub(super) fn note(&self, ack: &PubAck) {
        let Some(connection) = &mut *self.connection() else { return };
        connection.waiting_bytes -= connection.waiting.pop_front().unwrap_or(0);
        if !is_taken(ack) && !std::mem::replace(&mut connection.warned, true) {
            tracing::error!("the broker refuses to publish ({:?})\n{WRITE_RIGHTS}", ack.reason);
        }
    }

    /// How long the present connection has lasted.
    pub fn age(&self) -> Duration {
        self.connection().as_ref().map_or(Duration::ZERO, |connection| connection.since.elapsed())
    }

    /// Publishes without waiting. With no connection it does nothing.
    pub fn send(&self, publication: Publication) {
        let Some(connection) = &mut *self.connection() else { return };
        let bytes = publication.message.payload.len() + ENVELOPE_BYTES;
        // An oversized message would end the connection, and all the others with it.
        if bytes > connection.terms.max_bytes {
            return tracing::error!(
                "{} of {} does not fit the broker's limit of {} bytes\nfix: raise it to 256 KiB",
                publication.message.channel,
                publication.node,
                connection.terms.max_bytes
            );
        }
        if connection.waiting_bytes < MAX_WAITING_BYTES
            && publish(&connection.client, connection.terms, publication).is_ok()
        {
            connection.waiting.push_back(bytes);
            connection.waiting_bytes += bytes;
        }
    }

    fn connection(&self) -> MutexGuard<'_, Option<Connection>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Connects, and returns once the broker has taken every one of `publications`.
pub async fn publish_all(
    settings: &BrokerSettings,
    mut publications: Vec<Publication>,
) -> anyhow::Result<()> {
    let options = settings.options()?;
    let (client, mut events) = AsyncClient::builder(options).unbounded().try_build()?;
    let mut awaited = publications.len();
    while awaited > 0 {
        let event = events.poll().await.map_err(super::explain);
        match event.with_context(|| format!("no connection to {}", settings.url))? {
            Event::Incoming(Incoming::ConnAck(ack)) => {
                let terms =
                    Terms::of(&ack).with_context(|| format!("cannot use {}", settings.url))?;
                publications.drain(..).try_for_each(|next| publish(&client, terms, next))?;
            }
            Event::Incoming(Incoming::PubAck(ack)) => {
                ensure!(
                    is_taken(&ack),
                    "the broker refuses to publish ({:?})\n{WRITE_RIGHTS}",
                    ack.reason
                );
                awaited -= 1;
            }
            _ => {}
        }
    }
    Ok(())
}

fn publish(client: &AsyncClient, terms: Terms, publication: Publication) -> anyhow::Result<()> {
    let Publication { node, message } = publication;
    let properties =
        PublishProperties { user_properties: message.properties, ..Default::default() };
    let options = PublishOptions::at_least_once().properties(properties);
    // Where nothing is retained, a node that was away gets its policy in answer to its heartbeat.
    let options = options.retain(terms.retains && message.channel == Channel::Policy);
    Ok(client.try_publish(message.channel.topic(&node), message.payload, options)?)
}

fn is_taken(ack: &PubAck) -> bool {
    matches!(ack.reason, PubAckReason::Success | PubAckReason::NoMatchingSubscribers)
}
