//! Live-wire, advisories and policy, through the real programs.
#![cfg(test)]

mod decode;
mod node;
