//! Demo, generators and benchmarks for rooivalk. Never shipped to a node.

pub mod flight;
pub mod rf_score;
pub mod scenario;
pub mod scene;
pub mod sound;
