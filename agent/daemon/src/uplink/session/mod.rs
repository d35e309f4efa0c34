//! One connection, from its CONNECT to its end.

mod habits;

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use rooivalk_contracts::link::{Heartbeat, Message, Receipt, Standing};
use rooivalk_contracts::{Channel, NodeName, Topic};
use rumqttc::mqttbytes::QoS;
use rumqttc::{
    AsyncClient, ConnAck, ConnectionError, Event, EventLoop, Incoming, PubAckReason, Publish,
    PublishOptions, PublishProperties, PublishResult, RetainForwardRule, SubscribeFilter,
    SubscribeReasonCode,
};
use tokio::sync::mpsc;
use tokio::time::{sleep_until, timeout};
use tokio_util::sync::CancellationToken;

pub use self::habits::Habits;
use super::backoff::Attempt;
use super::flow::{MAX_MESSAGES, Terms, Verdict};
use super::holds::Obstacle;
use super::{Inbound, LinkState, Outbound, Uplink, rejection};
use crate::Fault;
use crate::store::{self, Now, Order};

const SECOND: Duration = Duration::from_secs(1);
/// How long an answer may take before the link counts as dead.
const SILENCE: Duration = Duration::from_secs(20);
/// The same for one message, while other bytes still come.
const UNANSWERED: Duration = Duration::from_secs(180);
const DOWNWARD: [Channel; 3] = [Channel::Receipts, Channel::LiveWire, Channel::Policy];

/// Why a connection ended.
enum End {
    Stopped,
    Broken(ConnectionError),
    Silent,
    /// The node wants a new one.
    Renewal,
}

type Events = mpsc::Receiver<Result<Incoming, ConnectionError>>;

struct Session {
    client: AsyncClient,
    events: Events,
    verdicts: FuturesUnordered<BoxFuture<'static, Option<(u64, Verdict)>>>,
    keep_alive: Duration,
    /// When the broker accepted the connection, and when it had answered the subscriptions.
    accepted_at: Option<Instant>,
    ready_at: Option<Instant>,
    /// The bytes that had come when the last whole packet did.
    parsed_bytes: u64,
}

/// Nothing moves between polls, so this never waits for the store. It outlives an error, which leaves
/// the driver to finish its step: a supply that is dropped would never be sent.
async fn pump(mut event_loop: EventLoop, events: mpsc::Sender<Result<Incoming, ConnectionError>>) {
    loop {
        match event_loop.poll().await {
            Ok(Event::Incoming(Incoming::PubAck(_)) | Event::Outgoing(_) | Event::Auth(_)) => {}
            Ok(Event::Incoming(packet)) => drop(events.send(Ok(packet)).await),
            Err(error) => break drop(events.send(Err(error)).await),
        }
    }
    std::future::pending().await
}

/// How long a sound link may be quiet under the broker's own keep-alive. At 0 the client sends no
/// pings, and only heartbeats draw an answer.
fn quiet_spell(server_keep_alive_s: u16, heartbeat: Duration) -> Duration {
    if server_keep_alive_s == 0 { heartbeat } else { SECOND * server_keep_alive_s.into() }
}

fn verdict(reason: PubAckReason) -> Verdict {
    match reason {
        PubAckReason::Success => Verdict::Delivered,
        PubAckReason::NoMatchingSubscribers => Verdict::Held(Obstacle::NoSubscriber),
        PubAckReason::NotAuthorized => Verdict::Held(Obstacle::Forbidden),
        PubAckReason::PayloadFormatInvalid => Verdict::Invalid,
        other => Verdict::Held(Obstacle::Refused(other as u8)),
    }
}

/// What a PUBACK on one of `node`'s topics means, if it is not delivery.
pub fn refusal(node: &NodeName, channel: Channel, reason: PubAckReason) -> Option<Fault> {
    match verdict(reason) {
        Verdict::Delivered => None,
        Verdict::Held(obstacle) => obstacle.fault(node, channel),
        Verdict::Invalid => Obstacle::Refused(reason as u8).fault(node, channel),
    }
}

