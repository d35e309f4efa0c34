//! The technician's tools, run as a technician runs them.
#![cfg(test)]

mod doctor;
mod export;
mod faults;
mod hostile;
mod set_up;
mod watch;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rooivalk_contracts::{Position, Timestamp};
use rooivalk_sim::flight::{Flight, Waypoint, pcap};
use rooivalk_sim::rig::{Agent, free_port};

const OPERATOR: &str = "FIN87astrdge12k8";
/// The digits that the operator's latitude starts with, however it is rounded.
const OPERATOR_LAT: &str = "51.987";

/// How a command ended.
#[derive(Debug)]
struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Ran {
    #[track_caller]
    fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.out, self.err);
        self.out
    }

    /// Asserts the exit status, and that it printed `phrase`.
    #[track_caller]
    fn says(&self, code: i32, phrase: &str) {
        let all = format!("{}{}", self.out, self.err);
        assert!(
            self.code == code && all.contains(phrase),
            "wanted {code}, `{phrase}`; got {}:\n{all}",
            self.code
        );
    }
}

fn run(command: &mut Command) -> Ran {
    let ended = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: ended.status.code().unwrap(), out: text(ended.stdout), err: text(ended.stderr) }
}

/// Runs a tool in the node's folder. `words` are split at spaces.
fn tool(agent: &Agent, words: &str) -> Ran {
    let mut command = agent.command(&words.split(' ').collect::<Vec<_>>()).unwrap();
    run(command.current_dir(&agent.folder).stdin(Stdio::null()))
}

/// The URL of a broker that is not there.
fn no_broker() -> String {
    format!("mqtt://127.0.0.1:{}", free_port().unwrap())
}

fn write(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>, mode: u32) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(&path, bytes).unwrap();
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn edit_config(agent: &Agent, from: &str, to: &str) {
    let text = fs::read_to_string(agent.config_path()).unwrap();
    assert!(text.contains(from));
    write(agent.config_path(), text.replace(from, to), 0o600);
}

/// A `[[sensor]]` named roof.
fn sensor(kind: &str, keys: &str) -> String {
    format!("[[sensor]]\nname = 'roof'\nkind = '{kind}'\n{keys}\n")
}

fn post(agent: &Agent, summary: &str) {
    let line =
        serde_json::json!({"event_label": "rf_anomaly", "summary": summary, "confidence": 0.5});
    assert_eq!(agent.http.post("/v1/escalations", &line.to_string()).unwrap().0, 200);
}

/// A running node that has replayed 100 s of a flight 1 km east, from 10 to 60 m up, on 1 January 2026.
fn after_flight(broker_url: &str, serial: &str, more: &str) -> Agent {
    let (origin, start) =
        (Position::new(52.0, 4.0).unwrap(), "2026-01-01T12:00:00Z".parse::<Timestamp>().unwrap());
    let path = [Waypoint::new(0.0, 0.0, 0.0, 10.0), Waypoint::new(100.0, 1000.0, 0.0, 60.0)];
    let mut flight = Flight::new(serial, origin, start, path);
    flight.operator = Some((OPERATOR.to_owned(), Position::new(51.987_123, 4.012_345).unwrap()));
    let mut agent =
        Agent::new(broker_url, &format!("{more}\n{}", sensor("remote-id", "file = 'flight.pcap'")))
            .unwrap();
    fs::write(agent.folder.path().join("flight.pcap"), pcap(&flight.frames())).unwrap();
    agent.start().unwrap();
    let is_closed = || tool(&agent, "tail --no-follow -n 1").out.contains(" closed, ");
    rooivalk_sim::rig::wait_until("the flight's last packet", is_closed).unwrap();
    agent
}
