//! Remote ID from a capture file, a Wi-Fi interface in monitor mode, or a Bluetooth controller.

/// The kind.
pub const KIND: super::Kind =
    super::Kind { name: "remote-id", replay: |_| None, read: |_| None, schema: |_| true.into() };
