//! Proves each stored record again from its signature, and walks each node's chain.

use std::collections::HashMap;

use rooivalk_contracts::NodeName;
use rooivalk_contracts::link::{Digest, Losses, PublicKey, Ranges, Record, Signature};
use serde::Serialize;
use uuid::Uuid;

use crate::arrival::RECORD_COLUMNS;
use crate::db::{self, Db, FromRow, Json, Row, params};
use crate::ledger::Node;

/// So many checked signatures are remembered. Lanes interleave a few batches at a time.
const SEALS_REMEMBERED: usize = 64;

/// What is known about some of a node's numbers.
#[derive(Debug, PartialEq, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    node: NodeName,
    finding: Verdict,
    seqs: Ranges,
    range: String,
    meaning: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Intact,
    Pending,
    Lost,
    Reused,
    Gap,
    Altered,
    Unlinked,
    Removed,
}

impl Finding {
    pub fn is_fault(&self) -> bool {
        self.finding >= Verdict::Gap
    }
}

impl Verdict {
    fn meaning(self) -> &'static str {
        match self {
            Self::Intact => "signed by the node and unchanged",
            Self::Pending => "not here yet, and the node still has packets to send",
            Self::Lost => "declared lost by the node",
            Self::Reused => "numbered twice: a lost store, a new box or a cloned card",
            Self::Gap => "missing, and neither awaited nor declared lost",
            Self::Altered => "the row is not what the node signed",
            Self::Unlinked => "its prev is not the hash of the record before",
            Self::Removed => "rows were removed from the store, among these if any are named",
        }
    }
}

/// A row of `records`.
struct Link {
    seq: u64,
    seal: u64,
    hash: Digest,
    /// `None` if the row no longer holds a record that agrees with its other columns.
    record: Option<Record>,
    /// Whether it is listed as a packet.
    listed: bool,
}

impl FromRow for Link {
    fn from_row(row: &mut Row) -> db::Result<Self> {
        let seq = row.take()?;
        let mut rest = || -> db::Result<Self> {
            let (seal, hash, event_id, label, packet, record): (
                _,
                _,
                Option<Uuid>,
                String,
                String,
                Record,
            ) = FromRow::from_row(row)?;
            let signed = &record.escalation.packet;
            let agrees = event_id.is_none_or(|id| id == signed.event_id)
                && label == signed.event_label.as_str()
                && packet.as_bytes() == record.payload()
                && hash == record.hash();
            Ok(Self {
                seq,
                seal,
                hash,
                record: agrees.then_some(record),
                listed: event_id.is_some(),
            })
        };
        Ok(rest().unwrap_or(Self { seq, seal: 0, hash: Digest::ZERO, record: None, listed: false }))
    }
}

/// Rows stream from `db`, so anything else is read through `beside`.
pub fn examine(db: &Db, beside: &Db, name: &NodeName) -> db::Result<Vec<Finding>> {
    // Read before the rows, so that what a collector adds meanwhile never looks like a loss.
    let Some(node) = Node::find(db, name)? else { return Ok(Vec::new()) };
    let beat = node.heartbeat(db)?;
    let lost: Option<Json<Losses>> =
        db.optional("SELECT declared FROM losses WHERE node = ?1", &params![node.id])?;

    let mut walk = Walk::new(beside, name, &node);
    let query = format!(
        "SELECT seq, seal, hash, event_id, label, packet, {RECORD_COLUMNS} FROM records WHERE node = ?1 ORDER BY 1"
    );
    db.each(&query, &params![node.id], |link| walk.step(link))?;
    let Walk { mut found, present, rows, .. } = walk;

    let highest =
        present.spans().last().map(|span| span.1).max(beat.as_ref().and_then(|beat| beat.seq));
    let absent = Ranges::span(1, highest.unwrap_or(0)).without(&present);
    let (mut declared, mut coming) = (Ranges::default(), Ranges::default());
    lost.iter().flat_map(|json| json.0.values()).for_each(|seqs| declared.add(seqs));
    match &beat {
        Some(beat) if beat.queue.is_some_and(|queue| queue.pending == 0) => {
            beat.awaiting.values().for_each(|seqs| coming.add(seqs));
            coming.add(&Ranges::span(beat.seq.unwrap_or(0) + 1, Record::MAX_SEQ));
        }
        _ => coming = absent.clone(),
    }
    let unexplained = absent.without(&declared);
    found.push((Verdict::Lost, absent.within(&declared)));
    let removed = rows < node.state.records;
    if !removed {
        found.push((Verdict::Pending, unexplained.within(&coming)));
        found.push((Verdict::Gap, unexplained.without(&coming)));
    }
    found.retain(|(_, seqs)| !seqs.is_empty());
    found.extend(removed.then_some((Verdict::Removed, unexplained)));
    found.sort_by_key(|(verdict, _)| *verdict);
    let finding = |(finding, seqs): (Verdict, Ranges)| Finding {
        node: name.clone(),
        finding,
        range: seqs.to_string(),
        seqs,
        meaning: finding.meaning(),
    };
    Ok(found.into_iter().map(finding).collect())
}

