//! Demo, generators and benchmarks for rooivalk. Never shipped to a node.

pub mod bench;
pub mod demo;
pub mod flight;
pub mod manuals;
pub mod rf_score;
pub mod rig;
pub mod scenario;
pub mod scene;
pub mod soak;
pub mod sound;
