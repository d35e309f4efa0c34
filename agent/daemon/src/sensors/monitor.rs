//! What a sensor's thread shares with the rest of the agent: health, the order to stop, requests.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rooivalk_detect::{Attachment, Emitter};
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};

use tokio::sync::{Notify, broadcast, oneshot};

use super::{SensorState, SensorStatus, SpectrumRow};
use crate::Fault;

/// A tool's request to a running sensor: a longer IQ cut, or a spectrogram of the sound.
#[derive(Debug)]
pub struct Capture {
    /// The signal to cut out, for a radio.
    pub emitter: Option<Emitter>,
    /// Takes the evidence. Drop it to say that there is none.
    pub reply: oneshot::Sender<Vec<Attachment>>,
}

/// How a source's latest run ended, until the next has shown that it works.
struct Ending {
    failure: Option<Fault>,
    needs_attention: bool,
    /// When the next run began, and how much had been heard by then.
    retry: Option<(Instant, u64)>,
}

#[derive(Default)]
struct Health {
    ending: Option<Ending>,
    restarts: u64,
    warning: Option<Fault>,
    warnings_logged: u32,
    figures: BTreeMap<&'static str, f64>,
    captures: VecDeque<Capture>,
}

/// One sensor's shared state. Every method may be called from any thread.
pub struct Monitor {
    name: Arc<str>,
    deaf_after: Option<Duration>,
    started: Instant,
    last_heard_ms: AtomicU64,
    heard: AtomicU64,
    refused: AtomicU64,
    pub(super) observations: AtomicU64,
    health: Mutex<Health>,
    stopping: AtomicBool,
    stop_signal: OwnedFd,
    has_ended: Notify,
    waterfall: Option<broadcast::Sender<Arc<SpectrumRow>>>,
}

impl Monitor {
    const SILENT_AFTER: Duration = Duration::from_secs(60);
    /// How long a restarted source that hears nothing must last to count as working.
    const PROBATION: Duration = Duration::from_secs(10);
    const MAX_CAPTURES: usize = 4;

    /// The state of a sensor that is about to start.
    pub fn new(
        name: Arc<str>,
        deaf_after: Option<Duration>,
        waterfall: Option<broadcast::Sender<Arc<SpectrumRow>>>,
    ) -> Result<Arc<Self>, Fault> {
        let stop_signal = eventfd(0, EventfdFlags::CLOEXEC)
            .map_err(|e| Fault::io(format_args!("start {name}"), &e.into()))?;
        Ok(Arc::new(Self {
            name,
            deaf_after,
            started: Instant::now(),
            last_heard_ms: AtomicU64::new(0),
            heard: AtomicU64::new(0),
            refused: AtomicU64::new(0),
            observations: AtomicU64::new(0),
            health: Mutex::default(),
            stopping: AtomicBool::new(false),
            stop_signal,
            has_ended: Notify::new(),
            waterfall,
        }))
    }

    /// What goes in `Observation::sensor`.
    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    /// Counts frames, lines or blocks, drones or not. This is what keeps a sensor from being deaf.
    pub fn heard(&self, count: u64) {
        self.heard.fetch_add(count, Relaxed);
        self.last_heard_ms.store(self.started.elapsed().as_millis() as u64, Relaxed);
    }

    /// Counts a frame or line that cannot be used, and warns of it.
    pub fn refuse(&self, fault: Fault) {
        self.refused.fetch_add(1, Relaxed);
        self.warn(fault);
    }

    /// Shows a warning in status and logs it: each of the first ten, then ever more rarely.
    pub fn warn(&self, fault: Fault) {
        let mut health = self.health();
        if health.warning.as_ref() != Some(&fault) {
            health.warnings_logged = health.warnings_logged.saturating_add(1);
            if health.warnings_logged <= 10 || health.warnings_logged.is_power_of_two() {
                tracing::warn!(sensor = %self.name, fix = %fault.fix, "{}", fault.what);
            }
            health.warning = Some(fault);
        }
    }

    /// Takes the latest warning out of status, once its cause has gone.
    pub fn clear_warning(&self) {
        self.health().warning = None;
    }

    /// Shows a measurement in status and `/metrics`. `name` ends in its unit.
    pub fn figure(&self, name: &'static str, value: f64) {
        if value.is_finite() {
            self.health().figures.insert(name, value);
        }
    }

    /// Whether a console is showing the waterfall. Make no rows otherwise.
    pub fn is_watched(&self) -> bool {
        self.waterfall.as_ref().is_some_and(|rows| rows.receiver_count() > 0)
    }

    /// Adds a row to the waterfall; about ten a second are enough. It never waits.
    pub fn show(&self, row: SpectrumRow) {
        let _ = self.waterfall.as_ref().map(|rows| rows.send(Arc::new(row)));
    }

    /// Asks the source for more evidence. The caller sets its own deadline on the answer.
    pub fn request_capture(&self, emitter: Option<Emitter>) -> oneshot::Receiver<Vec<Attachment>> {
        let (reply, answer) = oneshot::channel();
        let captures = &mut self.health().captures;
        captures.retain(|capture| !capture.reply.is_closed());
        if captures.len() < Self::MAX_CAPTURES {
            captures.push_back(Capture { emitter, reply });
        }
        answer
    }

    /// The oldest request that the source has not taken yet.
    pub fn next_capture(&self) -> Option<Capture> {
        self.health().captures.pop_front()
    }

    /// Tells the source to return.
    pub fn stop(&self) {
        self.stopping.store(true, Relaxed);
        let _ = rustix::io::write(&self.stop_signal, &1u64.to_ne_bytes());
    }

