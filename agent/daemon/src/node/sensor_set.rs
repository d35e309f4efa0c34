//! The configured sensors: their threads, and the watch kept on their health.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use rooivalk_contracts::link::SensorHealth;

use super::Node;
use super::task::{Task, Tasks};
use crate::Fault;
use crate::config::Sensor;
use crate::pipeline::{self, Replay};
use crate::sensors::{Feed, Monitor, SensorState, supervise};

/// Enough for a source to stop its command and save its baseline.
const PATIENCE: Duration = Duration::from_millis(800);

struct Running {
    sensor: Sensor,
    monitor: Arc<Monitor>,
    /// Recordings that are played together share the thread of the first.
    thread: Option<Task>,
    _watch: Task,
}

#[derive(Default)]
pub(super) struct SensorSet(Vec<Running>);

impl SensorSet {
    /// Makes `wanted` the sensors that run. One that has not changed is left alone, so a recording is not played twice.
    pub(super) async fn update(
        &mut self,
        tasks: &Tasks,
        node: &Node,
        wanted: &[Sensor],
    ) -> Result<(), Fault> {
        let unwanted =
            Self(self.0.extract_if(.., |running| !wanted.contains(&running.sensor)).collect());
        let names: Vec<_> = unwanted.0.iter().map(|running| running.sensor.name.clone()).collect();
        unwanted.stop().await;
        names.into_iter().for_each(|name| node.pipeline.forget_sensor(name));

        let mut replays = Vec::new();
        for sensor in wanted {
            if self.0.iter().any(|running| running.sensor == *sensor) {
                continue;
            }
            let monitor =
                Monitor::new(sensor.name.clone(), sensor.deaf_after, Some(node.waterfall.clone()))?;
            let (source, memory) =
                (sensor.source.clone(), node.store.note(&pipeline::memory_key(&sensor.name)).await);
            let thread = if source.recording().is_some() {
                replays.push(Replay { source, monitor: monitor.clone(), stream: None, memory });
                None
            } else {
                let (node, monitor) = (node.clone(), monitor.clone());
                Some(tasks.thread("sensor", move |_| {
                    let mut sink = |report| node.pipeline.report(monitor.name(), report);
                    supervise(
                        &*source,
                        &mut Feed::new(monitor.clone(), &mut sink).with_memory(memory),
                    );
                })?)
            };
            let _watch =
                tasks.spawn("sensor watch", watch(node.clone(), sensor.kind, monitor.clone()));
            self.0.push(Running { sensor: sensor.clone(), monitor, thread, _watch });
        }
        for timeline in pipeline::timelines(replays) {
            let first = self
                .0
                .iter_mut()
                .find(|running| Arc::ptr_eq(&running.monitor, &timeline[0].monitor));
            let node = node.clone();
            let thread = tasks.thread("replay", move |expected| {
                pipeline::store_replay(&node, timeline);
                expected.cancel();
            })?;
            first
                .into_iter()
                .zip([thread])
                .for_each(|(running, thread)| running.thread = Some(thread));
        }

        self.0.sort_by_key(|running| wanted.iter().position(|sensor| *sensor == running.sensor));
        node.sensors.send_replace(
            self.0.iter().map(|running| (running.sensor.kind, running.monitor.clone())).collect(),
        );
        report_health(node);
        Ok(())
    }

    pub(super) async fn stop(mut self) {
        let monitors: Vec<_> = self.0.iter().map(|running| running.monitor.clone()).collect();
        let stopped = join_all(
            self.0.iter_mut().filter_map(|running| Some(running.thread.as_mut()?.stop(PATIENCE))),
        );
        monitors.iter().for_each(|monitor| monitor.stop());
        stopped.await;
    }
}

/// Raises and ends `operator_attention_required` for one sensor, and keeps the heartbeat up to date.
async fn watch(node: Node, kind: &'static str, monitor: Arc<Monitor>) {
    let mut raised = None;
    loop {
        let (status, needs_attention) = (monitor.status(kind), monitor.needs_attention());
        let is_well = matches!(
            status.state,
            SensorState::Listening | SensorState::Silent | SensorState::Finished
        );
        if (needs_attention || is_well)
            && raised.replace(needs_attention) != Some(needs_attention)
            && !monitor.is_stopping()
        {
            let verb = if status.state == SensorState::Deaf { "is deaf" } else { "has failed" };
            let fault = status
                .fault
                .filter(|_| needs_attention)
                .map(|fault| fault.at(format_args!("Sensor {} {verb}", status.name)));
            node.pipeline.attention(pipeline::condition_of(&status.name, "health"), fault);
        }
        report_health(&node);
        monitor.next_change(status.state).await;
    }
}

fn report_health(node: &Node) {
    let describe = |(kind, monitor): &(&str, Arc<Monitor>)| SensorHealth {
        name: monitor.name().to_string(),
        state: monitor.status(kind).state.to_string(),
    };
    let sensors: Vec<_> = node.sensors.borrow().iter().map(describe).collect();
    // A feed that is now and then silent is not worth a heartbeat each time.
    let is_down = |sensor: &SensorHealth| {
        [SensorState::Deaf, SensorState::Failed].iter().any(|state| sensor.state == state.as_str())
    };
    node.health.send_if_modified(|health| {
        let before = std::mem::replace(&mut health.sensors, sensors);
        !before.iter().map(is_down).eq(health.sensors.iter().map(is_down))
    });
}
