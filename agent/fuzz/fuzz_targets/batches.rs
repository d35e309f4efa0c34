//! Batches as they come, and with the input as their rows, which no fuzzer would get through zstd.
#![no_main]

use prost::encoding::bytes::encode;
use rooivalk_contracts::link::{Message, NodeKey, Sealed};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = Sealed::from_batch(bytes);
    let Some((opaque_len, rest)) = bytes.split_first() else { return };
    let (opaque, rows) = rest.split_at(rest.len().min(usize::from(*opaque_len)));
    let mut batch = Vec::new();
    encode(1, &zstd::bulk::compress(rows, 1).unwrap(), &mut batch);
    encode(2, &opaque.to_vec(), &mut batch);
    encode(3, &vec![0; 64], &mut batch);
    if let Ok(sealed) = Sealed::from_batch(&batch) {
        let again = Message::batch(
            &sealed.records,
            &"site/node".parse().unwrap(),
            &NodeKey::from_seed(&[1; 32]),
        );
        assert_eq!(
            Sealed::from_batch(&again.payload).map(|again| again.hashes).ok(),
            Some(sealed.hashes)
        );
    }
});