impl Uplink {
    /// Makes one connection and uses it to its end. Returns `None` when stopped.
    pub(super) async fn attempt(&mut self, stop: &CancellationToken) -> Option<(Fault, Attempt)> {
        let options = match self.options() {
            Ok(options) => options,
            Err(fault) => return Some((fault, Attempt::Unanswered)),
        };
        let keep_alive = options.keep_alive();
        let (client, event_loop) = AsyncClient::builder(options).capacity(MAX_MESSAGES + 8).build();
        let (sender, events) = mpsc::channel(8);
        let (received, delivered) = (self.meter.tally().received, self.flow.delivered());
        let mut session = Session {
            client,
            events,
            verdicts: FuturesUnordered::new(),
            keep_alive,
            accepted_at: None,
            ready_at: None,
            parsed_bytes: received,
        };
        let end = tokio::select! {
            end = self.drive(&mut session, stop) => end,
            () = pump(event_loop, sender) => End::Stopped,
        };
        let hung_up = self.learn(&session, &end);
        self.flow.disconnected(Instant::now(), hung_up);
        if session.ready_at.is_some() {
            let _ = self.inbound.try_send(Inbound::Disconnected);
            let reports = self.flow.take_reports();
            let _ =
                self.store.call(|it| it.exchange(&Now::read(), reports, Order::default())).await;
        }
        let answered = self.meter.tally().received > received;
        self.habits.slow = answered && matches!(end, End::Broken(ConnectionError::Timeout(_)));
        self.habits.options.take_if(|_| answered);
        let lasted = session.ready_at.is_some_and(|at| at.elapsed() > SECOND * 10);
        let attempt = match answered {
            _ if lasted || self.flow.delivered() > delivered => Attempt::Useful,
            true => Attempt::Rebuffed,
            false => Attempt::Unanswered,
        };
        let fault = match end {
            End::Stopped => return None,
            End::Broken(error) => self.broker.explain(&error),
            End::Silent => self.broker.silence(),
            End::Renewal => Fault::new("the node is renewing its connection", "wait a moment"),
        };
        Some((fault, attempt))
    }

    async fn drive(&mut self, session: &mut Session, stop: &CancellationToken) -> End {
        match stop.run_until_cancelled(self.greet(session)).await {
            Some(Ok(())) => {}
            Some(Err(end)) => return end,
            None => return End::Stopped,
        }
        let mut review_at = Instant::now() + self.settings.heartbeat.0.min(SECOND * 60);
        let losses = |status: store::Status| (status.queue.dropped, status.rescue);
        let mut declared = losses(self.store.status());
        loop {
            let asked_at = self.send_all(session).await;
            self.post_status(|_| {});
            let dead_at = self.dead_at(session);
            let wake_at =
                dead_at.min(review_at).min(self.flow.deadline(asked_at).unwrap_or(review_at));
            tokio::select! {
                () = stop.cancelled() => {
                    // Each answer that is waited for is a packet that is not sent twice.
                    let _ = timeout(SECOND / 2, self.take_verdicts(session)).await;
                    return End::Stopped;
                }
                Some(answer) = session.verdicts.next() => {
                    self.take_verdict(answer);
                    let _ = self.take_verdicts(session).now_or_never();
                }
                () = sleep_until(wake_at.into()) => {
                    let now = Instant::now();
                    if now >= self.dead_at(session) {
                        return End::Silent;
                    }
                    if now >= review_at {
                        if self.review(session) {
                            return End::Renewal;
                        }
                        review_at = now + self.settings.heartbeat.0.min(SECOND * 60);
                    }
                    self.flow.tick(now);
                }
                () = self.store.more_work() => {
                    self.flow.more_work();
                    if std::mem::replace(&mut declared, losses(self.store.status())) != declared {
                        self.flow.announce(Instant::now());
                    }
                }
                Ok(()) = self.health.changed() => {
                    self.flow.set_health(Instant::now(), self.health.borrow_and_update().clone());
                }
                Some(request) = self.outbound.recv() => match request {
                    Outbound::Resume(payload) => self.flow.resume(payload),
                    Outbound::RereadPolicy if self.habits.choked < 2 => {
                        let topic = Channel::Policy.topic(&self.node);
                        let _ = session.client.try_subscribe(topic, QoS::AtLeastOnce);
                    }
                    Outbound::RereadPolicy | Outbound::Probe(_) => {}
                },
                Some(event) = session.events.recv() => match event {
                    Ok(packet) => self.receive(session, packet),
                    Err(error) => {
                        let _ = self.take_verdicts(session).now_or_never();
                        return End::Broken(error);
                    }
                },
            }
        }
    }

