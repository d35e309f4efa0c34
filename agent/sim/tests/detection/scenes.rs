//! Synthetic links and look-alikes.

use std::assert_matches;
use std::collections::BTreeSet;
use std::time::Duration;

use rooivalk_contracts::Timestamp;
use rooivalk_detect::rf::{Analyzer, Event, SampleFormat, Tuning, class_names};
use rooivalk_sim::rf_score::{Case, Outcome};
use rooivalk_sim::scene::{MODES, Mode};

use crate::Samples;

#[test]
fn every_drone_class_is_found_at_10_db_and_taken_for_no_other() {
    for (class, _) in class_names().filter(|(_, is_drone)| *is_drone) {
        let mode = MODES.iter().find(|mode| mode.class() == class).unwrap();
        let outcome = (1..).find_map(|seed| Case::new(mode, 10, 0, seed).run()).unwrap().unwrap();
        assert_eq!(outcome.drones(), BTreeSet::from([class]), "{}", mode.name);
    }
}

#[test]
fn expresslrs_is_found_in_each_modulation() {
    for name in ["expresslrs/2400-500hz", "expresslrs/900-200hz", "expresslrs/900-25hz"] {
        let outcome = Case::new(Mode::named(name).unwrap(), 10, 0, 1).run().unwrap().unwrap();
        assert_eq!(outcome.drones(), BTreeSet::from(["expresslrs"]), "{name}");
    }
}

#[test]
fn look_alikes_get_their_own_class_and_are_no_drones() {
    for (mode, center_hz, rate_hz, seconds) in [
        ("wifi/busy", 2437e6, 20e6, 0.04),
        ("bluetooth/voice", 2440e6, 20e6, 0.2),
        ("ble/1m", 2440e6, 20e6, 0.2),
        ("microwave_oven/50hz", 2455e6, 20e6, 0.1),
        ("lte/tdd-20mhz", 2360e6, 20e6, 0.04),
        ("ism_sensor/meters", 912.6e6, 2.4e6, 3.0),
    ] {
        let samples = Samples::of(&[mode], center_hz, rate_hz, seconds).unwrap();
        let outcome = Outcome::of(samples.bytes(), SampleFormat::Cf32, samples.tuning, 0).unwrap();
        let classes = outcome.classes();
        assert!(classes.contains(Mode::named(mode).unwrap().class()), "{mode}: {classes:?}");
        assert!(outcome.drones().is_empty(), "{mode}: {classes:?}");
    }
}

#[test]
fn chance_likenesses_to_djis_symbols_are_no_drones() {
    for (name, snr_db, seed) in [
        ("wifi/11b", 17, 99_734),
        ("lte/fdd-20mhz", 32, 306_301),
        ("analog_video/pal", 35, 733_354),
    ] {
        let case = Case::new(Mode::named(name).unwrap(), snr_db, 0, seed);
        assert!(!case.is_failed_by(&case.run().unwrap().unwrap()), "{name}");
    }
}

#[test]
fn no_link_of_djis_is_also_taken_for_another() {
    for (name, snr_db, seed) in [
        ("dji_droneid/8-symbols", 10, 96_315),
        ("ocusync_uplink/3mhz", 35, 606_244),
        ("ocusync_video/20mhz", 3, 102_438),
    ] {
        let case = Case::new(Mode::named(name).unwrap(), snr_db, 2, seed);
        assert_eq!(case.run().unwrap().unwrap().drones(), BTreeSet::from([case.class]), "{name}");
    }
}

#[test]
fn droneid_is_found_under_stronger_wifi() {
    let case = Case::new(Mode::named("dji_droneid/9-symbols").unwrap(), 10, 2, 14);
    let outcome = case.run().unwrap().unwrap();
    assert!(outcome.was_covered && outcome.classes().contains("wifi"));
    assert_eq!(outcome.drones(), BTreeSet::from(["dji_droneid"]));
}

