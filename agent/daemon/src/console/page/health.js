// The verdict at the top, and the tiles for link, queue, sensors and outputs.

import { byId, gravity, html, show, span, title } from "./dom.js";

/** @type {Record<Sensor["state"], Tone>} */
const SENSOR_TONES = {
  starting: "low",
  listening: "good",
  silent: "medium",
  deaf: "critical",
  failed: "critical",
  finished: "low",
};

/**
 * @param {Tone | "lost"} tone
 * @param {string} headline
 * @param {string} detail
 */
export function showVerdict(tone, headline, detail) {
  byId("verdict").className = `verdict ${tone}`;
  byId("main").classList.toggle("stale", tone === "lost");
  show(byId("headline"), headline);
  show(byId("detail"), detail);
  document.title = `${headline} · ${byId("name").textContent}`;
}

/**
 * A node that cannot hear must never look like a quiet sky.
 * @param {Status} status
 * @param {Track[]} tracks
 */
export function judge(status, tracks) {
  const [gravest, ...others] = tracks
    .filter((track) => !track.expected)
    .sort((a, b) => gravity(b) - gravity(a));
  const down = status.sensors.filter((sensor) => SENSOR_TONES[sensor.state] === "critical");
  const listening = status.sensors.filter((sensor) =>
    ["listening", "silent"].includes(sensor.state),
  );
  if (gravest) {
    const more = others.length ? `, and ${others.length} more` : "";
    showVerdict(gravest.risk, title(gravest.label) + more, gravest.summary);
  } else if (down.length) {
    showVerdict(
      "high",
      "Not fully watching",
      down.map(({ name, state }) => `${name}: ${state}.`).join(" "),
    );
  } else if (listening.length) {
    showVerdict(
      "good",
      "No drone detected",
      `${listening.length} of ${status.sensors.length} sensors listening.`,
    );
  } else {
    const why = status.sensors.length
      ? "No sensor is hearing anything."
      : "The config has no [[sensor]].";
    showVerdict("low", "Nothing is listening", why);
  }
}

/**
 * @param {Tone} tone
 * @param {string} name
 * @param {string} state
 * @param {string} detail
 */
function tile(tone, name, state, detail) {
  return html(
    "div",
    { class: `tile ${tone}` },
    html("h2", {}, name),
    html("strong", {}, state),
    html("p", { class: "quiet" }, detail),
  );
}

/**
 * @param {string} part
 * @param {Fault | null | undefined} fault
 */
function cure(part, fault) {
  return (
    fault &&
    html(
      "p",
      { class: "fault high" },
      html("b", {}, `${part}: ${fault.what}`),
      `Fix: ${fault.fix}.`,
    )
  );
}

/** @param {Status["queue"]} queue */
function queueTile({ pending, dropped, delivered, fault }) {
  const detail = `${delivered.toLocaleString()}\u00a0delivered, ${dropped.toLocaleString()}\u00a0dropped`;
  const tone = fault ? "critical" : dropped ? "high" : pending ? "medium" : "good";
  return tile(tone, "Queue", pending ? `${pending.toLocaleString()} waiting` : "Empty", detail);
}

/** @param {Sensor} sensor */
function sensorTile({ name, kind, state, last_heard_s: silence }) {
  const heard =
    silence == null ? "nothing heard" : silence < 3 ? "heard now" : `heard ${span(silence)} ago`;
  return tile(SENSOR_TONES[state], name, title(state), `${kind}, ${heard}`);
}

/** @param {Status} status */
export function showHealth(status) {
  const { link, queue, sensors, outputs, policy, live_wire: wire } = status;
  const revision = policy.revision ? ` · policy ${policy.revision}` : "";
  show(byId("name"), `${status.site_id} / ${status.node_id}`);
  show(byId("about"), `rooivalk ${status.version} · up ${span(status.uptime_s)}${revision}`);

  const trip =
    link.round_trip_ms == null ? "to the broker" : `${link.round_trip_ms || "<1"} ms round trip`;
  const outputName = (/** @type {string} */ kind) => (kind === "tak" ? "TAK" : "Home Assistant");
  const drift = Math.abs(Date.parse(status.time) - Date.now()) / 1000;
  show(
    byId("health"),
    link.state === "connected"
      ? tile("good", "Link", "Connected", trip)
      : tile("high", "Link", "Offline", "packets wait here"),
    queueTile(queue),
    ...sensors.map(sensorTile),
    ...outputs.map(({ kind, url, connected }) =>
      tile(connected ? "good" : "high", outputName(kind), connected ? "Sending" : "Offline", url),
    ),
    ...[link.fault, ...link.warnings].map((fault) => cure("Link", fault)),
    cure("Store", queue.fault),
    ...sensors.map(({ name, fault }) => cure(name, fault)),
    ...outputs.map(({ fault }) => cure("Output", fault)),
    wire.rejected &&
      cure("Advisories", {
        what: `the cloud rejected this node (${wire.rejected})`,
        fix: "tell the cloud team; packets still go",
      }),
    policy.last_refusal &&
      cure("Policy", { what: policy.last_refusal, fix: "see the agent's log" }),
    drift > 300 &&
      cure("Clock", {
        what: `the node and this device differ by ${span(drift)}`,
        fix: "check `timedatectl status` on the node",
      }),
  );
}
