//! What a node and a collector exchange about advisories and policy, beside live-wire itself.
