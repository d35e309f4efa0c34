//! Joins observations into incidents, and decides which become packets.
