//! What a broker says that it can do.

use anyhow::ensure;
use rumqttc::ConnAck;

#[derive(Debug, Clone, Copy)]
pub struct Terms {
    pub max_bytes: usize,
    /// Whether it takes retained messages.
    pub retains: bool,
    /// Whether it has shared subscriptions.
    pub shares: bool,
}

impl Terms {
    /// Fails for a broker that the collector cannot use.
    pub fn of(ack: &ConnAck) -> anyhow::Result<Self> {
        let said = ack.properties.as_ref();
        ensure!(
            said.and_then(|it| it.max_qos) != Some(0),
            "it does not allow QoS 1\nfix: allow it, as with `max_qos 1`"
        );
        Ok(Self {
            max_bytes: said.and_then(|it| it.max_packet_size).map_or(usize::MAX, |n| n as usize),
            retains: said.and_then(|it| it.retain_available) != Some(0),
            shares: said.and_then(|it| it.shared_subscription_available) != Some(0),
        })
    }
}