    /// Waits for the CONNACK, then subscribes, which also times a round trip.
    async fn greet(&mut self, session: &mut Session) -> Result<(), End> {
        let properties = loop {
            if let Incoming::ConnAck(ConnAck { properties, .. }) = next(&mut session.events).await?
            {
                break properties;
            }
        };
        let accepted_at = *session.accepted_at.insert(Instant::now());
        self.habits.forbidden.clear();
        let mut early = Vec::new();
        if self.habits.choked < 4 {
            timeout(SILENCE, self.subscribe(session, &mut early))
                .await
                .map_err(|_| End::Silent)??;
        }
        let now = *session.ready_at.insert(Instant::now());
        self.habits.choked -= u8::from(self.habits.choked == 1);
        let said = properties.as_ref();
        self.habits.no_retain |= said.and_then(|it| it.retain_available) == Some(0);
        if let Some(seconds) = said.and_then(|it| it.server_keep_alive) {
            session.keep_alive = quiet_spell(seconds, self.settings.heartbeat.0);
        }
        let terms = Terms {
            receive_maximum: said.and_then(|it| it.receive_max).map_or(usize::MAX, usize::from),
            max_packet_bytes: said
                .and_then(|it| it.max_packet_size)
                .map_or(usize::MAX, |n| n as usize),
            round_trip: (now - accepted_at).min(SECOND * 2),
        };
        self.flow.set_health(now, self.health.borrow_and_update().clone());
        self.flow.connected(now, terms);
        while self.outbound.try_recv().is_ok() {}
        let _ = self.inbound.try_send(Inbound::Connected);
        tracing::info!("connected to {}", self.broker.url);
        self.post_status(|status| {
            (status.state, status.fault) = (LinkState::Connected, None);
            status.connects += 1;
        });
        early.into_iter().for_each(|packet| self.receive(session, packet));
        Ok(())
    }

    /// A broker may send retained messages before its SUBACK, and those go to `early`.
    async fn subscribe(
        &mut self,
        session: &mut Session,
        early: &mut Vec<Incoming>,
    ) -> Result<(), End> {
        let channels = DOWNWARD.into_iter().chain(self.habits.lookout.then_some(Channel::Status));
        let filter = |channel: Channel| {
            let mut filter = SubscribeFilter::new(channel.topic(&self.node), QoS::AtLeastOnce);
            filter.nolocal = channel == Channel::Status;
            if self.habits.choked >= 2 {
                filter.retain_forward_rule = RetainForwardRule::Never;
            }
            filter
        };
        let _ = session.client.try_subscribe_many(channels.map(filter));
        loop {
            match next(&mut session.events).await? {
                Incoming::SubAck(answer) => {
                    let answers = DOWNWARD.into_iter().zip(answer.return_codes);
                    let refused = answers
                        .filter(|(_, code)| !matches!(code, SubscribeReasonCode::Success(_)));
                    self.habits.forbidden = refused.map(|(channel, _)| channel).collect();
                    return Ok(());
                }
                packet if early.len() < 8 => early.push(packet),
                _ => {}
            }
        }
    }

    /// Publishes all that may go, and returns when it last asked.
    async fn send_all(&mut self, session: &mut Session) -> Instant {
        loop {
            let now = Now::read();
            if let Some((id, message)) = self.flow.poll_resume(now.mono) {
                self.publish(session, id, message);
            }
            let Some((reports, order)) = self.flow.order(&now) else { return now.mono };
            let wants_packets = order.packets > 0;
            let supply = self.store.call(move |engine| engine.exchange(&now, reports, order)).await;
            let Ok(supply) = supply else { return now.mono };
            for (id, message) in self.flow.load(Instant::now(), wants_packets, supply) {
                self.publish(session, id, message);
            }
        }
    }

