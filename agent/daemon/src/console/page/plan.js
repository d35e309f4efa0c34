// The plan of the site, north up, and the list of live tracks below it.

import { byId, chip, gravity, html, megahertz, show, svg, title } from "./dom.js";

const METRES_PER_DEGREE = 111_195;
/** The distances from the middle to the edge that the plan can show. */
const RANGES = [50, 100, 150, 200, 300, 500, 750, 1000, 1500, 2000, 3000, 5000, 10_000, 20_000];
const MAX_NAMED = 12;
/** @type {Record<Zone["kind"], Tone>} */
const ZONE_TONES = { protected: "critical", watch: "medium", flight: "good" };

/** @type {{ node: Position | null, zones: Zone[], tracks: Track[] }} */
const scene = { node: null, zones: [], tracks: [] };
let rangeIndex = 0;
let fits = true;

/** @param {Partial<typeof scene>} change */
export function showPlan(change) {
  Object.assign(scene, change);
  byId("zoom-fit").setAttribute("aria-pressed", String(fits));
  show(byId("plan"), ...draw(byId("plan").getBoundingClientRect()));
  show(byId("tracks"), ...[...scene.tracks].sort((a, b) => gravity(b) - gravity(a)).map(listed));
}

/** @param {number} steps 0 goes back to fitting everything. */
function zoom(steps) {
  fits = steps === 0;
  rangeIndex = Math.min(Math.max(rangeIndex + steps, 0), RANGES.length - 1);
  showPlan({});
}

byId("zoom-in").onclick = () => zoom(-1);
byId("zoom-out").onclick = () => zoom(1);
byId("zoom-fit").onclick = () => zoom(0);
addEventListener("resize", () => showPlan({}));

/**
 * Metres east and north of `origin`, which is exact enough over a site.
 * @param {Position} origin
 * @param {Position} position
 */
function offset(origin, { lat, lon }) {
  const degreesEast = ((lon - origin.lon + 540) % 360) - 180;
  return [
    degreesEast * Math.cos((origin.lat * Math.PI) / 180) * METRES_PER_DEGREE,
    (lat - origin.lat) * METRES_PER_DEGREE,
  ];
}

/** @param {number} metres */
function distance(metres) {
  return metres < 1000 ? `${Math.round(metres)} m` : `${Number((metres / 1000).toFixed(1))} km`;
}

/** @param {Track} track */
function toneOf(track) {
  return track.expected ? "good" : track.risk;
}

/** @param {DOMRect} box */
function draw({ width, height }) {
  const { node, zones, tracks } = scene;
  const [cx, cy, radius] = [width / 2, height / 2, Math.min(width, height) / 2 - 24];
  const places = [
    ...zones.flatMap((zone) => zone.rings[0]),
    ...tracks.flatMap((track) => track.trail.concat(track.position ?? [])),
  ];
  const origin = node ?? places[0];
  if (!origin)
    return [
      svg(
        "text",
        { x: cx, y: cy, "text-anchor": "middle" },
        "Set position under [site] to see a plan.",
      ),
    ];
  if (fits) {
    const furthest = places.reduce(
      (most, place) => Math.max(most, Math.hypot(...offset(origin, place))),
      100,
    );
    rangeIndex = Math.min(
      RANGES.filter((range) => range < furthest * 1.02).length,
      RANGES.length - 1,
    );
  }
  const range = RANGES[rangeIndex];
  /** @param {Position} position */
  const at = (position) => {
    const [east, north] = offset(origin, position);
    return [cx + (east / range) * radius, cy - (north / range) * radius].map(
      (pixels) => Math.round(pixels * 10) / 10,
    );
  };

  const rings = [0.5, 1].flatMap((share) => [
    svg("circle", { class: "ring", cx, cy, r: radius * share }),
    svg("text", { x: cx + 5, y: cy + radius * share + 15 }, distance(range * share)),
  ]);
  const outlines = zones.map(({ kind, rings }) =>
    svg("path", {
      class: `zone ${ZONE_TONES[kind]}`,
      d: rings.map((ring) => `M${ring.map(at).join("L")}Z`).join(""),
    }),
  );
  const names = zones.slice(0, MAX_NAMED).map(({ name, rings }) => {
    const [x, y] = at(rings[0].reduce((west, corner) => (corner.lon < west.lon ? corner : west)));
    return svg("text", { x: Math.max(x + 7, 4), y: y - 6 }, name);
  });
  return [
    ...outlines,
    svg("path", {
      class: "ring",
      d: `M${cx},${cy - radius}v${2 * radius}M${cx - radius},${cy}h${2 * radius}`,
    }),
    ...rings,
    svg("text", { x: cx, y: cy - radius - 7, "text-anchor": "middle" }, "N"),
    ...names,
    node && svg("rect", { class: "node", x: cx - 6, y: cy - 6, width: 12, height: 12, rx: 2 }),
    ...tracks.map(
      (track) => track.position && aircraft(track, at(track.position), at, width, height),
    ),
  ];
}

