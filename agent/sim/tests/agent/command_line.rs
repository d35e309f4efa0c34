//! Exit statuses, messages and pipes.

use std::io::{BufRead, BufReader};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use rooivalk_agent::config::{Config, reference};
use rooivalk_sim::rig::{Agent, agent_command, json_lines, workspace};

use crate::{NO_BROKER, SERIAL, write_flight};

/// The exit status, standard output and standard error.
fn run(command: &mut Command) -> Result<(i32, String, String)> {
    let output = command.output()?;
    Ok((
        output.status.code().context("killed")?,
        String::from_utf8(output.stdout)?,
        String::from_utf8(output.stderr)?,
    ))
}

#[test]
fn files_that_cannot_be_read_are_named_and_do_not_stop_the_rest() -> Result<()> {
    let folder = tempfile::tempdir()?;
    write_flight(folder.path(), 10.0)?;
    std::fs::write(folder.path().join("photo.jpg"), [0xFF, 0xD8, 0xFF, 0xE0, 0, 16].repeat(100))?;
    let (status, packets, errors) = run(agent_command()?
        .args(["classify", "gone.pcap", "photo.jpg", "flight.pcap"])
        .current_dir(&folder))?;
    assert_eq!(status, 1);
    assert!(
        errors.contains("gone.pcap: No such file")
            && errors.contains("photo.jpg is no kind of recording"),
        "{errors}"
    );
    assert_eq!(errors.matches("\nfix: ").count(), 2);
    assert_eq!(json_lines(&packets)?.len(), 2);
    assert_eq!(packets.matches(SERIAL).count(), 2);
    Ok(())
}

#[test]
fn standard_input_reads_like_a_file() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let flight = write_flight(folder.path(), 100.0)?;
    let decide = || -> Result<Command> {
        let mut command = agent_command()?;
        command.args(["classify", "--emit", "decisions"]);
        Ok(command)
    };
    let from_file = run(decide()?.arg(&flight))?;
    assert_eq!(run(decide()?.arg("-").stdin(std::fs::File::open(&flight)?))?, from_file);
    assert_eq!(json_lines(&from_file.1)?.len(), 5, "open, three repeats and the end");
    Ok(())
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let flight = write_flight(folder.path(), 5000.0)?;
    for arguments in [&["classify", "--emit", "observations"][..], &["decode", "remote-id"]] {
        let mut child = agent_command()?
            .args(arguments)
            .arg(&flight)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        BufReader::new(child.stdout.take().context("no pipe")?).read_line(&mut String::new())?;
        let output = child.wait_with_output()?;
        assert_eq!(
            (output.status.code(), String::from_utf8(output.stderr)?),
            (Some(0), String::new())
        );
    }
    Ok(())
}

#[test]
fn a_config_that_run_cannot_use_exits_78_and_a_wrong_call_2() -> Result<()> {
    let agent = Agent::new(NO_BROKER, "encodeing = 'json'")?;
    let (status, _, errors) = run(&mut agent.command(&["run"])?)?;
    assert_eq!(status, 78);
    assert!(
        errors.contains("agent.toml:8: unknown key `encodeing`")
            && errors.contains("did you mean `encoding`?"),
        "{errors}"
    );
    assert_eq!(run(agent_command()?.args(["run", "--config", "/nonexistent/agent.toml"]))?.0, 78);
    assert_eq!(run(agent_command()?.arg("classify"))?.0, 2);
    Ok(())
}

#[test]
fn a_second_agent_is_refused_and_sigterm_stops_the_first() -> Result<()> {
    let mut agent = Agent::started(
        NO_BROKER,
        "[[sensor]]\nname = 'feed'\nkind = 'lines'\ncommand = 'sleep 1000'",
    )?;
    let (status, _, errors) = run(&mut agent.command(&["run"])?)?;
    assert_eq!(status, 1);
    assert!(errors.contains("another"), "{errors}");
    assert_eq!(agent.process()?.terminate()?.code(), Some(0));
    Ok(())
}

#[test]
fn the_example_config_is_valid() -> Result<()> {
    assert!(Config::load(&workspace().join("config/agent.example.toml"))?.warnings.0.is_empty());
    Ok(())
}

#[test]
fn the_config_reference_is_current() -> Result<()> {
    let written = std::fs::read_to_string(workspace().join("docs/config.md"))?;
    assert!(
        written == reference(),
        "run: cargo run -p rooivalk-sim -- config-reference > docs/config.md"
    );
    Ok(())
}

#[test]
fn readiness_reaches_a_service_manager_on_an_abstract_socket() -> Result<()> {
    let name = format!("rooivalk-{}", fastrand::u64(..));
    let manager = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
    manager.set_read_timeout(Some(std::time::Duration::from_secs(60)))?;
    let mut agent = Agent::new(NO_BROKER, "")?;
    let mut run = agent.command(&["run"])?;
    run.env("NOTIFY_SOCKET", format!("@{name}"));
    agent.start_as(run)?;
    let mut message = [0; 1024];
    let len = manager.recv(&mut message)?;
    assert!(message[..len].starts_with(b"READY=1\nSTATUS="));
    Ok(())
}
