//! Reads what other receivers and cameras print.
