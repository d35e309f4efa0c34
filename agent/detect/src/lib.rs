//! Samples and frames in; observations, incidents and decisions out.
