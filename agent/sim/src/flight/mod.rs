//! Generates Remote ID flights as capture files.
