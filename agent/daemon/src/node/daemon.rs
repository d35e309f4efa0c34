//! Starts, reloads and stops the parts of the agent.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rooivalk_detect::fusion::Rules;
use tokio::net::TcpListener;
use tokio::sync::{broadcast, mpsc, watch};

use super::sensor_set::SensorSet;
use super::task::{Task, Tasks};
use super::{Node, Parts, cloud_link};
use crate::config::Config;
use crate::pipeline::Pipeline;
use crate::store::Store;
use crate::{Fault, api, outputs};

/// How long a task may take to stop. Those that stop in turn must be done within two seconds together.
const PATIENCE: Duration = Duration::from_millis(400);

/// The agent, running on the caller's runtime.
pub struct Daemon {
    node: Node,
    config: Config,
    configured_rules: watch::Sender<Rules>,
    tasks: Tasks,
    deaths: mpsc::UnboundedReceiver<&'static str>,

    api: Task,
    cloud: Task,
    outputs: Task,
    pipeline: Task,
    sensors: SensorSet,
    _store_watch: Task,
}

impl Daemon {
    /// Starts every part. It needs no network, no broker and no working sensor.
    pub async fn start(config: Config) -> Result<Self, Fault> {
        let store = Store::open(&config.state_dir, &config.store)?;
        let listener = api::listen(config.api.listen).await?;
        let (pipeline, inbox) = Pipeline::new();
        pipeline.set_enrichment(&config.enrichment);
        let node = Node(Arc::new(Parts {
            name: config.name.clone(),
            state_dir: config.state_dir.clone(),
            store,
            pipeline,
            events: broadcast::Sender::new(256),
            waterfall: broadcast::Sender::new(32),
            rules: watch::Sender::new(config.rules.clone()),
            sensors: watch::Sender::default(),
            health: watch::Sender::default(),
            outputs: watch::Sender::default(),
            refused_requests: 0.into(),
            cloud: watch::Sender::default(),
            started: Instant::now(),
        }));
        let (report_death, deaths) = mpsc::unbounded_channel();
        let (tasks, configured_rules) =
            (Tasks(report_death), watch::Sender::new(config.rules.clone()));
        // First, so that open incidents are restored under the stored policy.
        let cloud = cloud_link::start(&tasks, &node, &config, configured_rules.subscribe()).await;
        let fusing = node.clone();
        let pipeline = tasks.thread("pipeline", move |_| inbox.run(&fusing))?;
        // Before the sensors, so that a replayed file reaches them.
        let outputs = tasks.spawn("outputs", outputs::run(&node, &config.outputs));
        let mut sensors = SensorSet::default();
        sensors.update(&tasks, &node, &config.sensors).await?;
        let api = serve(&tasks, &node, listener, &config.api);
        let _store_watch = tasks.spawn("store watch", watch_store(node.clone()));
        tracing::info!(node = %node.name, api = %config.api.listen, version = env!("CARGO_PKG_VERSION"), "started");
        Ok(Self {
            node,
            config,
            configured_rules,
            tasks,
            deaths,
            api,
            cloud,
            outputs,
            pipeline,
            sensors,
            _store_watch,
        })
    }

    /// The handle to it.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Restarts only the parts whose settings differ. Open incidents and the queue are untouched.
    pub async fn reload(&mut self, config: Config) -> Result<(), Fault> {
        let old = &self.config;
        if (&config.name, &config.state_dir) != (&old.name, &old.state_dir) {
            return Err(Fault::new(
                "`site_id`, `node_id` and `state_dir` cannot change while the agent runs",
                "restart it",
            ));
        }
        if config.api != old.api {
            self.move_api(&config.api).await?;
        }
        self.node.store.set_max_size(&config.store);
        self.configured_rules.send_replace(config.rules.clone());
        self.node.pipeline.set_enrichment(&config.enrichment);

        if (&config.uplink, &config.policy) != (&self.config.uplink, &self.config.policy) {
            self.cloud.stop(PATIENCE).await;
            self.cloud = cloud_link::start(
                &self.tasks,
                &self.node,
                &config,
                self.configured_rules.subscribe(),
            )
            .await;
        }
        if config.outputs != self.config.outputs {
            self.outputs.stop(PATIENCE).await;
            self.outputs = self.tasks.spawn("outputs", outputs::run(&self.node, &config.outputs));
        }
        self.config = config;
        self.sensors.update(&self.tasks, &self.node, &self.config.sensors).await
    }

    /// The old address is given up first, as the new one may overlap it, and is taken again on a failure.
    async fn move_api(&mut self, wanted: &api::Settings) -> Result<(), Fault> {
        self.api.stop(PATIENCE).await;
        let (listener, settings, moved) = match api::listen(wanted.listen).await {
            Ok(listener) => (listener, wanted, Ok(())),
            Err(fault) => match api::listen(self.config.api.listen).await {
                Ok(listener) => (listener, &self.config.api, Err(fault)),
                Err(_) => return Err(fault).inspect_err(|_| self.tasks.died("API")),
            },
        };
        self.api = serve(&self.tasks, &self.node, listener, settings);
        moved
    }

    /// Returns if a part dies. The agent should then stop, and be started again.
    pub async fn failure(&mut self) -> Fault {
        let part = self.deaths.recv().await.unwrap_or("agent");
        Fault::new(
            format!("the {part} task ended unexpectedly"),
            "report this, with the log; nothing that was stored is lost",
        )
    }

    /// Stops within two seconds, with open incidents saved.
    pub async fn stop(mut self) {
        self.api.stop(PATIENCE).await;
        self.sensors.stop().await;
        let fused = self.pipeline.stop(PATIENCE);
        self.node.pipeline.stop();
        tokio::join!(fused, self.cloud.stop(PATIENCE));
        let _ = tokio::time::timeout(PATIENCE, self.node.store.close()).await;
        tracing::info!("stopped");
    }
}

fn serve(tasks: &Tasks, node: &Node, listener: TcpListener, settings: &api::Settings) -> Task {
    tasks.spawn("API", api::serve(listener, api::routes(node.clone(), settings.clone())))
}

/// Tells the cloud of a store that was damaged, and of one that is full for as long as it is.
async fn watch_store(node: Node) {
    if let Some(rescue) = node.store.rescued() {
        let what = format!(
            "The store was damaged ({}): {} packets rescued and {} lost",
            rescue.cause, rescue.rescued, rescue.lost
        );
        node.pipeline
            .attention("store damage".into(), Some(Fault::new(what, "replace the SD card")));
    }
    node.pipeline.attention("store damage".into(), None);
    let (mut status, mut was_at_fault) = (node.store.watch(), None);
    loop {
        let fault = status.borrow_and_update().fault.clone();
        if was_at_fault.replace(fault.is_some()) != Some(fault.is_some()) {
            node.pipeline.attention("store".into(), fault);
        }
        if status.changed().await.is_err() {
            return;
        }
    }
}
