//! A receipt that decodes comes back the same from its own encoding.
#![no_main]

use rooivalk_contracts::link::Receipt;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(receipt) = Receipt::decode(bytes) {
        for (held, missing) in receipt.held.values().zip(receipt.missing.values()) {
            assert!(held.without(missing).count() <= held.count());
        }
        assert_eq!(Receipt::decode(&receipt.to_message().payload).ok(), Some(receipt));
    }
});
