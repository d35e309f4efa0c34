//! Calls to slow outsiders: the object store, the model and the webhook. None holds up the ledger.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crossbeam_channel::{Receiver, Sender};
use rooivalk_contracts::NodeName;
use rooivalk_contracts::link::Digest;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use crate::advisory::{Briefing, Model};
use crate::blobs::BlobStore;
use crate::ledger::outbox::Post;
use crate::ledger::{Task, Upload, Work};
use crate::metrics::{Metrics, count};
use crate::webhook::Webhook;

const BLOBS_AT_ONCE: usize = 4;
const POSTS_AT_ONCE: usize = 8;

/// How an errand went.
pub enum Report {
    Model(Task),
    /// A write has ended, with a task if the blob is stored.
    Blob(Option<Task>),
    /// A post, and whether it was delivered.
    Post(Post, bool),
}

pub struct Errands {
    pub reports: Receiver<Report>,
    runtime: Handle,
    shared: Arc<Shared>,
}

struct Shared {
    blobs: BlobStore,
    model: Option<Model>,
    webhook: Option<Webhook>,
    metrics: Arc<Metrics>,
    report: Sender<Report>,
    writing: Lane,
    posting: Lane,
}

/// Limits the calls to one outsider, and logs when it starts and stops failing.
struct Lane {
    name: &'static str,
    room: Arc<Semaphore>,
    failing: AtomicBool,
}

impl Lane {
    fn new(name: &'static str, room: usize) -> Self {
        Self { name, room: Arc::new(Semaphore::new(room)), failing: AtomicBool::new(false) }
    }

    fn outcome(&self, result: &anyhow::Result<()>) -> &'static str {
        match (result, self.failing.swap(result.is_err(), Relaxed)) {
            (Err(error), false) => tracing::error!("{} fails, trying again: {error:#}", self.name),
            (Ok(()), true) => tracing::info!("{} works again", self.name),
            _ => {}
        }
        if result.is_ok() { "done" } else { "failed" }
    }
}

impl Errands {
    pub fn new(
        runtime: Handle,
        blobs: BlobStore,
        model: Option<Model>,
        webhook: Option<Webhook>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let (report, reports) = crossbeam_channel::unbounded();
        let writing = Lane::new("the object store", BLOBS_AT_ONCE);
        let posting = Lane::new("the webhook", if webhook.is_some() { POSTS_AT_ONCE } else { 0 });
        let shared = Shared { blobs, model, webhook, metrics, report, writing, posting };
        Self { reports, runtime, shared: Arc::new(shared) }
    }

    pub fn room_for_blobs(&self) -> usize {
        self.shared.writing.room.available_permits()
    }

    pub fn room_for_posts(&self) -> usize {
        self.shared.posting.room.available_permits()
    }

    pub fn store_blob(&self, Upload { node, digest, packed }: Upload) {
        let (shared, room) =
            (self.shared.clone(), self.shared.writing.room.clone().try_acquire_owned());
        self.runtime.spawn(async move {
            let result = shared.blobs.put(&node.site_id, &digest, packed.into()).await;
            count(&shared.metrics.blobs, "outcome", shared.writing.outcome(&result), 1);
            drop(room);
            shared.tell(Report::Blob(
                result.ok().map(|()| Task { node, work: Work::BlobStored(digest) }),
            ));
        });
    }

    pub fn post(&self, mut post: Post) {
        let (shared, room) =
            (self.shared.clone(), self.shared.posting.room.clone().try_acquire_owned());
        self.runtime.spawn(async move {
            let Some(webhook) = &shared.webhook else { return };
            let key = Digest::of(post.body.as_bytes()).to_string();
            let result = webhook.post(&key, std::mem::take(&mut post.body)).await;
            count(&shared.metrics.webhook_posts, "outcome", shared.posting.outcome(&result), 1);
            drop(room);
            shared.tell(Report::Post(post, result.is_ok()));
        });
    }

    pub fn ask_model(&self, node: NodeName, briefing: Briefing) {
        let shared = self.shared.clone();
        self.runtime.spawn(async move {
            let Some(model) = &shared.model else { return };
            let event_id = briefing.event_id();
            let tell = |work| shared.tell(Report::Model(Task { node: node.clone(), work }));
            let call = model.ask(&briefing, |text| tell(Work::ModelText { event_id, text })).await;
            tell(Work::ModelDone { event_id, call });
        });
    }
}

impl Shared {
    fn tell(&self, report: Report) {
        // After a stop nobody listens, and the next collector finds the errand in the database.
        let _ = self.report.send(report);
    }
}
