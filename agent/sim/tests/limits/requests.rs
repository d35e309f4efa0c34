//! The local API.

use std::assert_matches;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::Result;
use rooivalk_sim::rig::{Agent, Http};

use crate::{MIB, NO_BROKER, event_with, joined, nested, padded};

struct Limit {
    path: &'static str,
    most: usize,
    /// A body that has this much of what is limited.
    make: fn(usize) -> String,
    far: usize,
    refusal: (u16, &'static str),
}

const ESCALATIONS: &str = "/v1/escalations";
const EVENTS: &str = "/v1/events";

fn packet(summary: &str, more: &str) -> String {
    format!(r#"{{"event_label":"x","summary":"{summary}","confidence":1{more}}}"#)
}

fn with_features(count: usize) -> String {
    let features = joined(count, ",", |n| format!(r#""{n}":1"#));
    event_with(&format!(r#"0,"features":{{{features}}}"#))
}

const LIMITS: &[Limit] = &[
    Limit {
        path: ESCALATIONS,
        most: 64,
        make: |chars| packet("x", "").replacen("\"x\"", &format!("\"{}\"", "x".repeat(chars)), 1),
        far: 7 * MIB,
        refusal: (400, "64"),
    },
    Limit {
        path: ESCALATIONS,
        most: 256,
        make: |len| {
            packet("x", &format!(r#","telemetry_refs":["blob://{}"]"#, "x".repeat(len - 7)))
        },
        far: 7 * MIB,
        refusal: (400, "256"),
    },
    Limit {
        path: ESCALATIONS,
        most: 200,
        make: |chars| packet(&"é".repeat(chars), ""),
        far: 3 * MIB,
        refusal: (400, "200 characters"),
    },
    Limit {
        path: ESCALATIONS,
        most: 64,
        make: |refs| {
            packet(
                "x",
                &format!(
                    r#","telemetry_refs":[{}]"#,
                    joined(refs, ",", |n| format!(r#""blob://depot/{n}""#))
                ),
            )
        },
        far: 300_000,
        refusal: (400, "at most 64"),
    },
    Limit {
        path: EVENTS,
        most: 10_000,
        make: |count| joined(count, "\n", |_| event_with("0")),
        far: 150_000,
        refusal: (413, "10,000 observations"),
    },
    Limit {
        path: EVENTS,
        most: 10_000,
        make: |count| joined(count, "\n", |_| with_features(64)),
        far: 15_000,
        refusal: (413, "10,000 observations"),
    },
    Limit {
        path: EVENTS,
        most: 64,
        make: with_features,
        far: 90_000,
        refusal: (400, "more than 64"),
    },
    Limit {
        path: EVENTS,
        most: 126,
        make: |depth| event_with(&nested(depth)),
        far: 25_000,
        refusal: (400, "recursion limit"),
    },
    Limit {
        path: EVENTS,
        most: 30_000,
        make: |count| event_with(&format!("[{}]", joined(count - 2, ",", |_| r#"{"":0}"#.into()))),
        far: 145_000,
        refusal: (413, "30,000 objects"),
    },
    Limit {
        path: "/v1/camera",
        most: MIB,
        make: |len| padded(r#"{"after":{"label":"bird","score":0.5}"#, len, "}"),
        far: 8 * MIB,
        refusal: (413, "longer than 1 MiB"),
    },
];

#[test]
fn bodies() -> Result<()> {
    let agent = Agent::capped(NO_BROKER, "")?;
    for Limit { path, most, make, far, refusal: (code, words) } in LIMITS {
        let (status, answer) = agent.http.post(path, &make(*most))?;
        assert_eq!(status, 200, "at the limit of `{words}`: {answer}");
        let (status, answer) = agent.http.post(path, &make(*far))?;
        assert!(status == *code && answer.contains(words), "not `{words}`: {status} {answer}");
    }
    Ok(())
}

#[test]
fn the_fullest_bodies_take_turns_and_so_fit_in_memory() -> Result<()> {
    let (agent, line) = (Agent::capped(NO_BROKER, "")?, packet("x", "") + "\n");
    let (http, body) = (&agent.http, line.repeat(8 * MIB / line.len()));
    let post = || Ok(http.post(ESCALATIONS, &body)?.0);
    let mut statuses: [Result<u16>; 2] = std::thread::scope(|scope| {
        [scope.spawn(post), scope.spawn(post)].map(|poster| poster.join().expect("no panic"))
    });
    statuses.sort_by_key(|status| status.as_ref().ok().copied());
    // A busy machine may keep the second waiting for too long.
    assert_matches!(statuses, [Ok(200), Ok(200 | 408)], "{statuses:?}: {}", agent.log());
    Ok(())
}

#[test]
fn a_connection_past_the_most_waits_for_another_to_close() -> Result<()> {
    let mut agent = Agent::capped(NO_BROKER, "")?;
    // Drops the connection on which the rig waited for the API.
    agent.http = Http::new(agent.port);
    let ask = |patience| -> Result<TcpStream> {
        let mut socket = TcpStream::connect(("127.0.0.1", agent.port))?;
        socket.set_read_timeout(Some(patience))?;
        socket.write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
        Ok(socket)
    };
    let is_answered = |socket: &mut TcpStream| socket.read(&mut [0]).is_ok_and(|count| count > 0);
    let mut served = (0..256).map(|_| ask(Duration::from_secs(60))).collect::<Result<Vec<_>>>()?;
    assert!(served.iter_mut().all(is_answered));
    let mut waiting = ask(Duration::from_millis(300))?;
    assert!(!is_answered(&mut waiting));
    served.clear();
    waiting.set_read_timeout(Some(Duration::from_secs(60)))?;
    assert!(is_answered(&mut waiting));
    Ok(())
}
