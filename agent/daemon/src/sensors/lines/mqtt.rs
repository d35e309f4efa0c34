//! A topic on a broker at the site, such as Frigate's or DragonSync's. Nothing is ever published.

use std::io::{self, PipeReader};

use rooivalk_contracts::text::printable;
use rooivalk_detect::feeds::{Clock, MAX_RECORD_LEN};
use rumqttc::{AsyncClient, Event, EventLoop, Incoming, Publish, QoS, SubscribeReasonCode};
use tokio::sync::oneshot;

use super::{Relay, Settings};
use crate::Fault;
use crate::sensors::{Feed, Monitor};
use crate::uplink::Broker;

const THIS_BOX: &str = "mqtt://127.0.0.1";

#[derive(Debug)]
pub(super) struct Subscription {
    pub broker: Broker,
    topic: String,
}

impl Subscription {
    /// `mqtt` is a topic on this box, or a broker's URL whose topic is its path or `topic`.
    pub fn new(mqtt: &str, settings: &Settings) -> Result<Self, Fault> {
        let (url, topic) = match (&settings.topic, mqtt.find("://")) {
            (Some(topic), _) => (mqtt, topic.as_str()),
            (None, None) => (THIS_BOX, mqtt),
            (None, Some(at)) => match mqtt[at + 3..].split_once('/') {
                Some((host, topic)) => (&mqtt[..at + 3 + host.len()], topic),
                None => (mqtt, ""),
            },
        };
        let url = url
            .parse()
            .map_err(|form| Fault::new("`mqtt` names no broker", format!("write {form}")))?;
        if !rumqttc::valid_filter(topic) {
            let fix = "add one such as `topic = \"frigate/events\"`, with `+` and `#` only as whole levels";
            return Err(Fault::new("there is no valid topic to read", fix));
        }
        let broker = Broker {
            allow_plaintext: settings.allow_plaintext,
            ca_file: settings.ca_file.clone(),
            username: settings.username.clone(),
            password_file: settings.password_file.clone(),
            ..Broker::anonymous(url)
        };
        Ok(Self { broker, topic: topic.to_owned() })
    }

    pub fn listen(&self, feed: &mut Feed<'_>) -> Result<(), Fault> {
        let failed = |error| Fault::io(format_args!("read {}", self.broker.url), &error);
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?;
        let (finished, _running) = io::pipe().map_err(failed)?;
        let (monitor, (tell, mut told)) = (feed.monitor(), oneshot::channel());
        std::thread::spawn(move || tell.send(wait_for_end(&monitor, &finished)));
        let mut options = self.broker.options(&format!("rooivalk{:08x}", fastrand::u32(..)))?;
        options.set_max_packet_size(Some(MAX_RECORD_LEN as u32));
        let (client, mut connection) = AsyncClient::builder(options).capacity(1).build();
        client.try_subscribe(&self.topic, QoS::AtMostOnce).map_err(|_| self.refusal())?;

        let mut relay = Relay::new(Clock::Live, feed);
        let ending = loop {
            // The pipeline may block, so each message is passed on outside the runtime.
            let next = runtime.block_on(async {
                tokio::select! {
                    message = self.next_message(&mut connection) => message.map(Some),
                    ending = &mut told => ending.unwrap_or(Ok(())).map(|()| None).map_err(failed),
                }
            });
            let Ok(Some(message)) = next else { break next.map(drop) };
            let topic = printable(&String::from_utf8_lossy(&message.topic), 80);
            relay.push(&message.payload, &topic);
            relay.finish(&topic);
        };
        // A look-up of the broker's name may still be blocked.
        runtime.shutdown_background();
        ending
    }

    async fn next_message(&self, connection: &mut EventLoop) -> Result<Publish, Fault> {
        loop {
            match connection.poll().await.map_err(|error| self.broker.explain(&error))? {
                // What the broker retained may be days old.
                Event::Incoming(Incoming::Publish(message)) if !message.retain => {
                    return Ok(message);
                }
                Event::Incoming(Incoming::SubAck(answer))
                    if !matches!(answer.return_codes[..], [SubscribeReasonCode::Success(_)]) =>
                {
                    return Err(self.refusal());
                }
                _ => {}
            }
        }
    }

    fn refusal(&self) -> Fault {
        let what = format!("{} refuses the topic {}", self.broker.url, printable(&self.topic, 80));
        Fault::new(what, "let this user read it in the broker's access list")
    }
}

/// Returns when the sensor must stop, when it has gone deaf, or when the other end of `finished` is closed.
fn wait_for_end(monitor: &Monitor, finished: &PipeReader) -> io::Result<()> {
    loop {
        match monitor.wait_readable(finished) {
            Err(_) if monitor.deaf_after().is_some_and(|limit| monitor.silence() < limit) => {}
            ending => return ending.map(drop),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_topic_may_stand_alone_in_the_url_or_in_a_key_of_its_own() {
        let read = |mqtt, topic: Option<&str>| {
            let settings = Settings { topic: topic.map(String::from), ..Settings::default() };
            Subscription::new(mqtt, &settings)
                .map(|found| format!("{} {}", found.broker.url, found.topic))
                .ok()
        };
        for (mqtt, topic) in
            [("a/#", None), ("mqtt://127.0.0.1/a/#", None), ("mqtt://127.0.0.1:1883", Some("a/#"))]
        {
            assert_eq!(read(mqtt, topic).unwrap(), "mqtt://127.0.0.1:1883 a/#");
        }
        assert_eq!(
            [read("mqtt://127.0.0.1", None), read("a/#/b", None), read("a", Some("b"))],
            [None, None, None]
        );
    }
}
