//! Every feed format, through to fusion.
#![no_main]

use rooivalk_contracts::Timestamp;
use rooivalk_detect::feeds::{Clock, Item, Reader};
use rooivalk_detect::fusion::{Fusion, Now, Rules};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut reader = Reader::new("feed".into(), Clock::Recording(jiff::tz::TimeZone::UTC));
    let mut fusion = Fusion::new("site".parse().unwrap(), Rules::default());
    let mut fuse = |item| {
        if let Ok(Item::Observation(seen)) = item {
            fusion.observe(Now::recorded(seen.time), &seen);
        }
    };
    reader.push(bytes, Timestamp::EPOCH, &mut fuse);
    reader.finish(&mut fuse);
    fusion.finish();
});
