//! Remote ID (ASTM F3411), from link-layer frames to observations.
