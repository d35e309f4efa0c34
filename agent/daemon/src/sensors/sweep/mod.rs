//! Spectrum sweeps from a log or a command.

/// The kind.
pub const KIND: super::Kind =
    super::Kind { name: "sweep", replay: |_| None, read: |_| None, schema: |_| true.into() };
