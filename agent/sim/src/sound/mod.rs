//! Trains and scores the sound model.
