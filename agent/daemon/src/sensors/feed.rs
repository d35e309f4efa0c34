//! A source's way into the pipeline.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rooivalk_contracts::{Position, Timestamp};
use rooivalk_detect::Observation;

use super::{Monitor, Origin, Stream};
use crate::Fault;

/// What a source hands to the pipeline.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every report is an observation")]
pub enum Report {
    /// A finding.
    Observation(Observation),
    /// A lasting condition that needs a person, or `None` when it has ended.
    Attention {
        /// Tells it from the sensor's other conditions.
        condition: &'static str,
        /// What is wrong.
        fault: Option<Fault>,
    },
    /// Where the node is.
    NodePosition(Position),
    /// What the source wants back at its next start.
    Memory(Vec<u8>),
}

/// A source's way into the pipeline. It dereferences to the sensor's [`Monitor`].
pub struct Feed<'a> {
    monitor: Arc<Monitor>,
    sink: &'a mut (dyn FnMut(Report) + Send),
    /// A recording that was opened to tell its kind, and may be a pipe that cannot be opened twice.
    opened: Option<Stream>,
    memory: Option<Vec<u8>>,
}

impl<'a> Feed<'a> {
    /// A feed that passes each report to `sink`.
    pub fn new(monitor: Arc<Monitor>, sink: &'a mut (dyn FnMut(Report) + Send)) -> Self {
        Self { monitor, sink, opened: None, memory: None }
    }

    /// Gives the source what it remembered at its last run.
    pub fn with_memory(self, memory: Option<Vec<u8>>) -> Self {
        Self { memory, ..self }
    }

    /// Gives the source `stream` when it asks for that stream's origin.
    pub fn with_stream(self, stream: Option<Stream>) -> Self {
        Self { opened: stream, ..self }
    }

    /// The monitor, for the source's other threads.
    pub fn monitor(&self) -> Arc<Monitor> {
        self.monitor.clone()
    }

    /// The wall clock, for a live source. A recording gives its own times, or counts from [`Timestamp::EPOCH`].
    pub fn now(&self) -> Timestamp {
        crate::clock::wall()
    }

    /// Opens a file, a command's output, a TCP connection or a serial port.
    pub fn open(&mut self, origin: &Origin) -> Result<Stream, Fault> {
        match self.opened.take_if(|stream| stream.origin() == origin) {
            Some(stream) => Ok(stream),
            None => Stream::open(origin, self.monitor()),
        }
    }

    /// Hands over a finding. It waits while the pipeline is behind.
    pub fn observe(&mut self, observation: Observation) {
        self.monitor.observations.fetch_add(1, Relaxed);
        (self.sink)(Report::Observation(observation));
    }

    /// Raises `operator_attention_required` for a lasting condition, or ends it with `None`. Call it on a change.
    pub fn attention(&mut self, condition: &'static str, fault: Option<Fault>) {
        match &fault {
            Some(fault) => self.warn(fault.clone()),
            None => self.clear_warning(),
        }
        (self.sink)(Report::Attention { condition, fault });
    }

    /// Says where the node is, from a GNSS fix.
    pub fn node_position(&mut self, position: Position) {
        (self.sink)(Report::NodePosition(position));
    }

    /// What this sensor last gave to [`Self::remember`], also before a restart of the agent.
    pub fn memory(&self) -> Option<&[u8]> {
        self.memory.as_deref()
    }

    /// Keeps `bytes` in the store. Each call writes to the SD card, so call it rarely, and when stopping.
    pub fn remember(&mut self, bytes: Vec<u8>) {
        self.memory = Some(bytes.clone());
        (self.sink)(Report::Memory(bytes));
    }
}

impl std::ops::Deref for Feed<'_> {
    type Target = Monitor;

    fn deref(&self) -> &Monitor {
        &self.monitor
    }
}
