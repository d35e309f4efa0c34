// Holds the one connection to the node, and only while the page is in view.

import { byId, span } from "./dom.js";
import { judge, showHealth, showVerdict } from "./health.js";
import { showIncidents } from "./incidents.js";
import { showPlan } from "./plan.js";
import { forgetOldRows, showRow } from "./waterfall.js";

/** The node sends its status every second, so this much silence means that the way to it is dead. */
const LOST_AFTER_MS = 5000;
const RETRY_AFTER_MS = 2000;

/** @type {EventSource | undefined} */
let source;
let timer = 0;
let heardAt = 0;

function connect() {
  hangUp();
  if (document.hidden) return;
  /** @type {{ status?: Status, tracks?: Track[] }} */
  const known = {};
  const live = (source = new EventSource("/console/live"));
  /** @type {(name: string, take: (data: any) => void) => void} */
  const on = (name, take) => live.addEventListener(name, (event) => take(JSON.parse(event.data)));
  const rejudge = () => known.status && known.tracks && judge(known.status, known.tracks);

  on("status", (/** @type {Status} */ status) => {
    [known.status, heardAt] = [status, Date.now()];
    after(LOST_AFTER_MS, lose);
    showHealth(status);
    showPlan({ node: status.position });
    showIncidents(status);
    forgetOldRows();
    rejudge();
  });
  on("tracks", (/** @type {Track[]} */ tracks) => {
    known.tracks = tracks;
    showPlan({ tracks });
    rejudge();
  });
  on("zones", (zones) => showPlan({ zones }));
  on("row", showRow);
  live.onerror = lose;
  after(LOST_AFTER_MS, lose);
}

function hangUp() {
  source?.close();
  clearTimeout(timer);
}

/**
 * @param {number} milliseconds
 * @param {() => void} action
 */
function after(milliseconds, action) {
  clearTimeout(timer);
  timer = setTimeout(action, milliseconds);
}

function lose() {
  hangUp();
  const age = heardAt ? `What is shown is ${span((Date.now() - heardAt) / 1000)} old. ` : "";
  showVerdict(
    "lost",
    "Lost the node",
    `${age}Trying again. Check its power and your network, and open its link afresh if its token changed.`,
  );
  after(RETRY_AFTER_MS, connect);
}

/** @param {boolean} isDark */
function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  byId("theme").setAttribute("aria-pressed", String(isDark));
}

const system = matchMedia("(prefers-color-scheme: dark)");
system.onchange = () => setTheme(system.matches);
setTheme(system.matches);
byId("theme").onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");

// The cookie has the token now, so keep it out of the history and off the screen.
history.replaceState(null, "", "/");
document.addEventListener("visibilitychange", () => {
  showVerdict("lost", "Paused", "The console rests while it is out of view.");
  connect();
});
connect();
