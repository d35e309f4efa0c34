//! IQ samples from a file or a receiver.

/// The kind.
pub const KIND: super::Kind =
    super::Kind { name: "iq", replay: |_| None, read: |_| None, schema: |_| true.into() };
