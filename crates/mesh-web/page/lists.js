// The panels that are lists.

import { h } from "./dom.js";
import { badge, heading, nothing, paged, who } from "./parts.js";
import { address, age, clock, joined, matches, someOf } from "./words.js";

/** From the state that most needs a person. */
const URGENCY = ["waiting", "dead", "unreachable", "idle", "working", "in_tool", "unknown"];
const NEEDS_PERSON = ["failed", "asking", "in_review"];
/** The statuses of a task whose reason adds nothing. An older node gives none. */
const SELF_EVIDENT = ["draft", "ready", "working", ""];

/**
 * @template T
 * @param {View} view
 * @param {boolean} isComplete
 * @param {{title: string, summary: string, empty: string, items: T[], texts: (item: T) => (string | null)[], row: (item: T) => Child}} list
 */
function panel(view, isComplete, { title, summary, empty, items, texts, row }) {
  const found = items.filter((item) => matches(view, texts(item)));
  const [shown, more] = paged(view, title, found);
  const rows = shown.map((item) => h("li", {}, row(item)));
  return [
    heading(title, found.length < items.length ? `${found.length} of ${items.length}` : summary),
    h("div.scroll", {}, rows.length > 0 ? h("ul.rows", {}, rows) : nothing(view, isComplete, empty), more),
  ];
}

/** @param {string} text */
function remark(text) {
  return h("span.remark", { title: text }, text);
}

/**
 * @param {View} view
 * @param {Board} board
 */
export function sessions(view, board) {
  const urgency = (/** @type {Session} */ session) => (session.silent ? -1 : URGENCY.indexOf(session.state));
  const name = (/** @type {Session} */ session) => `${session.name}@${session.node}`;
  const intents = new Map(board.claims.filter((claim) => claim.intent).map((claim) => [address(claim), claim.intent]));
  const about = (/** @type {Session} */ one) =>
    joined(
      one.finished && "finished",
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
      texts: (session) => [name(session), session.state, about(session)],
      row: (session) => [
        who(name(session)),
        remark(about(session)),
        session.silent && badge("silent"),
        session.limited && badge("limited"),
        session.state !== "unknown" && [badge(session.state), h("span.age", {}, age(session.state_seconds))],
      ],
    }),
    duties.map((duty) => h("p.foot", {}, watch(duty))),
  ];
}

/** @param {Claim} claim */
function targets(claim) {
  return [...claim.seats.map((seat) => `seat ${seat}`), ...claim.paths];
}

/**
 * Exclusive claims, then those who wait, in order. The tree has no place for seats, so advisory ones are here too.
 * @param {View} view
 * @param {Board} board
 */
export function queues(view, board) {
  const waiting = board.claims.filter((claim) => claim.state === "waiting");
  const places = new Map(waiting.map((claim, index) => [claim, index + 1]));
  const listed = board.claims.filter((claim) => claim.mode === "exclusive" || claim.seats.length > 0);
  const state = (/** @type {Claim} */ claim) => {
    if (places.has(claim)) return badge("queued", `queued #${places.get(claim)}`);
    return badge(claim.mode === "advisory" ? claim.mode : claim.state);
  };
  return panel(view, board.complete, {
    title: "Exclusive claims and queues",
    summary: waiting.length > 0 ? `${waiting.length} queued` : "",
    empty: "Nothing is held exclusively, and nobody is queued.",
    items: listed,
    texts: (claim) => [claim.id, address(claim), claim.state, claim.intent, ...targets(claim)],
    row: (claim) => [
      who(address(claim)),
      h(
        "code",
        { title: joined(`claim ${claim.id}`, claim.fence > 0 && `fence ${claim.fence}`, someOf(targets(claim), 20)) },
        someOf(targets(claim), 2),
      ),
      remark(joined(claim.note, claim.intent)),
      state(claim),
      h("span.age", {}, age(claim.age_seconds)),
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
    texts: (entry) => [entry.branch, address(entry), state(entry), entry.note],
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
    texts: (number) => [number.series, number.number, address(number), number.state, number.why],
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
 * @param {Board} board
 */
export function tasks(view, board) {
  const needsPerson = (/** @type {Task} */ task) => Number(NEEDS_PERSON.includes(task.status));
  const state = (/** @type {Task} */ task) => [
    (task.place === "lost" || task.place === "unknown") && badge("lost", `taken, ${task.place}`),
    task.place !== "lost" && badge(task.status || task.state),
  ];
  const why = (/** @type {Task} */ task) => (SELF_EVIDENT.includes(task.status) ? task.blocked : task.reason);
  return panel(view, board.complete, {
    title: "Tasks",
    summary: board.tasks.length > 0 ? `${board.tasks.length} open` : "",
    empty: "No task is open. Add one with: meshctl task add TITLE",
    items: board.tasks.toSorted((a, b) => needsPerson(b) - needsPerson(a)),
    texts: (task) => [
      `#${task.id}`,
      task.title,
      task.state,
      task.status,
      why(task),
      task.place,
      task.priority,
      task.session && address(task),
      ...task.paths,
    ],
    row: (task) => [
      h("code.quiet", {}, `#${task.id}`),
      h("span.title", { title: task.title }, task.title),
      task.priority !== "medium" && badge(task.priority),
      remark(joined(why(task), task.remark) || someOf(task.paths, 2)),
      task.session && who(address(task)),
      state(task),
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
    texts: (event) => [event.kind, event.text, event.session && address(event)],
    row: (event) => [
      h("time.quiet", { title: event.time }, clock(event.time)),
      badge("event", event.kind.replaceAll("_", " ")),
      event.session && who(address(event)),
      remark(event.text),
    ],
  });
}
