//! Keeps a live source running, whatever it does.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::{Feed, Source};
use crate::Fault;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Failures in a row after which a person is told. A replugged receiver is back sooner.
const FAILURES_TOLERATED: u32 = 5;

/// A panic in one sensor must not take the others with it.
fn run_once(source: &dyn Source, feed: &mut Feed<'_>) -> Result<(), Fault> {
    let ended = catch_unwind(AssertUnwindSafe(|| source.run(feed)));
    ended.unwrap_or_else(|_| {
        Err(Fault::new("the sensor's code panicked", "report this, with the log"))
    })
}

/// Plays a recording to its end.
pub fn play_once(source: &dyn Source, feed: &mut Feed<'_>) -> Result<(), Fault> {
    let played = run_once(source, feed);
    feed.ended(played.clone().err(), played.is_err());
    played
}

/// Runs `source` again and again, with back-off, until the feed is stopping.
pub fn supervise(source: &dyn Source, feed: &mut Feed<'_>) {
    let mut failures = 0;
    loop {
        let (started, heard_before) = (Instant::now(), feed.heard_count());
        let ended = run_once(source, feed);
        if feed.is_stopping() {
            return;
        }
        let fault = ended.err().unwrap_or_else(|| {
            Fault::new("its source ended", "check the receiver, or the program that feeds it")
        });
        let has_worked = feed.heard_count() > heard_before;
        failures = if started.elapsed() > LONGEST_PAUSE { 1 } else { failures + 1 };
        tracing::warn!(sensor = %feed.name(), fix = %fault.fix, "{}", fault.what);
        feed.ended(Some(fault), failures >= FAILURES_TOLERATED && !has_worked);
        if !feed.sleep(pause_after(failures)) {
            return;
        }
        feed.restarted();
    }
}

fn pause_after(failures: u32) -> Duration {
    FIRST_PAUSE.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST_PAUSE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_half_a_minute() {
        assert_eq!(
            [1, 2, 5, 7, u32::MAX].map(|failures| pause_after(failures).as_secs_f32()),
            [0.5, 1.0, 8.0, 30.0, 30.0]
        );
    }
}
