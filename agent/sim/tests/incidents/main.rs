//! From observations to packets: scripted scenarios, real captures, and a running node.

mod chance;
mod node;
mod recordings;
mod scenarios;
