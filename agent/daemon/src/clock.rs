//! The wall clock.

use rooivalk_contracts::Timestamp;

/// The wall clock's time. It may be 1970, and it may step.
pub fn wall() -> Timestamp {
    std::time::SystemTime::now().into()
}
