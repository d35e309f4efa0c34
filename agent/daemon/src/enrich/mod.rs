//! Gathers more evidence for a packet, and may reword its summary.
