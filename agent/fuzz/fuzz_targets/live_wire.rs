//! A frame that decodes can be encoded, and then decodes to the same bytes again.
#![no_main]

use rooivalk_contracts::live_wire::Frame;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(frame) = Frame::decode(bytes) {
        let canonical = frame.encode().expect("what decodes encodes");
        assert_eq!(
            Frame::decode(&canonical).and_then(|again| again.encode()).ok(),
            Some(canonical)
        );
    }
});
