//! Reading the store back.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

use anyhow::Result;
use rooivalk_contracts::link::{Digest, Ranges};
use rooivalk_contracts::{Label, Telemetry, ToolExecutionEvent};
use rooivalk_sim::rig::{cloud_command, json_lines, wait_until};

use crate::cloud::{Backend, Cloud, column};

pub fn packets_are_selected_and_text_stays_text(backend: &Backend) -> Result<()> {
    const HOSTILE: &str = "=cmd|\"x\",\x1b[2J\u{9b}\u{202e}\n";
    let cloud = Cloud::start(backend, &[])?;
    let (mut north, mut south) = (cloud.node("north/mast")?, cloud.node("south/mast")?);
    let plain = north.record();
    let hostile = south.record_with(|record| {
        record.escalation.packet.summary = HOSTILE.parse().expect("a summary");
        record.escalation.packet.event_label = Label::Loitering.into();
    });
    cloud.deliver(&north, &plain)?;
    cloud.deliver(&south, &hostile)?;

    let sites = |arguments: &[&str]| anyhow::Ok(column(&cloud.rows(arguments)?, "/packet/site_id"));
    assert_eq!(sites(&["packets", "--since", "1h"])?, ["north", "south"]);
    assert_eq!(sites(&["packets", "--site", "north"])?, ["north"]);
    assert_eq!(sites(&["packets", "--label", "loitering", "--node", "mast"])?, ["south"]);
    assert!(sites(&["packets", "--until", "1h"])?.is_empty());

    let trace_id = hostile.escalation.packet.event_id;
    let (tool_name, action) = (HOSTILE.into(), "look".into());
    let tool = ToolExecutionEvent {
        trace_id,
        tool_name,
        action,
        success: true,
        latency_ms: 1,
        retry_count: 0,
    };
    cloud.send(&south, rooivalk_contracts::link::Message::telemetry(&Telemetry::Tool(tool)))?;
    let trace = ["trace", &trace_id.to_string()];
    wait_until("the tool call", || cloud.text(&trace).is_ok_and(|text| text.contains("look")))?;

    let csv = cloud.text(&["packets", "--format", "csv"])?;
    assert!(csv.contains(r#","'=cmd|""x"","#) && csv.lines().count() == 3, "{csv}");
    assert_eq!(cloud.collector.wait_for_packets(2)?[1]["packet"]["summary"], HOSTILE);
    for text in
        [csv, cloud.text(&["packets"])?, cloud.text(&trace)?, cloud.collector.process.stdout()]
    {
        assert!(!text.contains(['\x1b', '\u{9b}', '\u{202e}']), "{text:?}");
    }
    Ok(())
}

pub fn verify_names_gaps_and_altered_rows(backend: &Backend) -> Result<()> {
    let cloud = Cloud::start(backend, &[])?;
    let mut node = cloud.node("depot/mast")?;
    let mut records: Vec<_> = (0..8).map(|_| node.record()).collect();
    records.push(node.record_with(|record| record.prev = Digest([1; 32])));
    records.remove(6);
    cloud.send(&node, node.batch(&records))?;
    cloud.confirmed(&node, &records[0])?;
    let all_sent = node.heartbeat(Ranges::span(9, 9));
    cloud.listener.received().clear();
    cloud.send(&node, all_sent)?;
    cloud.confirmed(&node, &records[7])?;
    assert_eq!(cloud.alerts()?, ["broken_chain"]);

    let findings = || -> Result<Vec<String>> {
        let ended = cloud.output(&["verify", "--json"])?;
        assert_eq!(ended.status.code(), Some(1));
        let rows = json_lines(&String::from_utf8(ended.stdout)?)?;
        let pairs = column(&rows, "/finding").into_iter().zip(column(&rows, "/range"));
        Ok(pairs.map(|(finding, range)| format!("{finding} {range}")).collect())
    };
    assert_eq!(findings()?, ["intact 1-6, 8", "gap 7", "unlinked 9"]);
    cloud
        .sql("UPDATE records SET packet = replace(packet, 'Hopping', 'Harmless') WHERE seq = 1")?;
    cloud.sql("UPDATE records SET label = 'other' WHERE seq = 2")?;
    cloud.sql("UPDATE records SET risk = 'nonsense' WHERE seq = 3")?;
    cloud.sql("UPDATE records SET event_id = NULL WHERE seq = 4")?;
    assert_eq!(findings()?, ["intact 5-6, 8", "gap 7", "altered 1-4", "unlinked 9"]);
    cloud.sql("DELETE FROM records WHERE seq = 9")?;
    cloud.sql("UPDATE seals SET signature = hashes")?;
    assert_eq!(findings()?, ["altered 1-6, 8", "removed 7, 9"]);
    Ok(())
}

/// `stores/N.db` was made by the test below, in the release that first wrote version N.
#[test]
fn the_store_of_every_release_still_opens() -> Result<()> {
    let stores = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/collector/stores");
    let stores: Vec<_> = std::fs::read_dir(stores)?.flatten().collect();
    assert!(!stores.is_empty());
    for store in stores {
        let data = tempfile::tempdir()?;
        std::fs::copy(store.path(), data.path().join("collector.db"))?;
        let rows = |arguments: &[&str]| {
            let ended = cloud_command()?
                .args(arguments)
                .args(["--json", "--data"])
                .arg(data.path())
                .output()?;
            json_lines(&String::from_utf8(ended.stdout)?)
        };
        assert_eq!(column(&rows(&["verify"])?, "/range"), ["1", "1"]);
        assert_eq!(column(&rows(&["nodes"])?, "/records"), ["1", "1"]);
        let id = &column(&rows(&["packets"])?, "/packet/event_id")[1];
        let steps = ["decision", "packet", "evidence", "site_incident", "advisory"];
        assert_eq!(column(&rows(&["trace", id])?, "/step"), steps);
    }
    Ok(())
}

/// Set `WRITE_STORE` to a file name to keep the store, as a release with a new version must.
#[test]
fn a_stopped_collector_leaves_one_file_that_holds_everything() -> Result<()> {
    let mut cloud = Cloud::start(&Backend::Sqlite, &[])?;
    let blob = crate::evidence::Blob::new("evidence");
    for name in ["depot/a", "depot/b"] {
        let mut node = cloud.node(name)?;
        let evidence = blob.name(&node);
        cloud.send(&node, blob.whole())?;
        cloud.receipt(&node, "the blob's receipt", |receipt| !receipt.held_blobs.is_empty())?;
        let record = node.record_with(|record| {
            record.escalation.subject = Some("SERIAL1".into());
            record.escalation.packet.telemetry_refs = vec![evidence];
            record.escalation.packet.requires_cloud_analysis = true;
        });
        cloud.deliver(&node, &record)?;
    }
    assert!(cloud.collector.process.terminate()?.success());
    assert!(!cloud.collector.data.path().join("collector.db-wal").exists());
    assert_eq!(cloud.sql("SELECT count(*) FROM advisories WHERE due_at IS NULL")?, Some(2));
    if let Ok(file) = std::env::var("WRITE_STORE") {
        cloud.sql(&format!("VACUUM INTO '{file}'"))?;
    }
    Ok(())
}

#[test]
fn a_list_that_waits_for_its_reader_ends_its_query_and_loses_no_row() -> Result<()> {
    let cloud = Cloud::start(&Backend::Sqlite, &[])?;
    let mut node = cloud.node("depot/mast")?;
    let records: Vec<_> = (0..2000).map(|_| node.record()).collect();
    cloud.send(&node, node.batch(&records))?;
    cloud.confirmed(&node, &records[1999])?;

    let mut list = cloud.command(&["packets", "--json"])?.stdout(Stdio::piped()).spawn()?;
    let mut printed = BufReader::new(list.stdout.take().expect("it is piped"));
    printed.fill_buf()?;
    let later = node.record();
    cloud.deliver(&node, &later)?;
    let is_busy = || cloud.sql("PRAGMA wal_checkpoint(TRUNCATE)").ok().flatten();
    wait_until("the log to be emptied", || is_busy() == Some(0))?;

    let rows = json_lines(&std::io::read_to_string(printed)?)?;
    assert!(rows.iter().map(|row| row["seq"].as_u64()).eq((1..=2000).map(Some)));
    assert!(list.wait()?.success());
    Ok(())
}

#[test]
fn a_command_whose_messages_nobody_reads_does_not_panic() -> Result<()> {
    let (data, (reader, closed)) = (tempfile::tempdir()?, std::io::pipe()?);
    drop(reader);
    let ended =
        cloud_command()?.args(["policy", "--data"]).arg(data.path()).stderr(closed).output()?;
    assert!(ended.status.success() && !ended.stdout.is_empty(), "{}", ended.status);
    Ok(())
}
