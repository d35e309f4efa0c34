//! `status`, `tail` and `drill`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rooivalk_sim::rig::{
    Agent, Collector, Process, embedded_broker, json_lines, wait_for, wait_until,
};
use serde_json::Value;

use crate::{after_flight, edit_config, no_broker, post, tool};

#[test]
fn status_shows_the_link_queue_and_sensors_and_its_json_is_the_apis() {
    let agent = after_flight(&no_broker(), "1596F0000000001", "");
    let served = agent
        .http
        .wait_for_status("a failed dial", |status| !status["link"]["fault"].is_null())
        .unwrap();
    let screen = tool(&agent, "status").ok();
    let pending = format!("{} pending", served["queue"]["pending"]);
    for fact in [
        "depot-north/mast-2",
        "offline",
        "fix: ",
        &pending,
        "roof (remote-id) finished",
        "1596F0000000001",
    ] {
        assert!(screen.contains(fact), "{fact} in {screen}");
    }
    assert!(screen.lines().count() < 24);
    // Ages and counts of attempts move too, but not between every two readings.
    wait_until("the same status both ways", || {
        let mut served = agent.http.status().unwrap();
        let printed: Value = serde_json::from_str(&tool(&agent, "status --json").ok()).unwrap();
        ["time", "uptime_s"].iter().for_each(|moving| served[moving] = printed[moving].clone());
        printed == served
    })
    .unwrap();
}

#[test]
fn with_the_agent_down_and_its_recording_gone_the_store_can_still_be_read() {
    let mut agent = after_flight(&no_broker(), "1596F0000000001", "");
    let pending = agent.http.status().unwrap()["queue"]["pending"].clone();
    agent.kill();
    std::fs::remove_file(agent.folder.path().join("flight.pcap")).unwrap();
    let ran = tool(&agent, "status");
    ran.says(1, "is not running");
    ran.says(1, &format!("{pending} pending"));
    let ran = tool(&agent, "status --json");
    assert_eq!((ran.code, &json_lines(&ran.out).unwrap()[0]["queue"]["pending"]), (1, &pending));
    assert_eq!(tool(&agent, "export").ok().lines().count(), pending);
    tool(&agent, "drill").says(1, "is not running");
}

#[test]
fn the_token_goes_to_the_agent_and_neither_to_a_proxy_nor_to_the_screen() {
    let agent = Agent::new(&no_broker(), "").unwrap();
    edit_config(&agent, "[api]", "[api]\ntoken = 'a-secret-of-the-test'");
    let _service = Process::spawn(&mut agent.command(&["run"]).unwrap()).unwrap();
    let mut status = agent.command(&["status"]).unwrap();
    status
        .env("ALL_PROXY", no_broker().replace("mqtt", "http"))
        .env_remove("NO_PROXY")
        .env_remove("no_proxy");
    let ran =
        wait_for("status", || Some(crate::run(&mut status)).filter(|ran| ran.code == 0)).unwrap();
    assert!(!ran.out.contains("a-secret"));
}

#[test]
fn tail_shows_each_packet_once_in_order_across_a_restart() {
    let mut agent = Agent::started(&no_broker(), "").unwrap();
    ["Old", "One"].iter().for_each(|summary| post(&agent, summary));
    let tail = Process::spawn(&mut agent.command(&["tail", "--json", "-n", "1"]).unwrap()).unwrap();
    wait_until("the first line", || tail.stdout().contains("One")).unwrap();
    post(&agent, "Two");
    agent.start().unwrap();
    post(&agent, "Three");
    wait_until("the last line", || {
        tail.stdout().contains("Three") && tail.stdout().ends_with('\n')
    })
    .unwrap();
    let lines = json_lines(&tail.stdout()).unwrap();
    assert_eq!(
        lines.iter().map(|line| &line["packet"]["summary"]).collect::<Vec<_>>(),
        ["One", "Two", "Three"]
    );
}

#[test]
fn tail_ends_quietly_when_its_reader_leaves_though_nothing_new_comes() {
    let agent = Agent::started(&no_broker(), "").unwrap();
    post(&agent, "One");
    let mut tail =
        agent.command(&["tail", "--json"]).unwrap().stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(tail.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    assert!(wait_for("tail to end", || tail.try_wait().unwrap()).unwrap().success());
    tail.wait().unwrap();
}

#[test]
fn a_drill_reaches_the_collector_as_a_test_and_tail_shows_its_advisory() {
    let url = format!("mqtt://127.0.0.1:{}", embedded_broker().unwrap());
    let collector = Collector::start(&url, &[]).unwrap();
    let agent = Agent::started(&url, "heartbeat = '1s'").unwrap();
    post(&agent, "Not a drill");
    collector.wait_for_packets(1).unwrap();
    let tail = Process::spawn(&mut agent.command(&["tail"]).unwrap()).unwrap();
    wait_until("the first line", || tail.stdout().contains("Not a drill")).unwrap();

    let printed = tool(&agent, "drill").ok();
    let drill = collector.wait_for_packets(2).unwrap().remove(1);
    let event_id = drill["packet"]["event_id"].as_str().unwrap();
    assert_eq!(drill["test"], true);
    assert!(printed.contains(event_id) && printed.contains("ok    advisory"), "{printed}");
    let answer = format!("advisory for packet {}", &event_id[30..]);
    wait_until("the advisory", || tail.stdout().contains(&answer)).unwrap();
    assert!(tail.stdout().find("DRILL").unwrap() < tail.stdout().find(&answer).unwrap());
}

#[test]
fn a_drill_with_the_link_down_says_why_and_stays_queued() {
    let agent = Agent::started(&no_broker(), "").unwrap();
    agent
        .http
        .wait_for_status("a failed dial", |status| !status["link"]["fault"].is_null())
        .unwrap();
    tool(&agent, "drill --timeout 100ms").says(1, "stays queued: cannot connect");
    assert_eq!(agent.http.status().unwrap()["queue"]["pending"], 1);
}
