// The latest incidents, each with its reason, advisory, evidence and packets.

import { byId, chip, gravity, html, show, title } from "./dom.js";

/** @type {Record<Packet["delivery"], [Tone, string]>} */
const DELIVERY = {
  set_aside: ["high", "refused by the broker"],
  queued: ["medium", "queued"],
  sent: ["low", "sent"],
  confirmed: ["good", "confirmed"],
};

/** @type {Incident[]} */
let incidents = [];
/** The counts for which `incidents` was read. */
let readAt = "";
let isReading = false;

/**
 * Asks the store again only when its counts have moved.
 * @param {Status} status
 */
export async function showIncidents({ queue, live_wire: wire }) {
  const counts = [
    queue.seq,
    queue.pending,
    queue.unconfirmed,
    queue.set_aside,
    wire.advisories,
  ].join();
  let note = "None yet.";
  if (counts !== readAt && !isReading) {
    isReading = true;
    try {
      const response = await fetch("/console/incidents", { signal: AbortSignal.timeout(10_000) });
      const body = await response.json();
      if (response.ok) [incidents, readAt] = [body, counts];
      else note = `${body.error}; ${body.fix}.`;
    } catch {
      note = "The node did not answer.";
    }
    isReading = false;
  }
  show(byId("no-incidents"), note);
  byId("no-incidents").hidden = incidents.length > 0 && note === "None yet.";
  list(wire.drafts);
}

/**
 * Each incident keeps its element, so that what is open or has the focus stays so.
 * @param {Status["live_wire"]["drafts"]} drafts
 */
function list(drafts) {
  const parent = byId("incidents");
  const focused = document.activeElement;
  incidents.forEach((incident, index) => {
    const details =
      document.getElementById(incident.id) ??
      html("details", { id: incident.id }, html("summary", {}), html("div", { class: "more" }));
    if (parent.children[index] !== details)
      parent.insertBefore(details, parent.children[index] ?? null);
    const draft = drafts.find(({ event_id }) =>
      incident.packets.some(({ packet }) => packet.event_id === event_id),
    );
    show(details.children[0], ...outline(incident));
    show(
      details.children[1],
      reason(incident),
      advisory(incident, draft?.text),
      evidence(incident),
      packets(incident),
    );
  });
  while (parent.children.length > incidents.length) parent.lastElementChild?.remove();
  if (focused instanceof HTMLElement && focused !== document.activeElement)
    focused.focus({ preventScroll: true });
}

/** @param {Packet} packet */
function when({ observed_at, unset_clock }) {
  const time = new Date(observed_at);
  if (unset_clock) return "clock not set";
  return time.toDateString() === new Date().toDateString()
    ? time.toLocaleTimeString()
    : time.toLocaleString();
}

/**
 * An incident is known by its gravest moment, and is delivered only as far as its slowest packet.
 * @param {Incident} incident
 */
function outline({ id, packets, advisory }) {
  const [latest] = packets;
  const gravest = packets.reduce((worst, packet) =>
    gravity(packet) > gravity(worst) ? packet : worst,
  );
  const [, slowest] =
    Object.entries(DELIVERY).find(([state]) =>
      packets.some(({ delivery }) => delivery === state),
    ) ?? [];
  const state =
    latest.packet.event_id === id ? "" : latest.state === "closed" ? "closed · " : "open · ";
  return [
    html(
      "span",
      { class: "line" },
      html("b", {}, (latest.test ? "Drill: " : "") + title(gravest.packet.event_label)),
      chip(gravest.risk, gravest.risk),
      slowest && chip(...slowest),
      advisory && chip("low", "advisory"),
      html("span", { class: "quiet" }, state + when(latest)),
    ),
    html("span", {}, latest.packet.summary),
  ];
}

/**
 * @param {string} heading
 * @param {import("./dom.js").Child[]} children
 */
function part(heading, ...children) {
  return html("div", {}, html("h3", {}, heading), ...children);
}

/** @param {Incident} incident */
function reason({ packets: [{ why, packet }] }) {
  return part(
    "Reason",
    html(
      "p",
      {},
      why?.reason ?? `Another program posted it, with confidence ${packet.confidence}.`,
    ),
  );
}

/**
 * @param {Incident} incident
 * @param {string | undefined} draft
 */
function advisory({ advisory, packets }, draft) {
  const isAwaited = packets.some(({ packet }) => packet.requires_cloud_analysis);
  const text = draft ? `${draft}…` : advisory?.text;
  // The incident may have moved on since the cloud was asked.
  const answered = packets.find(({ packet }) => packet.event_id === advisory?.event_id);
  const about = answered ? `#${answered.seq}, ${when(answered)}` : "an earlier packet";
  return part(
    advisory && !draft ? `Advisory on ${about}` : "Advisory",
    text
      ? html("p", { class: "advisory" }, text)
      : html(
          "p",
          { class: "quiet" },
          advisory
            ? "The cloud's answer was empty."
            : isAwaited
              ? "Waiting for the cloud."
              : "None was asked for.",
        ),
    advisory?.complete === false && html("p", { class: "quiet" }, "Part of it may be missing."),
  );
}

/** @param {Incident} incident */
function evidence({ evidence }) {
  const exhibits = evidence.map(({ ref, media_type: type }) => {
    if (!type) return html("span", { class: "quiet" }, `${ref.slice(0, 40)} is not on this node.`);
    const href = `/console/evidence?ref=${encodeURIComponent(ref)}`;
    const name =
      { "application/json": "Measurements (JSON)", "application/x-tar": "Raw IQ (SigMF)" }[type] ??
      type;
    const shown = type.startsWith("image/")
      ? html("img", { loading: "lazy", src: href, alt: "Picture of what was detected" })
      : name;
    return html("a", { href, target: "_blank" }, shown);
  });
  return part(
    "Evidence",
    html(
      "div",
      { class: "exhibits" },
      ...exhibits,
      !exhibits.length && html("span", { class: "quiet" }, "None."),
    ),
  );
}

/** @param {Incident} incident */
function packets({ packets }) {
  const lines = packets.map((packet) =>
    html(
      "li",
      { class: "line" },
      html("span", { class: "quiet" }, `#${packet.seq} ${when(packet)}`),
      `${title(packet.packet.event_label)}, ${packet.state}`,
      chip(...DELIVERY[packet.delivery]),
    ),
  );
  return part("Packets", html("ul", {}, ...lines));
}
