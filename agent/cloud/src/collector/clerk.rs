//! Commits work to the ledger, and then carries out its effects.

use std::io;
use std::time::{Duration, SystemTime};

use crossbeam_channel::{Receiver, select};
use rooivalk_contracts::Timestamp;
use tokio_util::sync::CancellationToken;

use super::chores::Agenda;
use super::errands::{Errands, Report};
use super::reader::Group;
use crate::broker::{Outlet, Ticket};
use crate::db::{self, DbError};
use crate::ledger::{Effects, Ledger, Reason, Task, outbox};
use crate::metrics::{Metrics, count};
use crate::{Arrival, net};

/// A transaction locks its sites, so with more of them collectors would mostly wait for each other.
const SITES_PER_TRANSACTION: usize = 64;
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(1);

pub type Print = Box<dyn FnMut(&[Arrival]) -> io::Result<()> + Send>;

/// Why the clerk leaves what it is doing.
pub enum Halt {
    Stopped,
    Print(io::Error),
    Database(DbError),
}

impl From<DbError> for Halt {
    fn from(error: DbError) -> Self {
        Self::Database(error)
    }
}

pub struct Clerk<'a> {
    pub(super) ledger: Ledger,
    pub(super) outlet: &'a Outlet,
    pub(super) errands: Errands,
    pub(super) metrics: &'a Metrics,
    pub(super) agenda: Agenda,
    print: Print,
    stop: CancellationToken,
    /// Failures of the database since it last worked.
    failures: u64,
}

pub fn now() -> Timestamp {
    SystemTime::now().into()
}

impl<'a> Clerk<'a> {
    pub fn new(
        ledger: Ledger,
        print: Print,
        outlet: &'a Outlet,
        errands: Errands,
        metrics: &'a Metrics,
        stop: CancellationToken,
    ) -> Self {
        Self { ledger, outlet, errands, metrics, agenda: Agenda::new(), print, stop, failures: 0 }
    }

    pub fn run(mut self, groups: Receiver<Group>) -> anyhow::Result<()> {
        while !self.stop.is_cancelled() {
            match self.do_chores().and_then(|()| self.take_work(&groups)) {
                Ok(()) => {}
                Err(Halt::Database(error)) => self.recover(&error),
                Err(Halt::Stopped) => break,
                Err(Halt::Print(error)) => {
                    return Err(anyhow::Error::new(error).context("cannot print packets"));
                }
            }
        }
        Ok(())
    }

    fn take_work(&mut self, groups: &Receiver<Group>) -> Result<(), Halt> {
        let reports = self.errands.reports.clone();
        let (group, first) = select! {
            recv(groups) -> group => (group.map_err(|_| Halt::Stopped)?, None),
            recv(reports) -> report => (Group::default(), report.ok()),
            default(self.agenda.idle_time()) => return Ok(()),
        };
        let Group { mut tasks, tickets, .. } = group;
        for report in first.into_iter().chain(reports.try_iter()) {
            match report {
                Report::Model(task) => tasks.push(task),
                Report::Blob(stored) => {
                    self.agenda.uploads = true;
                    tasks.extend(stored);
                }
                Report::Post(post, delivered) => {
                    self.agenda.posts = true;
                    self.persist(|ledger| {
                        outbox::finish_post(&ledger.db, &post, delivered, now())
                    })?;
                }
            }
        }
        self.record(tasks)?;
        tickets.into_iter().for_each(Ticket::acknowledge);
        Ok(())
    }

    /// Returns once `tasks` are committed, however long the database is down.
    pub(super) fn record(&mut self, mut tasks: Vec<Task>) -> Result<(), Halt> {
        // The sort is stable, so each node's tasks keep their order.
        tasks.sort_by(|a, b| a.node.cmp(&b.node));
        let mut rest = &tasks[..];
        while !rest.is_empty() {
            let sites = rest.chunk_by(|a, b| a.node.site_id == b.node.site_id);
            let (part, later) =
                rest.split_at(sites.take(SITES_PER_TRANSACTION).map(<[_]>::len).sum());
            self.commit(part)?;
            rest = later;
        }
        Ok(())
    }

