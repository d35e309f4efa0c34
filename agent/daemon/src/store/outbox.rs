//! The store as the uplink sees it: what to send next, and what became of it.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use rooivalk_contracts::link::{
    Chunk, Digest, Heartbeat, MAX_BATCH_BYTES, Message, Ranges, Receipt, Record, Wanted,
};
use rooivalk_contracts::{Channel, RiskLevel};
use uuid::Uuid;

use super::Now;
use super::engine::Engine;
use super::evidence::{BlobRow, BlobState};
use super::row::{self, Seq, State};
use super::schema::Sql;

/// The telemetry channels, by their number in the table.
pub const TELEMETRY: [Channel; 3] =
    [Channel::RoutingTelemetry, Channel::ModelTelemetry, Channel::ToolTelemetry];

/// A packet goes before its lane's backlog for this long.
const FRESH: Duration = Duration::from_secs(60);
const MAX_RUNS_IN_RECEIPT: usize = 64;
const MAX_UNAVAILABLE: usize = 32;
const MICROS_PER_DAY: i64 = 86_400_000_000;

/// What the link has room for.
#[derive(Debug, Clone, Default)]
pub struct Order {
    /// A heartbeat to fill in, and about how large it may grow.
    pub heartbeat: Option<(Box<Heartbeat>, usize)>,
    pub packets: usize,
    /// Records of each channel of [`TELEMETRY`].
    pub telemetry: [usize; 3],
    pub chunk_bytes: u32,
    /// Once this many bytes are sent in a day, only packets go.
    pub daily_budget: Option<u64>,
}

/// The most urgent kind of thing that an order allows.
#[derive(Debug)]
pub enum Supply {
    Nothing,
    /// Nothing but what the daily budget holds back.
    OverBudget,
    /// The heartbeat, and whether more is awaited than it lists.
    Heartbeat(Box<Heartbeat>, bool),
    /// In the order to send them. They fit one batch.
    Packets(Vec<Record>),
    Telemetry(Vec<(Cargo, Message)>),
    Chunk(Chunk),
}

/// What one message carried.
#[derive(Debug, Clone, PartialEq)]
pub enum Cargo {
    Packets(Ranges),
    Telemetry { channel: usize, id: u64 },
    Chunk { digest: Digest, offset: u32, end: u32 },
}

/// What the link tells the store. All that is supplied comes back as one of the first three.
#[derive(Debug, Clone)]
pub enum Report {
    /// The broker took it for a subscriber.
    Delivered(Cargo),
    /// It must go again.
    Returned(Cargo),
    /// The broker will never take it.
    Refused(Cargo),
    /// A receipt, with `missing` cut down to what is to go again.
    Receipt(Receipt),
    /// The collector lacks a blob that was sent whole.
    Resend(Wanted),
    /// Packets that were set aside are worth another try.
    RetryAside,
    /// Receipts have stopped for so long that none is to be expected.
    NoCollector,
    /// Bytes went over the link.
    Spent(u64),
}

/// A blob on its way.
#[derive(Debug, Clone, Copy)]
pub struct Upload {
    size: u32,
    supplied: u32,
    delivered: u32,
}

/// What has been handed to the link in this run.
#[derive(Default)]
pub struct Outbox {
    /// For each lane, stretches of `seq` that hold nothing more to supply. They span other lanes'
    /// packets, which keeps them few.
    supplied: [Ranges; 4],
    supplied_telemetry: [Ranges; 3],
    pub uploads: BTreeMap<Digest, Upload>,
    /// The first `seq` of each recent second.
    arrivals: VecDeque<(Instant, u64)>,
    /// Blobs that were asked for in vain.
    pub unavailable: Vec<Digest>,
    /// Whether packets were queued since the link last looked.
    pub has_news: bool,
}

impl Outbox {
    pub fn note_arrival(&mut self, now: &Now, seq: u64) {
        self.first_fresh(now);
        self.has_news = true;
        if self.arrivals.back().is_none_or(|(at, _)| now.mono >= *at + Duration::from_secs(1)) {
            self.arrivals.push_back((now.mono, seq));
        }
    }

