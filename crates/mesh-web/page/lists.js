// The panels that are plain lists.

import { h } from "./dom.js";
import { badge, detail, machineName, panel, remark, who } from "./parts.js";
import { address, age, clock, count, joined, ownerOf } from "./words.js";

/** From the state that most needs a person. */
const URGENCY = ["waiting", "dead", "unreachable", "idle", "working", "in_tool", "finished", "unknown"];

/**
 * A session that has said that it has nothing left to do is not stalled, however long it rests.
 * @param {Session} session
 */
function stateOf({ state, finished }) {
  return finished && ["idle", "dead", "unreachable", "unknown"].includes(state) ? "finished" : state;
}

/**
 * @param {View} view
 * @param {Board} board
 */
export function sessions(view, board) {
  const urgency = (/** @type {Session} */ session) => (session.silent ? -1 : URGENCY.indexOf(stateOf(session)));
  const name = (/** @type {Session} */ session) => `${session.name}@${session.node}`;
  const intents = new Map(board.claims.filter((claim) => claim.intent).map((claim) => [address(claim), claim.intent]));
  const about = (/** @type {Session} */ one) =>
    joined(
      one.finished && stateOf(one) !== "finished" && "finished",
      one.reason,
      intents.get(name(one)) ?? "",
      one.branch,
      one.client,
      one.director && `directed by ${one.director}`,
    );
  const duties = board.duties.filter((duty) => duty.state !== "removed");
  const watch = (/** @type {Duty} */ duty) =>
    joined(
      `Duty ${duty.name} on ${duty.node} watches ${duty.watches}`,
      duty.seconds_left !== null && `${age(duty.seconds_left)} left`,
      duty.state === "away" && "its machine is away",
    );
  return [
    panel(view, board.complete, {
      title: "Sessions",
      summary: board.sessions.length > 0 ? String(board.sessions.length) : "",
      empty: "Nobody is at work. Connect an agent with: meshctl setup claude",
      items: board.sessions.toSorted((a, b) => urgency(a) - urgency(b) || name(a).localeCompare(name(b))),
      texts: (session) => [stateOf(session), about(session)],
      owners: (session) => [{ holder: name(session), node: session.node }],
      row: (session) => [
        who(name(session)),
        remark(about(session)),
        session.silent && badge("silent"),
        session.limited && badge("limited"),
        stateOf(session) !== "unknown" && badge(stateOf(session)),
        !["unknown", "finished"].includes(stateOf(session)) && h("span.age", {}, age(session.state_seconds)),
      ],
    }),
    duties.map((duty) => h("p.foot", {}, watch(duty))),
  ];
}

/**
 * @param {View} view
 * @param {Board} board
 */
export function supervisors(view, board) {
  const isAlive = (/** @type {Supervisor} */ one) => one.state === "running" || one.state === "paused";
  const why = (/** @type {Supervisor} */ one) =>
    joined(
      one.paused_until && `until ${clock(one.paused_until)}`,
      one.reason,
      !isAlive(one) && "start meshctl supervise there again",
    );
  return panel(view, board.complete, {
    title: "Supervisors",
    summary: "",
    empty: "None is running. Start one with: meshctl supervise --agent claude --land",
    items: board.supervisors,
    texts: (one) => [one.state, one.reason],
    owners: (one) => [{ holder: null, node: one.node }],
    row: (one) => [
      machineName(one.node),
      remark(isAlive(one) ? `${one.workers} of ${count(one.slots, "worker")} at work` : ""),
      badge(one.state),
      detail(why(one)),
    ],
  });
}

/**
 * The merge queue, in the order of landing.
 * @param {View} view
 * @param {Board} board
 */
export function landings(view, board) {
  const state = (/** @type {QueueEntry} */ entry) => (entry.failing ? "failing" : entry.state);
  // A session that is "waiting" needs a person, and a landing does not.
  const tone = (/** @type {QueueEntry} */ entry) => (state(entry) === "waiting" ? "queued" : state(entry));
  return panel(view, board.complete, {
    title: "Merge queue",
    summary: board.queue.length > 0 ? `${board.queue.length} landing` : "",
    empty: "Nobody is landing.",
    items: board.queue,
    texts: (entry) => [entry.branch, state(entry), entry.note],
    owners: ownerOf,
    row: (entry) => [
      who(address(entry)),
      h("code", { title: entry.branch }, entry.branch),
      remark(entry.note),
      badge(tone(entry), state(entry)),
      h("span.age", {}, age(entry.seconds)),
    ],
  });
}

/**
 * @param {View} view
 * @param {Board} board
 */
export function numbers(view, board) {
  return panel(view, board.complete, {
    title: "Numbers",
    summary: board.numbers.length > 0 ? `${board.numbers.length} not yet landed` : "",
    empty: "No number is reserved.",
    items: board.numbers,
    texts: (number) => [number.series, number.number, number.state, number.why],
    owners: ownerOf,
    row: (number) => [
      h("code", {}, `${number.series} ${number.number}`),
      remark(number.why),
      number.state !== "reserved" && badge(number.state),
      who(address(number)),
      h("span.age", {}, age(number.age_seconds)),
    ],
  });
}

/**
 * @param {View} view
 * @param {Past} past
 */
export function events(view, past) {
  return panel(view, true, {
    title: "Latest events",
    summary: "as this machine saw them",
    empty: "This machine has seen nothing happen in the last day.",
    items: past.events,
    texts: (event) => [event.kind, event.text],
    owners: ownerOf,
    row: (event) => [
      h("time.quiet", { title: event.time }, clock(event.time)),
      badge("event", event.kind.replaceAll("_", " ")),
      event.session && who(address(event)),
      remark(event.text),
    ],
  });
}
