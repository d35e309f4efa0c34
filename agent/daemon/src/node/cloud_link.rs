//! The uplink and the downlink, joined to each other and to the rest of the node.

use std::sync::Arc;

use rooivalk_contracts::cloud::{Advisory, Policy};
use rooivalk_detect::fusion::Rules;
use tokio::sync::{broadcast, mpsc, oneshot, watch};

use super::task::{Task, Tasks};
use super::{Event, Node};
use crate::config::Config;
use crate::downlink::{self, Downlink};
use crate::uplink::{self, Outbound, Uplink};

/// How the present link stands.
#[derive(Clone)]
pub(super) struct View {
    pub(super) uplink: watch::Receiver<uplink::Status>,
    pub(super) downlink: watch::Receiver<downlink::Status>,
    pub(super) policy: watch::Receiver<Option<Arc<Policy>>>,
    requests: mpsc::Sender<Outbound>,
}

impl View {
    pub(super) async fn probe(&self) -> Option<()> {
        let (reply, answer) = oneshot::channel();
        self.requests.send(Outbound::Probe(reply)).await.ok()?;
        answer.await.ok()
    }
}

/// Starts both. `configured` holds the config's own rules, to which each policy is applied.
pub(super) async fn start(
    tasks: &Tasks,
    node: &Node,
    config: &Config,
    configured: watch::Receiver<Rules>,
) -> Task {
    let (uplink, up) = Uplink::new(
        config.uplink.clone(),
        node.name.clone(),
        node.store.clone(),
        node.health.subscribe(),
    );
    let (downlink, down) = Downlink::new(
        config.policy.clone(),
        node.name.clone(),
        node.store.clone(),
        up.outbound.clone(),
    )
    .await;
    let view = View {
        uplink: up.status,
        downlink: down.status,
        policy: down.policy,
        requests: up.outbound,
    };
    node.cloud.send_replace(Some(view.clone()));
    let mut relay =
        Relay { node: node.clone(), view, configured, advisories: down.advisories.subscribe() };
    relay.apply_rules();
    tasks.spawn_graceful("uplink", |stop| async move {
        tokio::select! {
            _ = async { tokio::join!(uplink.run(stop), downlink.run(up.inbound)) } => {}
            _ = async { relay.run().await; std::future::pending::<()>().await } => {}
        }
    })
}

/// Passes what comes down to those who act on it.
struct Relay {
    node: Node,
    view: View,
    configured: watch::Receiver<Rules>,
    advisories: broadcast::Receiver<Advisory>,
}

impl Relay {
    async fn run(&mut self) {
        loop {
            let cursor = self.view.downlink.borrow_and_update().live_wire.cursor.clone();
            // The cursor rides on the next heartbeat, and is not worth one of its own.
            self.node.health.send_if_modified(|health| {
                health.live_wire = Some(cursor);
                false
            });
            tokio::select! {
                Ok(()) = self.view.downlink.changed() => {}
                Ok(()) = self.view.policy.changed() => self.apply_rules(),
                Ok(()) = self.configured.changed() => self.apply_rules(),
                advisory = self.advisories.recv() => match advisory {
                    Err(broadcast::error::RecvError::Closed) => return,
                    advisory => self.node.announce(advisory.map(Arc::new).map(Event::Advisory)),
                },
            }
        }
    }

    fn apply_rules(&mut self) {
        let (configured, policy) = (
            self.configured.borrow_and_update().clone(),
            self.view.policy.borrow_and_update().clone(),
        );
        let rules = policy
            .as_ref()
            .map_or_else(|| configured.clone(), |policy| configured.with_policy(policy));
        self.node.rules.send_replace(rules.clone());
        self.node.pipeline.set_rules(rules);
        let revision = policy.map(|policy| policy.revision);
        self.node.health.send_if_modified(|health| {
            std::mem::replace(&mut health.policy_revision, revision) != revision
        });
    }
}