    fn first_fresh(&mut self, now: &Now) -> Option<u64> {
        while self.arrivals.pop_front_if(|(at, _)| now.mono > *at + FRESH).is_some() {}
        self.arrivals.front().map(|(_, seq)| *seq)
    }

    pub fn offer_again(&mut self, seqs: &Ranges) {
        self.supplied.iter_mut().for_each(|supplied| *supplied = supplied.without(seqs));
    }
}

impl Engine {
    /// Takes the link's reports, then fills its order.
    pub fn exchange(&mut self, now: &Now, reports: Vec<Report>, order: Order) -> Supply {
        let today = now.wall.micros() / MICROS_PER_DAY;
        if self.ledger.spent.0 != today {
            self.ledger.spent = (today, 0);
        }
        for report in reports {
            if let Err(error) = self.take_report(report) {
                self.fail(&error);
            }
        }
        self.supply(now, order).unwrap_or_else(|error| {
            self.fail(&error);
            Supply::Nothing
        })
    }

    fn take_report(&mut self, report: Report) -> rusqlite::Result<()> {
        let (marks, outbox) = (&mut self.marks, &mut self.outbox);
        match report {
            Report::Delivered(Cargo::Packets(seqs)) => marks.sent.add(&seqs),
            Report::Refused(Cargo::Packets(seqs)) => marks.aside.add(&seqs),
            Report::Returned(Cargo::Packets(seqs)) => outbox.offer_again(&seqs),
            Report::Delivered(Cargo::Telemetry { id, .. }) => marks.telemetry.insert(id, id),
            Report::Refused(Cargo::Telemetry { id, .. }) => {
                marks.telemetry.insert(id, id);
                self.ledger.dropped_telemetry += 1;
            }
            Report::Returned(Cargo::Telemetry { channel, id }) => {
                let supplied = &mut outbox.supplied_telemetry[channel];
                *supplied = supplied.without(&Ranges::span(id, id));
            }
            Report::Delivered(Cargo::Chunk { digest, offset, end }) => {
                // A chunk beyond a hole does not count, as the upload goes on from the hole.
                let upload = outbox.uploads.get_mut(&digest).filter(|up| offset <= up.delivered);
                if let Some(upload) = upload.filter(|upload| end > upload.delivered) {
                    upload.delivered = end;
                    let state = if end < upload.size { BlobState::Queued } else { BlobState::Sent };
                    marks.blobs.insert(digest, (state, end));
                }
            }
            Report::Returned(Cargo::Chunk { digest, .. }) => {
                outbox
                    .uploads
                    .entry(digest)
                    .and_modify(|upload| upload.supplied = upload.delivered);
            }
            Report::Refused(Cargo::Chunk { digest, .. }) => {
                outbox.uploads.entry(digest).and_modify(|upload| upload.supplied = upload.size);
                marks.blobs.insert(digest, (BlobState::OnRequest, 0));
            }
            Report::Receipt(receipt) => self.take_receipt(receipt)?,
            Report::Resend(wanted) => self.want(wanted, true)?,
            Report::RetryAside => marks.retry_aside |= self.ledger.held(State::Aside) > 0,
            Report::NoCollector => marks.ledger |= std::mem::take(&mut self.ledger.collector),
            Report::Spent(bytes) => self.ledger.spent.1 += bytes,
        }
        Ok(())
    }

