//! Scripted situations with known truth.
