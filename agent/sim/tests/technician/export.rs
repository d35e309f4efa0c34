//! `export`, read back by parsers that are not ours.

use std::collections::HashMap;
use std::fs;
use std::process::Stdio;

use quick_xml::events::Event;
use rooivalk_sim::rig::{Agent, Collector, cloud_command, embedded_broker, json_lines};
use serde_json::Value;

use crate::{OPERATOR, OPERATOR_LAT, after_flight, no_broker, post, run, tool};

const SERIAL: &str = "1596F0000000001";

pub fn csv_rows(text: &str) -> Vec<HashMap<String, String>> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

pub fn features(text: &str) -> Vec<Value> {
    text.parse::<geojson::FeatureCollection>().unwrap();
    serde_json::from_str::<Value>(text).unwrap()["features"].as_array().unwrap().clone()
}

/// The name of each element of well-formed XML.
pub fn elements(text: &str) -> Vec<String> {
    let (mut reader, mut names, mut depth) = (quick_xml::Reader::from_str(text), Vec::new(), 0);
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) => {
                names.push(tag.name().as_ref().to_owned());
                depth += 1;
            }
            Event::End(_) => depth -= 1,
            Event::Eof if depth == 0 => return names,
            Event::Decl(_) | Event::Text(_) | Event::GeneralRef(_) => {}
            other => panic!("{other:?} in {text}"),
        }
    }
}

#[test]
fn every_format_holds_every_packet_and_the_flights_track_but_not_its_operator() {
    let agent = after_flight(&no_broker(), SERIAL, "");
    post(&agent, "No position");
    let count = agent.http.status().unwrap()["queue"]["pending"].as_u64().unwrap() as usize;
    let export = |words: &str| {
        let text = tool(&agent, &format!("export {words}")).ok();
        assert!(!text.contains(OPERATOR) && !text.contains(OPERATOR_LAT), "{text}");
        text
    };
    assert_eq!(json_lines(&export("--format jsonl")).unwrap().len(), count);
    let rows = csv_rows(&export("--format csv"));
    assert_eq!((rows.len(), &*rows[0]["subject"], &*rows[count - 1]["lat"]), (count, SERIAL, ""));
    let kml = elements(&export("--format kml"));
    let in_kml = |name| kml.iter().filter(|found| *found == name).count();
    assert_eq!(["Placemark", "Point", "LineString"].map(in_kml), [count + 1, count - 1, 1]);
    assert_eq!(features(&export("--format geojson")).len(), count + 1);

    let [track] = &features(&export("--format geojson --tracks"))[..] else {
        panic!("one aircraft")
    };
    let line = track["geometry"]["coordinates"].as_array().unwrap();
    let lons: Vec<_> = line.iter().map(|point| point[0].as_f64().unwrap()).collect();
    assert!(lons.len() > 40 && lons.is_sorted() && lons[0] == 4.0, "{lons:?}");
    assert!((lons[lons.len() - 1] - 4.0146).abs() < 1e-4, "1 km east: {lons:?}");
    let fixes = csv_rows(&export("--format csv --tracks"));
    let ends = [&fixes[0], &fixes[fixes.len() - 1]].map(|fix| (&*fix["time"], &*fix["height_m"]));
    assert_eq!(ends, [("2026-01-01T12:00:00Z", "10"), ("2026-01-01T12:01:40Z", "60")]);
    assert_eq!(json_lines(&export("--tracks")).unwrap().len(), lons.len());

    assert_eq!(export("--since 1h").lines().count(), 1);
    assert_eq!(export("--until 2026-01-03").lines().count(), count - 1);
}

#[test]
fn an_empty_store_gives_valid_empty_files_in_the_format_of_their_names() {
    let agent = Agent::started(&no_broker(), "").unwrap();
    let written = |name: &str| {
        tool(&agent, &format!("export -o {name}")).says(0, "Wrote 0 packets");
        fs::read_to_string(agent.folder.path().join(name)).unwrap()
    };
    assert_eq!(written("a.jsonl"), "");
    assert!(written("a.CSV").starts_with("observed_at,"));
    assert!(features(&written("a.geojson")).is_empty());
    assert_eq!(elements(&written("a.kml"))[0], "kml");
}

#[test]
fn a_wrong_call_or_a_failed_write_names_its_cause_and_a_closed_pipe_is_quiet() {
    let agent = Agent::started(&no_broker(), "").unwrap();
    post(&agent, "One");
    for (words, code, phrase) in [
        ("-o a.xlsx", 2, "`.xlsx` is not the ending of a format"),
        ("--since 01/02/2026", 2, "write a time such as"),
        ("--since 1h --until 2h", 2, "not before"),
        ("-o a.bundle --since 1h", 2, "always holds every packet"),
        ("-f csv -o state/store.db", 2, "in the state directory"),
        ("-o missing/a.csv", 1, "cannot write missing/a.csv"),
    ] {
        tool(&agent, &format!("export {words}")).says(code, phrase);
    }
    for format in ["jsonl", "csv", "geojson", "kml", "bundle"] {
        let mut export = agent.command(&["export", "--format", format]).unwrap();
        let full = fs::File::options().write(true).open("/dev/full").unwrap();
        run(export.stdout(full)).says(1, "free some disk space");
        let ran = run(export.stdout(Stdio::from(std::io::pipe().unwrap().1)));
        assert_eq!((ran.code, &*ran.err), (0, ""), "{format}");
    }
}

#[test]
fn a_bundle_is_stored_once_also_when_the_link_returns_and_a_changed_one_is_refused() {
    let mut agent = after_flight(&no_broker(), SERIAL, "");
    let count = tool(&agent, "export").ok().lines().count();
    tool(&agent, "export -o site.bundle").says(0, &format!("Wrote {count} packets"));
    let (bundle, url) = (
        agent.folder.path().join("site.bundle"),
        format!("mqtt://127.0.0.1:{}", embedded_broker().unwrap()),
    );

    let mut collector = Collector::start(&url, &[]).unwrap();
    collector.process.kill();
    let import = || run(collector.command(&["import"]).unwrap().arg(&bundle));
    assert_eq!(json_lines(&import().ok()).unwrap().len(), count);
    assert_eq!(import().ok(), "");

    collector.restart(&url, &[]).unwrap();
    agent.configure(&url, "heartbeat = '1s'").unwrap();
    agent.start().unwrap();
    post(&agent, "After the link came back");
    let is_drained =
        |status: &Value| status["queue"]["pending"] == 0 && status["queue"]["unconfirmed"] == 0;
    agent.http.wait_for_status("every receipt", is_drained).unwrap();
    let [only] = &collector.wait_for_packets(1).unwrap()[..] else {
        panic!("{}", collector.process.stdout())
    };
    assert_eq!(only["packet"]["summary"], "After the link came back");

    let bytes = fs::read(&bundle).unwrap();
    let at = bytes.windows(6).position(|window| window == b"mast-2").unwrap();
    fs::write(&bundle, [&bytes[..at], b"mast-3", &bytes[at + 6..]].concat()).unwrap();
    let ran = run(cloud_command()
        .unwrap()
        .arg("import")
        .arg(&bundle)
        .arg("--data")
        .arg(agent.folder.path().join("cloud")));
    assert_eq!((ran.code, &*ran.out), (1, ""), "{}", ran.err);
}
