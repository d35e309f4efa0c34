//! The local API over real sockets.

use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::Result;
use rooivalk_sim::rig::{Agent, MEMORY_CAP_BYTES};

use crate::NO_BROKER;

const LINE: &str = "{\"event_label\":\"rf_anomaly\",\"summary\":\"A link.\",\"confidence\":0.9}\n";

/// The status code of the answer to `request`, sent as it is.
fn raw(agent: &Agent, request: &str) -> Result<String> {
    let (mut socket, mut answer) = (TcpStream::connect(("127.0.0.1", agent.port))?, [0; 12]);
    socket.write_all(request.as_bytes())?;
    socket.read_exact(&mut answer)?;
    Ok(String::from_utf8_lossy(&answer[9..]).into_owned())
}

#[test]
fn all_lines_are_stored_or_none_and_a_repeated_id_once() -> Result<()> {
    let mut agent = Agent::started(NO_BROKER, "")?;
    let post = |body: &str| agent.http.post("/v1/escalations", body);
    assert_eq!(post(&LINE.repeat(2))?, (200, r#"{"accepted":2}"#.to_owned()));
    let (status, refusal) = post(&format!("{LINE}{}", LINE.replace("0.9", "9")))?;
    assert!(status == 400 && refusal.contains("line 2"), "{refusal}");
    let with_id = LINE.replace('}', r#","event_id":"0194f5a0-0000-7000-8000-000000000001"}"#);
    assert_eq!([post(&with_id.repeat(2))?.0, post(&with_id)?.0], [200; 2]);
    let metrics = agent.http.get("/metrics")?.1;
    assert!(
        metrics.contains("\nrooivalk_api_refused_total 1\n")
            && metrics.contains("\nrooivalk_queue_pending 3\n"),
        "{metrics}"
    );

    agent.start()?;
    assert_eq!(agent.http.status()?["queue"]["pending"], 3, "what was accepted outlives kill -9");
    Ok(())
}

#[test]
fn a_body_may_have_8_mib_and_no_more() -> Result<()> {
    let agent = Agent::capped(NO_BROKER, "")?;
    let full = LINE.to_owned() + &"\n".repeat((8 << 20) - LINE.len());
    assert_eq!(agent.http.post("/v1/escalations", &full)?.0, 200);
    assert_eq!(agent.http.post("/v1/escalations", &(full + "\n"))?.0, 413);
    assert_eq!(
        raw(
            &agent,
            "POST /v1/escalations HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999999999\r\n\r\n"
        )?,
        "413"
    );
    Ok(())
}

#[test]
fn headers_may_have_64_kib_and_no_more() -> Result<()> {
    let agent = Agent::capped(NO_BROKER, "")?;
    let head =
        |len| format!("GET /v1/status HTTP/1.1\r\nHost: localhost\r\nX: {}", "x".repeat(len));
    assert_eq!(raw(&agent, &(head(63 << 10) + "\r\n\r\n"))?, "200");
    assert_eq!(raw(&agent, &head(64 << 10))?, "431");
    assert!(raw(&agent, &head(MEMORY_CAP_BYTES)).is_err(), "it hangs up before the end");
    assert_eq!(agent.http.get("/v1/status")?.0, 200);
    Ok(())
}

#[test]
fn foreign_and_dawdling_requests_are_refused_while_others_are_served() -> Result<()> {
    let agent = Agent::capped(NO_BROKER, "")?;
    let mut silent = TcpStream::connect(("127.0.0.1", agent.port))?;
    assert_eq!(raw(&agent, "GET /v1/status HTTP/1.1\r\nHost: evil.example\r\n\r\n")?, "403");
    assert_eq!(
        raw(
            &agent,
            "POST /v1/events HTTP/1.1\r\nHost: localhost\r\nOrigin: http://evil.example\r\n\r\n"
        )?,
        "403"
    );
    assert_eq!(
        raw(
            &agent,
            "POST /v1/escalations HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
        )?,
        "408"
    );
    assert_eq!(silent.read(&mut [0])?, 0, "a connection that never asks is closed");
    Ok(())
}
