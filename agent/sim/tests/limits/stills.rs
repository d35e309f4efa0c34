//! Pictures from the site's camera.

use anyhow::Result;
use rooivalk_sim::rig::{Agent, Client, Message, embedded_broker, wait_for};
use rooivalk_sim::scenario::{SITE, ZONES};
use serde_json::{Value, json};

use crate::{MIB, joined};

const OUTSIDE: f64 = 56.01;
const INSIDE: f64 = 56.001;

/// A node whose camera gives a JPEG's mark and then what `rest` writes.
struct Watch {
    agent: Agent,
    cloud: Client,
}

impl Watch {
    fn start(rest: &str, more: &str) -> Result<Self> {
        let port = embedded_broker()?;
        let cloud = Client::subscribe(port, "rooivalk/#")?;
        let still = json!(["sh", "-c", format!(r"printf '\377\330\377'; {rest}")]);
        let config = format!("{SITE}{ZONES}[tools]\nstill = {still}\ntimeout = '1 min'\n{more}");
        Ok(Self { agent: Agent::capped(&format!("mqtt://127.0.0.1:{port}"), &config)?, cloud })
    }

    fn first(&self, count: usize, wanted: impl Fn(&Message) -> bool) -> Result<Vec<Value>> {
        wait_for("the node's messages", || {
            let all = self.cloud.received();
            let found = all.iter().filter(|message| wanted(message)).take(count);
            Some(found.map(Message::json).collect::<Vec<_>>()).filter(|found| found.len() == count)
        })
    }

    /// Lets `count` aircraft have their pictures taken in turn, and then all cross the fence. Returns
    /// how many pictures the camera gave, and how many the packets about the breaches name.
    fn pictures_of(&self, count: usize) -> Result<(usize, usize)> {
        let sighting = |number: usize, lat: f64| {
            let position = json!({"lat": lat, "lon": -1.0 + number as f64 * 1e-4});
            let aircraft = json!({"id": format!("A{number}"), "position": position});
            json!({"kind": "remote_id", "class": "drone", "confidence": 0.95, "aircraft": aircraft})
                .to_string()
        };
        let mut calls = Vec::new();
        for number in 0..count {
            self.agent.http.post("/v1/events", &sighting(number, OUTSIDE))?;
            calls = self.first(number + 1, |message| message.topic.ends_with("/tool"))?;
        }
        self.agent.http.post("/v1/events", &joined(count, "\n", |n| sighting(n, INSIDE)))?;
        let breaches = self.first(count, |packet| packet.property("risk") == Some("critical"))?;
        Ok((
            calls.iter().filter(|call| call["success"] == true).count(),
            breaches.iter().filter(|packet| packet["telemetry_refs"][1].is_string()).count(),
        ))
    }
}

fn zeros(picture_len: usize) -> String {
    format!("head -c {} /dev/zero", picture_len - 3)
}

#[test]
fn a_packet_goes_without_a_still_that_is_too_large() -> Result<()> {
    assert_eq!(Watch::start(&zeros(MIB), "")?.pictures_of(1)?, (1, 1));
    let endless = Watch::start("cat /dev/zero", "")?;
    assert_eq!(endless.pictures_of(1)?, (0, 0));
    assert!(endless.agent.log().contains("wrote more than"), "{}", endless.agent.log());
    Ok(())
}

#[test]
fn no_more_pictures_await_a_packet_than_fit_in_8_mib() -> Result<()> {
    for count in [2, 12] {
        let watch = Watch::start(&zeros(4 * MIB), "max_size = '4 MiB'")?;
        assert_eq!(watch.pictures_of(count)?, (count, 2));
    }
    Ok(())
}
