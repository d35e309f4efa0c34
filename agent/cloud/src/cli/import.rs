//! `import`: a bundle that was carried from a node whose link is down.

use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use rooivalk_contracts::link::{BundleItem, BundleReader, pack_blob};

use crate::inbound::Records;
use crate::ledger::{self, Enrolment, Ledger, Node, Rules, Task, Work, outbox};
use crate::net;
use crate::settings::Storage;

#[derive(Debug, clap::Args)]
pub struct Import {
    /// What `rooivalk-agent export` wrote
    file: PathBuf,
    /// Refuse a node that has no pinned key, instead of pinning the bundle's
    #[arg(long)]
    enrolled_only: bool,
    #[command(flatten)]
    storage: Storage,
}

pub fn run(args: &Import) -> Result<()> {
    let file = args.file.display();
    let input = File::open(&args.file)
        .with_context(|| format!("cannot open {file}\nfix: check its path"))?;
    let bundle = BundleReader::new(BufReader::new(input)).with_context(|| {
        format!("cannot import {file}\nfix: export a bundle on the node, and copy it whole")
    })?;
    let (node, key) = (bundle.node.clone(), bundle.heartbeat.public_key);

    let ledger = Ledger { db: args.storage.create()?, rules: Rules::default() };
    let enrol = format!("compare the key on the box, and run `rooivalk-cloud enrol {node} {key}");
    ensure!(
        !args.enrolled_only
            || Node::find(&ledger.db, &node)?.is_some_and(|node| node.public_key.is_some()),
        "{file} is from {node}, which is not enrolled\nfix: {enrol}`"
    );
    ensure!(
        ledger::enrol(&ledger.db, &node, &key, false)? != Enrolment::Conflict,
        "{file} is not signed by the key that is pinned for {node}\nfix: {enrol} --replace`"
    );

    let (runtime, blob_store) = (net::runtime()?, args.storage.blob_store()?);
    let (mut new, mut known, mut blobs, mut faults, mut lines) = (0, 0, 0, 0, Vec::new());
    let mut commit = |work| -> Result<()> {
        let tasks = [Task { node: node.clone(), work }];
        // The node is not listening. It is confirmed, and sent its advisories, when it returns.
        let effects = ledger.commit(&tasks, SystemTime::now().into())?;
        (new, known) = (new + effects.arrivals.len(), known + effects.repeats);
        effects.alerts.iter().for_each(ledger::Alert::log);
        if let Some(row) = effects.unprinted {
            // Every packet is stored even if nobody reads on.
            match super::run::print(&effects.arrivals, &mut lines) {
                Err(error) if super::is_closed_pipe(&error) => {}
                printed => printed?,
            }
            outbox::mark_printed(&ledger.db, row)?;
        }
        Ok(())
    };
    commit(Work::ImportedStatus(bundle.heartbeat.clone().into()))?;
    for item in bundle {
        match item {
            Ok(BundleItem::Records(sealed)) => {
                let sites = sealed.records.iter().map(|record| &record.escalation.packet.site_id);
                for site in sites.filter(|site| **site != node.site_id) {
                    tracing::warn!("{file}: a packet for the site {site} is refused");
                    faults += 1;
                }
                commit(Work::ImportedRecords(Records::new(sealed, Some(&key))))?;
            }
            Ok(BundleItem::Blob { digest, bytes }) => {
                let stored = runtime.block_on(blob_store.put(
                    &node.site_id,
                    &digest,
                    pack_blob(&bytes).into(),
                ));
                stored.context("cannot store evidence\nfix: check --blobs, and import again")?;
                commit(Work::ImportedBlob { digest, bytes })?;
                blobs += 1;
            }
            Err(error) => {
                tracing::warn!("{file}: {error}");
                faults += 1;
            }
        }
    }
    super::tell(format_args!("{node}: {new} new packets, {known} already stored, {blobs} blobs."));
    ensure!(
        faults == 0,
        "parts of {file} were refused, and the rest is stored\nfix: export and import it again"
    );
    Ok(())
}
