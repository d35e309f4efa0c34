//! Live-wire, advisories and policy, through the real programs.
#![cfg(test)]

mod collector;
mod decode;
mod node;
