//! `init` and `check`.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::process::Stdio;

use rooivalk_sim::rig::{Agent, agent_command};

use crate::{Ran, no_broker, run, sensor, tool, write};

const FLAGS: &str = "--site depot --node mast --url broker.invalid";
/// The user and group nobody, standing in for the service's.
const SERVICE: u32 = 65_534;

fn init(folder: &Path, flags: &str, answers: &str) -> Ran {
    let typed = tempfile::NamedTempFile::new().unwrap();
    fs::write(&typed, answers).unwrap();
    let mut command = agent_command().unwrap();
    command.args(["init", "--config", "agent.toml"]).args(flags.split_whitespace());
    run(command.current_dir(folder).stdin(Stdio::from(typed.reopen().unwrap())))
}

fn mode(path: impl AsRef<Path>) -> u32 {
    path.as_ref().metadata().unwrap().mode() & 0o777
}

#[test]
fn flags_alone_give_a_node_that_runs_with_the_key_that_was_printed() {
    let mut agent = Agent::new(&no_broker(), "").unwrap();
    fs::remove_file(agent.config_path()).unwrap();
    let flags =
        format!("--site depot --node mast --url {} --listen 127.0.0.1:{}", no_broker(), agent.port);
    let printed = init(agent.folder.path(), &flags, "").ok();
    assert!(
        printed.contains("rooivalk/v1/depot/mast/#")
            && printed.contains("rooivalk-agent run --config agent.toml")
    );
    tool(&agent, "check").says(0, "is good: node depot/mast");
    agent.start().unwrap();
    let key = agent.http.status().unwrap()["public_key"].clone();
    assert!(
        printed.contains(&format!("rooivalk-cloud enrol depot/mast {}", key.as_str().unwrap()))
    );
}

#[test]
fn a_wrong_answer_is_asked_again_and_the_password_goes_to_a_private_file() {
    let folder = tempfile::tempdir().unwrap();
    let answers = "Depot \x1b[2J\r\n depot \r\nmast\r\nhttp://x\r\nbroker.invalid\r\nno.pem\r\n\r\n\r\nbob\r\np \"w\" #\r\n";
    let ran = init(folder.path(), "", answers);
    ["is not a name", "write a URL", "no such file"]
        .iter()
        .for_each(|complaint| ran.says(0, complaint));
    assert!(!ran.err.contains('\x1b'));
    let config = fs::read_to_string(folder.path().join("agent.toml")).unwrap();
    assert!(
        config.contains("site_id = \"depot\"") && config.contains("mqtts://broker.invalid"),
        "{config}"
    );
    assert_eq!(fs::read_to_string(folder.path().join("broker.password")).unwrap(), "p \"w\" #\n");
    assert_eq!(
        ["agent.toml", "broker.password"].map(|name| mode(folder.path().join(name))),
        [0o640; 2]
    );
}

#[test]
fn an_open_console_gets_a_new_token_which_is_printed_in_its_url() {
    let token = || {
        let folder = tempfile::tempdir().unwrap();
        let printed = init(folder.path(), &format!("{FLAGS} --open-console"), "").ok();
        let config: toml::Table =
            fs::read_to_string(folder.path().join("agent.toml")).unwrap().parse().unwrap();
        let token = config["api"]["token"].as_str().unwrap().to_owned();
        assert!(printed.contains(&format!(":7080/?token={token}\n")), "{printed}");
        token
    };
    assert_ne!(token(), token());
}

#[test]
fn a_config_is_replaced_only_when_told_and_then_it_and_the_key_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    init(folder.path(), &format!("{FLAGS} --state-dir elsewhere"), "").ok();
    let (config, key) = (read("agent.toml"), read("elsewhere/node.key"));
    let again = "--site other --url broker.invalid";
    for flags in [again, "", "--yes"] {
        init(folder.path(), flags, "y\ny\n").says(1, "was left as it is");
    }
    assert_eq!(read("agent.toml"), config);
    init(folder.path(), &format!("{again} --force"), "").says(0, "node other/mast");
    assert_eq!((read("agent.toml.old"), read("elsewhere/node.key")), (config, key));
    assert!(read("agent.toml").contains("elsewhere"));
}