/**
 * One that is off the plan is held at its edge.
 * @param {Track} track
 * @param {number[]} place
 * @param {(position: Position) => number[]} at
 * @param {number} width
 * @param {number} height
 */
function aircraft(track, place, at, width, height) {
  const [x, y] = [width, height].map((size, axis) =>
    Math.min(Math.max(place[axis], 12), size - 12),
  );
  const isOff = x !== place[0] || y !== place[1];
  // The name goes outwards, away from the site, where there is room for it.
  const name = `${(track.subject ?? title(track.label)).slice(0, 20)}${isOff ? " (off plan)" : ""}`;
  const [room, side] = x > width / 2 ? [width - x, 1] : [x, -1];
  const towards = room > name.length * 10 + 16 ? side : -side;
  const operator = track.operator?.position && at(track.operator.position);
  return svg(
    "g",
    { class: toneOf(track) },
    svg("polyline", { class: "trail", points: track.trail.map(at).join(" ") }),
    operator &&
      svg("text", { class: "callsign", x: operator[0] - 5, y: operator[1] + 5 }, "× operator"),
    track.course_deg == null
      ? svg("circle", { class: "craft", cx: x, cy: y, r: 8 })
      : svg("path", {
          class: "craft",
          d: "M0,-14L10,11L0,6L-10,11Z",
          transform: `translate(${x},${y})rotate(${track.course_deg})`,
        }),
    scene.tracks.length <= MAX_NAMED &&
      svg(
        "text",
        {
          class: "callsign",
          x: x + 16 * towards,
          y: y + 5,
          "text-anchor": towards > 0 ? "start" : "end",
        },
        name,
      ),
  );
}

/** @param {Track} track */
function listed(track) {
  const facts = [title(track.label)];
  if (track.position && scene.node) {
    const [east, north] = offset(scene.node, track.position);
    const bearing = Math.round((Math.atan2(east, north) * 180) / Math.PI + 360) % 360;
    facts.push(`${distance(Math.hypot(east, north))} from the node at ${bearing}°`);
  }
  if (track.height_m != null) facts.push(`${Math.round(track.height_m)} m high`);
  if (track.speed_mps != null) facts.push(`${Math.round(track.speed_mps)} m/s`);
  facts.push(
    ...track.emitters.map(
      ({ center_hz, hopping }) => (hopping ? "hopping round " : "") + megahertz(center_hz),
    ),
  );
  return html(
    "li",
    {},
    html(
      "span",
      { class: "line" },
      html("b", {}, track.subject ?? title(track.label)),
      chip(toneOf(track), track.expected ? "expected" : track.risk),
    ),
    html(
      "span",
      { class: "quiet" },
      facts.length > 1
        ? facts.map((fact) => fact.replace(/(\d) /g, "$1\u00a0")).join(" · ")
        : track.summary,
    ),
  );
}
