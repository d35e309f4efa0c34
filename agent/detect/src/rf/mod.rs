//! Finds and classifies emitters in IQ samples.
