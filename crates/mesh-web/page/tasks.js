// The open tasks, and all about one of them.

import { h } from "./dom.js";
import { badge, detail, incomplete, panel, remark, who } from "./parts.js";
import { address, clock, count, dollars, joined, ownerOf, someOf } from "./words.js";

const NEEDS_PERSON = ["failed", "asking", "in_review"];
/** The statuses of a task whose reason adds nothing. An older node gives none. */
const SELF_EVIDENT = ["draft", "ready", "working", ""];

/** @param {Task} task */
export function needsPerson(task) {
  return NEEDS_PERSON.includes(task.status);
}

/** @param {Task} task */
function status(task) {
  const word = task.status || task.state;
  return word === "ready" && task.blocked ? "blocked" : word;
}

/** @param {Task} task */
function badges(task) {
  return [
    (task.place === "lost" || task.place === "unknown") && badge("lost", `taken, ${task.place}`),
    task.place !== "lost" && badge(status(task)),
  ];
}

/** @param {Task} task */
function why(task) {
  return joined(task.question ?? (SELF_EVIDENT.includes(task.status) ? task.blocked : task.reason), task.remark);
}

/**
 * A task's number and title. A click opens its details.
 * @param {{id: number, title: string}} task
 */
export function taskName({ id, title }) {
  const attributes = { type: "button", "data-action": "task", "data-value": id, title };
  return [h("code.id", {}, `#${id}`), h("button.title", attributes, title)];
}

/**
 * @param {View} view
 * @param {Board} board
 */
export function tasks(view, board) {
  return panel(view, board.complete, {
    title: "Tasks",
    summary: board.tasks.length > 0 ? `${board.tasks.length} open` : "",
    empty: "No task is open. Add one with: meshctl task add TITLE",
    items: board.tasks.toSorted((a, b) => Number(needsPerson(b)) - Number(needsPerson(a))),
    texts: (task) => [
      `#${task.id}`,
      task.title,
      status(task),
      why(task),
      task.blocked,
      task.place,
      task.priority,
      ...task.paths,
    ],
    owners: ownerOf,
    row: (task) => [
      taskName(task),
      task.priority !== "medium" && badge(task.priority),
      remark(someOf(task.paths, 2)),
      task.session && who(address(task)),
      badges(task),
      detail(why(task)),
    ],
  });
}

/**
 * Text that keeps its lines.
 * @param {string} title
 * @param {string | null} text
 */
function passage(title, text) {
  const lines = (text ?? "").trimEnd().replaceAll("\t", "    ").split(/\r?\n/);
  const shown = lines.map((line) => h("div", {}, line || " "));
  return text && [h("h3", {}, title), h("div.passage", {}, h("div", {}, shown))];
}

/** @param {TaskDetails} details */
function workersLog({ log, no_log: noLog }) {
  if (!log) return [h("h3", {}, "Log"), h("p.quiet", {}, noLog)];
  const title = `${log.truncated ? "The end of the log" : "Log"} on ${log.node}`;
  return h("div.log", {}, passage(title, log.text || "(empty)"), incomplete(log.gaps));
}

/** @param {TaskDetails} details */
export function taskDetails(details) {
  const { task, next } = details;
  const facts = joined(
    task.session && address(task),
    task.branch,
    task.commit?.slice(0, 10) ?? null,
    task.attempts > 0 && count(task.attempts, "attempt"),
    task.cost_usd !== null && dollars(task.cost_usd),
    someOf(task.paths, 20),
  );
  const notes = task.notes.map(({ by, time, text }) => `${clock(time)} ${by}: ${text}`);
  return [
    h("h2", {}, `#${task.id} ${task.title}`),
    h("p", {}, badges(task), " ", joined(!task.question && task.reason, task.remark)),
    h("p.quiet", {}, facts),
    passage("Question", task.question),
    next && h("p", {}, "Next: ", h("code", {}, next)),
    passage("Description", task.body),
    passage("Notes", notes.join("\n")),
    passage("The worker's last words", task.last_words),
    workersLog(details),
  ];
}
