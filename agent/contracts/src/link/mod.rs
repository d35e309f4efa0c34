//! How packets and evidence cross the link: signed records, batches, chunks, receipts, heartbeats.
