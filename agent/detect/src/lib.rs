//! Samples and frames in; observations, incidents and decisions out. No IO and no clock: time is an argument.
//!
//! [`remote_id`], [`rf`], [`spectrum`], [`audio`] and [`feeds`] each turn one kind of input into
//! [`Observation`]s. [`fusion`] joins those into incidents and decides which become packets.

pub mod audio;
pub mod feeds;
pub mod fusion;
pub mod remote_id;
pub mod rf;
pub mod spectrum;

mod observation;
mod resaved;

pub use observation::{
    Aircraft, Attachment, Emitter, Observation, Operator, Sensitivity, SensorKind,
};
pub use rooivalk_contracts::units;
