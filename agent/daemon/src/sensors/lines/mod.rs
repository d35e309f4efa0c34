//! Lines of text from other receivers and cameras.