/// A pass over one node's rows in the order of their numbers.
struct Walk<'a> {
    db: &'a Db,
    name: &'a NodeName,
    node: &'a Node,
    found: Vec<(Verdict, Ranges)>,
    present: Ranges,
    rows: u64,
    /// The numbers and hashes of the rows just passed. An altered row has no hash to go by.
    recent: Vec<(u64, Option<Digest>)>,
    /// The hashes that each signature is proved to cover, sorted.
    seals: HashMap<u64, Vec<Digest>>,
}

impl<'a> Walk<'a> {
    fn new(db: &'a Db, name: &'a NodeName, node: &'a Node) -> Self {
        let (found, present, rows, recent, seals) = Default::default();
        Self { db, name, node, found, present, rows, recent, seals }
    }

    fn step(&mut self, Link { seq, seal, hash, record, listed }: Link) -> db::Result<()> {
        self.rows += u64::from(seal <= self.node.state.seals);
        if self.present.contains(seq) {
            self.note(Verdict::Reused, seq);
        }
        self.present.insert(seq, seq);
        self.recent.retain(|(earlier, _)| seq.wrapping_sub(*earlier) <= 1);

        let signed = self.signed(seal)?.binary_search(&hash).is_ok();
        let shown = listed
            || record.as_ref().map_or(Ok(false), |record| self.is_rightly_unlisted(record))?;
        let record = record.filter(|_| signed && shown);
        self.recent.push((seq, record.is_some().then_some(hash)));
        let Some(record) = record else {
            self.note(Verdict::Altered, seq);
            return Ok(());
        };
        let before: Vec<_> = self.recent.iter().filter(|(earlier, _)| *earlier < seq).collect();
        let linked = record.prev == Digest::ZERO
            || before.is_empty()
            || before.iter().any(|(_, hash)| hash.is_none_or(|hash| hash == record.prev));
        self.note(if linked { Verdict::Intact } else { Verdict::Unlinked }, seq);
        Ok(())
    }

    /// Only a repeat or another site's packet is. Otherwise someone has hidden it.
    fn is_rightly_unlisted(&self, record: &Record) -> db::Result<bool> {
        let packet = &record.escalation.packet;
        let listed = "SELECT count(*) FROM records WHERE event_id = ?1";
        Ok(packet.site_id != self.name.site_id || self.db.one(listed, &params![packet.event_id])?)
    }

    fn signed(&mut self, seal: u64) -> db::Result<&[Digest]> {
        if !self.seals.contains_key(&seal) {
            if self.seals.len() >= SEALS_REMEMBERED {
                self.seals.clear();
            }
            let mut hashes = self.prove(seal)?.unwrap_or_default();
            hashes.sort_unstable();
            self.seals.insert(seal, hashes);
        }
        Ok(&self.seals[&seal])
    }

    fn prove(&self, seal: u64) -> db::Result<Option<Vec<Digest>>> {
        type Seal = (Vec<u8>, Vec<u8>, Option<[u8; 32]>);
        let row: Option<Seal> = self.db.optional(
            "SELECT signature, hashes, (SELECT public_key FROM old_keys
                 WHERE node = ?1 AND last_seal >= ?2 ORDER BY last_seal LIMIT 1)
             FROM seals WHERE node = ?1 AND seal = ?2",
            &params![self.node.id, seal],
        )?;
        Ok(row.and_then(|(signature, hashes, old_key)| {
            let key = PublicKey::from_bytes(&old_key.or(self.node.public_key)?).ok()?;
            let hashes: Vec<_> = hashes.as_chunks().0.iter().copied().map(Digest).collect();
            key.verify_records(self.name, &hashes, &Signature(signature.try_into().ok()?)).ok()?;
            Some(hashes)
        }))
    }

    fn note(&mut self, verdict: Verdict, seq: u64) {
        match self.found.iter_mut().find(|(known, _)| *known == verdict) {
            Some((_, seqs)) => seqs.insert(seq, seq),
            None => self.found.push((verdict, Ranges::span(seq, seq))),
        }
    }
}
