//! The running agent. [`Daemon`] owns its parts, and [`Node`] is the handle that they and the API share.

mod cloud_link;
mod daemon;
mod sensor_set;
mod status;
mod task;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

pub use daemon::Daemon;
use rooivalk_contracts::cloud::Advisory;
use rooivalk_contracts::link::Health;
use rooivalk_contracts::{Escalation, NodeName};
use rooivalk_detect::fusion::{Rules, Track};
pub use status::Status;
use tokio::sync::{broadcast, watch};

use crate::Fault;
use crate::pipeline::Pipeline;
use crate::sensors::{Monitor, SpectrumRow};
use crate::store::{Store, Submission};

/// Something that has just happened, for the console and the local outputs. One who falls behind misses
/// events; the store has the whole record.
#[derive(Debug, Clone)]
pub enum Event {
    /// A packet is on the disk.
    Packet(Arc<Escalation>),
    /// So is the cloud's answer to one.
    Advisory(Arc<Advisory>),
    /// Every open incident of one timeline, at most once a second while any changes.
    Tracks(Arc<[Track]>),
}

/// A handle to the running agent, cheap to clone.
#[derive(Clone)]
pub struct Node(Arc<Parts>);

/// What a [`Node`] gives access to.
pub struct Parts {
    /// The node's name.
    pub name: NodeName,
    /// The folder of its store.
    pub state_dir: PathBuf,
    /// Its store.
    pub store: Store,
    /// The way into live fusion.
    pub pipeline: Pipeline,
    /// What happens. Nothing is prepared for it while no one subscribes.
    pub events: broadcast::Sender<Event>,
    /// The radios' spectra, likewise.
    pub waterfall: broadcast::Sender<Arc<SpectrumRow>>,
    /// The rules in force: the config's, with the cloud's policy.
    pub rules: watch::Sender<Rules>,
    /// Each sensor, with its kind.
    pub sensors: watch::Sender<Vec<(&'static str, Arc<Monitor>)>>,
    /// What the heartbeat says of sensors, position and policy.
    pub health: watch::Sender<Health>,
    pub(crate) outputs: watch::Sender<Vec<crate::outputs::Status>>,
    pub(crate) refused_requests: AtomicU64,
    cloud: watch::Sender<Option<cloud_link::View>>,
    started: Instant,
}

impl std::ops::Deref for Node {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Node {
    /// Stores `submission`, and then announces its packets.
    pub async fn commit(&self, submission: Submission) -> Result<(), Fault> {
        let news = self.news_of(&submission);
        self.store.submit(submission).await.map(|_| self.announce(news))
    }

    /// [`Self::commit`] for a thread outside the runtime.
    pub fn commit_blocking(&self, submission: Submission) -> Result<(), Fault> {
        let news = self.news_of(&submission);
        self.store.submit_blocking(submission).map(|_| self.announce(news))
    }

    fn news_of(&self, submission: &Submission) -> Vec<Event> {
        let wanted = submission.escalations.iter().take_while(|_| self.has_audience());
        wanted.map(|entry| Event::Packet(Arc::new(entry.escalation.clone()))).collect()
    }

    pub(crate) fn has_audience(&self) -> bool {
        self.events.receiver_count() > 0
    }

    pub(crate) fn announce(&self, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|event| drop(self.events.send(event)));
    }

    /// Returns once the pipeline, the store and the uplink have each answered, and never if one is stuck.
    pub async fn probe(&self) {
        let cloud = self.cloud.borrow().clone();
        tokio::join!(self.pipeline.probe(), self.store.probe(), async { cloud?.probe().await });
    }
}
