//! A collector, its broker, and the means to talk to both.

use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
use rooivalk_contracts::link::{Message, Ranges, Receipt, Record};
use rooivalk_sim::rig::{
    Client, Collector, Http, Mosquitto, Postgres, Publisher, ScriptedNode, embedded_broker,
    free_port, json_lines, wait_for, wait_until,
};
use serde_json::Value;

/// SQLite comes with the embedded broker, and PostgreSQL with Mosquitto and a shared subscription.
pub enum Backend<'a> {
    Sqlite,
    Postgres(&'a Postgres),
}

pub struct Cloud<'a> {
    pub collector: Collector,
    pub url: String,
    /// Hears everything on the broker.
    pub listener: Client,
    publisher: Publisher,
    metrics: Http,
    storage: Vec<String>,
    database: Option<(&'a Postgres, String)>,
    _broker: Option<Mosquitto>,
}

impl<'a> Cloud<'a> {
    pub fn start(backend: &Backend<'a>, more: &[&str]) -> Result<Self> {
        let (port, broker, database, storage) = match backend {
            Backend::Sqlite => (embedded_broker()?, None, None, Vec::new()),
            Backend::Postgres(server) => {
                let (broker, name) = (Mosquitto::started()?, format!("test_{}", fastrand::u64(..)));
                let storage = vec!["--database".to_owned(), server.create(&name)?];
                (broker.port, Some(broker), Some((*server, name)), storage)
            }
        };
        let (url, metrics_port) = (format!("mqtt://127.0.0.1:{port}"), free_port()?);
        let address = format!("127.0.0.1:{metrics_port}");
        let mut arguments = [&["--metrics", &address], more].concat();
        arguments.extend(storage.iter().map(String::as_str));
        let cloud = Self {
            collector: Collector::capped(&url, &arguments)?,
            listener: Client::subscribe(port, "rooivalk/v1/#")?,
            publisher: Publisher::connect(port),
            metrics: Http::new(metrics_port),
            url,
            storage,
            database,
            _broker: broker,
        };
        cloud.wait_for_metric("broker_connected", 1)?;
        Ok(cloud)
    }

    /// A node whose key the collector has pinned.
    pub fn node(&self, name: &str) -> Result<ScriptedNode> {
        let mut node = ScriptedNode::new(name)?;
        let hello = node.heartbeat(Ranges::default());
        self.send(&node, hello)?;
        self.receipt(&node, "a greeting", |_| true)?;
        Ok(node)
    }

    pub fn send(&self, node: &ScriptedNode, message: Message) -> Result<()> {
        self.publisher.send(&node.name, message)
    }

    /// Sends `record` and waits for its receipt.
    pub fn deliver(&self, node: &ScriptedNode, record: &Record) -> Result<()> {
        self.send(node, node.json(record))?;
        self.confirmed(node, record)
    }

    pub fn confirmed(&self, node: &ScriptedNode, record: &Record) -> Result<()> {
        self.receipt(node, "a record's receipt", |receipt| holds(receipt, record)).map(drop)
    }

    pub fn receipts(&self, node: &ScriptedNode) -> Vec<Receipt> {
        let payloads = self.payloads(node, "receipts");
        payloads.iter().map(|payload| Receipt::decode(payload).expect("a receipt")).collect()
    }

    pub fn receipt(
        &self,
        node: &ScriptedNode,
        what: &str,
        wanted: impl Fn(&Receipt) -> bool,
    ) -> Result<Receipt> {
        wait_for(what, || self.receipts(node).into_iter().find(&wanted))
            .with_context(|| self.collector.process.stderr())
    }

    /// All that has been published on one of a node's topics.
    pub fn payloads(&self, node: &ScriptedNode, channel: &str) -> Vec<Vec<u8>> {
        let (topic, received) =
            (format!("rooivalk/v1/{}/{channel}", node.name), self.listener.received());
        received
            .iter()
            .filter(|message| message.topic == topic)
            .map(|message| message.payload.to_vec())
            .collect()
    }

    pub fn wait_for_metric(&self, name: &str, at_least: u64) -> Result<()> {
        let value = || {
            let (page, start) =
                (self.metrics.get("/metrics").ok()?.1, format!("rooivalk_cloud_{name} "));
            page.lines().find_map(|line| line.strip_prefix(&start)?.parse::<u64>().ok())
        };
        wait_until(name, || value() >= Some(at_least))
            .with_context(|| self.collector.process.stderr())
    }

    pub fn wait_for_refusals(&self, reason: &str, at_least: u64) -> Result<()> {
        self.wait_for_metric(&format!("refused_total{{reason=\"{reason}\"}}"), at_least)
    }

    pub fn command(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = self.collector.command(arguments)?;
        command.args(&self.storage);
        Ok(command)
    }

    pub fn output(&self, arguments: &[&str]) -> Result<Output> {
        Ok(self.command(arguments)?.output()?)
    }

    /// What a command that must succeed prints.
    pub fn text(&self, arguments: &[&str]) -> Result<String> {
        let ended = self.output(arguments)?;
        ensure!(
            ended.status.success(),
            "{arguments:?}: {}",
            String::from_utf8_lossy(&ended.stderr)
        );
        Ok(String::from_utf8(ended.stdout)?)
    }

    /// The message of a command that must fail.
    pub fn refusal(&self, arguments: &[&str]) -> Result<String> {
        let ended = self.output(arguments)?;
        ensure!(ended.status.code() == Some(1), "{arguments:?} gave {}", ended.status);
        Ok(String::from_utf8(ended.stderr)?)
    }

    pub fn rows(&self, arguments: &[&str]) -> Result<Vec<Value>> {
        json_lines(&self.text(&[arguments, &["--json"]].concat())?)
    }

    pub fn alerts(&self) -> Result<Vec<String>> {
        Ok(column(&self.rows(&["alerts"])?, "/kind"))
    }

    /// Runs SQL behind the collector's back, and returns the number that it gives, if any.
    pub fn sql(&self, sql: &str) -> Result<Option<i64>> {
        if let Some((server, name)) = &self.database {
            return Ok(server.query(name, sql)?.parse().ok());
        }
        let db = rusqlite::Connection::open(self.collector.data.path().join("collector.db"))?;
        let mut statement = db.prepare(sql)?;
        Ok(statement.query([])?.next()?.map(|row| row.get(0)).transpose()?)
    }
}

pub fn holds(receipt: &Receipt, record: &Record) -> bool {
    receipt.held.get(&record.run).is_some_and(|seqs| seqs.contains(record.seq))
}

/// One field of each row, as text.
pub fn column(rows: &[Value], pointer: &str) -> Vec<String> {
    let cells = rows.iter().map(|row| row.pointer(pointer).unwrap_or(&Value::Null));
    cells.map(|cell| cell.as_str().map_or_else(|| cell.to_string(), String::from)).collect()
}
