//! The packet socket against a real kernel. A TUN device that calls itself radiotap stands in for an adapter.

use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use rooivalk_sim::rig::wait_until;
use serde_json::Value;

use crate::{agent_with, flight, sensor_when};

const ETHERNET: u16 = 1;
const RADIOTAP: u16 = 803;

/// Makes the device with TUNSETIFF and TUNSETLINK, and then receives each line of hex on it.
const TUN: &str = "
import fcntl, struct, sys
tun = open('/dev/net/tun', 'r+b', buffering=0)
fcntl.ioctl(tun, 0x400454CA, struct.pack('16sH22x', sys.argv[1].encode(), 1))
fcntl.ioctl(tun, 0x400454CD, int(sys.argv[2]))
for line in sys.stdin:
    tun.write(bytes.fromhex('00000004' + line))
";

/// An interface that lasts as long as this value.
struct Adapter {
    name: String,
    driver: Child,
}

impl Adapter {
    fn plug_in(hardware: u16) -> Result<Self> {
        static PLUGGED_IN: AtomicU16 = AtomicU16::new(0);
        let name = format!("rv{}x{}", std::process::id(), PLUGGED_IN.fetch_add(1, Relaxed));
        let driver = Command::new("python3")
            .args(["-c", TUN, &name, &hardware.to_string()])
            .stdin(Stdio::piped())
            .spawn()?;
        let adapter = Self { name, driver };
        wait_until("the interface", || adapter.figure("type") == Some(hardware.into()))?;
        Ok(adapter)
    }

    fn figure(&self, file: &str) -> Option<u64> {
        std::fs::read_to_string(format!("/sys/class/net/{}/{file}", self.name))
            .ok()?
            .trim()
            .parse()
            .ok()
    }

    fn set(&self, state: &str) -> Result<()> {
        ensure!(Command::new("ip").args(["link", "set", &self.name, state]).status()?.success());
        Ok(())
    }

    fn receive(&mut self, frame: &[u8]) -> Result<()> {
        let input = self.driver.stdin.as_mut().context("no input")?;
        Ok(writeln!(input, "{}", hex::encode(frame))?)
    }

    fn receive_flight(&mut self) -> Result<()> {
        flight()?.frames().iter().try_for_each(|frame| self.receive(&frame.bytes))
    }

    fn config(&self) -> String {
        format!("kind = \"remote-id\"\ninterface = \"{}\"", self.name)
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        // This closes its input, which ends it.
        let _ = self.driver.wait();
    }
}

fn cure_is(sensor: &Value, words: &str) -> bool {
    sensor["fault"]["fix"].as_str().is_some_and(|fix| fix.contains(words))
}

#[test]
#[ignore = "needs root, /dev/net/tun, ip and python3"]
fn frames_arrive_again_after_the_network_was_down_and_none_is_ever_sent() -> Result<()> {
    let mut adapter = Adapter::plug_in(RADIOTAP)?;
    adapter.set("up")?;
    let agent = agent_with(&adapter.config())?;
    let hear_more = |adapter: &mut Adapter| {
        let before = sensor_when(&agent, "status", |_| true)?["observations"].as_u64();
        wait_until("beacons", || {
            let heard = |sensor: &Value| {
                sensor["observations"].as_u64() > before && sensor["state"] == "listening"
            };
            adapter.receive_flight().is_ok()
                && agent.http.status().is_ok_and(|status| heard(&status["sensors"][0]))
        })
    };
    hear_more(&mut adapter)?;
    adapter.set("down")?;
    sensor_when(&agent, "the fault", |sensor| {
        sensor["state"] == "failed" && cure_is(sensor, "ip link set")
    })?;
    adapter.set("up")?;
    hear_more(&mut adapter)?;
    assert_eq!(
        ["statistics/tx_packets", "statistics/tx_dropped"].map(|file| adapter.figure(file)),
        [Some(0); 2]
    );
    Ok(())
}

#[test]
#[ignore = "needs root, /dev/net/tun, ip and python3"]
fn an_interface_that_is_not_in_monitor_mode_is_left_alone_and_the_cure_is_named() -> Result<()> {
    let adapter = Adapter::plug_in(ETHERNET)?;
    let agent = agent_with(&adapter.config())?;
    sensor_when(&agent, "the cure", |sensor| cure_is(sensor, "set type monitor"))?;
    assert_eq!(adapter.figure("type"), Some(ETHERNET.into()));
    Ok(())
}

/// A beacon of `len` bytes, radiotap's included, whose Remote ID for `serial` ends at byte `end`.
fn long_beacon(serial: char, end: usize, len: usize) -> Vec<u8> {
    let start = [&[0, 0, 8, 0, 0, 0, 0, 0, 0x80][..], &[0; 14], &[serial as u8], &[0; 20]].concat();
    let basic_id = format!("\x02\x12{serial:\0<23}");
    let remote_id =
        [&[221, 33, 0xFA, 0x0B, 0xBC, 0x0D, 0, 0xF2, 25, 1], basic_id.as_bytes()].concat();
    // Elements of two bytes, and one of three if need be, that are passed over.
    let filler =
        |len: usize| [[7, 1, 0].repeat(len % 2), [7, 0].repeat(len / 2 - len % 2)].concat();
    let before = filler(end - start.len() - remote_id.len());
    [start, before, remote_id, filler(len - end)].concat()
}

#[test]
#[ignore = "needs root, /dev/net/tun, ip and python3"]
fn the_first_4096_bytes_of_a_frame_are_read() -> Result<()> {
    let mut adapter = Adapter::plug_in(RADIOTAP)?;
    adapter.set("up")?;
    let agent = agent_with(&adapter.config())?;
    wait_until("the first frame", || {
        adapter.receive(&long_beacon('A', 100, 100)).is_ok() && agent.log().contains("Drone A")
    })?;
    for (serial, end, len) in [('B', 4096, 4096), ('C', 60_000, 60_000), ('D', 4096, 60_000)] {
        adapter.receive(&long_beacon(serial, end, len))?;
    }
    wait_until("the last frame", || agent.log().contains("Drone D"))
        .with_context(|| agent.log())?;
    assert_eq!(["Drone B", "Drone C"].map(|name| agent.log().contains(name)), [true, false]);
    Ok(())
}
