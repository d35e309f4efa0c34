//! Brokers, databases and object stores that start late, fail or want a login.

use std::io;
use std::process::Command;
use std::sync::mpsc;

use anyhow::Result;
use rooivalk_cloud::Settings;
use rooivalk_contracts::link::{Ranges, Receipt};
use rooivalk_sim::rig::{
    Agent, Client, Collector, Link, Mosquitto, Postgres, Process, Proxy, Publisher, ScriptedNode,
    cloud_command, embedded_broker, free_port, wait_until,
};

use crate::cloud::{Backend, Cloud, column, holds};
use crate::evidence::Blob;

const PACKET: &str = r#"{"event_label":"rf_anomaly","summary":"A burst.","confidence":0.7,"requires_cloud_analysis":true}"#;

fn wait_for_log(process: &Process, text: &str) -> Result<()> {
    wait_until(text, || process.stderr().contains(text))
        .map_err(|error| error.context(process.stderr()))
}

#[test]
fn a_collector_that_starts_last_misses_nothing_that_a_broker_dropped() -> Result<()> {
    let url = format!("mqtt://127.0.0.1:{}", embedded_broker()?);
    let agent = Agent::started(&url, "")?;
    agent.http.post("/v1/escalations", PACKET)?;
    agent
        .http
        .wait_for_status("the broker to take it", |status| status["queue"]["unconfirmed"] == 1)?;

    let collector = Collector::start(&url, &[])?;
    agent.http.wait_for_status("the advisory", |status| status["live_wire"]["advisories"] == 1)?;
    assert_eq!(collector.wait_for_packets(1)?.len(), 1);
    Ok(())
}

#[test]
fn what_was_committed_and_not_printed_is_printed_at_the_next_start() -> Result<()> {
    let (port, data) = (embedded_broker()?, tempfile::tempdir()?);
    let url = format!("mqtt://127.0.0.1:{port}");
    let (tried, has_tried) = mpsc::channel();
    let broken = rooivalk_cloud::Collector::start(Settings::new(&url, &data)?, move |_| {
        tried.send(()).expect("the test waits");
        Err(io::Error::other("the disk is full"))
    })?;
    let second = rooivalk_cloud::Collector::start(Settings::new(&url, &data)?, |_| Ok(()));
    assert!(second.is_err_and(|error| error.to_string().contains("another collector")));
    let agent = Agent::started(&url, "")?;
    agent.http.post("/v1/escalations", PACKET)?;
    has_tried.recv()?;
    assert!(broken.stop().is_err());

    let (printed, lines) = mpsc::channel();
    let next = rooivalk_cloud::Collector::start(Settings::new(&url, &data)?, move |arrivals| {
        arrivals.iter().try_for_each(|arrival| printed.send(arrival.seq).map_err(io::Error::other))
    })?;
    assert_eq!(lines.recv()?, 1);
    agent.http.post("/v1/escalations", PACKET)?;
    agent
        .http
        .wait_for_status("both advisories", |status| status["live_wire"]["advisories"] == 2)?;
    next.stop()?;
    assert_eq!(lines.iter().collect::<Vec<_>>(), [2]);
    Ok(())
}

