//! The durable queue: SQLite behind one writer thread.
