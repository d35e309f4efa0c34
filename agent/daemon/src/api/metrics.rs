//! `GET /metrics`: status in Prometheus's text format.

use std::collections::BTreeSet;
use std::fmt::Write;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use crate::node::{Node, Status};
use crate::sensors::{SensorState, SensorStatus};
use crate::uplink::LinkState;

pub(super) async fn get(State(node): State<Node>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], render(&node.status()))
}

/// A name that ends in `_total` is a counter. Label values are checked names, which need no escaping.
fn family(
    page: &mut String,
    name: &str,
    help: &str,
    samples: impl IntoIterator<Item = (String, f64)>,
) {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let _ = writeln!(page, "# HELP rooivalk_{name} {help}\n# TYPE rooivalk_{name} {kind}");
    for (labels, value) in samples {
        let _ = writeln!(page, "rooivalk_{name}{labels} {value}");
    }
}

fn render(status: &Status) -> String {
    let Status { name, version, link, queue: store, downlink, .. } = status;
    let (queue, mut page) = (&store.queue, String::new());
    let labels =
        format!(r#"{{site_id="{}",node_id="{}",version="{version}"}}"#, name.site_id, name.node_id);
    family(&mut page, "info", "The node's name and version.", [(labels, 1.0)]);
    for (name, help, value) in [
        ("uptime_seconds", "Time since the agent started.", status.uptime_s),
        (
            "link_connected",
            "1 while the broker is connected.",
            u64::from(link.state == LinkState::Connected),
        ),
        ("packets_accepted_total", "Packets ever stored.", queue.accepted),
        ("packets_delivered", "Packets that the broker or the cloud has taken.", queue.delivered),
        ("packets_dropped_total", "Packets given up.", queue.dropped),
        ("queue_pending", "Packets still to send.", queue.pending),
        ("queue_unconfirmed", "Delivered packets that no receipt has covered.", queue.unconfirmed),
        ("queue_set_aside", "Packets that the broker will not take.", queue.set_aside),
        ("evidence_dropped_total", "Blobs given up.", queue.dropped_evidence),
        ("telemetry_dropped_total", "Telemetry records given up.", queue.dropped_telemetry),
        ("store_bytes", "Size of the store.", store.bytes),
        ("store_max_bytes", "Its cap.", store.max_bytes),
        ("live_wire_advisories_total", "Advisories stored.", downlink.live_wire.advisories),
        (
            "live_wire_refused_total",
            "Live-wire frames and deliveries refused.",
            downlink.live_wire.refused,
        ),
        ("policy_revision", "The policy in force, or 0.", downlink.policy.revision.unwrap_or(0)),
        ("policy_refused_total", "Policies refused.", downlink.policy.refused),
        ("api_refused_total", "Requests answered with an error.", status.api.refused),
    ] {
        family(&mut page, name, help, [(String::new(), value as f64)]);
    }

    let mut per_sensor = |name: &str, help: &str, value: &dyn Fn(&SensorStatus) -> Option<f64>| {
        let sample = |sensor: &SensorStatus| {
            Some((
                format!(r#"{{sensor="{}",kind="{}"}}"#, sensor.name, sensor.kind),
                value(sensor)?,
            ))
        };
        family(
            &mut page,
            &format!("sensor_{name}"),
            help,
            status.sensors.iter().filter_map(sample),
        );
    };
    let is_up =
        |sensor: &SensorStatus| !matches!(sensor.state, SensorState::Deaf | SensorState::Failed);
    per_sensor("up", "0 while a sensor is deaf or has failed.", &|sensor| {
        Some(is_up(sensor).into())
    });
    per_sensor("heard_total", "Frames, lines or blocks read.", &|sensor| Some(sensor.heard as f64));
    per_sensor("refused_total", "Those that could not be used.", &|sensor| {
        Some(sensor.refused as f64)
    });
    per_sensor("observations_total", "Observations made.", &|sensor| {
        Some(sensor.observations as f64)
    });
    per_sensor("restarts_total", "Times that a source was started again.", &|sensor| {
        Some(sensor.restarts as f64)
    });
    for figure in
        status.sensors.iter().flat_map(|sensor| sensor.figures.keys()).collect::<BTreeSet<_>>()
    {
        per_sensor(figure, "As in status.", &|sensor| sensor.figures.get(figure).copied());
    }
    page
}
