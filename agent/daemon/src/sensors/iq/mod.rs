//! IQ samples from a file or a receiver.
