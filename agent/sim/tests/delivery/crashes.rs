//! Processes that are killed, stores that are damaged, and disks that fill.

use std::process::Command;
use std::time::Duration;

use rooivalk_sim::rig::{Agent, Client, Collector, Mosquitto, embedded_broker, json_lines};
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::*;

#[test]
fn two_hundred_kills_lose_nothing_that_was_acknowledged() {
    let port = embedded_broker().unwrap();
    let subscriber = Client::subscribe(port, ESCALATIONS).unwrap();
    let mut agent = Agent::new(&format!("mqtt://127.0.0.1:{port}"), "").unwrap();
    let (mut rng, mut next) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..200 {
        agent.start().unwrap();
        let http = agent.http.clone();
        // A post that got no answer is sent again after the restart, as a careful client would.
        let poster = std::thread::spawn(move || {
            (next..next + 12)
                .step_by(2)
                .find(|&n| try_post(&http, n..n + 2) != 200)
                .unwrap_or(next + 12)
        });
        std::thread::sleep(Duration::from_micros(rng.u64(..12_000)));
        agent.kill();
        next = poster.join().unwrap();
    }
    agent.start().unwrap();
    post(&agent, next..next + 2);
    wait_for_numbers(&subscriber, 0..next + 2);
    let queue = wait_for_queue(&agent, "pending", 0);
    assert_eq!((&queue["accepted"], &queue["rescue"]), (&json!(next + 2), &Value::Null));
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_zeroed_store_is_told_to_the_cloud_and_restarted_numbers_are_not_duplicates() {
    let broker = Mosquitto::started().unwrap();
    let collector = Collector::start(&broker.url(), &[]).unwrap();
    let mut agent = Agent::started(&broker.url(), "").unwrap();
    post(&agent, 0..20);
    collector.wait_for_packets(20).unwrap();
    agent.kill();
    for name in ["store.db", "store.db-wal", "store.lock"] {
        let path = agent.state_dir().join(name);
        std::fs::write(&path, vec![0; path.metadata().unwrap().len() as usize]).unwrap();
    }
    agent.start().unwrap();
    post(&agent, 20..40);
    collector.wait_for_packets(41).unwrap();
    let lines = json_lines(&collector.process.stdout()).unwrap();
    assert_eq!(lines.iter().filter(|line| line["seq"] == 2).count(), 2);
    assert!(
        lines.iter().any(|line| line["packet"]["event_label"] == "operator_attention_required")
    );
    assert!(agent.state_dir().join("store.db.damaged-1").exists());
}

#[test]
fn on_a_full_disk_live_packets_go_and_posts_get_507_until_there_is_room() {
    let port = embedded_broker().unwrap();
    let subscriber = Client::subscribe(port, ESCALATIONS).unwrap();
    let mut agent = Agent::started(&format!("mqtt://127.0.0.1:{port}"), "").unwrap();
    post(&agent, 0..5);
    let pid = Pid::from_raw(agent.process().unwrap().id().cast_signed());
    let limit_files =
        |current| prlimit(pid, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    limit_files(Some(0));
    assert_eq!(try_post(&agent.http, 5..10), 507);
    sight_a_drone(&agent);
    subscriber
        .wait_for("the live packet", |packet| packet.property("risk") == Some("high"))
        .unwrap();
    limit_files(None);
    post(&agent, 5..10);
    wait_for_numbers(&subscriber, 0..10);
    let accepted = wait_for_queue(&agent, "pending", 0)["accepted"].as_u64().unwrap();
    agent.start().unwrap();
    assert!(
        accepted > 10
            && wait_for_queue(&agent, "dropped", 0)["accepted"].as_u64() >= Some(accepted)
    );
}

#[test]
fn a_node_starts_on_a_full_disk_and_lets_readers_in_once_there_is_room() {
    let mut agent = Agent::started("mqtt://127.0.0.1:9", "").unwrap();
    post(&agent, 0..5);
    let (run, mut limited) = (agent.command(&["run"]).unwrap(), Command::new("sh"));
    limited.args(["-c", "ulimit -S -f 8 && exec \"$@\"", "sh"]);
    limited.arg(run.get_program()).args(run.get_args());
    agent.start_as(limited).unwrap();
    assert_eq!(try_post(&agent.http, 5..10), 507);

    let pid = Pid::from_raw(agent.process().unwrap().id().cast_signed());
    prlimit(pid, Resource::Fsize, Rlimit { current: None, maximum: None }).unwrap();
    agent.http.wait_for_status("no fault", |status| status["queue"]["fault"].is_null()).unwrap();
    post(&agent, 5..10);
    let exported = agent.command(&["export"]).unwrap().output().unwrap();
    assert!(exported.stdout.split(|byte| *byte == b'\n').count() > 10, "{exported:?}");
}
