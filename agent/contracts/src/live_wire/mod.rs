//! The live-wire contract: frames, their events and controls, and the subscriber.
