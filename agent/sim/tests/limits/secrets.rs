//! Certificate, key, password and policy files.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use rooivalk_sim::rig::{Agent, MEMORY_CAP_BYTES, capped, cloud_command};

use crate::collector::Cloud;
use crate::{MIB, NO_BROKER};

/// Writes `text` as Notepad saves it, and empty lines up to the limit.
fn write_fullest(path: &Path, text: &str) -> Result<()> {
    let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    fs::write(path, saved.clone() + &"\n".repeat(MIB - saved.len()))?;
    Ok(fs::set_permissions(path, Permissions::from_mode(0o600))?)
}

/// Whether `command` succeeds, and all that it says.
fn run(command: &Command) -> Result<(bool, String)> {
    let ended = capped(command).output()?;
    ensure!(matches!(ended.status.code(), Some(0 | 1)), "{}", ended.status);
    Ok((ended.status.success(), String::from_utf8([ended.stdout, ended.stderr].concat())?))
}

/// Checks that `command` refuses the file once it is larger than the memory.
fn refuses_endless(command: &Command, path: &Path) -> Result<()> {
    let file = File::options().write(true).open(path)?;
    file.set_len((MEMORY_CAP_BYTES + MIB) as u64)?;
    let (succeeded, said) = run(command)?;
    ensure!(!succeeded && said.contains(&format!("{} is over 1 MiB", path.display())), "{said}");
    Ok(file.set_len(MIB as u64)?)
}

/// Writes `ca`, `cert`, `key` and `password`.
fn write_login(folder: &Path) -> Result<[PathBuf; 4]> {
    let issued = rcgen::generate_simple_self_signed(["mast".to_owned()])?;
    let (cert, key) = (issued.cert.pem(), issued.signing_key.serialize_pem());
    let paths = ["ca", "cert", "key", "password"].map(|name| folder.join(name));
    for (path, text) in paths.iter().zip([&cert, &cert, &key, "secret"]) {
        write_fullest(path, text)?;
    }
    Ok(paths)
}

#[test]
fn the_nodes_login() -> Result<()> {
    let keys = "ca_file = 'ca'\ncert_file = 'cert'\nkey_file = 'key'\n\
                username = 'mast'\npassword_file = 'password'";
    let agent = Agent::new(&NO_BROKER.replace("mqtt", "mqtts"), keys)?;
    let (paths, check) = (write_login(agent.folder.path())?, agent.command(&["check"])?);
    let (succeeded, said) = run(&check)?;
    assert!(succeeded, "{said}");
    paths.iter().try_for_each(|path| refuses_endless(&check, path))
}

#[test]
fn the_collectors_login_and_a_policy() -> Result<()> {
    let cloud = Cloud::start(&[])?;
    let data = &cloud.collector.data;
    let (paths, policy) = (write_login(data.path())?, data.path().join("policy.toml"));
    write_fullest(&policy, "[thresholds]")?;
    let mut publish = cloud_command()?;
    publish.args(["policy", "depot/mast"]).arg(&policy).arg("--data").arg(data.path());
    publish.args(["--broker", &NO_BROKER.replace("mqtt", "mqtts"), "--username", "cloud"]);
    for (flag, path) in ["--ca", "--cert", "--key", "--password-file"].iter().zip(&paths) {
        publish.arg(flag).arg(path);
    }
    // All five were read, and only the broker is missing.
    let (_, said) = run(&publish)?;
    assert!(said.contains("Connection refused"), "{said}");
    paths.iter().chain([&policy]).try_for_each(|path| refuses_endless(&publish, path))
}
