// What became of the night's tasks, as `meshctl report` has it.

import { h } from "./dom.js";
import { badge, detail, incomplete, panel, remark } from "./parts.js";
import { taskName } from "./tasks.js";
import { age, dollars, joined } from "./words.js";

/** @typedef {{outcome: string, task: ReportedTask}} Item */

/** @param {ReportedTask} task */
function why(task) {
  return task.behind === null ? (task.question ?? task.reason) : `behind task ${task.behind}`;
}

/** @param {Item} item */
function row({ outcome, task }) {
  const isOver = outcome === "landed" || outcome === "closed";
  return [
    taskName(task),
    remark(task.commit?.slice(0, 10) ?? ""),
    badge(outcome),
    !isOver && detail(why(task), task.next && [" · next: ", h("code.command", {}, task.next)]),
  ];
}

/**
 * @param {NightReport} report
 * @param {TaskOutcomes} tasks
 */
function totals({ time_lost: lost }, { cost_usd: cost, tasks_without_cost: uncosted }) {
  const amount = (seconds = 0) => (seconds > 0 ? age(seconds) : "none");
  return joined(
    cost === null ? "No worker reported a cost" : `Cost: ${uncosted > 0 ? "at least " : ""}${dollars(cost)}`,
    `lost to usage limits and outages: ${amount(lost?.limited_seconds)}`,
    `lost to stalls: ${amount(lost?.stalled_seconds)}`,
  );
}

/**
 * Nothing until a task has ended or needs a person. Those that do come first.
 * @param {View} view
 * @param {NightReport} report
 */
export function report(view, report) {
  const { tasks, gaps } = report;
  if (!tasks) return null;
  const items = [
    ...[...tasks.failed, ...tasks.waiting].map((task) => ({ outcome: task.status, task })),
    ...tasks.blocked.map((task) => ({ outcome: "blocked", task })),
    ...tasks.landed.map((task) => ({ outcome: "landed", task })),
    ...tasks.closed.map((task) => ({ outcome: "closed", task })),
  ];
  if (items.length === 0) return null;

  const summary = joined(
    `${tasks.landed.length} landed`,
    `${tasks.failed.length} failed`,
    tasks.waiting.length > 0 && `${tasks.waiting.length} waiting for a person`,
    tasks.blocked.length > 0 && `${tasks.blocked.length} blocked until a person acts`,
    tasks.under_way > 0 && `${tasks.under_way} still to do`,
  );
  return [
    panel(view, gaps.length === 0, {
      title: "Report of the last 12 hours",
      summary,
      empty: "",
      items,
      texts: ({ outcome, task }) => [`#${task.id}`, task.title, outcome, why(task), task.commit],
      owners: () => [],
      row,
    }),
    h("p.foot", {}, totals(report, tasks)),
    incomplete(gaps),
  ];
}
