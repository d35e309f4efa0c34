//! The config file. The daemon and every tool read it through [`Config::load`].

mod section;

pub use section::{Check, Section};
