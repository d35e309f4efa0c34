//! Topics on which the broker delivers nothing for now. Each is probed with one message at a time.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rooivalk_contracts::{Channel, NodeName};

use crate::Fault;

const SECOND: Duration = Duration::from_secs(1);

/// Why a topic is held.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    /// The broker discarded the message, for want of a subscriber.
    NoSubscriber,
    /// The broker's ACL forbids the topic.
    Forbidden,
    /// The broker refused with this other reason code.
    Refused(u8),
    /// The broker closes the connection.
    HangsUp,
}

struct Hold {
    obstacle: Obstacle,
    since: Instant,
    probed_at: Instant,
    retry_at: Instant,
}

#[derive(Default)]
pub struct Holds(BTreeMap<Channel, Hold>);

pub fn carries_packets(channel: Channel) -> bool {
    matches!(channel, Channel::Escalations | Channel::Batches)
}

impl Holds {
    pub fn hold(&mut self, now: Instant, channel: Channel, obstacle: Obstacle) {
        let since = self.0.get(&channel).map_or(now, |hold| hold.since);
        let least = if obstacle == Obstacle::HangsUp { SECOND * 30 } else { SECOND / 2 };
        let most = SECOND * if carries_packets(channel) { 30 } else { 900 };
        let retry_at = now + ((now - since) / 4).clamp(least, most);
        self.0.insert(channel, Hold { obstacle, since, probed_at: now, retry_at });
    }

    /// Says whether it was held.
    pub fn lift(&mut self, channel: Channel) -> bool {
        self.0.remove(&channel).is_some()
    }

    pub fn obstacle(&self, channel: Channel) -> Option<Obstacle> {
        self.0.get(&channel).map(|hold| hold.obstacle)
    }

    /// Whether a message may go on `channel`, if only as a probe.
    pub fn is_open(&self, now: Instant, channel: Channel) -> bool {
        self.0.get(&channel).is_none_or(|hold| hold.retry_at <= now)
    }

    /// Brings the next probes forward, as something has changed.
    pub fn hurry(&mut self, which: impl Fn(Channel) -> bool) {
        let chosen = self.0.iter_mut().filter(|(channel, _)| which(**channel));
        for (_, hold) in chosen.filter(|(_, hold)| hold.obstacle != Obstacle::HangsUp) {
            hold.retry_at = hold.retry_at.min(hold.probed_at + SECOND / 2);
        }
    }

    pub fn deadlines(&self) -> impl Iterator<Item = Instant> {
        self.0.values().map(|hold| hold.retry_at)
    }

    pub fn warnings(&self, node: &NodeName) -> impl Iterator<Item = Fault> {
        self.0.iter().filter_map(move |(&channel, hold)| hold.obstacle.fault(node, channel))
    }
}

impl Obstacle {
    /// A site need not subscribe to anything but its packets, so only that lack is a fault.
    pub fn fault(self, node: &NodeName, channel: Channel) -> Option<Fault> {
        let topic = channel.topic(node);
        let (what, fix) = match self {
            Obstacle::NoSubscriber if !carries_packets(channel) => return None,
            Obstacle::NoSubscriber => (
                format!(
                    "the broker has no matching subscribers for {topic}, so packets stay queued"
                ),
                "start the collector, or subscribe to that topic".to_owned(),
            ),
            Obstacle::Forbidden => (
                format!("this node is not authorized to publish on {topic}"),
                format!("allow it `readwrite rooivalk/v1/{node}/#` in the broker's ACL"),
            ),
            Obstacle::Refused(code) => (
                format!("the broker refuses messages on {topic} with reason code {code:#04x}"),
                "look in the broker's log, and at its quotas".to_owned(),
            ),
            Obstacle::HangsUp => (
                format!("the broker hangs up on messages on {topic}"),
                "look in the broker's log, and at its ACL and size limit".to_owned(),
            ),
        };
        Some(Fault::new(what, fix))
    }
}
