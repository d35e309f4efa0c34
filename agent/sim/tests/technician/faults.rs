//! Set-up faults. Each is the first broken link in a report, has words of its own, and is in the table of cures.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd,
};
use rooivalk_sim::rig::{Agent, Collector, Mosquitto, wait_for, workspace};

use crate::{edit_config, no_broker, sensor, tool, write};

/// The link that must be named, the words that must name its fault, and a node that has it.
type Case<'a> = (&'a str, &'a str, Agent);

fn diagnose(cases: &[Case<'_>]) {
    let table = fs::read_to_string(workspace().join("docs/troubleshooting.md")).unwrap();
    let verdict = |(link, words, agent): &Case<'_>| {
        // A slow machine may miss a deadline, and then rightly blames another link.
        let mut timeouts = ["1s", "5s", "20s"].into_iter();
        loop {
            let ran = tool(agent, &format!("doctor --timeout {}", timeouts.next().unwrap_or("?")));
            let verdict = ran.out.split_once("The first broken link is ").unwrap_or_default().1;
            let (what, fix) = verdict.split_once("\nfix: ").unwrap_or_default();
            if ran.code == 1 && what.starts_with(link) && what.contains(words) && fix.len() > 10 {
                return what.to_owned();
            }
            assert!(timeouts.len() > 0, "wanted {link}: {words}\n{}{}", ran.out, ran.err);
        }
    };
    let verdicts: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = cases.iter().map(|case| scope.spawn(move || verdict(case))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    for (_, words, _) in cases {
        assert_eq!(
            verdicts.iter().filter(|verdict| verdict.contains(words)).count(),
            1,
            "{words}: {verdicts:#?}"
        );
        assert!(table.contains(words), "docs/troubleshooting.md lacks `{words}`");
    }
}

fn node(more: &str, spoil: impl FnOnce(&mut Agent)) -> Agent {
    let mut agent = Agent::new(&no_broker(), more).unwrap();
    spoil(&mut agent);
    agent
}

fn has_run(agent: &mut Agent) {
    agent.start().unwrap();
    agent.process().unwrap().terminate().unwrap();
}

/// A loopback server that gives every client `answer`, and holds the connection open.
fn server(answer: &'static str) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            std::thread::spawn(move || {
                let _ =
                    client.read(&mut [0; 4096]).and_then(|_| client.write_all(answer.as_bytes()));
                client.read_to_end(&mut Vec::new())
            });
        }
    });
    port
}

const WEB_PAGE: &str = "HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello";

#[test]
fn faults_of_the_config() {
    let password = "username = 'bob'\npassword_file = 'secret'";
    diagnose(&[
        (
            "config",
            "cannot read the config",
            node("", |agent| fs::remove_file(agent.config_path()).unwrap()),
        ),
        ("config", "unknown key", node("encodng = 'json'", |_| ())),
        (
            "config",
            "an earlier sensor is named",
            node(&sensor("lines", "command = 'true'").repeat(2), |_| ()),
        ),
        ("config", "cannot read /", node(&sensor("remote-id", "file = 'gone.pcap'"), |_| ())),
        (
            "config",
            "MHz, so not to",
            node(&sensor("iq", "command = 'rtl_sdr'\ncenter = '2437 MHz'"), |_| ()),
        ),
        (
            "config",
            "would send everything unencrypted",
            Agent::new("mqtt://broker.invalid", "").unwrap(),
        ),
        (
            "config",
            "every user can read",
            node(password, |agent| write(agent.folder.path().join("secret"), "x", 0o644)),
        ),
    ]);
}

#[test]
fn faults_of_the_box() {
    let key = |agent: &Agent| agent.state_dir().join("node.key");
    let tomorrow = SystemTime::now() + Duration::from_secs(86_400);
    diagnose(&[
        ("disk", "cannot be a folder", node("", |agent| write(agent.state_dir(), "", 0o600))),
        ("key", "it is not 64 hex digits", node("", |agent| write(key(agent), "damaged", 0o600))),
        (
            "key",
            "other users can read the node's key",
            node("", |agent| write(key(agent), "a".repeat(64), 0o644)),
        ),
        (
            "store",
            "not a database",
            node("", |agent| write(agent.state_dir().join("store.db"), "x".repeat(8192), 0o600)),
        ),
        (
            "clock",
            "before the store was last written",
            node("", |agent| {
                has_run(agent);
                File::open(agent.state_dir().join("store.db"))
                    .unwrap()
                    .set_modified(tomorrow)
                    .unwrap();
            }),
        ),
    ]);
}

