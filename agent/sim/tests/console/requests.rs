//! The requests behind the page.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::Result;
use rooivalk_contracts::BlobRef;
use rooivalk_sim::rig::{Agent, wait_until};
use serde_json::{Value, json};

use crate::{OPERATOR_ID, OPERATOR_LAT, assert_no_operator, breach, offline_node};

/// Opens the live stream, and returns it with its status line.
fn watch(node: &Agent) -> Result<(String, BufReader<TcpStream>)> {
    let mut socket = TcpStream::connect(("127.0.0.1", node.port))?;
    socket.set_read_timeout(Some(Duration::from_secs(90)))?;
    socket.write_all(b"GET /console/live HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
    let (mut line, mut stream) = (String::new(), BufReader::new(socket));
    stream.read_line(&mut line)?;
    Ok((line, stream))
}

fn incidents(node: &Agent) -> Result<Vec<Value>> {
    Ok(serde_json::from_str(&node.http.get("/console/incidents")?.1)?)
}

#[test]
fn consoles_that_never_read_hold_up_nothing_and_are_limited_in_number() -> Result<()> {
    let node = offline_node("")?;
    let mut consoles = (0..32).map(|_| watch(&node)).collect::<Result<Vec<_>>>()?;
    assert!(consoles.iter().all(|(line, _)| line.contains("200")));
    assert!(watch(&node)?.0.contains("503"));

    let packet = json!({"event_label": "rf_anomaly", "summary": "A burst.", "confidence": 0.9});
    assert_eq!(node.http.post("/v1/escalations", &format!("{packet}\n").repeat(1000))?.0, 200);
    breach(&node, "SERIAL-1")?;
    let (_, reader) = consoles.pop().unwrap();
    let track = reader.lines().map_while(Result::ok).find(|line| line.contains("SERIAL-1"));
    assert_no_operator(&track.unwrap());
    assert_eq!(incidents(&node)?.len(), 30);
    wait_until("the seat to be free", || watch(&node).is_ok_and(|(line, _)| line.contains("200")))
}

#[test]
fn evidence_is_served_unless_it_must_stay_on_the_node() -> Result<()> {
    let node = offline_node("")?;
    breach(&node, "SERIAL-1")?;
    node.http.wait_for_status("the packet", |status| status["queue"]["pending"] == 1)?;
    let get = |reference: &str| node.http.get(&format!("/console/evidence?ref={reference}"));

    let listed = &incidents(&node)?[0];
    let reference = listed["evidence"][0]["ref"].as_str().unwrap();
    let (_, document) = get(reference)?;
    assert_eq!(BlobRef::of(&node.name.site_id, document.as_bytes()).as_str(), reference);
    assert_no_operator(&format!("{listed}{document}"));

    let private = json!({"version": 1, "operator": {"id": OPERATOR_ID, "position": {"lat": OPERATOR_LAT, "lon": -1.0}}});
    let named = |text: &str| BlobRef::of(&node.name.site_id, text.as_bytes());
    assert_eq!(get(named(&private.to_string()).as_str())?.0, 403);
    assert_eq!(get(named("never stored").as_str())?.0, 404);
    assert_eq!(get("../store.db")?.0, 400);
    Ok(())
}
