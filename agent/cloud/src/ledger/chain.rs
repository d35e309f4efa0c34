//! How a record fits among those that its node has already sent.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use rooivalk_contracts::link::{Digest, Ranges, Record, RunId};

use crate::db::{self, Db, DbError, params};

/// Reading this many rows that are not needed is cheaper than another query.
const BRIDGED_GAP: u64 = 16;

/// What a record's neighbours say about it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Fit {
    /// This very record is there already.
    pub known: bool,
    /// Another record has its number.
    pub reused: bool,
    /// It and a neighbour of the same run are not linked. Across runs a chain may rightly fork.
    pub broken: bool,
}

struct Link {
    run: RunId,
    prev: Digest,
}

/// The stretch of one node's chain that lies round some new records, by `seq` and hash.
pub struct Chain(BTreeMap<(u64, Digest), Link>);

impl Chain {
    pub fn around(db: &Db, node: i64, seqs: impl Iterator<Item = u64>) -> db::Result<Self> {
        let mut stretches = Ranges::default();
        seqs.for_each(|seq| stretches.insert(seq - 1, seq + BRIDGED_GAP));
        let mut links = BTreeMap::new();
        for (first, last) in stretches.spans() {
            db.each(
                "SELECT seq, hash, run, prev FROM records WHERE node = ?1 AND seq BETWEEN ?2 AND ?3",
                &params![node, first, last + 1 - BRIDGED_GAP],
                |(seq, hash, run, prev)| {
                    links.insert((seq, hash), Link { run, prev });
                    Ok::<_, DbError>(())
                },
            )?;
        }
        Ok(Self(links))
    }

    pub fn add(&mut self, record: &Record, hash: Digest) -> Fit {
        let mut fit = Fit::default();
        let near = (record.seq - 1, Digest::ZERO)..(record.seq + 2, Digest::ZERO);
        for (&(seq, other), link) in self.0.range(near) {
            let same_run = link.run == record.run;
            match seq.cmp(&record.seq) {
                Ordering::Less => fit.broken |= same_run && other != record.prev,
                Ordering::Greater => fit.broken |= same_run && link.prev != hash,
                Ordering::Equal if other == hash => fit.known = true,
                Ordering::Equal => fit.reused = true,
            }
        }
        self.0.insert((record.seq, hash), Link { run: record.run, prev: record.prev });
        fit
    }
}

/// Which of the `awaited` records of `run` are committed.
pub fn held(db: &Db, node: i64, run: RunId, awaited: &Ranges) -> db::Result<Ranges> {
    let mut held = Ranges::default();
    for (first, last) in awaited.spans() {
        db.each(
            "SELECT seq FROM records WHERE node = ?1 AND seq BETWEEN ?2 AND ?3 AND run = ?4 ORDER BY seq",
            &params![node, first, last, run],
            |seq| {
                held.insert(seq, seq);
                Ok::<_, DbError>(())
            },
        )?;
    }
    Ok(held)
}
