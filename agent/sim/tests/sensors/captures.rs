//! `decode remote-id` and `classify` on captures.

use std::path::PathBuf;

use anyhow::{Context, Result};
use rooivalk_sim::flight::pcap;
use rooivalk_sim::rig::{corpus, json_lines};
use serde_json::{Value, json};

use crate::{flight, observations, printed, run};

fn captures(folder: &str) -> Result<Vec<PathBuf>> {
    let mut files =
        corpus(folder)?.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| {
        file.extension().is_some_and(|extension| extension == "pcap" || extension == "pcapng")
    });
    Ok(files)
}

#[test]
#[ignore = "needs the corpora"]
fn every_capture_decodes_as_the_reference_does_and_each_good_frame_is_one_observation() -> Result<()>
{
    let files = captures("sensors/remote-id")?;
    assert_eq!(files.len(), 10);
    for file in files {
        let expected =
            json_lines(&std::fs::read_to_string(file.with_extension("expected.jsonl"))?)?;
        let decoded = printed(&["decode", "remote-id", &file.to_string_lossy()], b"")?;
        let good = |lines: Vec<Value>| {
            lines.into_iter().filter(|line| line["ok"] == true).collect::<Vec<_>>()
        };
        let (decoded, expected) = (good(decoded), good(expected));
        decoded
            .iter()
            .zip(&expected)
            .for_each(|(ours, theirs)| assert_eq!(ours, theirs, "{file:?}"));
        assert_eq!([decoded.len(), observations(&file)?.len()], [expected.len(); 2], "{file:?}");
    }
    Ok(())
}

#[test]
#[ignore = "needs the corpora"]
fn every_vector_decodes_as_the_reference_does() -> Result<()> {
    let vectors =
        json_lines(&std::fs::read_to_string(corpus("sensors/remote-id/vectors.jsonl")?)?)?;
    let input: String = vectors
        .iter()
        .filter_map(|vector| Some(format!("{}\n", vector["hex"].as_str()?)))
        .collect();
    let decoded = printed(&["decode", "remote-id", "--hex"], input.as_bytes())?;
    assert_eq!(decoded.len(), 110);
    for (ours, vector) in decoded.iter().zip(&vectors) {
        assert_eq!(
            *ours,
            json!({"ok": vector["ok"], "messages": vector["messages"]}),
            "{}",
            vector["name"]
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs the corpora"]
fn ordinary_traffic_and_look_alikes_yield_nothing() -> Result<()> {
    let files = captures("sensors/remote-id/negative")?;
    assert_eq!(files.len(), 8);
    for file in files {
        assert!(
            printed(&["decode", "remote-id", &file.to_string_lossy()], b"")?.is_empty(),
            "{file:?}"
        );
        assert!(observations(&file)?.is_empty(), "{file:?}");
    }
    Ok(())
}

#[test]
#[ignore = "needs the corpora"]
fn a_real_module_with_no_fix_has_no_place_and_no_height() -> Result<()> {
    for name in ["addon-module-walk.pcapng", "odid-bt5-long-range.pcapng"] {
        let seen = observations(&corpus("sensors/remote-id")?.join(name))?;
        let unfixed: Vec<_> = seen
            .iter()
            .map(|seen| &seen["aircraft"])
            .filter(|known| known["position"].is_null())
            .collect();
        assert!(
            unfixed.len() > 60
                && unfixed
                    .iter()
                    .all(|known| known["height_m"].is_null() && known["altitude_m"].is_null())
        );
    }
    Ok(())
}

#[test]
fn a_capture_cut_mid_frame_gives_all_before_it_and_a_warning() -> Result<()> {
    let whole = pcap(&flight()?.frames());
    for command in [&["decode", "remote-id", "-"][..], &["classify", "--emit", "observations", "-"]]
    {
        let output = run(command, &whole[..whole.len() - 9])?;
        assert_eq!(
            (output.status.code(), json_lines(str::from_utf8(&output.stdout)?)?.len()),
            (Some(0), 9)
        );
        assert!(str::from_utf8(&output.stderr)?.contains("cut short"));
    }
    Ok(())
}

#[test]
fn a_file_that_cannot_be_read_gives_one_message_with_its_name_and_a_cure() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut ethernet = pcap(&flight()?.frames());
    ethernet[20] = 1;
    for (name, bytes, cause) in [
        ("missing.pcap", None, "No such file"),
        ("empty.pcap", Some(&b""[..]), "empty"),
        ("notes.pcap", Some(b"notes from the roof"), "not a capture"),
        ("wired.pcap", Some(&ethernet), "link type 1 "),
    ] {
        let file = folder.path().join(name);
        bytes.map(|bytes| std::fs::write(&file, bytes)).transpose()?;
        let file = file.to_str().context("a path that is not UTF-8")?;
        for command in [&["decode", "remote-id", file][..], &["classify", file]] {
            let output = run(command, b"")?;
            let message = String::from_utf8(output.stderr)?;
            assert_eq!(
                (output.status.code(), message.matches("fix: ").count()),
                (Some(1), 1),
                "{message}"
            );
            assert!(message.contains(name) && message.contains(cause), "{message}");
        }
    }
    Ok(())
}

#[test]
fn each_line_of_hex_gets_its_answer_however_bad_it_is() -> Result<()> {
    let good = "00".repeat(25);
    let input = format!("{good}\r\nzz\n\n{}\n{good}", "00".repeat(50_000));
    let answers = printed(&["decode", "remote-id", "--hex"], input.as_bytes())?;
    assert_eq!(
        answers.iter().map(|line| line["ok"] == true).collect::<Vec<_>>(),
        [true, false, false, false, true]
    );
    Ok(())
}
