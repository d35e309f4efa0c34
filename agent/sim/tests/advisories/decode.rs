//! `rooivalk-agent decode live-wire`.

use std::io::{BufRead, BufReader, Seek, Write};
use std::process::{Output, Stdio};

use anyhow::Result;
use rooivalk_contracts::cloud::{Publisher, goal_changed};
use rooivalk_sim::rig::{agent_command, corpus, json_lines};
use serde_json::{Value, json};

fn run(arguments: &[&str], input: &str) -> Result<Output> {
    let mut file = tempfile::tempfile()?;
    file.write_all(input.as_bytes())?;
    file.rewind()?;
    Ok(agent_command()?.args(["decode", "live-wire"]).args(arguments).stdin(file).output()?)
}

fn decode(arguments: &[&str], input: &str) -> Result<Vec<Value>> {
    let output = run(arguments, input)?;
    assert!(output.status.success(), "{output:?}");
    json_lines(str::from_utf8(&output.stdout)?)
}

fn cases(file: &str) -> Result<Vec<Value>> {
    json_lines(&std::fs::read_to_string(corpus(file)?)?)
}

fn hex_lines(cases: &[Value]) -> String {
    cases.iter().map(|case| format!("{}\n", case["hex"].as_str().unwrap())).collect()
}

fn first_frame() -> Result<Vec<u8>> {
    let node = "depot/mast".parse()?;
    Ok(Publisher::new(&node).publish(vec![goal_changed(&node, 3)]).frames.remove(0))
}

#[test]
#[ignore = "needs the corpora"]
fn every_conformance_frame_decodes_to_its_value() -> Result<()> {
    let cases = cases("live-wire/frames.jsonl")?;
    let printed = decode(&[], &hex_lines(&cases))?;
    assert!(printed.len() == cases.len() && cases.len() >= 235);
    for (case, printed) in cases.iter().zip(printed) {
        let key = if case["valid"] == true { "decoded" } else { "error_class" };
        assert_eq!(printed, json!({"valid": case["valid"], key: case[key]}), "{}", case["name"]);
    }
    Ok(())
}

#[test]
#[ignore = "needs the corpora"]
fn every_conformance_session_gets_its_verdicts() -> Result<()> {
    let sessions = cases("live-wire/sessions.jsonl")?;
    assert!(sessions.len() >= 45);
    for session in sessions {
        let steps = session["steps"].as_array().unwrap();
        let start = format!("{}:{}", session["start"]["epoch"], session["start"]["afterSeq"]);
        let expected: Vec<_> = steps.iter().map(|step| step["expect"].clone()).collect();
        assert_eq!(
            decode(&["--resume", &start], &hex_lines(steps))?,
            expected,
            "{}",
            session["name"]
        );
    }
    Ok(())
}

#[test]
fn hex_reads_the_same_however_it_was_saved_and_a_bad_line_stops_nothing() -> Result<()> {
    let frame = first_frame()?;
    let (plain, spaced) =
        (hex::encode(&frame), format!("{frame:02X?}").replace(['[', ',', ']'], ""));
    let input = format!("\u{feff}{plain}\r\nnot hex\n\n  {spaced}\n0x{plain}");
    let printed = decode(&[], &input)?;
    let (good, bad) = (&printed[0], &json!({"valid": false, "error_class": "invalid_frame"}));
    assert_eq!(good["decoded"]["deliveries"][0]["payload"]["revision"], 3);
    assert_eq!(Vec::from_iter(&printed), [good, bad, bad, good, good]);
    assert!(
        str::from_utf8(&run(&[], &input)?.stderr)?
            .contains("line 2: this is not pairs of hex digits")
    );
    Ok(())
}

#[test]
fn a_cursor_that_is_not_two_numbers_is_a_wrong_call() -> Result<()> {
    assert_eq!(run(&["--resume", "7"], "")?.status.code(), Some(2));
    Ok(())
}

#[test]
fn a_line_is_answered_before_the_next_comes_and_a_closed_pipe_ends_it_quietly() -> Result<()> {
    let mut command = agent_command()?;
    command
        .args(["decode", "live-wire"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let (mut child, line) = (command.spawn()?, hex::encode(first_frame()?) + "\n");
    let mut input = child.stdin.take().unwrap();
    input.write_all(line.as_bytes())?;
    let answer = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap()?;
    assert!(answer.starts_with(r#"{"valid":true"#));

    while input.write_all(line.as_bytes()).is_ok() {}
    let ended = child.wait_with_output()?;
    assert!(ended.status.success() && ended.stderr.is_empty(), "{ended:?}");
    Ok(())
}
