//! TLS, client certificates and passwords, with the Mosquitto settings of `docs/link.md`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rooivalk_sim::rig::{Agent, Client, Mosquitto, free_port, workspace};

use crate::*;

type Authority = CertifiedIssuer<'static, KeyPair>;

fn params(name: &str) -> CertificateParams {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn authority(name: &str) -> Authority {
    let mut params = params(name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn write_secret(path: &Path, text: &str) {
    fs::write(path, text).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o600)).unwrap();
}

/// Writes `STEM.pem` and `STEM.key`.
fn issue(authority: &Authority, name: &str, days: u64, stem: &Path) {
    let (mut params, key) = (params(name), KeyPair::generate().unwrap());
    params.not_after = (SystemTime::now() + Duration::from_secs(days * 86_400)).into();
    write_secret(&stem.with_extension("key"), &key.serialize_pem());
    fs::write(stem.with_extension("pem"), params.signed_by(&key, authority).unwrap().pem())
        .unwrap();
}

/// A block of the page, by its first line.
fn documented(first_line: &str) -> String {
    let page = fs::read_to_string(workspace().join("docs/link.md")).unwrap();
    page[page.find(first_line).unwrap()..].split("```").next().unwrap().to_owned()
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_replaced_certificate_is_used_with_no_restart() {
    let (mut broker, port, ca) = (Mosquitto::new().unwrap(), free_port().unwrap(), authority("ca"));
    let folder = broker.folder.path().to_owned();
    fs::write(folder.join("ca.pem"), ca.pem()).unwrap();
    issue(&ca, "localhost", 365, &folder.join("broker"));
    // The test's own subscriber has no name, and reads on the plain listener.
    fs::write(folder.join("acl"), format!("topic read #\n{}", documented("# /etc/mosquitto/acl")))
        .unwrap();
    let settings =
        documented("# /etc/mosquitto/conf.d/rooivalk.conf").replace("/etc/mosquitto/", "");
    broker.start(&settings.replace("8883", &format!("{port} 127.0.0.1"))).unwrap();
    let subscriber = Client::subscribe(broker.port, ESCALATIONS).unwrap();

    let files =
        "ca_file = 'ca.pem'\ncert_file = 'node.pem'\nkey_file = 'node.key'\nheartbeat = '1s'";
    let mut agent = Agent::new(&format!("mqtts://localhost:{port}"), files).unwrap();
    let (ca_file, node) = (agent.folder.path().join("ca.pem"), agent.folder.path().join("node"));
    let stranger = authority("stranger");
    fs::write(&ca_file, stranger.pem()).unwrap();
    issue(&stranger, "mast-2", 365, &node);
    agent.start().unwrap();
    post(&agent, 0..5);
    wait_for_link(&agent, "unknown CA");
    fs::write(&ca_file, format!("\u{feff}{}", ca.pem().replace('\n', "\r\n"))).unwrap();
    wait_for_link(&agent, "client certificate");
    issue(&ca, "mast-2", 29, &node);
    wait_for_numbers(&subscriber, 0..5);
    wait_for_link(&agent, "node.pem expires");
    issue(&ca, "mast-2", 31, &node);
    let renewed = |it: &Value| it["link"]["connects"] == 2 && it["link"]["warnings"] == json!([]);
    agent.http.wait_for_status("the new certificate", renewed).unwrap();
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_password_comes_from_a_systemd_credential_and_is_never_shown() {
    let mut broker = Mosquitto::new().unwrap();
    let made = Command::new("mosquitto_passwd")
        .args(["-c", "-b", "users", "mast-2", "right-secret"])
        .current_dir(&broker.folder)
        .status();
    assert!(made.unwrap().success());
    broker.start("allow_anonymous false\npassword_file users").unwrap();
    let mut agent =
        Agent::new(&broker.url(), "username = 'mast-2'\npassword_credential = 'mqtt'").unwrap();
    let (mut command, credential) =
        (agent.command(&["run"]).unwrap(), agent.folder.path().join("mqtt"));
    command.env("CREDENTIALS_DIRECTORY", agent.folder.path());
    write_secret(&credential, "wrong-secret\n");
    agent.start_as(command).unwrap();
    wait_for_link(&agent, "refuses this node's credentials");
    let shown = agent.http.status().unwrap().to_string();
    write_secret(&credential, "right-secret\r\n");
    wait_for_connection(&agent);
    assert!(!(shown + &agent.log()).contains("-secret"));
}
