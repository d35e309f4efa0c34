//! Scores the RF detector on scenes and recordings.
