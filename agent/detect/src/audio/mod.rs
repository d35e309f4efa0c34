//! Tells a drone from other sounds.
