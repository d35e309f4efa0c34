//! Cursor on Target, to servers on loopback.

use std::io::{BufRead, BufReader, Read};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use rooivalk_sim::rig::{corpus, free_port, wait_for};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::{MARKUP, OPERATOR_LAT, assert_no_operator, breach, offline_node};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(90));
const DRONE: &str = "a-u-A-M-H-Q";

struct Datagrams(UdpSocket);

impl Datagrams {
    fn new() -> Result<(Self, String)> {
        let socket = UdpSocket::bind("127.0.0.1:0")?;
        socket.set_read_timeout(PATIENCE)?;
        let config = format!("[[tak]]\nurl = 'udp://{}'\n", socket.local_addr()?);
        Ok((Self(socket), config))
    }
}

impl Read for Datagrams {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.recv(buffer)
    }
}

fn accept(listener: &TcpListener) -> Result<TcpStream> {
    listener.set_nonblocking(true)?;
    let (socket, _) = wait_for("the node to connect", || listener.accept().ok())?;
    socket.set_read_timeout(PATIENCE)?;
    Ok(socket)
}

/// The events up to the first that holds `wanted`.
fn events_until(source: impl Read, wanted: &str) -> Result<Vec<String>> {
    let (mut source, mut events, mut event) =
        (BufReader::new(source), Vec::<String>::new(), Vec::new());
    while events.last().is_none_or(|last| !last.contains(wanted)) {
        ensure!(source.read_until(b'>', &mut event)? > 0, "it ended after {events:?}");
        if event.ends_with(b"</event>") {
            events.push(String::from_utf8(std::mem::take(&mut event))?);
        }
    }
    Ok(events)
}

#[test]
#[ignore = "needs python3 with takproto on the path"]
fn takproto_reads_the_node_the_drone_and_a_shared_operator() -> Result<()> {
    const READ: &str = "import sys, takproto
from google.protobuf.json_format import MessageToJson
print(MessageToJson(takproto.parse_proto(takproto.xml2proto(sys.argv[1])).cotEvent))";
    let (tak, config) = Datagrams::new()?;
    let node = offline_node(&(config + "[privacy]\nshare_operator = true"))?;
    breach(&node, MARKUP)?;
    let events = events_until(tak, "a-u-G")?;
    let read = |kind: &str| -> Result<Value> {
        let xml = events.iter().rfind(|xml| xml.contains(kind)).unwrap();
        let output = Command::new("python3").args(["-c", READ, xml]).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(serde_json::from_slice(&output.stdout)?)
    };
    let drone = read(DRONE)?;
    assert_eq!([&drone["lat"], &drone["lon"], &drone["hae"]], [56.0005, -1.0005, 95.5]);
    assert_eq!(drone["detail"]["track"], json!({"speed": 4.0, "course": 90.0}));
    assert!(
        drone["detail"]["contact"]["callsign"].as_str().unwrap().starts_with("<img src=x>\"&"),
        "{drone}"
    );
    let millis = |key: &str| drone[key].as_str().unwrap().parse::<u64>().unwrap();
    assert_eq!(millis("staleTime") - millis("startTime"), 60_000);
    assert_eq!(read("a-f-G-E-S-E")?["detail"]["contact"]["callsign"], "depot-north/mast-2");
    assert_eq!(read("a-u-G")?["lat"], OPERATOR_LAT);
    Ok(())
}

#[test]
#[ignore = "needs the corpora"]
fn a_replayed_recording_reaches_tak() -> Result<()> {
    let (tak, config) = Datagrams::new()?;
    let file = corpus("sensors/remote-id/dji-air3-beacon.pcapng")?;
    let _node = offline_node(&format!(
        "{config}[[sensor]]\nname = 'roof'\nkind = 'remote-id'\nfile = {file:?}"
    ))?;
    events_until(tak, DRONE).map(drop)
}

#[test]
fn a_server_that_comes_late_or_hangs_up_gets_the_open_incidents_and_no_operator() -> Result<()> {
    let port = free_port()?;
    let node = offline_node(&format!("[[tak]]\nurl = 'tcp://127.0.0.1:{port}'"))?;
    node.http.wait_for_status("the fault", |status| {
        status["outputs"][0]["fault"]["what"].to_string().contains("refused")
    })?;
    let server = TcpListener::bind(("127.0.0.1", port))?;
    for serial in ["SERIAL-1", "SERIAL-2"] {
        breach(&node, "SERIAL-0")?;
        let mut connection = accept(&server)?;
        breach(&node, serial)?;
        // Only a track has a course, and an operator would follow the first.
        let events =
            events_until(&mut connection, &format!(r#"callsign="{serial}"/><track"#))?.concat();
        assert!(events.contains("SERIAL-0"));
        assert_no_operator(&events);
    }
    Ok(())
}

#[test]
fn tls_checks_the_servers_name_and_shows_the_nodes_certificate() -> Result<()> {
    let identity = |name: &str| rcgen::generate_simple_self_signed([name.to_owned()]);
    let (ours, theirs, folder) =
        (identity("mast-2")?, identity("takserver")?, tempfile::tempdir()?);
    let mut keys = String::new();
    for (key, pem) in [
        ("ca_file", theirs.cert.pem()),
        ("cert_file", ours.cert.pem()),
        ("key_file", ours.signing_key.serialize_pem()),
    ] {
        let path = folder.path().join(key);
        std::fs::write(&path, pem)?;
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600))?;
        keys += &format!("{key} = {path:?}\n");
    }
    let mut clients = RootCertStore::empty();
    clients.add(ours.cert.der().clone())?;
    #[expect(deprecated, reason = "ring is the provider that the agent is built with")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(
            WebPkiClientVerifier::builder_with_provider(clients.into(), provider).build()?,
        )
        .with_single_cert(vec![theirs.cert.der().clone()], theirs.signing_key.into())?;
    let config = Arc::new(config);

    for (name, is_trusted) in [("", false), ("server_name = 'takserver'", true)] {
        let server = TcpListener::bind("127.0.0.1:0")?;
        let node = offline_node(&format!(
            "[[tak]]\nurl = 'tls://{}'\n{keys}{name}",
            server.local_addr()?
        ))?;
        let mut connection =
            StreamOwned::new(ServerConnection::new(config.clone())?, accept(&server)?);
        assert_eq!(events_until(&mut connection, "depot-north/mast-2").is_ok(), is_trusted);
        let fix_names_the_key = |status: &Value| {
            status["outputs"][0]["fault"]["fix"].to_string().contains("server_name")
        };
        node.http.wait_for_status("the output", |status| {
            if is_trusted {
                status["outputs"][0]["connected"] == true
            } else {
                fix_names_the_key(status)
            }
        })?;
    }
    Ok(())
}