#[test]
fn faults_of_the_service() {
    let changed = |from: &str, to: &str| {
        node("", |agent| {
            agent.start().unwrap();
            edit_config(agent, from, to);
        })
    };
    let guarded =
        node("", |agent| edit_config(agent, "[api]", "[api]\ntoken = 'the-old-token-of-the-test'"));
    let _service =
        rooivalk_sim::rig::Process::spawn(&mut guarded.command(&["run"]).unwrap()).unwrap();
    wait_for("the API", || guarded.http.get("/v1/status").ok()).unwrap();
    edit_config(&guarded, "the-old", "the-new");
    diagnose(&[
        (
            "service",
            "another program",
            node("", |agent| {
                edit_config(agent, &format!(":{}", agent.port), &format!(":{}", server(WEB_PAGE)))
            }),
        ),
        ("service", "runs with an older config", changed("mqtt://127.0.0.1", "mqtt://localhost")),
        ("service", "the agent on", changed("mast-2", "mast-3")),
    ]);
    diagnose(&[("service", "has another token", guarded)]);
}

#[test]
fn faults_of_sensors() {
    let with = |kind, keys: &str| node(&sensor(kind, keys), |_| ());
    let shell = |script: &str| format!("command = ['sh', '-c', '{script}']");
    let radio = |script| {
        with("iq", &(shell(script) + "\nformat = 'cu8'\nrate = '250 kHz'\ncenter = '868 MHz'"))
    };
    let closed = format!("rtl_tcp = '{}'", no_broker().trim_start_matches("mqtt://"));
    diagnose(&[
        ("sensor", "not found", with("remote-id", "command = 'rooivalk-no-such-sniffer'")),
        (
            "sensor",
            "usb_claim_interface error",
            radio("echo usb_claim_interface error -6 >&2; exit 1"),
        ),
        ("sensor", "nothing has arrived", radio("sleep 60")),
        ("sensor", "samples are clipped", radio("head -c 3000000 /dev/zero; sleep 60")),
        ("sensor", "Connection refused", with("iq", &closed)),
        ("sensor", "No such file or directory", with("lines", "serial = 'ttyUSB9'")),
        ("sensor", "ended by itself", with("lines", "command = 'true'")),
    ]);
}

#[test]
fn faults_of_the_network() {
    let dialling = |url: &str| Agent::new(url, "").unwrap();
    let trusting = |port| {
        let agent = Agent::new(&format!("mqtts://127.0.0.1:{port}"), "ca_file = 'ca.pem'").unwrap();
        write(agent.folder.path().join("ca.pem"), authority("CA").pem(), 0o644);
        agent
    };
    let not_pem = trusting(server(""));
    write(not_pem.folder.path().join("ca.pem"), "a note", 0o644);
    diagnose(&[
        ("dns", "cannot find the address", dialling("mqtts://broker.invalid")),
        ("tcp", "cannot connect to", dialling(&no_broker())),
        ("config", "holds no whole certificate", not_pem),
        ("tls", "does not answer in TLS", trusting(server(""))),
        ("tls", "TLS with", trusting(server(WEB_PAGE))),
        (
            "login",
            "does not answer the login",
            dialling(&format!("mqtt://127.0.0.1:{}", server(""))),
        ),
    ]);
}

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// Writes `ca.pem`, and `cert.pem` for `name` with its `key.pem`.
fn issue(folder: &Path, ca: &CertifiedIssuer<'_, KeyPair>, name: &str, years: [i32; 2]) {
    let (mut params, key) =
        (CertificateParams::new([name.to_owned()]).unwrap(), KeyPair::generate().unwrap());
    [params.not_before, params.not_after] = years.map(|year| date_time_ymd(year, 1, 1));
    write(folder.join("ca.pem"), ca.pem(), 0o600);
    write(folder.join("cert.pem"), params.signed_by(&key, ca).unwrap().pem(), 0o600);
    write(folder.join("key.pem"), key.serialize_pem(), 0o600);
}

