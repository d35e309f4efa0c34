//! Links and brokers that fail, with Mosquitto.

use std::time::Duration;

use rooivalk_sim::rig::{Agent, Client, Collector, Link, Mosquitto, Proxy};

use crate::*;

const SLOW: Link =
    Link::Up { round_trip: Duration::from_millis(50), bits_per_second: Some(256_000) };

#[test]
#[ignore = "needs Mosquitto"]
fn a_link_that_goes_silent_mid_drain_is_noticed_and_loses_nothing() {
    let broker = Mosquitto::started().unwrap();
    let (subscriber, proxy) = (
        Client::subscribe(broker.port, ESCALATIONS).unwrap(),
        Proxy::start(broker.port, SLOW).unwrap(),
    );
    let agent = Agent::started(&proxy.url(), "").unwrap();
    post(&agent, 0..400);
    wait_for_numbers(&subscriber, 0..5);
    proxy.set(Link::Silent);
    wait_for_link(&agent, "offline");
    proxy.set(Link::FAST);
    wait_for_numbers(&subscriber, 0..400);
    wait_for_queue(&agent, "pending", 0);
}

#[test]
#[ignore = "needs Mosquitto"]
fn an_idle_link_that_goes_silent_is_noticed_and_the_broker_publishes_the_will() {
    let broker = Mosquitto::started().unwrap();
    let (watcher, proxy) = (
        Client::subscribe(broker.port, STATUS).unwrap(),
        Proxy::start(broker.port, Link::FAST).unwrap(),
    );
    let agent = Agent::started(&proxy.url(), "").unwrap();
    watcher.wait_for("a heartbeat", |status| status.json()["state"] == "online").unwrap();
    proxy.set(Link::Silent);
    wait_for_link(&agent, "offline");
    watcher.wait_for("the will", |status| status.json()["state"] == "offline").unwrap();
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_wrong_acl_or_no_subscriber_deletes_nothing() {
    let mut broker = Mosquitto::new().unwrap();
    std::fs::write(broker.folder.path().join("acl"), "topic read #\n").unwrap();
    broker.start("acl_file acl").unwrap();
    let agent = Agent::started(&broker.url(), "").unwrap();
    post(&agent, 0..50);
    wait_for_link(
        &agent,
        "not authorized to publish on rooivalk/v1/depot-north/mast-2/escalations",
    );
    broker.start("").unwrap();
    wait_for_link(&agent, "no matching subscribers");
    wait_for_queue(&agent, "pending", 50);
    wait_for_numbers(&Client::subscribe(broker.port, ESCALATIONS).unwrap(), 0..50);
}

#[test]
#[ignore = "needs Mosquitto"]
fn what_a_broker_took_and_lost_reaches_a_collector_that_comes_later() {
    let mut broker = Mosquitto::started().unwrap();
    let bystander = Client::subscribe(broker.port, ESCALATIONS).unwrap();
    let mut agent = Agent::started(&broker.url(), "").unwrap();
    post(&agent, 0..100);
    wait_for_queue(&agent, "unconfirmed", 100);
    drop(bystander);
    broker.start("").unwrap();
    agent.configure(&broker.url(), "encoding = 'compact'").unwrap();
    agent.start().unwrap();
    post(&agent, 100..150);
    wait_for_connection(&agent);
    let collector = Collector::start(&broker.url(), &[]).unwrap();
    collector.wait_for_packets(150).unwrap();
    wait_for_queue(&agent, "pending", 0);
    wait_for_queue(&agent, "unconfirmed", 0);
    assert_eq!(collector.wait_for_packets(150).unwrap().len(), 150);
}

#[test]
#[ignore = "needs Mosquitto"]
fn two_boxes_from_one_card_are_named_and_both_deliver() {
    let broker = Mosquitto::started().unwrap();
    let collector = Collector::start(&broker.url(), &[]).unwrap();
    let mut first = Agent::started(&broker.url(), "").unwrap();
    post(&first, 0..10);
    collector.wait_for_packets(10).unwrap();
    first.kill();
    let mut second = Agent::new(&broker.url(), "").unwrap();
    std::fs::create_dir(second.state_dir()).unwrap();
    for file in std::fs::read_dir(first.state_dir()).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), second.state_dir().join(file.file_name())).unwrap();
    }
    first.start().unwrap();
    second.start().unwrap();
    post(&first, 10..40);
    post(&second, 40..70);
    for agent in [&first, &second] {
        wait_for_link(agent, "cloned card");
        wait_for_queue(agent, "pending", 0);
    }
    assert_eq!(collector.wait_for_packets(70).unwrap().len(), 70);
}

#[test]
#[ignore = "needs Mosquitto and libfaketime"]
fn a_clock_that_starts_in_1970_and_then_steps_stops_nothing() {
    let broker = Mosquitto::started().unwrap();
    let subscriber = Client::subscribe(broker.port, ESCALATIONS).unwrap();
    let proxy = Proxy::start(broker.port, Link::Cut).unwrap();
    let mut agent = Agent::new(&proxy.url(), "").unwrap();
    let clock = agent.folder.path().join("clock");
    let set_clock = |year: u32| {
        std::fs::write(clock.with_extension("new"), format!("@{year}-01-02 00:00:00")).unwrap();
        std::fs::rename(clock.with_extension("new"), &clock).unwrap();
    };
    set_clock(1970);
    let library =
        format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
    assert!(std::path::Path::new(&library).exists(), "install libfaketime");
    let mut command = agent.command(&["run"]).unwrap();
    command.env("LD_PRELOAD", library).env("FAKETIME_TIMESTAMP_FILE", &clock);
    command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    agent.start_as(command).unwrap();
    post(&agent, 0..1);
    for (number, year) in (1..).zip([2030, 2031, 2029]) {
        set_clock(year);
        post(&agent, number..number + 1);
        proxy.set(Link::FAST);
        wait_for_numbers(&subscriber, 0..number + 1);
    }
    for message in subscriber.received().iter() {
        let in_1970 = message.property("observed_at").unwrap().starts_with("1970");
        assert_eq!(in_1970, message.property("seq") == Some("1"));
        assert_eq!(in_1970, message.property("clock") == Some("unset"));
    }
}
