//! Records as protobuf rows, for batches and for storage. `docs/schemas/link.proto` has the schema.
//!
//! A row holds what compresses. Random bytes go to a second stream, where they cannot spoil the
//! compressor's statistics, and numbers are steps from the row before.

use prost::Message;
use uuid::Uuid;

use super::{Digest, MAX_BATCH_RECORDS, Record, Refusal, RunId, Uptime};
use crate::{
    BlobRef, Confidence, EdgeEscalationPacket, Escalation, IncidentState, InvalidValue, Position,
    RiskLevel, Timestamp,
};

const MAX_ROW_BYTES: usize = 32 << 10;

#[derive(Message)]
struct Row {
    #[prost(sint64, tag = "1")]
    seq_skip: i64,
    #[prost(fixed64, optional, tag = "2")]
    run: Option<u64>,
    #[prost(sint64, tag = "3")]
    id_step: i64,
    #[prost(sint64, tag = "4")]
    observed_step: i64,
    #[prost(uint32, tag = "5")]
    confidence_percent: u32,
    #[prost(double, optional, tag = "6")]
    confidence: Option<f64>,
    #[prost(uint32, tag = "7")]
    risk: u32,
    #[prost(uint32, tag = "8")]
    state: u32,
    #[prost(bool, tag = "9")]
    requires_cloud_analysis: bool,
    #[prost(message, repeated, tag = "10")]
    refs: Vec<Ref>,
    #[prost(string, tag = "11")]
    site_id: String,
    #[prost(string, tag = "12")]
    event_label: String,
    #[prost(string, tag = "13")]
    summary: String,
    #[prost(bytes, tag = "14")]
    incident: Vec<u8>,
    #[prost(string, optional, tag = "15")]
    subject: Option<String>,
    #[prost(sint32, tag = "16")]
    lat_e7: i32,
    #[prost(sint32, tag = "17")]
    lon_e7: i32,
    #[prost(bool, tag = "18")]
    test: bool,
    #[prost(bytes, tag = "19")]
    boot: Vec<u8>,
    #[prost(uint64, tag = "20")]
    uptime_ms: u64,
    #[prost(bool, tag = "21")]
    has_prev: bool,
}

#[derive(Message)]
struct Ref {
    #[prost(string, tag = "1")]
    text: String,
    #[prost(bool, tag = "2")]
    ends_in_digest: bool,
}

/// What a row's steps count from.
#[derive(Default)]
struct Before {
    run: RunId,
    seq: i64,
    id_head: i64,
    observed_at: i64,
}

impl Before {
    fn of(record: &Record) -> Self {
        Self {
            run: record.run,
            seq: record.seq.cast_signed(),
            id_head: (record.escalation.packet.event_id.as_u128() >> 80) as i64,
            observed_at: record.escalation.observed_at.micros(),
        }
    }
}

/// Records as two streams.
#[derive(Default)]
pub(super) struct Streams {
    pub rows: Vec<u8>,
    pub opaque: Vec<u8>,
    before: Before,
}

impl Streams {
    /// Adds `record`. Its `prev` is left out if `chained`: the hash of the record added before.
    pub fn push(&mut self, record: &Record, chained: bool) {
        let Escalation { packet, position, incident, .. } = &record.escalation;
        let (before, now) = (&self.before, Before::of(record));
        self.opaque.extend_from_slice(&packet.event_id.as_bytes()[6..]);
        if !chained {
            self.opaque.extend_from_slice(&record.prev.0);
        }
        let percent = (packet.confidence.get() * 100.0).round();
        let in_percent = percent / 100.0 == packet.confidence.get();
        let e7 = |degrees: f64| (degrees * 1e7).round() as i32;
        let row = Row {
            seq_skip: now.seq.wrapping_sub(before.seq).wrapping_sub(1),
            run: (now.run != before.run).then_some(now.run.0),
            id_step: now.id_head - before.id_head,
            observed_step: now.observed_at - before.observed_at,
            confidence_percent: if in_percent { percent as u32 } else { 0 },
            confidence: (!in_percent).then_some(packet.confidence.get()),
            risk: record.escalation.risk as u32,
            state: record.escalation.state as u32,
            requires_cloud_analysis: packet.requires_cloud_analysis,
            refs: packet.telemetry_refs.iter().map(|r| split_ref(r, &mut self.opaque)).collect(),
            site_id: packet.site_id.as_str().to_owned(),
            event_label: packet.event_label.as_str().to_owned(),
            summary: packet.summary.as_str().to_owned(),
            incident: if *incident == packet.event_id { Vec::new() } else { (*incident).into() },
            subject: record.escalation.subject.clone(),
            lat_e7: position.map_or(0, |position| e7(position.lat())),
            lon_e7: position.map_or(0, |position| e7(position.lon())),
            test: record.escalation.test,
            boot: record.unset_clock.map_or_default(|uptime| uptime.boot.into()),
            uptime_ms: record.unset_clock.map_or(0, |uptime| uptime.ms),
            has_prev: !chained,
        };
        self.rows.reserve(256);
        row.encode_length_delimited(&mut self.rows).expect("a vector grows as needed");
        self.before = now;
    }
}

