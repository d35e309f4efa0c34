//! Shares the steps that keep no state among threads. The caller lends the threads.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::block::{Block, Spectrograph};
use super::front::Batch;
use super::look::Inspector;

/// Work for any thread, which is also its own result.
pub(super) enum Job {
    Transform(Arc<Block>),
    Look(Batch),
}

/// One thread's buffers.
#[derive(Default)]
struct Tools {
    spectrograph: Spectrograph,
    inspector: Inspector,
}

impl Tools {
    fn work(&mut self, job: &mut Job) {
        match job {
            Job::Transform(block) => self.spectrograph.fill(Arc::make_mut(block)),
            Job::Look(batch) => {
                for candidate in batch.candidates.iter_mut().filter(|it| it.wants_look) {
                    let look = self.inspector.look(&candidate.burst, &candidate.excerpt);
                    candidate.burst.add_look(look);
                }
            }
        }
    }
}

/// A job's kind, as an index, and its place among the jobs of that kind.
type Ticket = (usize, u64);

#[derive(Default)]
struct Board {
    waiting: VecDeque<(Ticket, Job)>,
    done: Vec<(Ticket, Job)>,
    /// Threads asleep on `changed`. Waking nobody would still cost a system call.
    sleepers: usize,
    /// Set when the analyzer or a helper has gone.
    closed: bool,
}

#[derive(Default)]
struct Shared {
    board: Mutex<Board>,
    changed: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut Board)) {
        let mut board = self.lock();
        change(&mut board);
        let wake = board.sleepers > 0;
        drop(board);
        if wake {
            self.changed.notify_all();
        }
    }

    /// Does the oldest waiting job or, if there is none, sleeps until the board changes.
    fn work_or_wait(&self, mut board: MutexGuard<'_, Board>, tools: &mut Tools) {
        if let Some((ticket, mut job)) = board.waiting.pop_front() {
            drop(board);
            tools.work(&mut job);
            self.change(|board| board.done.push((ticket, job)));
        } else {
            board.sleepers += 1;
            self.changed.wait(board).unwrap_or_else(PoisonError::into_inner).sleepers -= 1;
        }
    }
}

/// Takes work off an [`Analyzer`](super::Analyzer), on a thread of the caller's.
pub struct Helper(Arc<Shared>);

impl Helper {
    /// Works until the analyzer is dropped.
    pub fn run(self) {
        let _alarm = CloseOnDrop(Arc::clone(&self.0));
        let mut tools = Tools::default();
        loop {
            let board = self.0.lock();
            if board.closed {
                return;
            }
            self.0.work_or_wait(board, &mut tools);
        }
    }
}

/// Makes sure that neither side waits for ever for one that has gone.
#[derive(Default)]
struct CloseOnDrop(Arc<Shared>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.change(|board| board.closed = true);
    }
}

/// The analyzer's side: jobs go in, and those of each kind come back in the same order.
#[derive(Default)]
pub(super) struct Crew {
    shared: CloseOnDrop,
    tools: Tools,
    submitted: [u64; 2],
    returned: [u64; 2],
}

impl Crew {
    pub fn helper(&self) -> Helper {
        Helper(Arc::clone(&self.shared.0))
    }

    pub fn submit(&mut self, job: Job) {
        let (kind, is_done) = match &job {
            Job::Transform(_) => (0, false),
            Job::Look(batch) => (1, !batch.candidates.iter().any(|it| it.wants_look)),
        };
        let entry = ((kind, self.submitted[kind]), job);
        self.submitted[kind] += 1;
        if is_done {
            self.shared.0.lock().done.push(entry);
        } else {
            self.shared.0.change(|board| board.waiting.push_back(entry));
        }
    }

    /// The next finished job. While more than `backlog` are out, it works or waits to get one.
    /// With no helper there is nobody to leave a backlog to.
    pub fn next(&mut self, backlog: u64) -> Option<Job> {
        let shared = &self.shared.0;
        let backlog = if Arc::strong_count(shared) > 1 { backlog } else { 0 };
        loop {
            let mut board = shared.lock();
            let is_next = |((kind, place), _): &(Ticket, Job)| *place == self.returned[*kind];
            // Looks go first, as they free blocks.
            let ready = board.done.iter().enumerate().filter(|(_, entry)| is_next(entry));
            if let Some((index, _)) = ready.max_by_key(|(_, ((kind, _), _))| *kind) {
                let ((kind, _), job) = board.done.swap_remove(index);
                self.returned[kind] += 1;
                return Some(job);
            }
            if self.submitted.iter().sum::<u64>() - self.returned.iter().sum::<u64>() <= backlog {
                return None;
            }
            assert!(!board.closed, "a helper thread died in the middle of a job");
            shared.work_or_wait(board, &mut self.tools);
        }
    }
}
