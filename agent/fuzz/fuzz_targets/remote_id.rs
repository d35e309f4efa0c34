//! Frames of every link type, through to fusion. Each follows a byte that gives its length in pairs.
#![no_main]

use rooivalk_contracts::Timestamp;
use rooivalk_detect::fusion::{Fusion, Now, Rules};
use rooivalk_detect::remote_id::{Frame, LinkType, Receiver, decode};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    decode(bytes);
    let sensor = "roof".into();
    for link in [LinkType::Radiotap, LinkType::Hci, LinkType::LeLinkLayer, LinkType::NordicSniffer]
    {
        let (mut receiver, mut fusion) =
            (Receiver::default(), Fusion::new("site".parse().unwrap(), Rules::default()));
        let (mut rest, mut time) = (bytes, Timestamp::from_seconds(1.8e9));
        while let Some((pairs, tail)) = rest.split_first() {
            let bytes;
            (bytes, rest) = tail.split_at(tail.len().min(usize::from(*pairs) * 2));
            time = time + std::time::Duration::from_millis(700);
            // A snapped frame has no checksum to get right.
            receiver.receive(
                &Frame { time, link, bytes, snapped: bytes.len() % 4 == 0 },
                |heard| {
                    heard
                        .observation(time, &sensor)
                        .iter()
                        .for_each(|seen| fusion.observe(Now::recorded(time), seen));
                },
            );
        }
        fusion.finish();
    }
});