fn split_ref(reference: &BlobRef, opaque: &mut Vec<u8>) -> Ref {
    let text = reference.as_str();
    let split = text.len().checked_sub(64).and_then(|at| text.split_at_checked(at));
    if let Some((head, tail)) = split
        && !tail.bytes().any(|b| b.is_ascii_uppercase())
        && let Ok(digest) = tail.parse::<Digest>()
    {
        opaque.extend_from_slice(&digest.0);
        return Ref { text: head.to_owned(), ends_in_digest: true };
    }
    Ref { text: text.to_owned(), ends_in_digest: false }
}

/// The records of two streams, with their hashes.
pub(super) fn expand(
    mut rows: &[u8],
    mut opaque: &[u8],
) -> Result<(Vec<Record>, Vec<Digest>), Refusal> {
    let (mut records, mut hashes) = (Vec::new(), Vec::new());
    while !rows.is_empty() {
        Refusal::unless_within(records.len() + 1, MAX_BATCH_RECORDS, "the number of records")?;
        let before = records.last().map_or_default(Before::of);
        let record = next_record(&mut rows, &mut opaque, &before, hashes.last().copied())?;
        hashes.push(record.hash());
        records.push(record);
    }
    if records.is_empty() || !opaque.is_empty() {
        return Err(Refusal::malformed("the rows and the opaque bytes do not match"));
    }
    Ok((records, hashes))
}

fn take<const N: usize>(opaque: &mut &[u8]) -> Result<[u8; N], Refusal> {
    let (head, rest) = opaque
        .split_first_chunk()
        .ok_or_else(|| Refusal::malformed("the opaque bytes end early"))?;
    *opaque = rest;
    Ok(*head)
}

fn word<T: Copy>(all: &[T], index: u32) -> Result<T, InvalidValue> {
    all.get(index as usize).copied().ok_or_else(|| InvalidValue::new(index, "a risk or a state"))
}

fn uuid_if_any(bytes: &[u8]) -> Result<Option<Uuid>, Refusal> {
    (!bytes.is_empty()).then(|| Uuid::from_slice(bytes).map_err(Refusal::malformed)).transpose()
}

fn next_record(
    rows: &mut &[u8],
    opaque: &mut &[u8],
    before: &Before,
    hash_before: Option<Digest>,
) -> Result<Record, Refusal> {
    let size = prost::decode_length_delimiter(*rows).map_err(Refusal::malformed)?;
    Refusal::unless_within(size, MAX_ROW_BYTES, "a row's size in bytes")?;
    let row = Row::decode_length_delimited(rows).map_err(Refusal::malformed)?;

    let mut id = [0; 16];
    id[..6].copy_from_slice(&before.id_head.wrapping_add(row.id_step).to_be_bytes()[2..]);
    id[6..].copy_from_slice(&take::<10>(opaque)?);
    let event_id = Uuid::from_bytes(id);
    let prev = match hash_before {
        Some(hash) if !row.has_prev => hash,
        _ => Digest(take(opaque)?),
    };
    let refs = row.refs.into_iter().map(|Ref { text, ends_in_digest }| {
        let text = if ends_in_digest { format!("{text}{}", Digest(take(opaque)?)) } else { text };
        Ok(BlobRef::try_from(text)?)
    });
    let confidence = row.confidence.unwrap_or(f64::from(row.confidence_percent) / 100.0);
    let packet = EdgeEscalationPacket {
        event_id,
        site_id: row.site_id.try_into()?,
        event_label: row.event_label.try_into()?,
        summary: row.summary.try_into()?,
        confidence: Confidence::try_from(confidence)?,
        telemetry_refs: refs.collect::<Result<_, Refusal>>()?,
        requires_cloud_analysis: row.requires_cloud_analysis,
    };
    let escalation = Escalation {
        packet,
        observed_at: Timestamp::from_micros(before.observed_at.wrapping_add(row.observed_step)),
        incident: uuid_if_any(&row.incident)?.unwrap_or(event_id),
        state: word(IncidentState::ALL, row.state)?,
        risk: word(RiskLevel::ALL, row.risk)?,
        subject: row.subject,
        position: Position::new(f64::from(row.lat_e7) / 1e7, f64::from(row.lon_e7) / 1e7),
        test: row.test,
    };
    Record {
        escalation,
        run: row.run.map_or(before.run, RunId),
        seq: before.seq.wrapping_add(row.seq_skip).wrapping_add(1).cast_unsigned(),
        prev,
        unset_clock: uuid_if_any(&row.boot)?.map(|boot| Uptime { boot, ms: row.uptime_ms }),
    }
    .checked()
}

impl Record {
    /// The record in about 200 bytes, for a database: one row, then its opaque bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut streams = Streams::default();
        streams.push(self, false);
        streams.rows.append(&mut streams.opaque);
        streams.rows
    }

    /// The reverse of [`Self::to_bytes`].
    pub fn from_bytes(mut bytes: &[u8]) -> Result<Self, Refusal> {
        let size = prost::decode_length_delimiter(bytes).map_err(Refusal::malformed)?;
        let row_end = size.saturating_add(prost::length_delimiter_len(size));
        let mut opaque = bytes.get(row_end..).unwrap_or_default();
        next_record(&mut bytes, &mut opaque, &Before::default(), None)
    }
}
