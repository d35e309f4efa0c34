use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use rooivalk_sim::rig::{Agent, capped, free_port, wait_for, wait_until};
use rooivalk_sim::scene::{Radio, Scene};
use serde_json::Value;

use crate::{samples, sweeps};

/// A node with one sensor and no broker in reach.
fn node(keys: &str) -> Result<Agent> {
    Agent::new(
        &format!("mqtt://127.0.0.1:{}", free_port()?),
        &format!("[[sensor]]\nname = 'radio'\n{keys}"),
    )
}

fn sensor(agent: &Agent, what: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
    Ok(agent.http.wait_for_status(what, |status| holds(&status["sensors"][0]))?["sensors"][0]
        .take())
}

fn wait_for_packet(agent: &Agent) -> Result<Value> {
    agent.http.wait_for_status("a packet", |status| status["queue"]["pending"].as_u64() > Some(0))
}

/// Serves one client as `rtl_tcp` does, with ExpressLRS on the air at 868 MHz, and passes on its
/// orders. What it still sends from before each retune is clipped, so that it would be noticed.
fn serve_rtl_tcp(listener: &TcpListener, orders: &mpsc::Sender<(u8, u32)>) -> Result<()> {
    let (mut socket, _) = listener.accept()?;
    socket.write_all(b"RTL0\0\0\0\x05\0\0\0\x1d")?;
    socket.set_read_timeout(Some(Duration::from_millis(5)))?;
    let (mut air, mut place) = (Vec::new(), 0);
    loop {
        let mut order = [0; 5];
        if socket.read_exact(&mut order).is_ok() {
            let [opcode, value @ ..] = order;
            orders.send((opcode, u32::from_be_bytes(value)))?;
            if opcode == 1 {
                let center_hz = f64::from(u32::from_be_bytes(value));
                let signals = if center_hz > 800e6 { &["expresslrs/900-200hz"][..] } else { &[] };
                air = samples(Scene::new(Radio::RtlSdr.at(center_hz, 1), 1.0, 1), signals)?;
                socket.write_all(&vec![255; 1 << 18])?;
            }
        } else if !air.is_empty() {
            socket.write_all(&air[place..place + 48_000])?;
            place = (place + 48_000) % air.len();
        }
    }
}

#[test]
fn rtl_tcp_is_cycled_through_its_bands_and_stale_samples_are_thrown_away() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut agent = node(&format!(
        "kind = 'iq'\nrtl_tcp = '{}'\nbands = ['433 MHz', '868 MHz']",
        listener.local_addr()?
    ))?;
    let (sender, received) = mpsc::channel();
    std::thread::spawn(move || serve_rtl_tcp(&listener, &sender));
    agent.start()?;
    let mut orders = Vec::new();
    wait_until("three tunings", || {
        orders.extend(received.try_iter());
        orders.len() >= 7
    })?;
    assert_eq!(
        orders[..7],
        [
            (2, 2_400_000),
            (3, 1),
            (4, 300),
            (8, 0),
            (1, 433_920_000),
            (1, 863_875_000),
            (1, 865_625_000)
        ]
    );
    let status = &wait_for_packet(&agent)?["sensors"][0];
    assert!(
        status["revisit_s"].as_f64() > Some(1.0)
            && status["learning_left_s"].as_f64() > Some(500.0),
        "{status}"
    );
    assert!(agent.process()?.terminate()?.success());
    assert!(!agent.log().contains("clipped"), "{}", agent.log());
    Ok(())
}

#[test]
fn a_server_that_is_not_rtl_tcp_is_named_as_such() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut agent = node(&format!("kind = 'iq'\nrtl_tcp = '{}'", listener.local_addr()?))?;
    agent.start()?;
    listener.accept()?.0.write_all(b"HTTP/1.1 400 Bad Request\r\n")?;
    wait_until("the fault", || agent.log().contains("did not greet as rtl_tcp"))
}

#[test]
fn a_command_is_started_anew_for_each_dwell() -> Result<()> {
    let mut agent =
        node("kind = 'iq'\ncommand = './rtl_sdr -g 20 -'\nbands = ['433 MHz', 'GNSS']")?;
    let (script, calls) = (agent.folder.path().join("rtl_sdr"), agent.folder.path().join("calls"));
    fs::write(
        &script,
        "#!/bin/sh\necho \"$@\" >> calls\nsleep 0.3\nhead -c 7000000 /dev/zero\nsleep 60\n",
    )?;
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755))?;
    agent.start()?;
    let calls = wait_for("two dwells", || {
        fs::read_to_string(&calls).ok().filter(|calls| calls.matches('\n').count() >= 2)
    })?;
    let calls: Vec<_> = calls.lines().collect();
    assert_eq!(calls[..2], ["-f 433920000 -s 2400000 -g 20 -", "-f 1575400000 -s 2400000 -g 20 -"]);
    assert!(agent.process()?.terminate()?.success());
    Ok(())
}

#[test]
fn a_source_that_outruns_the_processor_loses_counted_blocks_and_one_that_stops_is_deaf()
-> Result<()> {
    let keys = "kind = 'iq'\nformat = 'cs8'\ncenter = '2437M'\nrate = '20M'\ndeaf_after = '1s'\n\
                command = ['sh', '-c', 'mkdir once && head -c 1000000000 /dev/zero; sleep 60']";
    let mut agent = node(keys)?;
    agent.start_as(capped(&agent.command(&["run"])?))?;
    sensor(&agent, "dropped blocks", |sensor| sensor["dropped_blocks"].as_f64() > Some(0.0))?;
    sensor(&agent, "deafness and a restart", |sensor| {
        sensor["state"] == "deaf" && sensor["restarts"].as_u64() > Some(0)
    })?;
    assert!(agent.process()?.terminate()?.success());
    Ok(())
}

#[test]
fn the_baseline_survives_a_restart() -> Result<()> {
    let mut agent =
        node("kind = 'sweep'\ncommand = ['sh', '-c', 'cat scan.csv; sleep 60']\nlearn = '50s'")?;
    let path = agent.folder.path().join("scan.csv");
    fs::write(&path, sweeps::log(0..0, 0.0)?)?;
    agent.start()?;
    let learned = sensor(&agent, "the end of learning", |sensor| sensor["learning_left_s"] == 0.0)?;
    assert_eq!(learned["observations"], 0);
    assert!(agent.process()?.terminate()?.success());
    // Were it learning again, it would take an emitter that is there from the start for usual.
    fs::write(&path, sweeps::log(2450..2456, 0.0)?)?;
    agent.start()?;
    wait_for_packet(&agent)?;
    assert!(agent.process()?.terminate()?.success());
    Ok(())
}

#[test]
fn a_config_that_would_transmit_or_cannot_be_tuned_does_not_run() -> Result<()> {
    // These paths do not exist, so that a failure here could start no real radio.
    for (keys, words) in [
        ("kind = 'iq'\ncommand = './hackrf_transfer -t noise.cs8'", "only receives"),
        ("kind = 'sweep'\ncommand = './hackrf_transfer -c 100'", "only receives"),
        ("kind = 'iq'\ncommand = './rtl_sdr -'\nbands = ['2.4 GHz']", "24 to 1766 MHz"),
    ] {
        let ended = node(keys)?.command(&["run"])?.output()?;
        let log = String::from_utf8(ended.stderr)?;
        assert!(ended.status.code() == Some(78) && log.contains(words), "{log}");
    }
    Ok(())
}
