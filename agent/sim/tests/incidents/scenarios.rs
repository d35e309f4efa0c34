//! Scripted scenarios against their truths, in this process and through `classify`.

use anyhow::Result;
use rooivalk_contracts::cloud::Policy;
use rooivalk_contracts::{IncidentState, Label, PolicyStatus, RiskLevel, Timestamp};
use rooivalk_detect::fusion::{Fusion, Now, Outcome};
use rooivalk_detect::{Attachment, Sensitivity};
use rooivalk_sim::scenario::{self, Scenario, transcript};
use serde_json::json;

fn named(name: &str) -> Scenario {
    scenario::all()
        .into_iter()
        .find(|scenario| scenario.name == name)
        .expect("a scenario of this name")
}

fn drain(fusion: &mut Fusion) -> Vec<Outcome> {
    std::iter::from_fn(|| fusion.poll()).collect()
}

fn states(outcomes: &[Outcome]) -> Vec<IncidentState> {
    outcomes.iter().filter_map(|outcome| Some(outcome.escalation.as_ref()?.state)).collect()
}

/// How often the risk rose to critical.
fn alarms(outcomes: &[Outcome]) -> usize {
    let mut risks: Vec<_> = outcomes.iter().map(|outcome| outcome.decision.risk_level).collect();
    risks.dedup();
    risks.into_iter().filter(|risk| *risk == RiskLevel::Critical).count()
}

/// Feeds the first `count` observations, and returns the time of the last.
fn feed(fusion: &mut Fusion, scenario: &Scenario, count: usize) -> Timestamp {
    let observations = scenario.observations();
    observations[..count].iter().for_each(|seen| fusion.observe(Now::recorded(seen.time), seen));
    observations[count - 1].time
}

#[test]
fn every_scenario_holds_to_its_truth_and_classify_prints_the_same_packets() -> Result<()> {
    let scenarios = scenario::all();
    assert!(scenarios.len() >= 50);
    for scenario in scenarios {
        let outcomes = scenario.run()?;
        let faults = scenario.faults(&outcomes);
        assert!(faults.is_empty(), "{}: {faults:#?}\n{}", scenario.name, transcript(&outcomes));
        // A recording has no deaf sensor.
        if scenario.deafness.is_none() {
            assert_eq!(scenario.classify()?, scenario::printed(&outcomes)?, "{}", scenario.name);
        }
    }
    Ok(())
}

#[test]
fn a_quiet_day_raises_no_alarm_and_few_packets() -> Result<()> {
    let day = scenario::quiet_days(1);
    let outcomes = day.run()?;
    assert_eq!(day.faults(&outcomes), [""; 0], "{}", transcript(&outcomes));
    Ok(())
}

#[test]
fn a_restart_at_any_point_announces_nothing_twice_and_invents_no_alarm() -> Result<()> {
    for name in [
        "a slow approach",
        "its own links",
        "a control link with no Remote ID",
        "a fast approach that turns away",
    ] {
        let scenario = named(name);
        let (observations, unbroken) = (scenario.observations(), scenario.run()?);
        for restart in (1..observations.len()).step_by(observations.len() / 12) {
            let mut before = scenario.fusion()?;
            let stopped = feed(&mut before, &scenario, restart);
            // The monotonic clock starts again at 0.
            let now = |wall: Timestamp| Now { mono: wall.since(stopped), wall };
            let mut after = scenario.fusion()?;
            after.restore(now(stopped), &before.snapshot())?;
            observations[restart..].iter().for_each(|seen| after.observe(now(seen.time), seen));
            let outcomes = [drain(&mut before), drain(&mut after)].concat();
            let opened = |outcomes| {
                states(outcomes).into_iter().filter(|state| *state == IncidentState::Open).count()
            };
            assert_eq!(opened(&outcomes), opened(&unbroken), "{name}\n{}", transcript(&outcomes));
            assert_eq!(scenario::broken_rules(&outcomes), [""; 0], "{name}");
            assert!(alarms(&outcomes) <= alarms(&unbroken), "{name}\n{}", transcript(&outcomes));
        }
    }
    Ok(())
}

