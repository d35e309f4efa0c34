//! A long run of the real programs, with every kind of sensor, a flapping link and `kill -9`.

mod air;
mod books;
mod leaks;
mod usage;

use std::fmt::Display;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use air::Air;
use anyhow::{Context, Result, ensure};
use books::Books;
use fastrand::Rng;
use leaks::Search;
use rooivalk_contracts::Position;
use usage::Usage;
pub(crate) use usage::holdings;

use crate::rig::{Agent, Collector, Link, Mosquitto, Proxy, wait_for};

const PASSWORD: &str = "soak-broker-password";
const CAMERA_TOKEN: &str = "soak-camera-token-0123456789";
const POSTS_A_SECOND: usize = 20;
/// The tenths of the run in which the agent is killed. Between them lie two long lives.
const DEADLY_TENTHS: [usize; 3] = [0, 3, 9];
const SLOW: Link =
    Link::Up { round_trip: Duration::from_millis(600), bits_per_second: Some(256_000) };
const LINKS: [Link; 6] = [Link::FAST, Link::FAST, SLOW, Link::Cut, Link::Cut, Link::Silent];

/// Runs a node under abuse, and fails if it grows, loses a packet or leaks. Needs Mosquitto.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// How long to run.
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=10_080))]
    minutes: u64,
    /// Cap the agent's heap and thread stacks at this many MiB with `prlimit --data`, and fail if more
    /// is ever resident.
    #[arg(long)]
    memory_mib: Option<u32>,
    /// Chooses the kills and the link's faults.
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// Runs the soak and prints its figures.
pub fn run(args: Args) -> Result<()> {
    let mut soak = Soak::start(args)?;
    let outcome = soak.abuse().and_then(|()| soak.judge());
    outcome.with_context(|| {
        let log = soak.agent.log();
        let lines: Vec<_> = log.lines().collect();
        format!("the agent's log ends:\n{}", lines[lines.len().saturating_sub(20)..].join("\n"))
    })
}

fn say(text: impl Display) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

struct Soak {
    args: Args,
    site: Position,
    agent: Agent,
    air: Air,
    link: Proxy,
    collector: Collector,
    search: Search,
    books: Books,
    usage: Usage,
    lives: u32,
    _broker: Mosquitto,
}

impl Soak {
    fn start(args: Args) -> Result<Self> {
        let broker = Mosquitto::started()?;
        let link = Proxy::start(broker.port, Link::FAST)?;
        let agent = Agent::new(&link.url(), "")?;
        let password = agent.folder.path().join("password");
        let mut file = File::options().create_new(true).write(true).mode(0o600).open(password)?;
        file.write_all(PASSWORD.as_bytes())?;
        let site = Position::new(56.0, -1.0).context("no such place")?;
        let air = Air::open(agent.folder.path(), site)?;
        let (operator_id, operator_position) = air.operator.clone();
        let private = vec![
            ("the operator's ID", operator_id),
            ("the broker's password", PASSWORD.to_owned()),
            ("the camera's token", CAMERA_TOKEN.to_owned()),
        ];
        let mut soak = Self {
            search: Search::start(broker.port, private, operator_position)?,
            collector: Collector::start(&broker.url(), &[])?,
            books: Books::default(),
            usage: Usage::default(),
            lives: 0,
            _broker: broker,
            args,
            site,
            agent,
            air,
            link,
        };
        soak.restart("")?;
        soak.search.add("the node's key", soak.node_key()?);
        Ok(soak)
    }

    fn node_key(&self) -> Result<String> {
        Ok(fs::read_to_string(self.agent.state_dir().join("node.key"))?.trim().to_owned())
    }

    /// `kill -9`, then a new life in the other encoding, with `more` in its config.
    fn restart(&mut self, more: &str) -> Result<()> {
        self.lives += 1;
        let encoding = if self.lives.is_multiple_of(2) { "compact" } else { "json" };
        let (lat, lon, sensors) = (self.site.lat(), self.site.lon(), Air::sensors());
        let settings = format!(
            r#"encoding = "{encoding}"
            username = "mast-2"
            password_file = "password"
            [site]
            position = {{ lat = {lat}, lon = {lon} }}
            [[zone]]
            name = "depot"
            radius = "150 m"
            {sensors}
            {more}"#
        );
        self.agent.configure(&self.link.url(), &settings)?;
        let path = self.agent.config_path();
        let api = format!("[api]\ncamera_token = \"{CAMERA_TOKEN}\"");
        fs::write(&path, fs::read_to_string(&path)?.replace("[api]", &api))?;

        let run = self.agent.command(&["run"])?;
        let Some(mib) = self.args.memory_mib else { return self.agent.start_as(run) };
        let mut capped = Command::new("prlimit");
        capped.arg(format!("--data={}", u64::from(mib) << 20));
        capped.arg(run.get_program()).args(run.get_args());
        self.agent.start_as(capped)
    }

