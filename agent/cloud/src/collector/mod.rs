//! A running collector: its threads, and how they start and stop.

mod chores;
mod clerk;
mod errands;
mod reader;

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, anyhow};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use self::clerk::Clerk;
use self::errands::Errands;
use crate::advisory::Model;
use crate::broker::{Outlet, Subscriber};
use crate::db::Db;
use crate::ledger::{Ledger, Rules, outbox};
use crate::metrics::Metrics;
use crate::webhook::Webhook;
use crate::{Arrival, Settings, files, net};

/// How long the other collectors of a group get to commit what the broker dealt them.
const GROUP_LAG: Duration = Duration::from_secs(2);

/// A collector on threads of its own. Dropping it stops it.
pub struct Collector {
    stop: CancellationToken,
    thread: Option<JoinHandle<anyhow::Result<()>>>,
}

impl Collector {
    /// Opens the store and starts to receive, whether or not the broker is there yet. `print` gets
    /// each verified packet once, after its commit. If it fails, the collector ends.
    pub fn start(
        settings: Settings,
        print: impl FnMut(&[Arrival]) -> io::Result<()> + Send + 'static,
    ) -> anyhow::Result<Self> {
        let stop = CancellationToken::new();
        let (started, has_started) = crossbeam_channel::bounded(1);
        let stopped = stop.clone();
        let thread = thread::Builder::new().name("ledger".into()).spawn(move || {
            let _ends_with_this_thread = stopped.clone().drop_guard();
            run(&settings, Box::new(print), stopped, || started.send(()).unwrap_or_default())
        })?;
        let mut collector = Self { stop, thread: Some(thread) };
        if has_started.recv().is_err() {
            collector.join()?;
        }
        Ok(collector)
    }

    /// Waits until it has failed by itself.
    pub async fn ended(&self) {
        self.stop.cancelled().await;
    }

    /// Finishes the transaction in hand and stops. An error is why it had already ended.
    pub fn stop(mut self) -> anyhow::Result<()> {
        self.join()
    }

    fn join(&mut self) -> anyhow::Result<()> {
        self.stop.cancel();
        let ended = self.thread.take().map_or(Ok(Ok(())), JoinHandle::join);
        ended.map_err(|_| anyhow!("the collector panicked"))?
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        let _ = self.join();
    }
}

fn run(
    settings: &Settings,
    print: clerk::Print,
    stop: CancellationToken,
    started: impl FnOnce(),
) -> anyhow::Result<()> {
    settings.broker.options()?;
    let db = settings.storage.create()?;
    let _alone = (!db.is_shared()).then(|| take_sole_use(settings, &db)).transpose()?;
    let store_id = db.one::<Uuid>("SELECT id FROM store", &[])?.as_fields().0;
    let share = settings.share.as_ref().map(ToString::to_string);
    let group = db.is_shared().then(|| share.unwrap_or(format!("rooivalk-{store_id:08x}")));

    let runtime = net::runtime()?;
    let (metrics, outlet) = (Arc::<Metrics>::default(), Arc::<Outlet>::default());
    if let Some(address) = settings.metrics {
        let listener =
            runtime.block_on(tokio::net::TcpListener::bind(address)).with_context(|| {
                format!("cannot listen on {address}\nfix: give --metrics a free port")
            })?;
        runtime.spawn(metrics.clone().serve(listener));
    }
    let model = Model::new(&settings.model)?;
    let token = settings.webhook_token_file.as_deref().map(files::read_secret).transpose()?;
    let webhook = settings.webhook.as_ref().map(|url| Webhook::new(url, token)).transpose()?;
    let rules = Rules {
        enrolled_only: settings.enrolled_only,
        silence_grace: settings.silence_grace,
        judges_silence: false,
        answer_delay: if db.is_shared() { GROUP_LAG } else { Duration::ZERO },
        model_time: model.as_ref().map(Model::longest_call),
        webhook: webhook.is_some(),
    };
    let blobs = settings.storage.blob_store()?;
    let errands = Errands::new(runtime.handle().clone(), blobs, model, webhook, metrics.clone());

    let (deliveries, delivered) = crossbeam_channel::unbounded();
    let (groups, grouped) = crossbeam_channel::bounded(0);
    let subscriber = Subscriber {
        settings: settings.broker.clone(),
        group,
        deliveries,
        outlet: outlet.clone(),
        metrics: metrics.clone(),
    };
    let closing = CancellationToken::new();
    thread::scope(|scope| {
        let _close_when_done = closing.clone().drop_guard();
        thread::Builder::new().name("broker".into()).spawn_scoped(scope, || {
            runtime.block_on(subscriber.run(closing));
            runtime.shutdown_background();
        })?;
        let metrics = &*metrics;
        let read = move || reader::run(&delivered, &groups, metrics);
        thread::Builder::new().name("reader".into()).spawn_scoped(scope, read)?;
        started();
        Clerk::new(Ledger { db, rules }, print, &outlet, errands, metrics, stop).run(grouped)
    })
}

/// A collector that is alone with its store can take over at once what the last one left undone.
fn take_sole_use(settings: &Settings, db: &Db) -> anyhow::Result<File> {
    let data = settings.storage.folder("--database")?;
    let lock = File::create(data.join("collector.lock"))?;
    lock.try_lock().with_context(|| {
        let data = data.display();
        format!("another collector runs on {data}\nfix: stop it, or give both --database")
    })?;
    outbox::end_leases(db)?;
    Ok(lock)
}
