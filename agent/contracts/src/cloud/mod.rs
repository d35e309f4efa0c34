//! What a node and a collector exchange about advisories and policy, beside live-wire itself.
//!
//! The collector writes each advisory as a [`Turn`] and numbers it with the node's [`Publisher`].
//! The node reads them with its [`Consumer`]. `docs/live-wire.md` describes the exchange.

mod advisory;
mod batch;
mod consumer;
mod exemptions;
mod policy;
mod publisher;
mod resume;
mod tag;

pub use advisory::{Advisory, Turn, goal_changed};
pub use batch::Batch;
pub use consumer::{Consumer, Draft, Effects, Progress, StreamState, Trouble};
pub use exemptions::{Hours, Mute, OwnAircraft};
pub use policy::{Bounds, CloudKey, Policy, PolicyError, Thresholds};
pub use publisher::{Output, Publisher, Retained};
pub use resume::{Cursor, Resume};
