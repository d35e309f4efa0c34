// Builds elements. Strings only ever become text nodes and attribute values.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  for (const child of children)
    if (child) element.append(typeof child === "string" ? plain(child) : child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Replaces what `parent` holds only if it differs, which keeps a selection and a screen reader's place.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function show(parent, ...children) {
  const wanted = [...fill(document.createElement("div"), {}, children).childNodes];
  const held = [...parent.childNodes];
  wanted.forEach((node, index) => {
    if (!held[index]) parent.append(node);
    else if (!node.isEqualNode(held[index])) held[index].replaceWith(node);
  });
  for (const node of held.slice(wanted.length)) node.remove();
}

/**
 * Text from the air could otherwise reorder the words round it.
 * @param {string} text
 */
function plain(text) {
  return text.replace(/[^\P{Cc}\n]|[\u2028-\u202e\u2066-\u2069]/gu, "\ufffd");
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
export function chip(tone, text) {
  return html("span", { class: `chip ${tone}` }, text);
}

/**
 * `rf_anomaly` as "RF anomaly".
 * @param {string} word
 */
export function title(word) {
  const spaced = word.replaceAll("_", " ").replace(/^rf /, "RF ");
  return spaced.charAt(0).toUpperCase() + spaced.slice(1);
}

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800
    ? `${Math.round(seconds / 3600)} h`
    : `${Math.round(seconds / 86400)} days`;
}

/** @param {number} hertz */
export function megahertz(hertz) {
  return `${(hertz / 1e6).toFixed(1)} MHz`;
}

/** @param {{ risk: Risk }} thing */
export function gravity(thing) {
  return ["low", "medium", "high", "critical"].indexOf(thing.risk);
}