#[test]
#[ignore = "needs Mosquitto"]
fn faults_of_certificates() {
    const NOW: [i32; 2] = [2020, 2200];
    let (ca, mut brokers) = (authority("CA"), Vec::new());
    let mut pair = |name: &str, years, broker_settings: &str, node_ca, node_keys: &str| {
        let mut broker = Mosquitto::new().unwrap();
        issue(broker.folder.path(), &ca, name, years);
        broker
            .start(&format!("cafile ca.pem\ncertfile cert.pem\nkeyfile key.pem\n{broker_settings}"))
            .unwrap();
        let agent = Agent::new(
            &broker.url().replace("mqtt", "mqtts"),
            &format!("ca_file = 'ca.pem'\n{node_keys}"),
        )
        .unwrap();
        issue(agent.folder.path(), node_ca, "mast-2", NOW);
        brokers.push(broker);
        agent
    };
    let (stranger, own_files, here) =
        (authority("Other"), "cert_file = 'cert.pem'\nkey_file = 'key.pem'", "127.0.0.1");
    let (wrong_key, plaintext) =
        (pair(here, NOW, "", &ca, own_files), pair(here, NOW, "", &ca, ""));
    write(
        wrong_key.folder.path().join("key.pem"),
        KeyPair::generate().unwrap().serialize_pem(),
        0o600,
    );
    edit_config(&plaintext, "mqtts", "mqtt");
    edit_config(&plaintext, "ca_file = 'ca.pem'", "");
    diagnose(&[
        ("tls", "is from an unknown CA", pair(here, NOW, "", &stranger, "")),
        ("tls", "is not for the name", pair("broker.invalid", NOW, "", &ca, "")),
        ("tls", "its certificate expired", pair(here, [2020, 2021], "", &ca, "")),
        ("tls", "clock is behind its certificate", pair(here, [2199, 2200], "", &ca, "")),
        ("config", "with the key in", wrong_key),
        (
            "login",
            "wants a client certificate",
            pair(here, NOW, "require_certificate true", &ca, ""),
        ),
        ("login", "closed the connection", plaintext),
        // All of TLS is right here, so the fault lies beyond it.
        (
            "collector",
            "no collector subscribes",
            pair(here, NOW, "require_certificate true", &ca, own_files),
        ),
    ]);
}

#[test]
#[ignore = "needs Mosquitto"]
fn faults_of_the_broker_and_the_collector() {
    let broker = |settings: &str, rights: &str| {
        let mut broker = Mosquitto::new().unwrap();
        write(
            broker.folder.path().join("acl"),
            format!("topic readwrite #\nuser mast\n{rights}\n"),
            0o600,
        );
        broker.start(&format!("acl_file acl\n{settings}")).unwrap();
        broker
    };
    let keyed = |broker: &Mosquitto| {
        let agent = Agent::new(&broker.url(), "username = 'mast'").unwrap();
        write(agent.state_dir().join("node.key"), format!("{:064x}", fastrand::u128(..)), 0o600);
        agent
    };
    let (closed, read_only) = (broker("allow_anonymous false", ""), broker("", "topic read #"));
    let careless = broker("max_qos 0", "");
    let (write_only, strict, open) = (
        broker("", "topic write #"),
        broker("", "topic readwrite #"),
        broker("", "topic readwrite #"),
    );
    let flags: [(_, &[_]); 3] = [(&write_only, &[]), (&strict, &["--enrolled-only"]), (&open, &[])];
    let _collectors = flags.map(|(broker, flags)| Collector::start(&broker.url(), flags).unwrap());
    for broker in [&write_only, &strict] {
        let agent = Agent::new(&broker.url(), "").unwrap();
        wait_for("the collector", || {
            (!tool(&agent, "doctor").out.contains("no collector")).then_some(())
        })
        .unwrap();
    }
    let mut first_box = keyed(&open);
    first_box.start().unwrap();
    first_box
        .http
        .wait_for_status("its key to be pinned", |status| status["link"]["receipts"] != 0)
        .unwrap();
    let refused_agent = Agent::started(&read_only.url(), "username = 'mast'").unwrap();
    refused_agent
        .http
        .wait_for_status("a login", |status| status["link"]["state"] == "connected")
        .unwrap();
    diagnose(&[
        ("login", "refuses this node's credentials", keyed(&closed)),
        ("login", "does not allow QoS 1", keyed(&careless)),
        ("publish", "not authorized to publish", keyed(&read_only)),
        ("collector", "no collector answered", keyed(&write_only)),
        ("collector", "is not enrolled", keyed(&strict)),
        ("collector", "by another key", keyed(&open)),
    ]);
    diagnose(&[("publish", "not authorized to publish", refused_agent)]);
}
