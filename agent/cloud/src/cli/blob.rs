//! `blob`: evidence, fetched from its node if need be.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rooivalk_contracts::link::{Digest, unpack_blob};
use rooivalk_contracts::{BlobRef, Name, NodeName};

use crate::db::{Db, params};
use crate::settings::{Storage, duration};
use crate::{ledger, net};

const POLL: Duration = Duration::from_millis(100);

#[derive(Debug, clap::Args)]
pub struct Blob {
    /// One of a packet's telemetry_refs
    #[arg(value_name = "REF")]
    name: BlobRef,
    /// How long to wait for evidence that is still on its node
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration)]
    wait: Duration,
    #[command(flatten)]
    storage: Storage,
}

pub fn run(args: &Blob) -> Result<()> {
    let name = &args.name;
    let (site, digest) = name.content_address().with_context(|| {
        format!("{name} is not a node's evidence\nfix: ask the program that posted the packet")
    })?;
    let (db, digest) = (args.storage.open()?, Digest(digest));
    if !is_stored(&db, &site, &digest)? {
        fetch(&db, args, &site, &digest)?;
    }
    let packed = net::runtime()?.block_on(args.storage.blob_store()?.get(&site, &digest));
    let packed = packed
        .with_context(|| format!("cannot read {name}\nfix: give the --blobs that `run` has"))?;
    let bytes = unpack_blob(&packed, &digest).with_context(|| {
        format!("the stored copy of {name} is damaged\nfix: restore it from a backup")
    })?;
    let mut out = io::stdout().lock();
    Ok(out.write_all(&bytes).and_then(|()| out.flush())?)
}

fn is_stored(db: &Db, site: &Name, digest: &Digest) -> Result<bool> {
    let count = "SELECT count(*) FROM blobs WHERE site_id = ?1 AND sha256 = ?2 AND stored = 1";
    Ok(db.one(count, &params![site, digest])?)
}

fn fetch(db: &Db, Blob { name, wait, .. }: &Blob, site: &Name, digest: &Digest) -> Result<()> {
    let holder: Option<(i64, NodeName)> = db.optional(
        "SELECT node, site_id, node_id FROM packets WHERE site_id = ?1 AND packet LIKE ?2 LIMIT 1",
        &params![site, format!("%{digest}%")],
    )?;
    let Some((key, node)) = holder else {
        bail!("no packet names {name}\nfix: copy the whole ref from a packet's telemetry_refs");
    };
    ledger::want_blob(db, &node, digest)?;
    let started = Instant::now();
    while !is_stored(db, site, digest)? {
        let refused =
            "SELECT count(*) FROM wants WHERE node = ?1 AND sha256 = ?2 AND unavailable = 1";
        ensure!(
            !db.one::<bool>(refused, &params![key, digest])?,
            "{node} will not send {name}: it is gone, or may not leave the node"
        );
        ensure!(
            started.elapsed() < *wait,
            "{name} has not come yet; a running collector asks {node} for it until it does\n\
             fix: try again later, or give a longer --wait"
        );
        std::thread::sleep(POLL);
    }
    Ok(())
}
