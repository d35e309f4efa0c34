//! What `doctor` must not do: disturb the agent, or give a secret away.

use std::process::Command;

use rooivalk_sim::rig::{Agent, Client, Collector, Mosquitto, embedded_broker, wait_until};

use crate::{OPERATOR, OPERATOR_LAT, after_flight, edit_config, no_broker, run, tool, write};

#[test]
#[ignore = "needs Mosquitto"]
fn the_agents_session_survives_even_where_a_second_login_would_end_it() {
    let mut broker = Mosquitto::new().unwrap();
    broker.start("use_username_as_clientid true").unwrap();
    let _collector = Collector::start(&broker.url(), &["--username", "cloud"]).unwrap();
    let agent = Agent::started(&broker.url(), "username = 'mast'\nheartbeat = '1s'").unwrap();
    agent.http.wait_for_status("a receipt", |status| status["link"]["receipts"] != 0).unwrap();
    for _ in 0..2 {
        tool(&agent, "doctor --timeout 60s").says(0, "ok    collector");
    }
    let link = &agent.http.status().unwrap()["link"];
    assert!(link["connects"] == 1 && link["state"] == "connected", "{link}");
}

#[test]
#[ignore = "needs Mosquitto"]
fn with_the_agent_down_it_reaches_the_collector_and_leaves_no_trace() {
    let broker = Mosquitto::started().unwrap();
    let collector = Collector::start(&broker.url(), &[]).unwrap();
    let agent = Agent::new(&broker.url(), "").unwrap();
    wait_until("a whole chain", || tool(&agent, "doctor").code == 0).unwrap();
    assert!(!agent.state_dir().exists());
    assert_eq!(collector.process.stdout(), "");
    let client = Client::subscribe(broker.port, "rooivalk/v1/depot-north/mast-2/status").unwrap();
    client.publish("rooivalk/v1/depot-north/mast-2/status", "end", false).unwrap();
    assert_eq!(
        client.wait_for("a message", |_| true).unwrap().payload,
        "end",
        "nothing was retained"
    );
}

#[test]
fn a_running_node_that_is_not_enrolled_is_told_the_command_that_mends_it() {
    let url = format!("mqtt://127.0.0.1:{}", embedded_broker().unwrap());
    let collector = Collector::start(&url, &["--enrolled-only"]).unwrap();
    let agent = Agent::started(&url, "heartbeat = '1s'").unwrap();
    let warned = |status: &serde_json::Value| status["link"]["warnings"][0].is_object();
    let status = agent.http.wait_for_status("the warning", warned).unwrap();
    for words in ["doctor --timeout 2s", "drill --timeout 2s"] {
        tool(&agent, words).says(1, "depot-north/mast-2 is not enrolled");
    }
    let cure = status["link"]["warnings"][0]["fix"].as_str().unwrap().split('`').nth(1).unwrap();
    run(&mut collector.command(&cure.split(' ').skip(1).collect::<Vec<_>>()).unwrap()).ok();
    agent.http.wait_for_status("the warning's end", |status| !warned(status)).unwrap();
    assert_eq!(collector.wait_for_packets(2).unwrap().len(), 2, "both test packets were kept");
}

fn archive(agent: &Agent) -> String {
    tool(agent, "doctor --bundle").says(1, "Wrote the support archive rooivalk-support.tar.gz");
    run(Command::new("tar").args(["-xzOf", "rooivalk-support.tar.gz"]).current_dir(&agent.folder))
        .ok()
}

#[test]
fn the_support_archive_has_no_secret_and_no_operator_even_if_operators_are_shared() {
    let secrets = tempfile::tempdir().unwrap();
    let password_file = secrets.path().join("password");
    write(&password_file, "SECRET-1", 0o600);
    let feed = format!(r#"{{"operator_id": "{OPERATOR}", "operator_lat": {OPERATOR_LAT}123, oops"#);
    let feed_file = secrets.path().join("feed");
    write(&feed_file, feed, 0o600);
    let more = format!(
        "username = 'bob' # or SECRET-2\npassword_file = {password_file:?}\n[privacy]\nshare_operator = true\n\
         [[sensor]]\nname = 'feed'\nkind = 'lines'\n\
         command = ['sh', '-c', 'cat \"$1\"; echo \"$0 is refused: $(cat $1)\" >&2; exit 1', 'SECRET-3', {feed_file:?}]"
    );
    let mut agent = after_flight(&no_broker(), "1596F0000000001", &more);
    let key = std::fs::read_to_string(agent.state_dir().join("node.key")).unwrap();
    let assert_clean = |text: String, kept: &[&str]| {
        for leak in ["SECRET", OPERATOR, OPERATOR_LAT, key.trim()] {
            assert!(!text.contains(leak), "{leak} in {text}");
        }
        kept.iter().for_each(|fact| assert!(text.contains(fact), "{fact} in {text}"));
    };
    let has_failed = |status: &serde_json::Value| status["sensors"][0]["restarts"] != 0;
    agent.http.wait_for_status("the feed's fault", has_failed).unwrap();
    assert_clean(archive(&agent), &["FAIL  tcp", "\"pending\"", "share_operator", "MemTotal"]);
    agent.kill();
    edit_config(
        &agent,
        "[api]",
        "[api]\ntoken = 'SECRET-4-of-sixteen'\ncamera_token = 'SECRET-5-of-sixteen'",
    );
    assert_clean(archive(&agent), &["is refused", "camera_token"]);
    edit_config(&agent, "[api]", "[api]\nkey = 'SECRET-6'\nlogin: SECRET-7");
    assert_clean(archive(&agent), &["unknown key `key`"]);
}