#[test]
fn what_cannot_be_used_is_refused_before_anything_is_written() {
    let folder = tempfile::tempdir().unwrap();
    for (flags, answers, code, phrase) in [
        ("--url broker.invalid", "", 2, "--site"),
        ("--url broker.invalid", &*"x".repeat(100_000), 2, "--site"),
        ("--site a --node b --url mqtt://broker.invalid", "", 2, "unencrypted"),
        ("--site a --node b --url mqtts://me:hunter2@broker.invalid", "", 2, "no login in it"),
        ("--site ../a --url broker.invalid", "", 2, "is not a name"),
        (&format!("{FLAGS} --ca-file missing.pem"), "", 1, "missing.pem"),
    ] {
        let ran = init(folder.path(), flags, answers);
        ran.says(code, phrase);
        assert!(!ran.err.contains("hunter2"));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0, "{flags}");
    }
}

#[test]
fn check_reports_every_fault_at_once_with_its_line_and_cure() {
    let sensors = sensor("remote-id", "file = 'gone.pcap'")
        + &sensor("iq", "command = 'rtl_sdr'\ncenter = '2437 MHz'");
    let agent = Agent::new(&no_broker(), &format!("encodng = 'json'\n{sensors}")).unwrap();
    let ran = tool(&agent, "check");
    for phrase in [
        "8 | encodng = 'json'",
        "did you mean `encoding`",
        "gone.pcap",
        "named `roof` too",
        "2437 MHz",
    ] {
        ran.says(1, phrase);
    }
    assert_eq!(ran.err.matches("\nfix: ").count(), 4, "{}", ran.err);
}

#[test]
fn check_takes_notepads_file_and_fails_on_a_secret_that_others_can_read() {
    let more =
        "username = 'bob'\npassword_file = 'secret'\nheartbeat = '30s'\n[store]\nmax_size = '2 GB'";
    let agent = Agent::new(&no_broker(), more).unwrap();
    let text = fs::read_to_string(agent.config_path()).unwrap();
    fs::write(agent.config_path(), format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    write(agent.folder.path().join("secret"), "hunter2", 0o640);
    tool(&agent, "check").ok();
    write(agent.folder.path().join("secret"), "hunter2", 0o644);
    tool(&agent, "check").says(1, "every user can read");
}

#[test]
#[ignore = "needs root"]
fn root_leaves_nothing_that_the_services_user_cannot_use() {
    use std::os::unix::process::CommandExt;
    let mut agent = Agent::new(&no_broker(), "").unwrap();
    let (folder, state_dir) = (agent.folder.path().to_owned(), agent.state_dir());
    fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
    fs::create_dir(&state_dir).unwrap();
    chown(&state_dir, Some(SERVICE), Some(SERVICE)).unwrap();
    // The build folder may be closed to other users.
    let program = folder.join("rooivalk-agent");
    let copied = std::process::Command::new("cp")
        .arg(agent_command().unwrap().get_program())
        .arg(&program)
        .status();
    assert!(copied.unwrap().success());
    let command = |words: &str| {
        let mut command = std::process::Command::new(&program);
        command.args(words.split(' ')).args(["--config", "agent.toml"]).current_dir(&folder);
        command
    };
    let as_root = |words: &str| run(&mut command(words));
    as_root(&format!(
        "init --force --site a --node b --url {} --listen 127.0.0.1:{}",
        no_broker(),
        agent.port
    ))
    .ok();

    let mut service = command("run");
    service.uid(SERVICE).gid(SERVICE);
    agent.start_as(service).unwrap();
    crate::post(&agent, "One");
    agent.process().unwrap().terminate().unwrap();
    for words in ["status", "tail --no-follow", "export -o x.bundle", "doctor"] {
        as_root(words);
        let files = fs::read_dir(&state_dir).unwrap().map(Result::unwrap);
        let strays: Vec<_> =
            files.filter(|file| file.metadata().unwrap().uid() != SERVICE).collect();
        assert!(strays.is_empty(), "{words} left {strays:?}");
    }

    as_root("check").ok();
    chown(state_dir.join("store.db"), Some(0), Some(0)).unwrap();
    as_root("doctor").says(1, "store.db does not belong to the service's user");
    chown(agent.config_path(), Some(0), Some(0)).unwrap();
    as_root("check").says(1, "the service's user cannot");
    as_root("doctor").says(1, "is config: root can use this config");
}
