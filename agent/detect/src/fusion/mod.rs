//! Joins observations into incidents, and decides which incidents become packets.
//!
//! [`Fusion`] is the only moving part. An observation passes through it in this order:
//!
//! 1. `join_aircraft` or `join_sign` finds its incident, by identity, by place or by time. New
//!    aircraft that come faster than real ones do go to the `swarm`.
//! 2. `verdict` gives the incident its label, risk and confidence, from the site's [`Rules`].
//! 3. `gate` decides whether that is news, and `report` writes the [`Outcome`], with its `summary`
//!    and `evidence`.

mod allowance;
mod attention;
mod clock;
mod craft;
mod engine;
mod evidence;
mod gate;
mod incident;
mod join_aircraft;
mod join_sign;
mod outcome;
mod picture;
mod report;
mod site;
mod sky;
mod snapshot;
mod summary;
mod swarm;
mod track;
mod verdict;
mod witness;
mod words;

pub use attention::Attention;
pub use clock::Now;
pub use engine::Fusion;
pub use outcome::{Evidence, Outcome, Tool};
pub use picture::Track;
pub use rooivalk_contracts::cloud::{Mute, OwnAircraft};
pub use site::{
    GateSettings, MAX_GEOJSON_BYTES, Outline, Privacy, RuleError, Rules, Settings, SiteSettings,
    ZoneKind, ZoneSettings,
};
pub use snapshot::SnapshotError;