#[test]
fn video_is_found_at_any_rate_even_if_it_fills_the_span() {
    for rate_hz in [2e6, 8e6, 12.5e6, 61.44e6] {
        for (mode, class) in
            [("ocusync_video/10mhz", "ocusync_video"), ("analog_video/pal", "analog_video")]
        {
            if rate_hz > 2e6 || class == "ocusync_video" {
                assert_eq!(
                    Samples::of(&[mode], 5785e6, rate_hz, 0.06).unwrap().drones().unwrap(),
                    [class],
                    "{rate_hz}"
                );
            }
        }
    }
}

/// Every event, as text.
fn events(samples: &Samples, helpers: usize, read_size: usize) -> Vec<String> {
    let mut events = Vec::new();
    let mut sink = |event: Event| {
        events.push(match event {
            Event::Spectrum(it) => format!("{} {:?}", it.time, &it.floor[..4]),
            Event::Burst(it) => format!("{it:?}"),
            Event::Finding(it) => format!("{it:?} {:?}", it.samples.cut().samples.last()),
        });
    };
    std::thread::scope(|scope| {
        let mut analyzer =
            Analyzer::new("test".into(), SampleFormat::Cf32, samples.tuning, Timestamp::EPOCH);
        for helper in (0..helpers).map(|_| analyzer.helper()) {
            scope.spawn(|| helper.run());
        }
        samples.bytes().chunks(read_size).for_each(|bytes| analyzer.push(bytes, &mut sink));
        analyzer.finish(&mut sink);
    });
    events
}

#[test]
fn neither_threads_nor_read_sizes_change_the_events() {
    let samples =
        Samples::of(&["wifi/light", "bluetooth/data", "ocusync_uplink/1.4mhz"], 2437e6, 20e6, 0.1)
            .unwrap();
    let alone = events(&samples, 0, usize::MAX);
    assert!(
        alone.iter().any(|event| event.starts_with("Finding") && event.contains("ocusync_uplink"))
    );
    assert!(events(&samples, 1, 4099) == alone && events(&samples, 3, 1 << 20) == alone);
}

#[test]
fn a_drone_is_reported_with_its_samples_within_20_ms_of_signal_and_then_once_a_second() {
    let samples = Samples::of(&["ocusync_uplink/1.4mhz"], 2437e6, 20e6, 0.15).unwrap();
    let mut analyzer =
        Analyzer::new("test".into(), SampleFormat::Cf32, samples.tuning, Timestamp::EPOCH);
    let mut delays = Vec::new();
    for (bytes, millis) in samples.bytes().chunks(20_000 * 8).zip(1..) {
        analyzer.push(bytes, &mut |event| {
            if let Event::Finding(finding) = event
                && finding.observation.drone
            {
                assert_eq!(finding.observation.aircraft.unwrap().maker.unwrap(), "DJI");
                let cut = finding.samples.cut();
                assert!(
                    (finding.burst.low_hz..finding.burst.high_hz).contains(&cut.center_hz)
                        && cut.samples.len() > 1000
                );
                delays.push(Timestamp::from_micros(millis * 1000).since(finding.burst.end));
            }
        });
    }
    assert_matches!(delays[..], [delay] if delay < Duration::from_millis(20), "{delays:?}");
}

#[test]
fn after_a_retune_findings_have_the_new_frequency_and_time() {
    let (quiet, video) = (
        Samples::of(&[], 915e6, 2.4e6, 0.03).unwrap(),
        Samples::of(&["analog_video/ntsc"], 5800e6, 10e6, 0.04).unwrap(),
    );
    let mut found = Vec::new();
    let mut sink = |event: Event| {
        if let Event::Finding(finding) = event {
            found.push(finding.observation);
        }
    };
    let mut analyzer = Analyzer::new(
        "test".into(),
        SampleFormat::Cf32,
        quiet.tuning,
        Timestamp::from_seconds(100.0),
    );
    analyzer.push(&quiet.bytes()[..400_003], &mut sink);
    analyzer.retune(Tuning::new(5800e6, 10e6).unwrap(), Timestamp::from_seconds(105.0), &mut sink);
    analyzer.push(video.bytes(), &mut sink);
    analyzer.finish(&mut sink);
    let drone = found.iter().find(|observation| observation.drone).unwrap();
    assert!((105.0..105.04).contains(&drone.time.seconds()));
    assert!((drone.emitter.as_ref().unwrap().center_hz - 5800e6).abs() < 5e6);
}
