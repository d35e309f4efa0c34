//! `packets`, `incidents`, `alerts` and `quarantine`.

use std::time::SystemTime;

use anyhow::Result;
use rooivalk_contracts::{Channel, EventLabel, Name, NodeName, Timestamp};
use serde_json::json;

use super::output::Style;
use crate::arrival::StoredPacket;
use crate::db::{Json, Param, Value};
use crate::ledger::{SiteIncident, earlier};
use crate::settings::{Storage, duration};

/// Which rows to list.
#[derive(Debug, clap::Args)]
pub struct Selection {
    /// Only this site
    #[arg(long, value_name = "SITE")]
    site: Option<Name>,
    /// Only from this time: 2027-01-31, 2027-01-31T08:00:00Z, or an age such as 2h. UTC unless it has a zone
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Only before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    storage: Storage,
}

#[derive(Debug, clap::Args)]
pub struct Packets {
    /// Only this node of each site
    #[arg(long, value_name = "NODE")]
    node: Option<Name>,
    /// Only this label, such as rf_anomaly
    #[arg(long, value_name = "LABEL")]
    label: Option<EventLabel>,
    #[command(flatten)]
    selection: Selection,
}

fn time(text: &str) -> Result<Timestamp, String> {
    let in_utc = || Some(jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok()?.into());
    let ago = || Some(earlier(SystemTime::now().into(), duration(text).ok()?));
    let time = text.parse().ok().or_else(in_utc).or_else(ago);
    time.ok_or_else(|| "write 2027-01-31, 2027-01-31T08:00:00Z, or an age such as 2h".into())
}

impl Selection {
    /// A WHERE clause and its parameters, for these options and `more`. `time` names a column.
    fn filter<'a>(&'a self, time: &str, more: &[(&str, Value<'a>)]) -> (String, Vec<Value<'a>>) {
        let (since, until) = (format!("{time} >="), format!("{time} <"));
        let own = [
            ("site_id =", self.site.value()),
            (&since, self.since.value()),
            (&until, self.until.value()),
        ];
        let (mut clause, mut params) = ("WHERE 1 = 1".to_owned(), Vec::new());
        for (test, value) in own.iter().chain(more).filter(|(_, value)| *value != Value::Null) {
            params.push(value.clone());
            clause += &format!(" AND {test} ?{}", params.len());
        }
        (clause, params)
    }
}

pub fn packets(Packets { node, label, selection }: &Packets) -> Result<()> {
    const BRIEF: &[&str] = &[
        "/observed_at",
        "/packet/site_id",
        "/node_id",
        "/seq",
        "/packet/event_label",
        "/risk",
        "/packet/confidence",
        "/packet/event_id",
        "/packet/summary",
    ];
    const MORE: &[&str] = &[
        "/packet/telemetry_refs",
        "/packet/requires_cloud_analysis",
        "/incident",
        "/state",
        "/subject",
        "/position/lat",
        "/position/lon",
        "/test",
        "/clock",
        "/received_at",
        "/run",
    ];
    let db = selection.storage.open()?;
    let (filter, params) =
        selection.filter("true_time", &[("node_id =", node.value()), ("label =", label.value())]);
    let mut sheet = selection.style.sheet(BRIEF, MORE)?;
    let query = StoredPacket::select(&format!("{filter} ORDER BY true_time, seq"));
    db.each(&query, &params, |packet: StoredPacket| anyhow::Ok(sheet.row(&packet.arrival())?))?;
    Ok(sheet.finish()?)
}

pub fn incidents(selection: &Selection) -> Result<()> {
    const COLUMNS: &[&str] = &[
        "/first_at",
        "/last_at",
        "/site_id",
        "/nodes",
        "/decision/intent",
        "/decision/risk_level",
        "/decision/confidence",
        "/decision/recommended_path",
        "/id",
        "/subject",
    ];
    let db = selection.storage.open()?;
    let (filter, params) = selection.filter("first_at", &[]);
    let mut sheet = selection.style.sheet(COLUMNS, &[])?;
    let query = format!("SELECT body FROM site_incidents {filter} ORDER BY first_at");
    db.each(&query, &params, |Json::<SiteIncident>(incident)| anyhow::Ok(sheet.row(&incident)?))?;
    Ok(sheet.finish()?)
}

pub fn alerts(selection: &Selection) -> Result<()> {
    const COLUMNS: &[&str] = &["/raised_at", "/site_id", "/node_id", "/kind", "/text"];
    let db = selection.storage.open()?;
    let (filter, params) = selection.filter("raised_at", &[]);
    let mut sheet = selection.style.sheet(COLUMNS, &[])?;
    let query = format!(
        "SELECT site_id, node_id, kind, raised_at, text FROM alerts JOIN nodes ON nodes.id = node
         {filter} ORDER BY alerts.id"
    );
    db.each(&query, &params, |(node, kind, raised_at, text)| {
        anyhow::Ok(sheet.row(&crate::ledger::Alert { node, kind, raised_at, text })?)
    })?;
    Ok(sheet.finish()?)
}

pub fn quarantine(selection: &Selection) -> Result<()> {
    const BRIEF: &[&str] =
        &["/received_at", "/site_id", "/node_id", "/channel", "/reason", "/bytes"];
    const MORE: &[&str] = &["/properties", "/text"];
    type Aside = (Timestamp, NodeName, Channel, String, Json<serde_json::Value>, Vec<u8>);
    let db = selection.storage.open()?;
    let (filter, params) = selection.filter("received_at", &[]);
    let mut sheet = selection.style.sheet(BRIEF, MORE)?;
    let query = format!(
        "SELECT received_at, site_id, node_id, channel, reason, properties, payload FROM set_aside
         {filter} ORDER BY id"
    );
    db.each(
        &query,
        &params,
        |(received_at, node, channel, reason, properties, payload): Aside| {
            anyhow::Ok(sheet.row(&json!({
                "received_at": received_at,
                "site_id": node.site_id,
                "node_id": node.node_id,
                "channel": channel,
                "reason": reason,
                "bytes": payload.len(),
                "properties": properties.0,
                "text": str::from_utf8(&payload).ok(),
            }))?)
        },
    )?;
    Ok(sheet.finish()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_a_date_an_instant_or_an_age() {
        let midnight = Ok("2027-01-31T00:00:00Z".parse().unwrap());
        for written in ["2027-01-31", "2027-01-31 00:00", "2027-01-31T02:00:00+02:00"] {
            assert_eq!(time(written), midnight, "{written}");
        }
        assert!(time("2h").unwrap() < time("1h").unwrap());
        assert!(time("01/02/2027").is_err());
    }
}
