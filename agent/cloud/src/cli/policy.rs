//! `policy`: signs thresholds, mutes and own aircraft for nodes, and publishes them.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, ensure};
use ed25519_dalek::SigningKey;
use rooivalk_contracts::cloud::{Bounds, CloudKey, Mute, OwnAircraft, Policy, Thresholds};
use rooivalk_contracts::{Name, NodeName};
use serde::Deserialize;
use serde_json::json;

use super::output::write_json_line;
use crate::broker::{BrokerSettings, publish_all};
use crate::db::{Db, params};
use crate::ledger::{Ledger, Node, Rules, Task, Work};
use crate::settings::Storage;
use crate::{files, net};

#[derive(Debug, clap::Args)]
#[command(mut_arg("url", |broker| broker.required(false)))]
pub struct Args {
    /// One node, or every known node of a site. Without it, the cloud key is printed
    #[arg(value_name = "SITE[/NODE]", requires_all = ["file", "url"])]
    target: Option<String>,
    /// TOML with `[thresholds]`, `[[mute]]` and `[[own_aircraft]]`. It replaces the last policy
    file: Option<PathBuf>,
    /// The secret key, which is made at first use [default: DIR/policy.key]
    #[arg(long, value_name = "FILE")]
    signing_key: Option<PathBuf>,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    broker: Option<BrokerSettings>,
}

/// A policy as people write it. The lists are spelt as in a node's config.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PolicyFile {
    thresholds: Thresholds,
    #[serde(alias = "mutes")]
    mute: Vec<Mute>,
    own_aircraft: Vec<OwnAircraft>,
}

pub fn run(args: &Args) -> Result<()> {
    let key = || match &args.signing_key {
        Some(file) => signing_key(file),
        None => signing_key(&args.storage.folder("--signing-key")?.join("policy.key")),
    };
    let (Some(target), Some(file), Some(broker)) = (&args.target, &args.file, &args.broker) else {
        super::tell(
            "A node obeys policies once its config has this as `cloud_key` under [policy]:",
        );
        return Ok(writeln!(io::stdout(), "{}", CloudKey::from(&key()?))?);
    };
    let text = files::read_text(file)?;
    ensure!(
        !text.trim().is_empty(),
        "{} is empty\nfix: to withdraw a policy, give a file that holds only `[thresholds]`",
        file.display()
    );
    let written: PolicyFile = toml::from_str(&text).with_context(|| {
        format!(
            "cannot use {}\nfix: correct that line; docs/cloud.md has an example",
            file.display()
        )
    })?;
    broker.options()?;
    let ledger = Ledger { db: args.storage.open()?, rules: Rules::default() };
    let key = key()?;

    let (mut tasks, mut issued) = (Vec::new(), Vec::new());
    for node in targets(&ledger.db, target)? {
        let policy = Policy {
            revision: next_revision(&ledger.db, &node)?,
            node: node.clone(),
            thresholds: written.thresholds,
            mutes: written.mute.clone(),
            own_aircraft: written.own_aircraft.clone(),
        };
        if let (true, Err(error)) = (tasks.is_empty(), Bounds::default().check(&policy)) {
            tracing::warn!("a node with the default bounds will refuse this policy: {error}");
        }
        let (revision, signed) = (policy.revision, policy.sign(&key));
        ensure!(
            signed.len() <= Policy::MAX_BYTES,
            "the policy is over 256 KiB\nfix: shorten its lists"
        );
        issued.push(json!({"node": node.to_string(), "revision": revision, "cloud_key": CloudKey::from(&key).to_string()}));
        tasks.push(Task { node, work: Work::Policy { revision, signed } });
    }
    let effects = ledger.commit(&tasks, SystemTime::now().into())?;
    net::runtime()?.block_on(publish_all(broker, effects.publications)).context(
        "the policy is stored but not published\nfix: check --broker and its login, and run this again",
    )?;
    Ok(issued.iter().try_for_each(|line| write_json_line(&mut io::stdout(), line))?)
}

fn targets(db: &Db, target: &str) -> Result<Vec<NodeName>> {
    let (site, node): (Name, Option<Name>) = match target.split_once('/') {
        Some((site, node)) => (site.parse()?, Some(node.parse()?)),
        None => (target.parse()?, None),
    };
    let known: Vec<_> = db.all(
        "SELECT site_id, node_id FROM nodes WHERE site_id = ?1 AND node_id = coalesce(?2, node_id) ORDER BY 2",
        &params![site, node],
    )?;
    ensure!(
        !known.is_empty(),
        "{target} has never been heard or enrolled\nfix: check the name with `rooivalk-cloud nodes`, or enrol it first"
    );
    Ok(known)
}

/// Above both the last that was issued and the one in force, which may outlive a lost database.
fn next_revision(db: &Db, name: &NodeName) -> Result<u64> {
    let Some(node) = Node::find(db, name)? else { return Ok(1) };
    let issued = db.optional("SELECT revision FROM policies WHERE node = ?1", &params![node.id])?;
    let in_force = node.heartbeat(db)?.and_then(|beat| beat.health?.policy_revision);
    Ok(in_force.max(issued).unwrap_or(0).saturating_add(1))
}

fn signing_key(file: &Path) -> Result<SigningKey> {
    let (name, mut seed) = (file.display(), [0; 32]);
    if file.exists() {
        hex::decode_to_slice(files::read_text(file)?.trim(), &mut seed).map_err(|_| {
            anyhow!("{name} does not hold 64 hex digits\nfix: restore it from a backup")
        })?;
    } else {
        getrandom::fill(&mut seed).map_err(|error| anyhow!("no random numbers: {error}"))?;
        let write = || {
            let mut made =
                OpenOptions::new().write(true).create_new(true).mode(0o600).open(file)?;
            writeln!(made, "{}", hex::encode(seed))?;
            made.sync_all()?;
            std::path::absolute(file)?
                .parent()
                .map_or(Ok(()), |dir| fs::File::open(dir)?.sync_all())
        };
        write().with_context(|| {
            format!("cannot write {name}\nfix: name a file that this user may make")
        })?;
        tracing::info!("made the signing key {name}: keep a copy, as nodes obey no other");
    }
    Ok(SigningKey::from_bytes(&seed))
}
