//! The time, by each clock that the store and the uplink need.

use std::sync::LazyLock;
use std::time::Instant;

use rooivalk_contracts::Timestamp;
use rooivalk_contracts::link::Uptime;
use rustix::time::{ClockId, clock_gettime};
use uuid::Uuid;

/// The start of 2025. A clock that says less was never set.
const CLOCK_FLOOR_MICROS: i64 = 1_735_689_600_000_000;

/// One moment.
#[derive(Debug, Clone, Copy)]
pub struct Now {
    /// For intervals.
    pub mono: Instant,
    /// For people. It may be wrong, and it may step.
    pub wall: Timestamp,
    /// For a collector to date what `wall` cannot.
    pub uptime: Uptime,
}

impl Now {
    pub fn read() -> Self {
        static BOOT: LazyLock<Uuid> = LazyLock::new(|| {
            let text = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
            text.ok().and_then(|id| id.trim().parse().ok()).unwrap_or_else(Uuid::new_v4)
        });
        let up = clock_gettime(ClockId::Boottime);
        let ms = up.tv_sec as u64 * 1000 + up.tv_nsec as u64 / 1_000_000;
        Self {
            mono: Instant::now(),
            wall: crate::clock::wall(),
            uptime: Uptime { boot: *BOOT, ms },
        }
    }

    /// The wall clock, if it has been set.
    pub fn time(&self) -> Option<Timestamp> {
        (self.wall.micros() >= CLOCK_FLOOR_MICROS).then_some(self.wall)
    }

    /// The uptime at `observed_at`, if that was read from this clock while it was unset.
    pub fn unset_at(&self, observed_at: Timestamp) -> Option<Uptime> {
        let age = self.wall.since(observed_at).as_millis() as u64;
        (self.time().is_none() && observed_at.micros() < CLOCK_FLOOR_MICROS)
            .then(|| Uptime { ms: self.uptime.ms.saturating_sub(age), ..self.uptime })
    }
}
