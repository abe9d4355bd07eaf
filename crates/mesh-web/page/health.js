// Whether the board can be trusted, the figures at its head, and the machines.

import { h } from "./dom.js";
import { badge, machineName } from "./parts.js";
import { needsPerson } from "./tasks.js";
import { age, count, joined } from "./words.js";

/**
 * @param {string} title
 * @param {string} meaning
 * @param {string[]} causes
 */
export function alarm(title, meaning, causes) {
  const listed = causes.map((cause) => h("li", {}, cause));
  return h("div", {}, h("strong", {}, title), h("span", {}, meaning), h("ul", {}, listed));
}

/** @param {Board} board */
export function warnings(board) {
  return board.warnings.map((warning) => h("p.warning", {}, h("strong", {}, "Warning "), warning));
}

/** @param {Present} present */
export function figures({ board, marks }) {
  const sessions = (/** @type {string[]} */ ...states) => board.sessions.filter((one) => states.includes(one.state));
  const blocking = ["held", "uncertain", "revoking"];
  const stuck = board.tasks.filter(needsPerson).length;
  const overlapping = new Set(marks.filter((mark) => mark.is_contested).map((mark) => mark.key));
  /** @type {[number, string, string, string][]} */
  const all = [
    [sessions("working", "in_tool").length, "at work", "good", "sessions"],
    [sessions("waiting").length + stuck, "waiting for a person", "warn", stuck > 0 ? "tasks" : "sessions"],
    [overlapping.size, overlapping.size === 1 ? "path overlaps" : "paths overlap", "bad", "tree"],
    [
      board.claims.filter((one) => one.mode === "exclusive" && blocking.includes(one.state)).length,
      "exclusive",
      "",
      "queues",
    ],
    [board.claims.filter((claim) => claim.state === "waiting").length, "queued", "", "queues"],
    [board.tasks.filter((task) => task.state === "ready" && !task.blocked).length, "ready to take", "", "tasks"],
  ];
  return all.map(([number, label, tone, panel]) =>
    h(
      "button.figure",
      { type: "button", "data-tone": number > 0 ? tone : "", "data-action": "go", "data-value": panel },
      h("b", {}, `${number}${board.complete ? "" : "?"}`),
      label,
    ),
  );
}

/** @param {Present} present */
export function machines({ board, depends }) {
  const card = (/** @type {Member} */ node) => {
    const sessions = board.sessions.filter((session) => session.node === node.name).length;
    const word = node.asleep ? "asleep" : node.state;
    const state = node.silent_seconds === null ? word : `${word} for ${age(node.silent_seconds)}`;
    const facts = joined(
      count(sessions, "session"),
      node.anchor && "anchor",
      node.ephemeral && "ephemeral",
      node.this && "this machine",
    );
    return h(
      "li.machine",
      { "data-state": node.state, title: node.addresses.join(" ") },
      machineName(node.name),
      badge(node.role, node.role === "leader" ? "★ leader" : node.role),
      h("span.quiet", {}, h("span.state", {}, state), ` · ${facts}`),
    );
  };
  const isLed = board.nodes.some((node) => node.role === "leader");
  return [h("ul", {}, board.nodes.map(card)), h("p.quiet", {}, !isLed && badge("lost", "no leader"), ` ${depends}`)];
}
