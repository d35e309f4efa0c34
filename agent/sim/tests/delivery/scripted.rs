//! A broker that misbehaves in ways that Mosquitto will not.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::BytesMut;
use rooivalk_sim::rig::{Agent, wait_until};
use rumqttc::mqttbytes::QoS;
use rumqttc::{Packet, PubAck, Publish, RetainForwardRule, SubAck, SubscribeReasonCode};

use crate::*;

#[derive(Clone, Default)]
struct Script {
    /// The CONNACK's properties, encoded.
    terms: &'static [u8],
    /// It hangs up on a payload that holds this.
    poison: Option<&'static str>,
    /// It sends this many retained bytes on `policy`, whatever the client's limit.
    retained_bytes: usize,
}

#[derive(Default)]
struct Seen {
    connections: u32,
    payloads: BTreeSet<Vec<u8>>,
    most_in_flight: usize,
    largest: usize,
}

fn start(script: Script) -> (Agent, Arc<Mutex<Seen>>) {
    let (listener, seen) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Seen>>::default());
    let (url, shared) = (format!("mqtt://{}", listener.local_addr().unwrap()), seen.clone());
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            shared.lock().unwrap().connections += 1;
            serve(socket, &script, &shared);
        }
    });
    (Agent::capped(&url, "").unwrap(), seen)
}

/// Acknowledges only when the client has paused, so that it sends all that it dares.
fn serve(mut socket: TcpStream, script: &Script, seen: &Mutex<Seen>) -> Option<()> {
    socket.set_read_timeout(Some(Duration::from_millis(10))).ok()?;
    let (mut input, mut buffer, mut unanswered) = (BytesMut::new(), [0; 4096], Vec::new());
    loop {
        let mut answers = Vec::new();
        match socket.read(&mut buffer) {
            Ok(0) => return None,
            Ok(read) => input.extend_from_slice(&buffer[..read]),
            Err(_) => answers.append(&mut unanswered),
        }
        while let Ok(packet) = Packet::read(&mut input, None) {
            match packet {
                Packet::Connect(..) => {
                    let size = script.terms.len() as u8;
                    socket
                        .write_all(&[&[0x20, size + 3, 0, 0, size], script.terms].concat())
                        .ok()?;
                }
                Packet::Subscribe(request) => {
                    let return_codes =
                        vec![SubscribeReasonCode::Success(QoS::AtLeastOnce); request.filters.len()];
                    answers.push(Packet::SubAck(SubAck {
                        pkid: request.pkid,
                        return_codes,
                        properties: None,
                    }));
                    let wanting = request
                        .filters
                        .iter()
                        .filter(|it| it.retain_forward_rule != RetainForwardRule::Never);
                    for filter in wanting
                        .filter(|it| script.retained_bytes > 0 && it.path.ends_with("policy"))
                    {
                        let payload = vec![b'x'; script.retained_bytes];
                        answers.push(Packet::Publish(Publish::new(
                            &filter.path,
                            QoS::AtMostOnce,
                            payload,
                            None,
                        )));
                    }
                }
                Packet::Publish(publish) => {
                    if script.poison.is_some_and(|text| {
                        String::from_utf8_lossy(&publish.payload).contains(text)
                    }) {
                        return None;
                    }
                    unanswered.push(Packet::PubAck(PubAck::new(publish.pkid, None)));
                    let mut seen = seen.lock().unwrap();
                    seen.most_in_flight = seen.most_in_flight.max(unanswered.len());
                    seen.largest = seen.largest.max(publish.size());
                    seen.payloads.extend(
                        publish.topic.ends_with(b"escalations").then(|| publish.payload.to_vec()),
                    );
                }
                Packet::PingReq => answers.push(Packet::PingResp),
                _ => {}
            }
        }
        let mut output = BytesMut::new();
        answers.iter().try_for_each(|answer| answer.write(&mut output, None).map(drop)).ok()?;
        socket.write_all(&output).ok()?;
    }
}

#[test]
fn the_broker_s_receive_maximum_and_packet_size_are_obeyed() {
    // Receive Maximum 3, Maximum Packet Size 1,024.
    let (agent, seen) =
        start(Script { terms: &[0x21, 0, 3, 0x27, 0, 0, 4, 0], ..Script::default() });
    let mut large = line(99);
    large["telemetry_refs"] = json!(vec![format!("blob://{}", "x".repeat(200)); 8]);
    assert_eq!(agent.http.post("/v1/escalations", &large.to_string()).unwrap().0, 200);
    post(&agent, 0..60);
    wait_for_queue(&agent, "delivered", 60);
    wait_for_queue(&agent, "set_aside", 1);
    let seen = seen.lock().unwrap();
    assert_eq!((seen.payloads.len(), seen.connections), (60, 1));
    assert!(seen.most_in_flight <= 3 && seen.largest <= 1024);
}

#[test]
fn a_packet_that_the_broker_hangs_up_on_is_set_aside_and_the_rest_flow() {
    let (agent, seen) = start(Script { poison: Some("Emitter 7 "), ..Script::default() });
    post(&agent, 0..30);
    wait_for_queue(&agent, "delivered", 29);
    wait_for_queue(&agent, "set_aside", 1);
    assert_eq!(seen.lock().unwrap().payloads.len(), 29);
}

#[test]
fn an_oversized_retained_message_causes_no_reconnect_loop() {
    let (agent, seen) = start(Script { retained_bytes: 3 << 20, ..Script::default() });
    wait_for_link(&agent, "oversized retained message");
    post(&agent, 0..30);
    wait_until("every packet", || seen.lock().unwrap().payloads.len() == 30).unwrap();
    assert_eq!(seen.lock().unwrap().connections, 2);
}
