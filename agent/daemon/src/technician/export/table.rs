//! JSON lines and CSV: a row for each packet, or for each position of a track.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use rooivalk_contracts::text::spreadsheet_safe;
use rooivalk_contracts::{Name, NodeName};
use serde::Serialize;
use uuid::Uuid;

use super::Writer;
use super::tracks::{Fix, Track};
use crate::store::StoredPacket;
use crate::technician::screen::json;

const PACKET_COLUMNS: &str = "observed_at site_id node_id seq event_id incident state event_label risk \
    confidence subject lat lon summary requires_cloud_analysis delivery test clock_unset telemetry_refs";
const FIX_COLUMNS: &str = "time site_id node_id incident subject lat lon height_m";

pub(super) struct JsonLines<'a> {
    pub(super) out: &'a mut dyn Write,
    pub(super) node: &'a NodeName,
}

#[derive(Serialize)]
struct PacketLine<'a> {
    node_id: &'a Name,
    #[serde(flatten)]
    stored: &'a StoredPacket,
}

#[derive(Serialize)]
struct FixLine<'a> {
    #[serde(flatten)]
    node: &'a NodeName,
    incident: Uuid,
    subject: Option<&'a str>,
    #[serde(flatten)]
    fix: &'a Fix,
}

impl Writer for JsonLines<'_> {
    fn packet(&mut self, stored: &StoredPacket) -> io::Result<()> {
        writeln!(self.out, "{}", json(&PacketLine { node_id: &self.node.node_id, stored })?)
    }

    fn track(&mut self, track: &Track) -> io::Result<()> {
        let (node, incident, subject) = (self.node, track.incident, track.subject.as_deref());
        let mut lines =
            track.fixes.iter().map(|fix| json(&FixLine { node, incident, subject, fix }));
        lines.try_for_each(|line| writeln!(self.out, "{}", line?))
    }

    fn finish(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct Csv<'a> {
    out: csv::Writer<&'a mut dyn Write>,
    node: &'a NodeName,
    cell: String,
}

/// A cell that is empty when its value is unknown.
struct Known<T>(Option<T>);

impl<T: Display> Display for Known<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.as_ref().map_or(Ok(()), |value| value.fmt(f))
    }
}

impl<'a> Csv<'a> {
    pub(super) fn begin(
        out: &'a mut dyn Write,
        node: &'a NodeName,
        of_fixes: bool,
    ) -> io::Result<Self> {
        let mut csv = Self { out: csv::Writer::from_writer(out), node, cell: String::new() };
        let columns = if of_fixes { FIX_COLUMNS } else { PACKET_COLUMNS };
        csv.out.write_record(columns.split(' ')).map_err(unwrapped)?;
        Ok(csv)
    }

    fn row(&mut self, cells: &[&dyn Display]) -> io::Result<()> {
        for cell in cells {
            self.cell.clear();
            let _ = write!(self.cell, "{cell}");
            self.out.write_field(&self.cell).map_err(unwrapped)?;
        }
        self.out.write_record(None::<&[u8]>).map_err(unwrapped)
    }
}

/// The write's own error, by whose kind a closed pipe or a full disk is known.
fn unwrapped(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

/// `text` with no formula at its start, nor after a `;`, where some spreadsheets start a cell.
fn inert(text: &str) -> String {
    text.split(';').map(spreadsheet_safe).collect::<Vec<_>>().join(";")
}

impl Writer for Csv<'_> {
    fn packet(&mut self, StoredPacket { record, delivery, .. }: &StoredPacket) -> io::Result<()> {
        let (escalation, packet) = (&record.escalation, &record.escalation.packet);
        let refs: Vec<_> = packet.telemetry_refs.iter().map(|blob| blob.as_str()).collect();
        self.row(&[
            &escalation.observed_at,
            &packet.site_id,
            &self.node.node_id,
            &record.seq,
            &packet.event_id,
            &escalation.incident,
            &escalation.state,
            &packet.event_label,
            &escalation.risk,
            &packet.confidence.get(),
            &Known(escalation.subject.as_deref().map(inert)),
            &Known(escalation.position.map(|position| position.lat())),
            &Known(escalation.position.map(|position| position.lon())),
            &inert(packet.summary.as_str()),
            &packet.requires_cloud_analysis,
            delivery,
            &escalation.test,
            &record.unset_clock.is_some(),
            &inert(&refs.join(" ")),
        ])
    }

    fn track(&mut self, track: &Track) -> io::Result<()> {
        let NodeName { site_id, node_id } = self.node;
        let subject = Known(track.subject.as_deref().map(inert));
        track.fixes.iter().try_for_each(|Fix { time, position, height_m }| {
            let (lat, lon, height) = (position.lat(), position.lon(), Known(*height_m));
            self.row(&[time, site_id, node_id, &track.incident, &subject, &lat, &lon, &height])
        })
    }

    fn finish(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