    /// Whether the source should return.
    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Relaxed)
    }

    /// Sleeps for `time`. False if the source should return instead.
    pub fn sleep(&self, time: Duration) -> bool {
        let _ = self.poll([], Some(time));
        !self.is_stopping()
    }

    /// Waits until `socket` can be read. False if the source should return instead, and
    /// [`io::ErrorKind::TimedOut`] after a silence that makes the sensor deaf.
    pub fn wait_readable(&self, socket: impl AsFd) -> io::Result<bool> {
        self.wait_any([socket.as_fd()]).map(|_| !self.is_stopping())
    }

    pub(super) fn wait_any<const N: usize>(
        &self,
        inputs: [BorrowedFd<'_>; N],
    ) -> io::Result<[bool; N]> {
        let ready = self.poll(inputs, self.deaf_after)?;
        if ready.contains(&true) || self.is_stopping() {
            return Ok(ready);
        }
        let seconds = self.deaf_after.unwrap_or_default().as_secs_f32();
        Err(io::Error::new(io::ErrorKind::TimedOut, format!("nothing arrived for {seconds} s")))
    }

    fn poll<const N: usize>(
        &self,
        inputs: [BorrowedFd<'_>; N],
        limit: Option<Duration>,
    ) -> io::Result<[bool; N]> {
        const { assert!(N < 3) };
        let fd = |index: usize| inputs.get(index).copied().unwrap_or(self.stop_signal.as_fd());
        let mut fds = [0, 1, 2].map(|index| PollFd::from_borrowed_fd(fd(index), PollFlags::IN));
        let limit = limit.and_then(|limit| limit.try_into().ok());
        rustix::io::retry_on_intr(|| poll(&mut fds[..=N], limit.as_ref()))?;
        Ok(std::array::from_fn(|index| !fds[index].revents().is_empty()))
    }

    /// The time since the source was last heard, or since it started.
    pub fn silence(&self) -> Duration {
        self.started
            .elapsed()
            .saturating_sub(Duration::from_millis(self.last_heard_ms.load(Relaxed)))
    }

    /// The silence that makes this sensor deaf.
    pub fn deaf_after(&self) -> Option<Duration> {
        self.deaf_after
    }

    pub(super) fn heard_count(&self) -> u64 {
        self.heard.load(Relaxed)
    }

    /// Records that the source has returned: a recording that was played out, or a `failure`.
    pub(super) fn ended(&self, failure: Option<Fault>, needs_attention: bool) {
        self.health().ending = Some(Ending { failure, needs_attention, retry: None });
        self.has_ended.notify_one();
    }

    pub(super) fn restarted(&self) {
        let mut health = self.health();
        health.restarts += 1;
        health
            .ending
            .iter_mut()
            .for_each(|ending| ending.retry = Some((Instant::now(), self.heard_count())));
    }

    /// Returns when the state may have changed by itself.
    pub async fn next_change(&self, state: SensorState) {
        let limit = self.deaf_after.unwrap_or(Duration::MAX);
        let wait = match state {
            SensorState::Finished => return std::future::pending().await,
            SensorState::Starting | SensorState::Deaf | SensorState::Failed => {
                Duration::from_secs(1)
            }
            SensorState::Listening => limit.min(Self::SILENT_AFTER).saturating_sub(self.silence()),
            SensorState::Silent => limit.saturating_sub(self.silence()).min(Self::SILENT_AFTER),
        };
        let _ = tokio::time::timeout(wait, self.has_ended.notified()).await;
    }

    /// Whether a person must come: the sensor is deaf, or its source keeps failing.
    pub fn needs_attention(&self) -> bool {
        self.is_deaf() || self.health().ending.as_ref().is_some_and(|ending| ending.needs_attention)
    }

    fn is_deaf(&self) -> bool {
        self.deaf_after.is_some_and(|limit| self.silence() >= limit)
    }

    /// The sensor as status shows it.
    pub fn status(&self, kind: &str) -> SensorStatus {
        let (health, heard, silence) = (self.health(), self.heard_count(), self.silence());
        let failure = health.ending.as_ref().and_then(|ending| ending.failure.clone());
        let state = match health.ending {
            _ if self.is_deaf() => SensorState::Deaf,
            Some(_) if failure.is_some() => SensorState::Failed,
            Some(_) => SensorState::Finished,
            None if silence >= Self::SILENT_AFTER => SensorState::Silent,
            None if heard == 0 => SensorState::Starting,
            None => SensorState::Listening,
        };
        let deafness = || {
            Fault::new(
                format!("nothing heard for {} s", silence.as_secs()),
                "check the receiver's power, cable and antenna",
            )
        };
        SensorStatus {
            name: self.name.clone(),
            kind: kind.to_owned(),
            state,
            heard,
            last_heard_s: (heard > 0).then_some(silence.as_secs()),
            refused: self.refused.load(Relaxed),
            observations: self.observations.load(Relaxed),
            restarts: health.restarts,
            fault: failure
                .or_else(|| (state == SensorState::Deaf).then(deafness))
                .or_else(|| health.warning.clone()),
            figures: health
                .figures
                .iter()
                .map(|(name, value)| ((*name).to_owned(), *value))
                .collect(),
        }
    }

    fn health(&self) -> MutexGuard<'_, Health> {
        let mut health = self.health.lock().unwrap_or_else(PoisonError::into_inner);
        let works = |(began, heard): (Instant, u64)| {
            self.heard_count() > heard || began.elapsed() > Self::PROBATION
        };
        health.ending.take_if(|ending| ending.retry.is_some_and(works));
        health
    }
}
