//! Spectrum sweeps from a log or a command.
