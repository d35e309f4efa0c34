//! The collector: verifies, stores and answers what rooivalk nodes send.