    fn take_receipt(&mut self, receipt: Receipt) -> rusqlite::Result<()> {
        let (marks, ledger) = (&mut self.marks, &mut self.ledger);
        let before = (ledger.collector, ledger.lost.clone());
        ledger.collector = true;
        ledger.lost.retain(|_, seqs| {
            *seqs = seqs.without(&receipt.noted_lost);
            !seqs.is_empty()
        });
        marks.ledger |= (true, &ledger.lost) != (before.0, &before.1);
        for (run, seqs) in receipt.held {
            if marks.confirmed.len() < MAX_RUNS_IN_RECEIPT || marks.confirmed.contains_key(&run) {
                let confirmed = marks.confirmed.entry(run).or_default();
                confirmed.add(&seqs.within(&Ranges::span(1, ledger.seq)));
                // Whatever is left out is asked about again.
                confirmed.truncate(1 << 16);
            }
        }
        receipt.missing.values().for_each(|seqs| marks.missing.add(seqs));
        for digest in receipt.held_blobs {
            if self.blob(&digest)?.is_some_and(|blob| blob.state != BlobState::Confirmed) {
                self.outbox.uploads.remove(&digest);
                self.marks.blobs.insert(digest, (BlobState::Confirmed, 0));
            }
        }
        receipt.wanted_blobs.into_iter().try_for_each(|wanted| self.want(wanted, false))
    }

    /// A blob's row, as its marks will leave it.
    fn blob(&self, digest: &Digest) -> rusqlite::Result<Option<BlobRow>> {
        Ok(BlobRow::find(&self.db, digest)?.map(|blob| self.marked(blob)))
    }

    fn marked(&self, blob: BlobRow) -> BlobRow {
        match self.marks.blobs.get(&blob.digest) {
            Some(&(state, sent)) if blob.state != BlobState::Private => {
                BlobRow { state, sent, ..blob }
            }
            _ => blob,
        }
    }

    /// Queues a blob. A request for one that was just sent has probably crossed it, unless `again`.
    fn want(&mut self, Wanted { sha256, offset }: Wanted, again: bool) -> rusqlite::Result<()> {
        match self.blob(&sha256)?.filter(|blob| blob.state != BlobState::Private) {
            Some(BlobRow { state: BlobState::Queued, .. }) => {}
            Some(BlobRow { state: BlobState::Sent, .. }) if !again => {}
            Some(blob) => {
                let from = if offset < blob.size { offset } else { 0 };
                self.outbox.uploads.remove(&sha256);
                self.marks.blobs.insert(sha256, (BlobState::Queued, from));
            }
            None => {
                let unavailable = &mut self.outbox.unavailable;
                if unavailable.len() < MAX_UNAVAILABLE && !unavailable.contains(&sha256) {
                    unavailable.push(sha256);
                }
            }
        }
        Ok(())
    }

    fn supply(&mut self, now: &Now, order: Order) -> rusqlite::Result<Supply> {
        if let Some((mut heartbeat, bytes)) = order.heartbeat {
            let more = self.audit(now, &mut heartbeat, bytes);
            return Ok(Supply::Heartbeat(heartbeat, more));
        }
        let records = self.next_packets(now, order.packets)?;
        if !records.is_empty() {
            return Ok(Supply::Packets(records));
        }
        if order.daily_budget.is_some_and(|budget| self.ledger.spent.1 >= budget) {
            return Ok(Supply::OverBudget);
        }
        for (channel, &count) in order.telemetry.iter().enumerate() {
            let records = self.next_telemetry(channel, count)?;
            if !records.is_empty() {
                return Ok(Supply::Telemetry(records));
            }
        }
        Ok(self.next_chunk(order.chunk_bytes)?.map_or(Supply::Nothing, Supply::Chunk))
    }

