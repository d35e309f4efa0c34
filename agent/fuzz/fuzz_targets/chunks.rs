//! A chunk that decodes lies within its blob.
#![no_main]

use rooivalk_contracts::link::{Chunk, unpack_blob};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(chunk) = Chunk::decode(bytes) {
        assert!(chunk.offset < chunk.end() && chunk.end() <= chunk.total);
        let _ = unpack_blob(&chunk.data, &chunk.digest);
    }
});
