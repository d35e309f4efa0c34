//! Runs what `cross/build.sh` left in `dist/`: each tarball, unpacked outside the checkout, and under
//! qemu-user if it is for ARM. The arm64 one must be there.

use std::assert_matches;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use rooivalk_sim::rig::{
    Agent, Collector, Mosquitto, agent_command, corpus, free_port, json_lines, workspace,
};
use tempfile::TempDir;

/// Debian's name for an architecture, and the words that run a program of it.
const ARCHITECTURES: [(&str, &[&str]); 3] = [
    ("arm64", &["qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu"]),
    ("armhf", &["qemu-arm", "-cpu", "cortex-a7", "-L", "/usr/arm-linux-gnueabihf"]),
    ("amd64", &["env"]),
];

struct Shipped {
    architecture: &'static str,
    runner: &'static [&'static str],
    folder: TempDir,
}

impl Shipped {
    fn all() -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for (architecture, runner) in ARCHITECTURES {
            let tarball = workspace().join(format!(
                "dist/rooivalk-agent-{}-{architecture}.tar.gz",
                env!("CARGO_PKG_VERSION")
            ));
            ensure!(tarball.exists() || architecture != "arm64", "run cross/build.sh first");
            if tarball.exists() {
                let folder = tempfile::tempdir()?;
                printed(
                    Command::new("tar")
                        .args(["--strip-components=1", "-xf"])
                        .arg(tarball)
                        .current_dir(&folder),
                )?;
                println!("testing {architecture}");
                all.push(Self { architecture, runner, folder });
            }
        }
        Ok(all)
    }

    fn binary(&self) -> PathBuf {
        self.folder.path().join("rooivalk-agent")
    }

    fn command(&self) -> Command {
        let mut command = Command::new(self.runner[0]);
        command.args(&self.runner[1..]).arg(self.binary()).current_dir(&self.folder);
        command
    }
}

fn printed(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

#[test]
#[ignore = "needs dist/, qemu-user, the corpora and Mosquitto"]
fn a_real_capture_goes_through_the_store_and_over_tls() -> Result<()> {
    for shipped in Shipped::all()? {
        let (mut broker, tls_port) = (Mosquitto::new()?, free_port()?);
        let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        let certificate = broker.folder.path().join("broker.pem");
        fs::write(&certificate, identity.cert.pem())?;
        fs::write(broker.folder.path().join("broker.key"), identity.signing_key.serialize_pem())?;
        broker.start(&format!(
            "listener {tls_port} 127.0.0.1\ncertfile broker.pem\nkeyfile broker.key"
        ))?;
        let collector = Collector::start(&broker.url(), &[])?;

        let capture = corpus("sensors/remote-id/dji-air3-beacon.pcapng")?;
        let more = format!(
            "ca_file = {certificate:?}\nencoding = 'compact'\n[[sensor]]\nname = 'roof'\nkind = 'remote-id'\nfile = {capture:?}"
        );
        let mut agent = Agent::new(&format!("mqtts://localhost:{tls_port}"), &more)?;
        let mut run = shipped.command();
        run.args(["run", "--config"]).arg(agent.config_path());
        agent.start_as(run)?;

        for arrival in collector.wait_for_packets(2)? {
            assert!(
                arrival["packet"]["summary"].to_string().contains("1581FTEST00000000004"),
                "{arrival}"
            );
            assert!(arrival["observed_at"].to_string().contains("2024-10-07T13:2"), "{arrival}");
        }
        assert_eq!(agent.process()?.terminate()?.code(), Some(0));
    }
    Ok(())
}

#[test]
#[ignore = "needs dist/, qemu-user and the corpora"]
fn the_radio_corpus_gets_the_same_verdicts_on_every_architecture() -> Result<()> {
    let mut files = Vec::new();
    for folder in ["rf/iq/drone", "rf/iq/other", "rf/sweeps"] {
        files.extend(fs::read_dir(corpus(folder)?)?.flatten().map(|file| file.path()));
    }
    let verdicts = |mut command: Command| -> Result<Vec<String>> {
        let observations = json_lines(&printed(
            command.args(["classify", "--emit", "observations"]).args(&files),
        )?)?;
        let verdict = |seen: &serde_json::Value| {
            let gigahertz = seen["emitter"]["center_hz"].as_f64().unwrap_or_default() / 1e9;
            format!("{} {} {} {gigahertz:.1}", seen["sensor"], seen["class"], seen["drone"])
        };
        let mut verdicts: Vec<_> = observations.iter().map(verdict).collect();
        verdicts.sort();
        verdicts.dedup();
        Ok(verdicts)
    };
    let here = verdicts(agent_command()?)?;
    assert!(here.iter().any(|verdict| verdict.ends_with("\"wifi\" false 5.2")), "{here:#?}");
    for shipped in Shipped::all()? {
        assert_eq!(verdicts(shipped.command())?, here, "{}", shipped.architecture);
    }
    Ok(())
}

#[test]
#[ignore = "needs dist/ and binutils for aarch64"]
fn the_arm64_binary_is_small_and_needs_no_newer_glibc_than_debian_11() -> Result<()> {
    let arm64 = Shipped::all()?.remove(0);
    let bytes = fs::metadata(arm64.binary())?.len();
    assert!(bytes <= 8_000_000, "{bytes} bytes");
    let needs = printed(
        Command::new("aarch64-linux-gnu-readelf").arg("--version-info").arg(arm64.binary()),
    )?;
    let minor =
        |after: &str| after.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok();
    let newest = needs.split("GLIBC_2.").skip(1).filter_map(minor).max();
    assert_matches!(newest, Some(..=31), "glibc 2.{newest:?}");
    Ok(())
}
