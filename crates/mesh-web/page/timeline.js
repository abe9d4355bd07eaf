// How each agent session spent the last day.

import { h } from "./dom.js";
import { badge, heading, incomplete, nothing, paged, remark, toggle, who } from "./parts.js";
import { address, age, clock, count, joined, matches, ownerOf } from "./words.js";

const HOUR = 3_600_000;
/** A pause this long is a stall. It is also when a duty fires, by default. */
const STALL = 5 * 60_000;
const STALLS_LISTED = 10;
const STATES = ["finished", "idle", "unreachable", "dead", "waiting", "working"];

/** @typedef {(time: number) => number} Scale From a time to its place on the axis, in per cent. */

const length = (/** @type {Stretch} */ span) => span.end_ms - span.start_ms;
const isStall = (/** @type {Stretch} */ span) => span.is_stall && length(span) >= STALL;
const stateOf = (/** @type {Stretch} */ span) => (span.finished ? "finished" : span.state);

/**
 * @param {string} name
 * @param {Stretch[]} spans
 * @param {Scale} scale
 */
function lane(name, spans, scale) {
  // One shape a state, since a day may hold thousands of turns.
  const shape = (/** @type {string} */ state) => {
    const boxes = spans
      .filter((span) => stateOf(span) === state)
      .map((span) => `M${scale(span.start_ms)} 0V1H${scale(span.end_ms)}V0z`);
    return h("path", { "data-state": state, d: boxes.join("") });
  };
  const stall = (/** @type {Stretch} */ span) => {
    const lasted = age(length(span) / 1000);
    const title = joined(`Stalled: ${span.state} for ${lasted} from ${clock(span.start_ms)}`, span.reason);
    const style = `left: ${scale(span.start_ms)}%; right: ${100 - scale(span.end_ms)}%;`;
    return h("span.stall", { style, title, role: "img", "data-state": span.state }, h("span", {}, lasted));
  };
  const bars = h("svg", { viewBox: "0 0 100 1", preserveAspectRatio: "none", "aria-hidden": true }, STATES.map(shape));
  return h("div.lane", {}, who(name), h("div.track", {}, bars, spans.filter(isStall).map(stall)));
}

/**
 * Ticks at round times of the reader's own day.
 * @param {number} from
 * @param {number} now
 * @param {Scale} scale
 */
function axis(from, now, scale) {
  const step = (now - from) / 6;
  const offset = new Date(now).getTimezoneOffset() * 60_000;
  const first = Math.ceil((from - offset) / step) * step + offset;
  const times = Array.from({ length: 6 }, (_, index) => first + index * step).filter((time) => scale(time) < 90);
  const ticks = times.map((time) => h("time", { style: `left: ${scale(time)}%;` }, clock(time)));
  return h("div.lane.axis", {}, h("span"), h("div.ticks", {}, ticks, h("time.now", {}, "now")));
}

/** @param {{name: string, span: Stretch}} stall */
function longStall({ name, span }) {
  const about = joined(
    `from ${clock(span.start_ms)}`,
    span.reason,
    span.ended_by ? `ended by ${span.ended_by}` : "not over",
  );
  return h("li", {}, who(name), badge(span.state, `${span.state} ${age(length(span) / 1000)}`), remark(about));
}

/**
 * @param {View} view
 * @param {Past} past
 */
export function timeline(view, { timeline: { gaps, sessions }, now_ms: now }) {
  const from = now - view.hours * HOUR;
  /** @type {Scale} */
  const scale = (time) => Math.round(Math.min(1, Math.max(0, (time - from) / (now - from))) * 1e5) / 1e3;
  const found = sessions
    .filter((one) => matches(view, [], ownerOf(one)))
    .map((one) => ({ name: address(one), spans: (one.spans ?? []).filter((span) => span.end_ms > from) }))
    .filter(({ spans }) => spans.length > 0);
  const [lanes, more] = paged(view, "timeline", found);
  const stalls = found.flatMap(({ name, spans }) => spans.filter(isStall).map((span) => ({ name, span })));
  const longest = stalls.toSorted((a, b) => length(b.span) - length(a.span)).slice(0, STALLS_LISTED);
  const legend = [...STATES.toReversed(), "stall"].map((state) => h("span.legend", { "data-state": state }, state));
  const ranges = [1, 6, 24].map((hours) => toggle(`${hours} h`, "hours", view.hours === hours, hours));
  return [
    heading("Timeline", count(stalls.length, "stall"), legend, ranges),
    incomplete(gaps),
    lanes.length === 0
      ? nothing(view, gaps.length === 0, "No agent has reported in this time.")
      : h(
          "div.lanes",
          {},
          lanes.map(({ name, spans }) => lane(name, spans, scale)),
          axis(from, now, scale),
          more,
        ),
    longest.length > 0 && [h("h3", {}, "Longest stalls"), h("ul.rows.stalls", {}, longest.map(longStall))],
  ];
}
