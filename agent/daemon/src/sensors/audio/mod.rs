//! Sound from a WAV file or a command.

/// The kind.
pub const KIND: super::Kind =
    super::Kind { name: "audio", replay: |_| None, read: |_| None, schema: |_| true.into() };
