//! What a collector is told on its command line.

use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Parser;
use url::Url;

use crate::advisory::ModelSettings;
use crate::blobs::BlobStore;
use crate::broker::BrokerSettings;
use crate::db::Db;

const STORE_FILE: &str = "collector.db";

/// How a collector is set up.
#[derive(Debug, Clone, Parser)]
pub struct Settings {
    /// Pin no key at first contact: take only nodes that `enrol` has named
    #[arg(long)]
    pub(crate) enrolled_only: bool,
    /// How long a node may be off the broker, or overdue, before that is an alert
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration)]
    pub(crate) silence_grace: Duration,
    /// Serve Prometheus metrics at http://ADDRESS/metrics
    #[arg(long, value_name = "ADDRESS")]
    pub(crate) metrics: Option<SocketAddr>,
    /// POST each packet, alert and site incident here as JSON
    #[arg(long, env = "ROOIVALK_WEBHOOK", value_name = "URL", hide_env_values = true)]
    pub(crate) webhook: Option<Url>,
    /// A file that holds the webhook's bearer token
    #[arg(long, value_name = "FILE", requires = "webhook")]
    pub(crate) webhook_token_file: Option<PathBuf>,
    /// The name of the shared subscription [default: made from the database's id]
    #[arg(long, value_name = "GROUP", requires = "database")]
    pub(crate) share: Option<rooivalk_contracts::Name>,
    #[command(flatten)]
    pub(crate) storage: Storage,
    #[command(flatten)]
    pub(crate) broker: BrokerSettings,
    #[command(flatten)]
    pub(crate) model: ModelSettings,
}

impl Settings {
    /// What `rooivalk-cloud run --broker URL --data DIR` does.
    pub fn new(broker_url: &str, data: impl AsRef<Path>) -> anyhow::Result<Self> {
        let words = ["run", "--broker", broker_url, "--data"].map(OsStr::new);
        Ok(Self::try_parse_from(words.into_iter().chain([data.as_ref().as_os_str()]))?)
    }
}

/// Reads a span of time that is short enough to add to any other.
pub fn duration(text: &str) -> Result<Duration, String> {
    let span = humantime::parse_duration(text).ok().filter(|span| span.as_secs() < 1 << 32);
    span.ok_or_else(|| "write a span of time, such as 30s or 5min".into())
}

/// Where everything is kept.
#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Storage")]
pub struct Storage {
    /// The folder for the SQLite store, the evidence and the policy key
    #[arg(long, env = "ROOIVALK_DATA", value_name = "DIR", required_unless_present = "database")]
    pub data: Option<PathBuf>,
    /// Use PostgreSQL, which several collectors can share: postgres://USER@HOST/DATABASE
    #[arg(long, env = "ROOIVALK_DATABASE", value_name = "URL", hide_env_values = true)]
    pub database: Option<String>,
    /// Trust these PEM certificates for PostgreSQL instead of the system's
    #[arg(long, value_name = "FILE", requires = "database")]
    pub database_ca: Option<PathBuf>,
    /// Keep evidence in s3://BUCKET/PREFIX, az://CONTAINER/PREFIX or a folder [default: DIR/blobs]
    #[arg(long, env = "ROOIVALK_BLOBS", value_name = "URL")]
    pub blobs: Option<String>,
}

impl Storage {
    /// Opens the store, and makes it if there is none.
    pub fn create(&self) -> anyhow::Result<Db> {
        if let Some(url) = &self.database {
            return Db::postgres(url, self.database_ca.as_deref());
        }
        let file = self.folder("--database")?.join(STORE_FILE);
        Db::sqlite(&file).with_context(|| format!("cannot use {}", file.display()))
    }

    /// Opens a store that exists. A mistyped folder must not pass for an empty fleet.
    pub fn open(&self) -> anyhow::Result<Db> {
        if let (None, Some(data)) = (&self.database, &self.data) {
            ensure!(
                !matches!(data.join(STORE_FILE).try_exists(), Ok(false)),
                "there is no store in {}\nfix: give the --data or --database that `run` was given",
                data.display()
            );
        }
        self.create()
    }

    pub fn blob_store(&self) -> anyhow::Result<BlobStore> {
        match &self.blobs {
            Some(place) => BlobStore::at(place),
            None => BlobStore::folder(&self.folder("--blobs")?.join("blobs")),
        }
    }

    /// The data folder, which is needed unless the flag `instead` is given.
    pub fn folder(&self, instead: &str) -> anyhow::Result<&Path> {
        let data = self.data.as_deref();
        let data =
            data.with_context(|| format!("no folder is given\nfix: add --data or {instead}"))?;
        create_private_dir(data).map(|()| data)
    }
}

pub fn create_private_dir(dir: &Path) -> anyhow::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir).with_context(|| {
        format!("cannot make the folder {}\nfix: name one that this user may write", dir.display())
    })
}