    fn publish(&self, session: &Session, id: u64, message: Message) {
        let Message { channel, payload, properties: user_properties } = message;
        let options = PublishOptions::at_least_once()
            .retain(channel == Channel::Status && !self.habits.no_retain)
            .properties(PublishProperties { user_properties, ..PublishProperties::default() });
        // Should the client not take it, no answer comes, and that ends the connection.
        let notice =
            session.client.try_publish_tracked(channel.topic(&self.node), payload, options);
        session.verdicts.push(Box::pin(async move {
            match notice.ok()?.wait_async().await {
                Ok(PublishResult::Qos1(answer)) => Some((id, verdict(answer.reason))),
                _ => None,
            }
        }));
    }

    async fn take_verdicts(&mut self, session: &mut Session) {
        while let Some(answer) = session.verdicts.next().await {
            self.take_verdict(answer);
        }
    }

    fn take_verdict(&mut self, answer: Option<(u64, Verdict)>) {
        if let Some((id, verdict)) = answer {
            self.flow.acknowledged(Instant::now(), id, verdict);
        }
    }

    /// A half-open socket still takes writes, so silence is the only evidence of it.
    fn dead_at(&self, session: &Session) -> Instant {
        let heard_at = self.meter.tally().heard_at.unwrap_or_else(Instant::now);
        let idle = heard_at + session.keep_alive + SILENCE;
        let waiting = |since: Instant| (heard_at.max(since) + SILENCE).min(since + UNANSWERED);
        self.flow.waiting_since().map_or(idle, |since| waiting(since).min(idle))
    }

    /// Drops what the downlink has no room for, as it heals gaps. Places are kept for news of the
    /// connection, and large payloads do not pile up.
    fn pass_down(&self, kind: fn(Bytes) -> Inbound, payload: Bytes) {
        let (free, all) = (self.inbound.capacity(), self.inbound.max_capacity());
        if free > if payload.len() > 96 << 10 { all - 4 } else { 8 } {
            let _ = self.inbound.try_send(kind(payload));
        }
    }

    fn receive(&mut self, session: &mut Session, packet: Incoming) {
        session.parsed_bytes = self.meter.tally().received;
        let Incoming::Publish(Publish { topic, payload, properties, .. }) = packet else { return };
        let properties = properties.map_or_default(|all| all.user_properties);
        let topic = str::from_utf8(&topic).ok().and_then(|topic| topic.parse::<Topic>().ok());
        match topic.filter(|topic| topic.node == self.node).map(|topic| topic.channel) {
            Some(Channel::LiveWire) => self.pass_down(Inbound::LiveWire, payload),
            Some(Channel::Policy) => self.pass_down(Inbound::Policy, payload),
            Some(Channel::Receipts) => self.take_receipt(&payload, &properties),
            Some(Channel::Status) => {
                let heartbeat = Heartbeat::open(&self.node, &payload, &properties);
                if heartbeat.is_ok_and(|heartbeat| heartbeat.run != self.store.run()) {
                    self.habits.saw_twin();
                }
            }
            _ => {}
        }
    }

    fn take_receipt(&mut self, payload: &[u8], properties: &[(String, String)]) {
        match Receipt::decode(payload) {
            Ok(receipt) => {
                self.flow.receipt(Instant::now(), receipt);
                let key = self.store.key().public();
                let standing = Standing::of(&key, properties);
                let fault = standing.and_then(|word| rejection(word, &self.node, Some(key)));
                if fault != self.status.borrow().rejection {
                    self.post_status(|status| status.rejection = fault);
                }
            }
            Err(refusal) => {
                if self.status.borrow().refused_receipts == 0 {
                    tracing::warn!(
                        "a receipt is refused, and more will only be counted: {refusal}"
                    );
                }
                self.post_status(|status| status.refused_receipts += 1);
            }
        }
    }
}

async fn next(events: &mut Events) -> Result<Incoming, End> {
    events.recv().await.ok_or(End::Stopped)?.map_err(End::Broken)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_that_turns_pings_off_may_be_quiet_between_heartbeats() {
        assert_eq!([0, 10].map(|seconds| quiet_spell(seconds, SECOND * 60).as_secs()), [60, 10]);
    }
}