    fn next_packets(&mut self, now: &Now, count: usize) -> rusqlite::Result<Vec<Record>> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        let fresh = self.outbox.first_fresh(now).unwrap_or(self.ledger.seq + 1);
        let ages = [Ranges::span(fresh, self.ledger.seq), Ranges::span(1, fresh - 1)];
        // Nothing counts as supplied until all of it has been read.
        let mut supplied = self.outbox.supplied.clone();
        'lanes: for &lane in RiskLevel::ALL.iter().rev() {
            let supplied = &mut supplied[lane as usize];
            for age in &ages {
                for &(first, last) in age.without(supplied).spans() {
                    if records.len() >= count {
                        break 'lanes;
                    }
                    let sql = "SELECT record FROM packets WHERE state = ? AND lane = ?
                               AND seq BETWEEN ? AND ? ORDER BY seq";
                    let mut query = self.db.prepare_cached(sql)?;
                    let stored = query
                        .query_map((State::Queued, lane as u8, Seq(first), Seq(last)), row::read)?;
                    let spilled = self.spill.records().filter(|record| {
                        record.escalation.risk == lane && (first..=last).contains(&record.seq)
                    });
                    for found in stored.chain(spilled.map(|r| Ok((r.clone(), r.to_bytes().len()))))
                    {
                        let (record, size) = found?;
                        supplied.insert(first, record.seq);
                        records.push(record);
                        bytes += size;
                        if records.len() >= count || bytes >= MAX_BATCH_BYTES / 4 {
                            break 'lanes;
                        }
                    }
                    supplied.insert(first, last);
                }
                // An alarm does not share a batch with what would slow it down.
                if lane >= RiskLevel::High && !records.is_empty() {
                    break 'lanes;
                }
            }
        }
        self.outbox.supplied = supplied;
        Ok(records)
    }

    fn next_telemetry(
        &mut self,
        channel: usize,
        count: usize,
    ) -> rusqlite::Result<Vec<(Cargo, Message)>> {
        let supplied = &mut self.outbox.supplied_telemetry[channel];
        for &(first, last) in Ranges::span(1, self.ledger.telemetry).without(supplied).spans() {
            if count == 0 {
                break;
            }
            let sql = "SELECT id, trace_id, payload FROM telemetry WHERE channel = ?
                       AND id BETWEEN ? AND ? ORDER BY id LIMIT ?";
            let read = |row: &rusqlite::Row<'_>| <(Seq, [u8; 16], Vec<u8>)>::try_from(row);
            let rows =
                self.db.all(sql, (channel as u8, Seq(first), Seq(last), count as u32), read)?;
            supplied.insert(first, rows.get(count - 1).map_or(last, |row| row.0.0));
            let message = |(Seq(id), trace_id, payload)| {
                let message =
                    Message::traced(TELEMETRY[channel], payload, Uuid::from_bytes(trace_id));
                (Cargo::Telemetry { channel, id }, message)
            };
            if !rows.is_empty() {
                return Ok(rows.into_iter().map(message).collect());
            }
        }
        Ok(Vec::new())
    }

    fn next_chunk(&mut self, bytes: u32) -> rusqlite::Result<Option<Chunk>> {
        let Some(blob) = (bytes > 0).then(|| self.next_blob()).transpose()?.flatten() else {
            return Ok(None);
        };
        let start = Upload { size: blob.size, supplied: blob.sent, delivered: blob.sent };
        let upload = self.outbox.uploads.entry(blob.digest).or_insert(start);
        let (offset, end) = (upload.supplied, blob.size.min(upload.supplied.saturating_add(bytes)));
        let data = blob.bytes(&self.db, offset, end)?;
        upload.supplied = end;
        Ok(Some(Chunk { digest: blob.digest, total: blob.size, offset, data }))
    }

    fn next_blob(&self) -> rusqlite::Result<Option<BlobRow>> {
        let has_more = |blob: &BlobRow| {
            let upload = self.outbox.uploads.get(&blob.digest);
            blob.state == BlobState::Queued
                && upload.map_or(blob.sent, |up| up.supplied) < blob.size
        };
        for &lane in RiskLevel::ALL.iter().rev() {
            let sql = "SELECT * FROM evidence WHERE state = ? AND lane = ? ORDER BY id";
            let mut query = self.db.prepare_cached(sql)?;
            for blob in query.query_map((BlobState::Queued, lane as u8), BlobRow::read)? {
                if let Some(blob) = Some(self.marked(blob?)).filter(has_more) {
                    return Ok(Some(blob));
                }
            }
        }
        // A request that is not saved yet.
        for (digest, _) in self.marks.blobs.iter().filter(|(_, mark)| mark.0 == BlobState::Queued) {
            if let Some(blob) = self.blob(digest)?.filter(has_more) {
                return Ok(Some(blob));
            }
        }
        Ok(None)
    }
}
