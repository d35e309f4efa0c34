//! The thread that owns the [`Engine`], and gathers submissions so that one sync serves many.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use tokio::sync::{Notify, oneshot, watch};

use super::{Engine, Now, Status, Stored, Submission};
use crate::Fault;

/// The longest that a commit waits for one more client.
const MAX_PATIENCE: Duration = Duration::from_millis(2);

type Reply = oneshot::Sender<Result<Stored, Fault>>;

pub enum Command {
    Submit(Submission, Reply),
    Call(Box<dyn FnOnce(&mut Engine) + Send>),
    Close(oneshot::Sender<()>),
}

pub struct Writer {
    engine: Engine,
    inbox: Receiver<Command>,
    /// Commands that came during a transaction.
    deferred: VecDeque<Command>,
    board: watch::Sender<Status>,
    work: Arc<Notify>,
    /// How many clients were posting at the last commit, when it ended, and how long its sync took.
    clients: usize,
    committed_at: Instant,
    sync_time: Duration,
}

impl Writer {
    pub fn new(
        engine: Engine,
        inbox: Receiver<Command>,
        board: watch::Sender<Status>,
        work: Arc<Notify>,
    ) -> Self {
        let (deferred, committed_at, sync_time) = (VecDeque::new(), Instant::now(), Duration::ZERO);
        Self { engine, inbox, deferred, board, work, clients: 0, committed_at, sync_time }
    }

    pub fn run(mut self) {
        let closed = loop {
            let upkeep_at = self.engine.upkeep(&Now::read());
            self.post_status();
            let command = match (self.deferred.pop_front(), upkeep_at) {
                (Some(command), _) => Ok(command),
                (None, Some(deadline)) => self.inbox.recv_deadline(deadline),
                (None, None) => self.inbox.recv().map_err(Into::into),
            };
            match command {
                Ok(Command::Submit(submission, reply)) => self.commit(submission, reply),
                Ok(Command::Call(work)) => work(&mut self.engine),
                Ok(Command::Close(reply)) => break Some(reply),
                Err(RecvTimeoutError::Disconnected) => break None,
                Err(RecvTimeoutError::Timeout) => {}
            }
        };
        self.engine.close();
        drop(closed);
    }

    fn post_status(&mut self) {
        let status = self.engine.status();
        self.board.send_if_modified(|posted| {
            *posted != status && {
                *posted = status;
                true
            }
        });
        if self.engine.take_news() {
            self.work.notify_one();
        }
    }

    /// Clients that post in a loop return just after their answer. Committing at once would split them
    /// into two groups that take turns, at twice the syncs. So a commit waits for as many as there were
    /// before, while they keep coming faster than a sync takes. A sensor's packet waits for no one.
    fn commit(&mut self, first: Submission, reply: Reply) {
        let patience = self.sync_time.min(MAX_PATIENCE);
        let busy = self.committed_at.elapsed() < MAX_PATIENCE * 4;
        let mut expected = if first.posted && busy { self.clients } else { 0 };
        let (mut replies, mut gathered_at) = (vec![reply], Instant::now());
        let answers = self.engine.commit(&Now::read(), first, || {
            loop {
                let wait = if replies.len() < expected { patience } else { Duration::ZERO };
                let command = self.inbox.recv_timeout(wait);
                gathered_at = Instant::now();
                match command.ok()? {
                    Command::Submit(submission, reply) => {
                        expected = if submission.posted { expected } else { 0 };
                        replies.push(reply);
                        return Some(submission);
                    }
                    other => self.deferred.push_back(other),
                }
            }
        });
        self.committed_at = Instant::now();
        self.sync_time = self.committed_at - gathered_at;
        self.clients = replies.len() + self.inbox.len();

        self.post_status();
        for (reply, answer) in replies.into_iter().zip(answers) {
            let _ = reply.send(answer);
        }
    }
}
