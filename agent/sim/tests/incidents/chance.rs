//! Observations drawn at random from a small, confusing world, against the rules that always hold.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use rooivalk_contracts::{Confidence, Position, Timestamp};
use rooivalk_detect::fusion::Now;
use rooivalk_detect::{Aircraft, Emitter, Observation, SensorKind};
use rooivalk_sim::scenario::{SITE, Scenario, ZONES, broken_rules, transcript};

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn observation(random: &mut Rng, time: Timestamp) -> Observation {
    let odd = format!("\u{1b}[2J\n{}", "é".repeat(300));
    let text = |random: &mut Rng, choices: &[&str]| {
        random.bool().then(|| pick(random, choices).to_owned())
    };
    let number = |random: &mut Rng| {
        pick(random, &[None, Some(0.0), Some(20.0), Some(150.0), Some(-1e9), Some(f32::NAN)])
    };
    let north = pick(random, &[0.0, 0.0001, 0.0017, 0.002, 0.01, 33.0]);
    let aircraft = Aircraft {
        id: text(random, &["1581FOWN", "1581FOWN", "A", "B", "", &odd]),
        address: text(random, &["m1", "m2", "m3", "m4", &odd]),
        transport: text(random, &["bt4", "wifi-beacon"]).map(Into::into),
        maker: text(random, &["DJI", &odd]).map(Into::into),
        position: Position::new(56.0 + north, -1.0).filter(|_| random.bool()),
        height_m: number(random),
        speed_mps: number(random),
        course_deg: number(random),
        rssi_dbm: number(random),
        ..Aircraft::default()
    };
    let emitter = Emitter {
        center_hz: pick(random, &[2437e6, 5800e6, 0.0, f64::NAN]),
        bandwidth_hz: 9e6,
        snr_db: 12.0,
        hopping: random.bool(),
        novel: random.bool(),
    };
    let class = pick(
        random,
        &["ocusync_video", "expresslrs", "bird", "interference", "crewed_aircraft", &odd],
    )
    .to_owned();
    let (kind, confidence) = (pick(random, SensorKind::ALL), Confidence::rounded(random.f64()));
    Observation {
        aircraft: random.bool().then_some(aircraft),
        emitter: (kind == SensorKind::Rf).then_some(emitter),
        ..Observation::new(
            time,
            pick(random, &["one", "two"]).into(),
            kind,
            class,
            random.u8(..4) > 0,
            confidence,
        )
    }
}

#[test]
fn no_order_of_observations_breaks_a_rule_of_the_gate() -> Result<()> {
    let exempt = "[[own_aircraft]]\nid = \"1581FOWN\"\nzones = [\"yard\"]\n[[mute]]\nfrequency = \"5800 MHz\"\n";
    let site = Scenario { config: format!("{SITE}{ZONES}{exempt}"), ..Scenario::default() };
    let mut fusion = site.fusion()?;
    for seed in 0..400 {
        let (random, mut seconds) = (&mut Rng::with_seed(seed), 1.8e9);
        for _ in 0..random.usize(1..150) {
            seconds += pick(random, &[0.0, 0.0, 0.1, 0.1, 0.5, 1.0, 1.0, 4.0, 40.0]);
            let now = Now::recorded(Timestamp::from_seconds(seconds));
            let late = pick(random, &[0.0, 0.0, 0.0, 0.0, 3.0, 200.0, 1e9]);
            fusion.observe(now, &observation(random, Timestamp::from_seconds(seconds - late)));
            assert!(fusion.deadline().is_none_or(|due| due < now.mono + Duration::from_secs(151)));
        }
        site.fusion()?.restore(Now::recorded(Timestamp::EPOCH), &fusion.snapshot())?;
        serde_json::to_string(&fusion.tracks())?;
        fusion.finish();
        let outcomes: Vec<_> = std::iter::from_fn(|| fusion.poll()).collect();
        assert_eq!(broken_rules(&outcomes), [""; 0], "seed {seed}\n{}", transcript(&outcomes));
    }
    Ok(())
}
