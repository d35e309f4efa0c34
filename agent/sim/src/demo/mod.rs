//! `cargo demo`: a broker, the collector and the agent in one process, and a link that is cut.
//!
//! The script only sets the scene. Each line that follows reports what the agent or the collector did.

pub(crate) mod sky;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rooivalk_agent::config::Config;
use rooivalk_agent::node::{Daemon, Event, Node};
use rooivalk_agent::uplink::LinkState;
use rooivalk_cloud::Collector;
use rooivalk_contracts::{IncidentState, Label, Position};
use sky::Sky;
use tokio::sync::{broadcast, mpsc};
use uuid::Uuid;

use crate::rig::{Link, Proxy, embedded_broker, free_port};

/// Shows a flight, a link cut, the catch-up and an advisory, with the real agent and collector.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Keep the console up afterwards, with more flights, until Ctrl-C.
    #[arg(long)]
    serve: bool,
}

/// Runs the demo. It fails if any step does not happen.
pub fn run(args: Args) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(stage(args))
}

async fn stage(args: Args) -> Result<()> {
    let (folder, broker) = (tempfile::tempdir()?, embedded_broker()?);
    let link = Proxy::start(broker, Link::FAST)?;
    let site = Position::new(56.0, -1.0).context("no such place")?;
    let sky = Sky::open(folder.path(), site)?;

    let (arrived, arrivals) = mpsc::unbounded_channel();
    let settings = rooivalk_cloud::Settings::new(
        &format!("mqtt://127.0.0.1:{broker}"),
        folder.path().join("cloud"),
    )?;
    let collector = Collector::start(settings, move |arrivals| {
        for arrival in arrivals {
            let line = format!(
                "verified #{} ({} {}), {:.1} s after it was seen",
                arrival.seq,
                arrival.risk,
                arrival.packet.event_label,
                arrival.received_at.since(arrival.observed_at).as_secs_f32()
            );
            let _ = arrived.send((arrival.packet.event_id, line));
        }
        Ok(())
    })?;

    let port = free_port()?;
    let config =
        Config::parse(&folder.path().join("agent.toml"), &config(&link.url(), port, site))?;
    let daemon = Daemon::start(config).await?;
    let mut story = Story::new(daemon.node().clone(), arrivals);
    story.scene(format_args!(
        "A node watches a depot with a 150 m fence. Its console: http://127.0.0.1:{port}/"
    ));
    let ended = tokio::select! {
        ended = play(&mut story, &sky, &link, args.serve) => ended,
        interrupted = tokio::signal::ctrl_c() => Ok(interrupted?),
    };
    daemon.stop().await;
    collector.stop()?;
    ended
}

fn config(broker_url: &str, port: u16, site: Position) -> String {
    format!(
        r#"site_id = "depot-north"
        node_id = "mast-2"
        state_dir = "node"
        uplink.url = "{broker_url}"
        api.listen = "127.0.0.1:{port}"
        site.position = {{ lat = {}, lon = {} }}
        # Quicker to lose a track and readier to ask the cloud than the defaults, to fit in a minute.
        gate = {{ lost_after = "3s", close_after = "5s", analysis_below = 0.94 }}
        [[zone]]
        name = "depot"
        radius = "150 m"
        {}"#,
        site.lat(),
        site.lon(),
        sky::SENSORS
    )
}

async fn play(story: &mut Story, sky: &Sky, link: &Proxy, serve: bool) -> Result<()> {
    story.until("the link to come up", |story| story.link == LinkState::Connected).await?;
    story.scene("A generated drone appears, broadcasting Remote ID.");
    sky.fly("SIMF000000000001");
    story.until("its first packet in the cloud", |story| !story.in_cloud.is_empty()).await?;

    story.scene("The link is cut, and the drone comes on.");
    link.set(Link::Cut);
    story
        .until("the breach", |story| {
            story.labels.contains(Label::PerimeterBreachCandidate.as_str())
        })
        .await?;
    story.scene("The link is mended.");
    link.set(Link::FAST);
    story
        .until("the catch-up and the end of the flight", |story| {
            story.open.is_empty() && story.has_caught_up()
        })
        .await?;

    story.scene(
        "A second drone sends no Remote ID. Only its control link is on the air, at 915 MHz.",
    );
    sky.set_control_link(true);
    story
        .until("the radio to find it", |story| story.labels.contains(Label::RfAnomaly.as_str()))
        .await?;
    story
        .until("the cloud's advisory", |story| {
            story.has_caught_up() && story.unanswered.is_empty() && story.advisories > 0
        })
        .await?;

    let queue = story.node.store.status().queue;
    story.scene(format_args!(
        "The node stored {} packets and dropped {}. The cloud verified {}.",
        queue.accepted,
        queue.dropped,
        story.in_cloud.len()
    ));
    for number in (2..).take_while(|_| serve) {
        sky.set_control_link(number % 2 == 0);
        let next = Instant::now() + sky.fly(&format!("SIMF{number:012}")) + Duration::from_secs(8);
        story.until("the next flight", |_| Instant::now() >= next).await?;
    }
    Ok(())
}

