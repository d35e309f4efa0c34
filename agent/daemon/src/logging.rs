//! Logs: to journald with levels and fields under systemd, and otherwise to standard error.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tracing::callsite::Identifier;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

/// Logs for the daemon, which runs for years, so a fault that repeats is logged ever more rarely.
pub fn for_daemon() {
    let journal = is_stderr_the_journal().then(tracing_journald::layer).and_then(Result::ok);
    let text = journal.is_none().then(|| {
        tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_ansi(false)
            .with_target(false)
            .log_internal_errors(false)
    });
    let journal = journal.map(|layer| layer.with_field_prefix(None));
    let _ = tracing_subscriber::registry()
        .with(journal)
        .with(text)
        .with(Repeats::default())
        .with(levels("info"))
        .try_init();
}

/// Warnings for a command that a person watches.
pub fn for_command() {
    let text = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(false)
        .with_target(false)
        .without_time()
        .log_internal_errors(false);
    let _ = tracing_subscriber::registry().with(text).with(levels("warn")).try_init();
}

fn levels(default: &str) -> Targets {
    let asked = std::env::var("RUST_LOG")
        .ok()
        .filter(|text| !text.is_empty())
        .and_then(|text| text.parse().ok());
    asked.or_else(|| default.parse().ok()).unwrap_or_default()
}

/// The variable is inherited by every child of a service, so it counts only if it names our own stream.
fn is_stderr_the_journal() -> bool {
    let stream =
        rustix::fs::fstat(std::io::stderr()).map(|file| format!("{}:{}", file.st_dev, file.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream))
}

/// Holds back warnings and errors that one line of code gives again and again.
#[derive(Default)]
struct Repeats(Mutex<HashMap<Identifier, Run>>);

impl<S: Subscriber> Layer<S> for Repeats {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        *event.metadata().level() > Level::WARN || {
            let (mut runs, now) =
                (self.0.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
            runs.entry(event.metadata().callsite())
                .or_insert(Run { count: 0, last: now })
                .admits(now)
        }
    }
}

/// The repeats of one message since it was last quiet for an hour.
struct Run {
    count: u64,
    last: Instant,
}

impl Run {
    const ALWAYS_LOGGED: u64 = 32;
    const ENDS_AFTER: Duration = Duration::from_secs(3600);

    fn admits(&mut self, now: Instant) -> bool {
        self.count = if now - self.last > Self::ENDS_AFTER { 1 } else { self.count + 1 };
        self.last = now;
        self.count <= Self::ALWAYS_LOGGED || self.count.is_power_of_two()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_of_repeats_costs_a_few_lines_and_a_later_fault_is_logged_again() {
        let start = Instant::now();
        let mut run = Run { count: 0, last: start };
        let logged =
            (0..86_400).filter(|second| run.admits(start + Duration::from_secs(*second))).count();
        assert_eq!(logged, 32 + 11);
        assert!(run.admits(start + Duration::from_secs(86_400 + 3601)));
    }
}
