//! What is normal at this site: sweeps, the baseline, and pictures of the band.