/// Follows the agent and the collector, and tells what they do.
struct Story {
    node: Node,
    events: broadcast::Receiver<Event>,
    arrivals: mpsc::UnboundedReceiver<(Uuid, String)>,
    started: Instant,
    link: LinkState,
    on_node: BTreeSet<Uuid>,
    in_cloud: BTreeSet<Uuid>,
    unanswered: BTreeSet<Uuid>,
    open: BTreeSet<Uuid>,
    labels: BTreeSet<String>,
    advisories: usize,
}

impl Story {
    fn new(node: Node, arrivals: mpsc::UnboundedReceiver<(Uuid, String)>) -> Self {
        let [on_node, in_cloud, unanswered, open] = Default::default();
        let (events, started, link, labels) =
            (node.events.subscribe(), Instant::now(), LinkState::Offline, BTreeSet::new());
        Self {
            node,
            events,
            arrivals,
            started,
            link,
            on_node,
            in_cloud,
            unanswered,
            open,
            labels,
            advisories: 0,
        }
    }

    fn has_caught_up(&self) -> bool {
        self.on_node.is_subset(&self.in_cloud)
    }

    fn scene(&self, text: impl Display) {
        let _ = writeln!(std::io::stdout(), "\n{text}");
    }

    fn tell(&self, who: &str, what: impl Display) {
        let _ = writeln!(
            std::io::stdout(),
            "{:6.1} s  {who:<5}  {what}",
            self.started.elapsed().as_secs_f32()
        );
    }

    async fn until(&mut self, what: &str, has_happened: impl Fn(&Self) -> bool) -> Result<()> {
        let asked = Instant::now();
        while !has_happened(self) {
            ensure!(asked.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
            tokio::select! {
                biased;
                Ok(event) = self.events.recv() => self.hear(event),
                Some((event_id, line)) = self.arrivals.recv() => {
                    ensure!(self.in_cloud.insert(event_id), "the collector reported a packet twice");
                    self.tell("cloud", line);
                }
                () = tokio::time::sleep(Duration::from_millis(50)) => {}
            }
            self.check_link();
        }
        Ok(())
    }

    fn check_link(&mut self) {
        let status = self.node.status();
        if std::mem::replace(&mut self.link, status.link.state) != self.link {
            self.tell("node", status.line());
        }
    }

    fn hear(&mut self, event: Event) {
        self.check_link();
        match event {
            Event::Packet(escalation) => {
                let packet = &escalation.packet;
                self.tell(
                    "node",
                    format_args!("{} {}: {}", escalation.risk, packet.event_label, packet.summary),
                );
                if self.link == LinkState::Offline {
                    self.tell("node", self.node.status().line());
                }
                self.on_node.insert(packet.event_id);
                self.unanswered.extend(packet.requires_cloud_analysis.then_some(packet.event_id));
                self.labels.insert(packet.event_label.to_string());
                self.open.insert(escalation.incident);
                self.open.retain(|open| {
                    *open != escalation.incident || escalation.state != IncidentState::Closed
                });
            }
            Event::Advisory(advisory) => {
                self.advisories += 1;
                self.unanswered.remove(&advisory.event_id);
                self.tell(
                    "node",
                    format_args!(
                        "advisory over live-wire: {}",
                        advisory.text.trim().replace('\n', " ")
                    ),
                );
            }
            Event::Tracks(_) => {}
        }
    }
}
