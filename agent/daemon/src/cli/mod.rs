//! The command line.

pub mod decode_live_wire;
pub mod decode_remote_id;
pub mod output;
