//! Says in a few words what a blob shows.

/// A phrase for an advisory. It holds only figures and fixed words, never text from the blob.
pub fn describe_evidence(bytes: &[u8]) -> String {
    let kind = if bytes.starts_with(b"\x89PNG") { "a spectrogram" } else { "data" };
    format!("{kind} of {} bytes", bytes.len())
}
