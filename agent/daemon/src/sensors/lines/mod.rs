//! Lines of text from other receivers and cameras.

/// The kind.
pub const KIND: super::Kind =
    super::Kind { name: "lines", replay: |_| None, read: |_| None, schema: |_| true.into() };
