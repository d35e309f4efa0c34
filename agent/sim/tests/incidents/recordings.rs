//! Captures of real aircraft.

use anyhow::Result;
use rooivalk_contracts::{IncidentState, PolicyStatus};
use rooivalk_detect::Observation;
use rooivalk_detect::fusion::{Now, Outcome};
use rooivalk_sim::rig::{agent_command, corpus};
use rooivalk_sim::scenario::{SITE, Scenario, ZONES, broken_rules, transcript};

fn fuse(capture: &str, config: &str) -> Result<(Vec<Observation>, Vec<Outcome>)> {
    let path = corpus(&format!("sensors/remote-id/{capture}"))?;
    let printed =
        agent_command()?.args(["classify", "--emit", "observations"]).arg(path).output()?;
    let observations = serde_json::Deserializer::from_slice(&printed.stdout).into_iter();
    let observations: Vec<Observation> = observations.collect::<Result<_, _>>()?;
    let mut fusion = Scenario { config: config.to_owned(), ..Scenario::default() }.fusion()?;
    observations.iter().for_each(|seen| fusion.observe(Now::recorded(seen.time), seen));
    fusion.finish();
    Ok((observations, std::iter::from_fn(|| fusion.poll()).collect()))
}

#[test]
#[ignore = "needs the corpora"]
fn each_aircraft_is_one_incident_of_a_few_packets_that_leave_its_operator_out() -> Result<()> {
    for (capture, aircraft, packets) in [
        ("dji-air3-beacon.pcapng", 1, 2),
        ("parrot-anafi-beacon.pcapng", 1, 6),
        ("addon-module-walk.pcapng", 1, 18),
        ("odid-wifi-beacon.pcap", 1, 2),
        ("odid-wifi-nan.pcap", 1, 2),
        ("odid-bt5-long-range.pcapng", 1, 2),
        ("synthetic-bt4-legacy.pcap", 2, 5),
    ] {
        let (observations, outcomes) = fuse(capture, "")?;
        let sent: Vec<_> =
            outcomes.iter().filter_map(|outcome| outcome.escalation.as_ref()).collect();
        let opened = sent.iter().filter(|sent| sent.state == IncidentState::Open).count();
        assert_eq!(
            (opened, sent.len()),
            (aircraft, packets),
            "{capture}\n{}",
            transcript(&outcomes)
        );
        assert_eq!(broken_rules(&outcomes), [""; 0], "{capture}");

        let blobs =
            outcomes.iter().flat_map(|outcome| &outcome.evidence).filter(|blob| blob.may_leave);
        let leaving: String = blobs
            .map(|blob| String::from_utf8_lossy(&blob.bytes))
            .chain([format!("{sent:?}").into()])
            .collect();
        // An aircraft that takes off from its operator's hand has been where they stand.
        let flown: Vec<_> =
            observations.iter().filter_map(|seen| seen.aircraft.as_ref()?.position).collect();
        for operator in observations.iter().filter_map(|seen| seen.operator.as_ref()) {
            let place = operator
                .position
                .filter(|place| !flown.contains(place))
                .map(|place| place.to_string());
            for secret in [&place, &operator.id, &operator.description].into_iter().flatten() {
                assert!(!leaving.contains(secret), "{capture}: {secret}");
            }
        }
        assert!(!leaving.contains("-1000"), "{capture}");
    }
    Ok(())
}

#[test]
#[ignore = "needs the corpora"]
fn a_real_flight_of_the_sites_own_is_silent_though_its_id_comes_late() -> Result<()> {
    for (capture, serial) in [
        ("parrot-anafi-beacon.pcapng", "1588ETEST0000000005"),
        ("addon-module-walk.pcapng", "TESTF000000000000006"),
    ] {
        let own = format!("{SITE}{ZONES}[[own_aircraft]]\nid = \"{serial}\"\nzones = [\"yard\"]\n");
        let (_, outcomes) = fuse(capture, &own)?;
        let statuses: Vec<_> =
            outcomes.iter().map(|outcome| outcome.decision.policy_status).collect();
        assert_eq!(statuses, [PolicyStatus::Deny], "{}", transcript(&outcomes));
    }
    Ok(())
}