#[test]
fn the_silence_of_a_restart_is_no_signal_loss_and_its_snapshot_holds_no_operator() -> Result<()> {
    let scenario = named("a take-off inside the fence");
    let mut before = scenario.fusion()?;
    let stopped = feed(&mut before, &scenario, 10);
    let snapshot = before.snapshot();
    assert!(!String::from_utf8_lossy(&snapshot).contains("SIMOPERATOR"));

    // The clock comes back in 1970, as on a box with no battery.
    let mut after = scenario.fusion()?;
    after.restore(Now::recorded(Timestamp::EPOCH), &snapshot)?;
    after.tick(Now::recorded(Timestamp::from_seconds(500.0)));
    let outcomes = drain(&mut after);
    assert_eq!(states(&outcomes).last(), Some(&IncidentState::Closed));
    assert!(outcomes.iter().all(|outcome| outcome.decision.intent != Label::SignalLoss.as_str()));
    assert_eq!(after.deadline(), None);

    let mut next_day = scenario.fusion()?;
    next_day.restore(Now::recorded(stopped + std::time::Duration::from_secs(86_400)), &snapshot)?;
    assert_eq!(states(&drain(&mut next_day)), [IncidentState::Closed]);
    assert!(scenario.fusion()?.restore(Now::recorded(stopped), &snapshot[1..]).is_err());
    Ok(())
}

#[test]
fn a_policy_stands_down_an_open_incident_and_its_withdrawal_opens_another() -> Result<()> {
    let scenario = named("a take-off inside the fence");
    let mut fusion = scenario.fusion()?;
    let (now, configured) =
        (Now::recorded(feed(&mut fusion, &scenario, 5)), fusion.rules().clone());
    let node = json!({"site_id": "depot", "node_id": "mast"});
    let policy: Policy = serde_json::from_value(
        json!({"node": node, "revision": 1, "own_aircraft": [{"id": "a"}]}),
    )?;
    fusion.set_rules(now, configured.with_policy(&policy));
    assert!(fusion.tracks()[0].expected);
    fusion.set_rules(now, configured);
    let outcomes = drain(&mut fusion);
    assert_eq!(
        states(&outcomes),
        [IncidentState::Open, IncidentState::Closed, IncidentState::Open]
    );
    assert_eq!(outcomes[2].decision.policy_status, PolicyStatus::Deny);
    assert_ne!(outcomes[0].incident, outcomes[3].incident);
    Ok(())
}

#[test]
fn the_operator_and_raw_iq_are_kept_on_the_node_unless_shared() -> Result<()> {
    for (privacy, operator_leaves, iq_leaves) in [
        ("", false, false),
        ("share_operator = true", true, false),
        ("share_iq = true", false, true),
    ] {
        let mut scenario = named("Remote ID, then its link and its sound");
        scenario.config += &format!("[privacy]\n{privacy}\n");
        let iq = Attachment {
            media_type: "application/x-tar",
            sensitivity: Sensitivity::RawIq,
            bytes: b"RAW IQ"[..].into(),
        };
        scenario.signs[0].attachments.push(iq);
        scenario.signs[0].features.insert("pilot_lat_deg".into(), 55.123);
        let outcomes = scenario.run()?;
        let leaves = |text: &str| {
            let mut blobs = outcomes
                .iter()
                .flat_map(|outcome| outcome.evidence.iter().map(move |blob| (outcome, blob)));
            let (outcome, blob) =
                blobs.find(|(_, blob)| String::from_utf8_lossy(&blob.bytes).contains(text))?;
            let named =
                outcome.escalation.as_ref()?.packet.telemetry_refs.contains(&blob.reference);
            assert_eq!(named, blob.may_leave);
            Some(named)
        };
        assert_eq!(
            [leaves("SIMOPERATOR"), leaves("RAW IQ"), leaves("55.123")],
            [Some(operator_leaves), Some(iq_leaves), None]
        );
        assert_eq!(outcomes[0].decision.policy_status == PolicyStatus::Allow, operator_leaves);
    }
    Ok(())
}

#[test]
fn a_rise_in_risk_does_not_wait_for_tools() -> Result<()> {
    let (mower, breach) = (named("a mower"), named("a take-off inside the fence"));
    let mut fusion = mower.fusion()?;
    let now = Now::recorded(feed(&mut fusion, &mower, 1));
    let waiting = drain(&mut fusion);
    assert_eq!((waiting.len(), states(&waiting).len()), (1, 0));
    fusion.observe(now, &breach.observations()[0]);
    let sent = drain(&mut fusion);
    assert_eq!(
        (&*sent[0].decision.intent, sent[0].event_id),
        ("perimeter_breach_candidate", waiting[0].event_id)
    );
    Ok(())
}