#[test]
fn a_wrong_call_names_its_cure() -> Result<()> {
    let data = tempfile::tempdir()?;
    let calls: [(&[&str], &str); 5] = [
        (&["nodes"], "there is no store"),
        (&["run", "--broker", "mqtt://broker.invalid"], "--allow-plaintext"),
        (&["run", "--broker", "127.0.0.1:1"], "write it as mqtts://HOST"),
        (&["run", "--broker", "mqtt://me:hunter2@127.0.0.1:1"], "--password-file"),
        (&["run", "--broker", "mqtt://127.0.0.1:1", "--blobs", "ftp://127.0.0.1"], "s3://BUCKET"),
    ];
    for (arguments, cure) in calls {
        let mut process =
            Process::spawn(cloud_command()?.args(arguments).arg("--data").arg(data.path()))?;
        let (code, message) = (process.wait()?.code(), process.stderr());
        assert!(
            code == Some(1) && message.contains(cure) && !message.contains("hunter2"),
            "{message}"
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs Mosquitto"]
fn it_waits_for_a_broker_that_wants_tls_a_certificate_and_a_password() -> Result<()> {
    let mut broker = Mosquitto::new()?;
    let folder = broker.folder.path().to_owned();
    let path = |name: &str| folder.join(name).display().to_string();
    for name in ["broker", "client"] {
        let mut params = rcgen::CertificateParams::new(["127.0.0.1".to_owned()])?;
        params.distinguished_name.push(rcgen::DnType::CommonName, name);
        let key = rcgen::KeyPair::generate()?;
        std::fs::write(path(&format!("{name}.crt")), params.self_signed(&key)?.pem())?;
        std::fs::write(path(&format!("{name}.key")), key.serialize_pem())?;
    }
    assert!(
        Command::new("mosquitto_passwd")
            .args(["-c", "-b", &path("users"), "cloud", "right"])
            .status()?
            .success()
    );
    std::fs::write(path("password"), "wrong")?;

    let files = ["broker.crt", "client.crt", "client.key", "password"].map(path);
    let login = [
        "--ca",
        &files[0],
        "--cert",
        &files[1],
        "--key",
        &files[2],
        "--username",
        "cloud",
        "--password-file",
        &files[3],
    ];
    let collector = Collector::start(&format!("mqtts://127.0.0.1:{}", broker.port), &login)?;
    wait_for_log(&collector.process, "refused")?;
    broker.start(
        "allow_anonymous false\npassword_file users\ncafile client.crt\ncertfile broker.crt\n\
         keyfile broker.key\nrequire_certificate true",
    )?;
    wait_for_log(&collector.process, "--password-file")?;
    std::fs::write(path("password"), "right\r\n")?;
    wait_for_log(&collector.process, "subscribed")
}

#[test]
#[ignore = "needs PostgreSQL and Mosquitto"]
fn a_database_that_is_down_means_no_receipt_and_no_loss() -> Result<()> {
    let (mut server, broker) = (Postgres::started()?, Mosquitto::started()?);
    let url = server.create("fleet")?;
    let start = || Collector::start(&broker.url(), &["--database", &url]);
    let collectors = [start()?, start()?];
    collectors.iter().try_for_each(|collector| wait_for_log(&collector.process, "subscribed"))?;
    let (listener, publisher) = (
        Client::subscribe(broker.port, "rooivalk/v1/+/+/receipts")?,
        Publisher::connect(broker.port),
    );
    let mut node = ScriptedNode::new("depot/mast")?;
    let records: Vec<_> = (0..20).map(|_| node.record()).collect();
    let confirmed = || {
        let receipts: Vec<_> =
            listener.received().iter().flat_map(|it| Receipt::decode(&it.payload)).collect();
        records
            .iter()
            .filter(|record| receipts.iter().any(|receipt| holds(receipt, record)))
            .count()
    };

    server.stop()?;
    let hello = node.heartbeat(Ranges::default());
    publisher.send(&node.name, hello)?;
    records
        .iter()
        .chain(&records)
        .try_for_each(|record| publisher.send(&node.name, node.json(record)))?;
    collectors
        .iter()
        .try_for_each(|collector| wait_for_log(&collector.process, "the database failed"))?;
    assert_eq!(confirmed(), 0);

    server.start()?;
    wait_until("every receipt", || confirmed() == records.len())?;
    let printed = || collectors.iter().map(|collector| collector.process.stdout().lines().count());
    wait_until("every line", || printed().sum::<usize>() >= records.len())?;
    assert_eq!(printed().sum::<usize>(), records.len());
    assert_eq!(server.query("fleet", "SELECT count(*) FROM records")?, "20");

    server.query("fleet", "UPDATE store SET version = version + 1")?;
    let mut older = start()?;
    assert!(!older.process.wait()?.success() && older.process.stderr().contains("left untouched"));
    Ok(())
}

#[test]
#[ignore = "needs SeaweedFS"]
fn an_object_store_that_is_down_means_no_receipt_and_no_loss() -> Result<()> {
    let (folder, s3_port) = (tempfile::tempdir()?, free_port()?);
    let user = r#"{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write"],
        "credentials": [{"accessKey": "test", "secretKey": "test-secret"}]}]}"#;
    std::fs::write(folder.path().join("s3.json"), user)?;
    let mut weed = Command::new("weed");
    weed.current_dir(&folder).env("TMPDIR", folder.path()).args([
        "server",
        "-dir=.",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-master.peers=none",
        "-master.volumeSizeLimitMB=8",
        "-volume.max=32",
        "-volume.minFreeSpace=1MiB",
        "-s3",
        "-s3.config=s3.json",
        "-s3.port.iceberg=0",
        "-s3.localSocket=s3.sock",
        "-filer.localSocket=filer.sock",
    ]);
    weed.arg(format!("-s3.port={s3_port}"));
    for port in [
        "master.port",
        "master.port.grpc",
        "volume.port",
        "volume.port.grpc",
        "filer.port",
        "filer.port.grpc",
        "s3.port.grpc",
    ] {
        weed.arg(format!("-{port}={}", free_port()?));
    }
    // An administrator's first write makes the bucket.
    let _weed = Process::spawn(&mut weed)?;
    wait_until("SeaweedFS", || std::net::TcpStream::connect(("127.0.0.1", s3_port)).is_ok())?;

    let proxy = Proxy::start(s3_port, Link::Cut)?;
    let endpoint = format!("http://127.0.0.1:{}", proxy.port);
    let environment = [
        ("ROOIVALK_BLOBS", "s3://evidence/fleet"),
        ("AWS_ENDPOINT", &endpoint),
        ("AWS_ALLOW_HTTP", "true"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test-secret"),
    ];
    let mut cloud = Cloud::start(&Backend::Sqlite, &[])?;
    let command = |cloud: &Cloud, arguments: &[&str]| -> Result<Command> {
        let mut command = cloud.command(arguments)?;
        command.env_clear().envs(environment);
        Ok(command)
    };
    cloud.collector.process.terminate()?;
    cloud.collector.process =
        Process::spawn(&mut command(&cloud, &["run", "--broker", &cloud.url])?)?;

    let (mut node, blob) = (cloud.node("depot/mast")?, Blob::new("evidence"));
    cloud.send(&node, blob.whole())?;
    wait_for_log(&cloud.collector.process, "the object store fails")?;
    let record = node.record();
    cloud.deliver(&node, &record)?;
    assert!(cloud.receipts(&node).iter().all(|receipt| receipt.held_blobs.is_empty()));

    proxy.set(Link::FAST);
    cloud.receipt(&node, "the blob's receipt", |receipt| receipt.held_blobs == [blob.digest])?;
    assert_eq!(command(&cloud, &["blob", blob.name(&node).as_str()])?.output()?.stdout, blob.bytes);
    assert_eq!(column(&cloud.collector.wait_for_packets(1)?, "/seq"), ["1"]);
    assert!(!cloud.collector.data.path().join("blobs/depot").exists());
    Ok(())
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_broker_that_retains_nothing_still_carries_a_policy_and_one_without_qos_1_is_named()
-> Result<()> {
    let mut broker = Mosquitto::new()?;
    broker.start("retain_available false")?;
    let (url, collector) = (broker.url(), Collector::start(&broker.url(), &[])?);
    let key = String::from_utf8(collector.command(&["policy"])?.output()?.stdout)?;
    let mut agent = Agent::started(&url, &format!("[policy]\ncloud_key = '{}'", key.trim()))?;
    agent.http.post("/v1/escalations", PACKET)?;
    collector.wait_for_packets(1)?;
    agent.kill();

    let file = collector.data.path().join("policy.toml");
    std::fs::write(&file, "[thresholds]")?;
    let mut policy = collector.command(&["policy", "depot-north", "--broker", &url])?;
    assert!(Process::spawn(policy.arg(file))?.wait()?.success());
    agent.start()?;
    agent.http.wait_for_status("the policy", |status| status["policy"]["revision"] == 1)?;

    broker.start("max_qos 0")?;
    wait_for_log(&collector.process, "does not allow QoS 1")?;
    wait_until("the node to say so", || agent.log().contains("does not allow QoS 1"))
}
