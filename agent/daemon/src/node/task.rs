//! The daemon's tasks and threads. One that ends unasked ends the agent, so that systemd starts it afresh.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::Fault;

/// Starts tasks, and hears of those that die.
#[derive(Clone)]
pub(super) struct Tasks(pub(super) mpsc::UnboundedSender<&'static str>);

/// A running task or thread.
pub(super) struct Task {
    stop: CancellationToken,
    ended: oneshot::Receiver<()>,
}

/// Lives as long as its task, through a panic too.
struct Life {
    name: &'static str,
    stop: CancellationToken,
    deaths: Tasks,
    _ended: oneshot::Sender<()>,
}

impl Drop for Life {
    fn drop(&mut self) {
        if !self.stop.is_cancelled() {
            self.deaths.died(self.name);
        }
    }
}

impl Tasks {
    pub(super) fn died(&self, name: &'static str) {
        let _ = self.0.send(name);
    }

    fn begin(&self, name: &'static str) -> (Task, Life) {
        let (stop, (_ended, ended)) = (CancellationToken::new(), oneshot::channel());
        (Task { stop: stop.clone(), ended }, Life { name, stop, deaths: self.clone(), _ended })
    }

    /// A task that watches its token and winds itself up.
    pub(super) fn spawn_graceful<F>(
        &self,
        name: &'static str,
        work: impl FnOnce(CancellationToken) -> F,
    ) -> Task
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (task, life) = self.begin(name);
        let work = work(task.stop.clone());
        tokio::spawn(async move {
            work.await;
            drop(life);
        });
        task
    }

    /// A task that is simply dropped when it is stopped.
    pub(super) fn spawn(
        &self,
        name: &'static str,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> Task {
        self.spawn_graceful(name, |stop| async move {
            stop.run_until_cancelled(work).await.unwrap_or_default()
        })
    }

    /// A thread. The caller has its own way of telling it to stop, and one that cancels its token may end by itself.
    pub(super) fn thread(
        &self,
        name: &'static str,
        work: impl FnOnce(&CancellationToken) + Send + 'static,
    ) -> Result<Task, Fault> {
        let (task, life) = self.begin(name);
        let thread = std::thread::Builder::new().name(name.to_owned()).spawn(move || {
            work(&life.stop);
            drop(life);
        });
        thread.map(|_| task).map_err(|error| Fault::io("start a thread", &error))
    }
}

impl Task {
    /// Tells it to stop at once. The future waits until it has, for `patience` at most.
    pub(super) fn stop(&mut self, patience: Duration) -> impl Future<Output = ()> {
        self.stop.cancel();
        let ended = tokio::time::timeout(patience, &mut self.ended);
        async { _ = ended.await }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}
