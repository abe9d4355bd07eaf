// What the panels are made of.

import { h } from "./dom.js";
import { isSearching, matches } from "./words.js";

/** How many rows a list shows at first, and how many more at each request. */
export const PAGE = 100;

/** Far apart, and none of them red, which is kept for trouble. */
const HUES = [255, 160, 70, 310, 205, 125, 283, 95, 182, 335, 230, 143];

/** @type {Map<string, number>} */
const hues = new Map();

/**
 * The style that gives an element the colour of `holder`, who keeps it while the page is open.
 * @param {string} holder
 */
export function colourOf(holder) {
  const hue = hues.get(holder) ?? HUES[hues.size % HUES.length] ?? 0;
  hues.set(holder, hue);
  return `--hue: ${hue};`;
}

/**
 * A name in its colour. A click shows only what is theirs.
 * @param {string} holder
 */
export function who(holder) {
  return h(
    "span.who",
    { style: colourOf(holder), "data-action": "holder", "data-value": holder, title: holder },
    holder,
  );
}

/**
 * A machine's name. A click shows only what is on it.
 * @param {string} name
 */
export function machineName(name) {
  return h("b", { "data-action": "node", "data-value": name }, name);
}

/** @param {string} text */
export function remark(text) {
  return h("span.remark", { title: text }, text);
}

/**
 * A second line of a row, which wraps, for what must never be cut off.
 * @param {Child[]} content
 */
export function detail(...content) {
  return content.some(Boolean) && h("span.detail", {}, content);
}

/** @param {string[]} gaps */
export function incomplete(gaps) {
  return gaps.length > 0 && h("p.foot.gap", {}, `Incomplete: ${gaps.join("; ")}`);
}

/**
 * @param {string} state
 * @param {string} label
 */
export function badge(state, label = state.replace("_", " ")) {
  return h("span.badge", { "data-state": state }, label);
}

/**
 * @param {string} title
 * @param {string} summary
 * @param {Child[]} controls
 */
export function heading(title, summary, ...controls) {
  return h("div.heading", {}, h("h2", {}, title), h("span.quiet", {}, summary), h("span.controls", {}, controls));
}

/**
 * @param {string} label
 * @param {string} action
 * @param {boolean} isOn
 * @param {string | number} [value]
 */
export function toggle(label, action, isOn, value) {
  return h("button", { type: "button", "data-action": action, "data-value": value, "aria-pressed": isOn }, label);
}

/**
 * Why a panel is empty. An incomplete board cannot say that there is nothing.
 * @param {View} view
 * @param {boolean} isComplete
 * @param {string} otherwise
 */
export function nothing(view, isComplete, otherwise) {
  const words = isSearching(view) ? "Nothing matches the search." : otherwise;
  return h("p.empty", {}, isComplete ? words : "Nothing is known here, but the board is incomplete.");
}

/**
 * The first of `items`, and a button for the rest.
 * @template T
 * @param {View} view
 * @param {string} list
 * @param {T[]} items
 * @returns {[T[], Child]}
 */
export function paged(view, list, items) {
  const limit = view.limits.get(list) ?? PAGE;
  const attributes = { type: "button", "data-action": "more", "data-value": list };
  return [items.slice(0, limit), items.length > limit && h("button.more", attributes, `${items.length - limit} more`)];
}

/**
 * @template T
 * @typedef {object} List
 * @property {string} title
 * @property {string} summary
 * @property {string} empty What to say if there are no items.
 * @property {T[]} items
 * @property {(item: T) => (string | null)[]} texts Where the search looks, beside the owners' names.
 * @property {(item: T) => Owner[]} owners
 * @property {(item: T) => Child} row
 */

/**
 * A panel with a row for each item that the search finds.
 * @template T
 * @param {View} view
 * @param {boolean} isComplete
 * @param {List<T>} list
 */
export function panel(view, isComplete, { title, summary, empty, items, texts, owners, row }) {
  const found = items.filter((item) => matches(view, texts(item), owners(item)));
  const [shown, more] = paged(view, title, found);
  const rows = shown.map((item) => h("li", {}, row(item)));
  return [
    heading(title, found.length < items.length ? `${found.length} of ${items.length}` : summary),
    h("div.scroll", {}, rows.length > 0 ? h("ul.rows", {}, rows) : nothing(view, isComplete, empty), more),
  ];
}
