// One waterfall for each radio, newest row on top, with its emitters named above it.

import { byId, html, megahertz, show } from "./dom.js";

const ROWS = 80;
const TOP_DB = 30;
/** A radio that steps between bands gets a waterfall for each, up to this many in all. */
const MAX_VIEWS = 8;
const FORGET_MS = 120_000;
const STOPS = [
  [8, 12, 36],
  [59, 26, 120],
  [181, 54, 122],
  [251, 138, 60],
  [252, 248, 189],
];

const COLOURS = Array.from({ length: TOP_DB + 1 }, (_, level) => {
  const place = (level / TOP_DB) * (STOPS.length - 1);
  const [from, to] = [STOPS[Math.floor(place)], STOPS[Math.ceil(place)]];
  return [...from.map((value, channel) => value + (to[channel] - value) * (place % 1)), 255];
});

/** @type {Map<string, ReturnType<typeof makeView>>} */
const views = new Map();

/** @param {Row} row */
function makeView({ sensor, low_hz, high_hz, levels_db }) {
  const band = `${megahertz(low_hz)} to ${megahertz(high_hz)}`;
  const canvas = html("canvas", {
    width: levels_db.length,
    height: ROWS,
    role: "img",
    "aria-label": `Waterfall of ${sensor}, ${band}`,
  });
  const emitters = html("div", { class: "emitters" });
  const axis = [megahertz(low_hz), sensor, megahertz(high_hz)].map((text) =>
    html("span", {}, text),
  );
  const figure = html(
    "figure",
    {},
    emitters,
    canvas,
    html("figcaption", { class: "axis quiet" }, ...axis),
  );
  byId("waterfalls").append(figure);
  return {
    figure,
    emitters,
    context: /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d")),
    seen: 0,
  };
}

/** @param {Row} row */
export function showRow(row) {
  const key = [row.sensor, row.low_hz, row.high_hz, row.levels_db.length].join();
  if (!row.levels_db.length || (!views.has(key) && views.size >= MAX_VIEWS)) return;
  const view = views.get(key) ?? makeView(row);
  views.set(key, view);
  view.seen = performance.now();
  byId("no-waterfall").hidden = true;

  const pixels = Uint8ClampedArray.from(
    row.levels_db.flatMap((level) => COLOURS[Math.min(level, TOP_DB)]),
  );
  view.context.drawImage(view.context.canvas, 0, 1);
  view.context.putImageData(new ImageData(pixels, row.levels_db.length), 0, 0);
  show(view.emitters, ...brackets(row));
}

/**
 * Drones are named first, and a name that would cover another is left out.
 * @param {Row} row
 */
function brackets({ emitters, low_hz, high_hz }) {
  const percent = (/** @type {number} */ hertz) =>
    Math.round(Math.min(Math.max((hertz - low_hz) / (high_hz - low_hz), 0), 1) * 100);
  /** @type {number[]} */
  const named = [];
  return [...emitters]
    .sort((a, b) => Number(b.drone) - Number(a.drone))
    .map((emitter) => {
      const [left, right] = [percent(emitter.low_hz), percent(emitter.high_hz)];
      const middle = (left + right) / 2;
      const hasRoom = named.every((other) => Math.abs(other - middle) > 28);
      if (hasRoom) named.push(middle);
      const edge = middle < 15 ? "first" : middle > 85 ? "last" : "";
      const name =
        hasRoom && html("b", { class: "chip" }, emitter.class + (emitter.drone ? " (drone)" : ""));
      const bracket = html("span", { class: `${emitter.drone ? "high" : "low"} ${edge}` }, name);
      Object.assign(bracket.style, { left: `${left}%`, width: `${right - left}%` });
      return bracket;
    });
}

/** Takes away the waterfalls of radios that have stopped, which would otherwise look like a quiet band. */
export function forgetOldRows() {
  for (const [key, { figure, seen }] of views) {
    if (performance.now() - seen < FORGET_MS) continue;
    figure.remove();
    views.delete(key);
  }
  byId("no-waterfall").hidden = views.size > 0;
}
