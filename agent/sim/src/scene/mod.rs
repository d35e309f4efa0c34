//! Generates radio scenes as IQ samples.