    fn abuse(&mut self) -> Result<()> {
        let (seconds, started) = (self.args.minutes * 60, Instant::now());
        let (mut rng, mut next_flap) = (Rng::with_seed(self.args.seed), 0);
        for second in 0..seconds {
            sleep(Duration::from_secs(second).saturating_sub(started.elapsed()));
            let tenth = (second * 10 / seconds) as usize;
            if second == next_flap {
                self.link.set(LINKS[rng.usize(..LINKS.len())]);
                next_flap += rng.u64(2..20);
            }
            self.air.step(second)?;
            self.books.post(
                &self.agent.http,
                POSTS_A_SECOND,
                "A radar track over the north gate.",
            )?;
            if DEADLY_TENTHS.contains(&tenth) && rng.u8(..5) == 0 {
                // Most often while that post is on its way up the link.
                sleep(Duration::from_millis(rng.u64(..20).pow(2)));
                ensure!(self.agent.process()?.exit_status().is_none(), "the agent died by itself");
                self.restart("")?;
            }
            let status = self.agent.http.status()?;
            let queue = self.books.audit(&status)?;
            self.usage.sample(tenth, &mut self.agent)?;
            self.search.catch_up()?;
            if (second + 1).is_multiple_of(seconds / 10) {
                let resident = self.agent.process()?.figure("status", "VmRSS")?;
                say(format_args!(
                    "{:>5} s  life {}, {resident} KiB, {} accepted, {} pending",
                    second + 1,
                    self.lives,
                    queue.accepted,
                    queue.pending
                ));
                if !DEADLY_TENTHS.contains(&tenth) {
                    let mut sensors = status["sensors"].as_array().context("no sensors")?.iter();
                    let all_listen = sensors.all(|sensor| sensor["state"] == "listening");
                    ensure!(all_listen, "a sensor hears nothing: {}", status["sensors"]);
                }
            }
        }
        Ok(())
    }

    fn judge(&mut self) -> Result<()> {
        say(&self.usage);
        say(format_args!(
            "{} kills, {} attempts to connect, and at most {} packets pending.",
            self.lives - 1,
            self.link.connections(),
            self.books.most_pending
        ));
        // A connection that met a silent link stays dead until it is cut.
        self.link.set(Link::Cut);
        sleep(Duration::from_millis(200));
        self.link.set(Link::FAST);
        say(self.books.close(&self.agent.http, &self.collector)?);
        self.prove_privacy()?;
        let cap_kib = self.args.memory_mib.map_or(u64::MAX, |mib| u64::from(mib) << 10);
        ensure!(self.usage.peak_resident_kib <= cap_kib, "more was resident than the cap allows");
        self.usage.ensure_flat()?;
        say("Passed.");
        Ok(())
    }

    /// Fails if anything private has left, or if the search misses it once it is let out on purpose.
    fn prove_privacy(&mut self) -> Result<()> {
        self.search.catch_up()?;
        let Search { found, messages, blobs, .. } = &self.search;
        ensure!(found.is_empty(), "this left the node: {found:?}");
        say(format_args!("Nothing private in {messages} messages and {} blobs.", blobs.len()));

        self.restart("[privacy]\nshare_operator = true")?;
        self.air.fly(self.args.minutes * 60);
        let secrets = format!("{PASSWORD} {CAMERA_TOKEN} {}", self.node_key()?);
        self.books.post(&self.agent.http, POSTS_A_SECOND, &secrets)?;
        wait_for("the search to find what was let out", || {
            self.search.catch_up().map(|()| self.search.has_found_all().then_some(())).transpose()
        })
        .with_context(|| format!("it found only {:?}", self.search.found))??;
        say(format_args!("Let out on purpose, all were found: {:?}.", self.search.found));
        Ok(())
    }
}