    fn commit(&mut self, tasks: &[Task]) -> Result<(), Halt> {
        match (self.persist(|ledger| ledger.commit(tasks, now())), tasks) {
            (Ok(effects), _) => self.carry_out(effects),
            (Err(Halt::Database(error)), [task]) => {
                self.metrics.refuse(&task.node, Reason::Malformed, &error);
                Ok(())
            }
            // One value that the database cannot hold must not take the rest with it.
            (Err(Halt::Database(_)), _) => {
                let (first, second) = tasks.split_at(tasks.len() / 2);
                self.commit(first).and_then(|()| self.commit(second))
            }
            (Err(halt), _) => Err(halt),
        }
    }

    fn carry_out(&mut self, effects: Effects) -> Result<(), Halt> {
        self.tell(&effects);
        effects.publications.into_iter().for_each(|publication| self.outlet.send(publication));
        for (node, briefing) in effects.questions {
            self.errands.ask_model(node.clone(), briefing);
        }
        self.agenda.held |= effects.pinned;
        self.agenda.uploads |= effects.uploaded;
        self.agenda.posts |= !(effects.arrivals.is_empty() && effects.alerts.is_empty());
        self.agenda.untrimmed_bytes += effects.trimmable_bytes;
        effects.unprinted.map_or(Ok(()), |row| self.print(&effects.arrivals, row))
    }

    pub(super) fn print(&mut self, arrivals: &[Arrival], row: i64) -> Result<(), Halt> {
        (self.print)(arrivals).map_err(Halt::Print)?;
        self.persist(|ledger| outbox::mark_printed(&ledger.db, row))
    }

    /// Counts and logs what was committed.
    fn tell(&self, effects: &Effects) {
        let metrics = self.metrics;
        metrics.packets.inc_by(effects.arrivals.len() as u64);
        metrics.repeats.inc_by(effects.repeats);
        effects
            .advisories
            .iter()
            .for_each(|author| count(&metrics.advisories, "author", author, 1));
        for (node, reason, cause) in &effects.refusals {
            metrics.refuse(node, *reason, cause);
        }
        for alert in &effects.alerts {
            count(&metrics.alerts, "kind", alert.kind.as_str(), 1);
            alert.log();
        }
        for incident in &effects.site_incidents {
            metrics.site_incidents.inc();
            tracing::info!("site incident: {}", crate::cli::json(incident));
        }
        for usage in &effects.model_calls {
            count(&metrics.model_tokens, "direction", "in", usage.token_in);
            count(&metrics.model_tokens, "direction", "out", usage.token_out);
            tracing::info!("model usage: {}", crate::cli::json(usage));
        }
    }

    /// Repeats `attempt` while the database is unavailable. No message is acknowledged meanwhile.
    fn persist<T>(&mut self, attempt: impl Fn(&Ledger) -> db::Result<T>) -> Result<T, Halt> {
        loop {
            match attempt(&self.ledger) {
                Err(DbError::Unavailable(_)) if self.stop.is_cancelled() => {
                    return Err(Halt::Stopped);
                }
                Err(error @ DbError::Unavailable(_)) => self.recover(&error),
                outcome => {
                    if std::mem::take(&mut self.failures) > 0 {
                        tracing::info!("the database works again");
                    }
                    return Ok(outcome?);
                }
            }
        }
    }

    fn recover(&mut self, error: &DbError) {
        self.metrics.database_failures.inc();
        if self.failures.is_multiple_of(100) {
            tracing::error!("{error}; nodes keep their packets until it works again");
        }
        std::thread::sleep(net::backoff(self.failures, FIRST_RETRY, LONGEST_RETRY));
        self.failures += 1;
        self.agenda.deaf_until_now();
        // If this fails, so does the next attempt, which reports why.
        let _ = self.ledger.db.reconnect();
    }
}
