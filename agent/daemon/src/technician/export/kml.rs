//! KML 2.2, coloured by risk and dated for the time slider.

use std::io::{self, Write};

use quick_xml::escape::escape;
use rooivalk_contracts::text::printable;
use rooivalk_contracts::{NodeName, RiskLevel};

use super::Writer;
use super::tracks::Track;
use crate::store::StoredPacket;

pub(super) struct Document<'a>(&'a mut dyn Write);

/// Text from outside, for an element that viewers show as HTML. No escaping survives both readings,
/// so angle brackets become look-alikes. XML has no way to write the two non-characters.
fn inert(text: &str) -> String {
    let text = printable(text, usize::MAX).replace('<', "‹").replace('>', "›");
    escape(text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).into_owned()
}

impl<'a> Document<'a> {
    pub(super) fn begin(out: &'a mut dyn Write, node: &NodeName) -> io::Result<Self> {
        writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
        writeln!(
            out,
            r#"<kml xmlns="http://www.opengis.net/kml/2.2"><Document><name>{node}</name>"#
        )?;
        for risk in RiskLevel::ALL {
            // Alpha, blue, green, red.
            let colour = match risk {
                RiskLevel::Low => "ffcccccc",
                RiskLevel::Medium => "ff00d7ff",
                RiskLevel::High => "ff0080ff",
                RiskLevel::Critical => "ff0000ff",
            };
            writeln!(
                out,
                "<Style id=\"{risk}\"><IconStyle><color>{colour}</color></IconStyle>\
                 <LineStyle><color>{colour}</color><width>3</width></LineStyle></Style>"
            )?;
        }
        Ok(Self(out))
    }
}

impl Writer for Document<'_> {
    fn packet(&mut self, StoredPacket { record, .. }: &StoredPacket) -> io::Result<()> {
        let (escalation, packet) = (&record.escalation, &record.escalation.packet);
        let (label, summary) = (&packet.event_label, inert(packet.summary.as_str()));
        let drill = if escalation.test { " (test)" } else { "" };
        write!(
            self.0,
            "<Placemark><name>{label}{drill}</name><description>{summary}</description>"
        )?;
        if record.unset_clock.is_none() {
            write!(self.0, "<TimeStamp><when>{}</when></TimeStamp>", escalation.observed_at)?;
        }
        write!(
            self.0,
            "<styleUrl>#{}</styleUrl><ExtendedData><Data name=\"event_id\"><value>{}</value></Data>\
             <Data name=\"incident\"><value>{}</value></Data></ExtendedData>",
            escalation.risk, packet.event_id, escalation.incident
        )?;
        if let Some(at) = escalation.position {
            write!(self.0, "<Point><coordinates>{},{}</coordinates></Point>", at.lon(), at.lat())?;
        }
        writeln!(self.0, "</Placemark>")
    }

    fn track(&mut self, Track { incident, subject, risk, fixes }: &Track) -> io::Result<()> {
        let (Some(first), Some(last)) = (fixes.first(), fixes.last()) else { return Ok(()) };
        let shape = if fixes.len() == 1 { "Point" } else { "LineString" };
        // An unknown height is not drawn as zero: the whole line then lies on the ground.
        let is_airborne = fixes.iter().all(|fix| fix.height_m.is_some());
        write!(
            self.0,
            "<Placemark><name>{}</name><TimeSpan><begin>{}</begin><end>{}</end></TimeSpan>\
             <styleUrl>#{risk}</styleUrl><ExtendedData><Data name=\"incident\"><value>{incident}</value></Data>\
             </ExtendedData><{shape}><altitudeMode>{}</altitudeMode><coordinates>",
            inert(subject.as_deref().unwrap_or("track")),
            first.time,
            last.time,
            if is_airborne { "relativeToGround" } else { "clampToGround" },
        )?;
        for fix in fixes {
            write!(self.0, " {},{}", fix.position.lon(), fix.position.lat())?;
            if let Some(height_m) = fix.height_m.filter(|_| is_airborne) {
                write!(self.0, ",{height_m}")?;
            }
        }
        writeln!(self.0, "</coordinates></{shape}></Placemark>")
    }

    fn finish(&mut self) -> io::Result<()> {
        writeln!(self.0, "</Document></kml>")
    }
}
