//! Tables that whoever is on the air can fill.

use anyhow::{Result, ensure};
use rooivalk_sim::rig::{agent_command, capped, json_lines};
use serde_json::{Value, json};

use crate::{joined, words};

/// What `command` prints for a file that holds `content`.
fn printed(command: &str, content: impl AsRef<[u8]>) -> Result<Vec<Value>> {
    let folder = tempfile::tempdir()?;
    let file = command.rsplit(' ').next().unwrap_or(command);
    std::fs::write(folder.path().join(file), content)?;
    let ended = capped(agent_command()?.args(command.split(' '))).current_dir(&folder).output()?;
    ensure!(ended.status.success(), "{}: {}", ended.status, String::from_utf8_lossy(&ended.stderr));
    json_lines(&String::from_utf8(ended.stdout)?)
}

/// The last summary of each incident of a feed in which a new source starts every `pause_s`, and all stay.
fn incidents(count: usize, pause_s: usize, source: fn(usize) -> Value) -> Result<Vec<String>> {
    let line = |number, round: usize| {
        let mut event = source(number);
        (event["time"], event["confidence"]) =
            (json!(1_800_000_000 + round * pause_s), json!(0.95));
        event.to_string()
    };
    let feed = match pause_s {
        0 => joined(count, "\n", |number| line(number, 0)),
        _ => joined(count, "\n", |round| joined(round + 1, "\n", |number| line(number, round))),
    };
    let packets = printed("classify x.jsonl", feed)?;
    let summaries = packets.iter().filter_map(|packet| packet["summary"].as_str());
    Ok(summaries.filter(|text| text.starts_with("Recording ended")).map(Into::into).collect())
}

fn emitter(class: &str, number: usize) -> Value {
    let emitter = json!({"center_hz": 4e8 + 2e7 * number as f64, "bandwidth_hz": 1e5, "snr_db": 20, "hopping": false, "novel": true});
    json!({"kind": "rf", "class": class, "drone": class != "unknown", "emitter": emitter})
}

#[test]
fn aircraft_past_the_most_join_one_swarm() -> Result<()> {
    let aircraft = |number| {
        let position = json!({"lat": 56.0 + number as f64 * 1e-4, "lon": -1.0});
        json!({"kind": "remote_id", "class": "drone", "aircraft": {"id": format!("A{number}"), "position": position}})
    };
    for (count, pause_s, alone) in [(12, 0, 12), (100_000, 0, 12), (64, 3, 64), (300, 3, 64)] {
        let summaries = incidents(count, pause_s, aircraft)?;
        let swarms = summaries.iter().filter(|text| text.contains("swarm")).count();
        assert_eq!(swarms, usize::from(count > alone), "{summaries:#?}");
        // Those that hover for long are picked out of the swarm, up to 16.
        let picked_out = if count == 300 { 16 } else { 0 };
        assert_eq!(summaries.len() - swarms, alone + picked_out, "{count}: {summaries:#?}");
    }
    Ok(())
}

#[test]
fn signs_past_the_most_join_the_newest_incident() -> Result<()> {
    let (link, unknown) = (|n| emitter("analog_video", n), |n| emitter("unknown", n));
    for (most, source) in [(12, link as fn(_) -> _), (8, unknown)] {
        for count in [most, 40_000] {
            assert_eq!(incidents(count, 0, source)?.len(), most, "{count}");
        }
    }
    Ok(())
}

#[test]
fn an_sbs_feed_forgets_heights_past_the_most_aircraft() -> Result<()> {
    let line = |address: usize, fields: &str| {
        format!(
            "MSG,3,1,1,{address:06X},1,2027/01/04,12:00:00.000,2027/01/04,12:00:00.000,,{fields},,,0,0,0,0\n"
        )
    };
    for (count, altitude_m) in [(4096, json!(3048.0)), (200_000, Value::Null)] {
        let heights = joined(count, "", |address| line(address, "10000,,,,"));
        let seen =
            printed("classify --emit observations x.sbs", heights + &line(0, ",,,56.0,-1.0"))?;
        let altitudes: Vec<_> = seen.iter().map(|it| &it["aircraft"]["altitude_m"]).collect();
        assert_eq!(altitudes, [&altitude_m], "{count}");
    }
    Ok(())
}

/// An HCI capture in which `senders` take turns, each with one advert of `len` bytes that ends in
/// Remote ID. Its fragments are `gap_ms` apart, and the last is too short to be read alone.
fn fragmented(senders: u32, len: usize, gap_ms: u32) -> Vec<u8> {
    let basic_id = [&b"\x1e\x16\xfa\xff\x0d\x00\x02\x12SERIAL1"[..], &[0; 16]].concat();
    // Structures of one byte and of two, which are passed over.
    let odd = (len - basic_id.len()) % 2;
    let filler = [[2, 0xFF, 0].repeat(odd), [1, 0xFF].repeat((len - basic_id.len()) / 2 - odd)];
    let advert = [filler.concat(), basic_id].concat();
    let (start, end) = advert.split_at(len - 10);
    let fragments = start.chunks(229).map(|part| (part, 0x20)).chain([(end, 0)]);

    let mut capture = words(&[0xA1B2_C3D4, 0x0004_0002, 0, 0, 512, 201]);
    for (step, (data, more_follows)) in (0..).zip(fragments) {
        for sender in 0..senders {
            let len = data.len() as u8;
            let head = [0, 0, 0, 1, 4, 0x3E, 26 + len, 0x0D, 1, more_follows, 0, 1];
            let packet = [&head[..], &words(&[sender]), &[0; 16], &[len], data].concat();
            let (ms, size) = (step * gap_ms, packet.len() as u32);
            capture.extend(words(&[1_800_000_000 + ms / 1000, ms % 1000 * 1000, size, size]));
            capture.extend(packet);
        }
    }
    capture
}

#[test]
fn fragments_of_bluetooth_adverts() -> Result<()> {
    for (senders, len, gap_ms, joined) in
        [(16, 1650, 500, 16), (1, 8 << 20, 1, 0), (50_000, 100, 1, 16), (1, 100, 60_000, 0)]
    {
        let frames = printed("decode remote-id x.pcap", fragmented(senders, len, gap_ms))?;
        assert_eq!(frames.len(), joined, "{senders} of {len} bytes, {gap_ms} ms apart");
    }
    Ok(())
}

#[test]
fn long_text_in_an_observation_is_cut() -> Result<()> {
    for len in [64, 300_000] {
        let text = "x".repeat(len);
        let event =
            json!({"class": text, "confidence": 1, "sensor": text, "aircraft": {"id": text}});
        let seen = &printed("classify --emit observations x.jsonl", event.to_string())?[0];
        let kept = [&seen["class"], &seen["sensor"], &seen["aircraft"]["id"]];
        assert_eq!(
            kept.map(|text| text.as_str().map(|it| it.chars().count())),
            [40, 64, 64].map(Some)
        );
    }
    Ok(())
}
