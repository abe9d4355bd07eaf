// Exclusive claims, each with those who wait for it.

import { h } from "./dom.js";
import { badge, panel, remark, who } from "./parts.js";
import { address, age, joined, ownerOf, someOf } from "./words.js";

/**
 * @typedef {object} Line
 * @property {Claim} claim
 * @property {number} place In its queue, from 1. Zero for a claim that does not wait.
 * @property {Claim[]} group The holder and the waiters. The search keeps them together.
 */

/** @param {Claim} claim */
function targets(claim) {
  return [...claim.seats.map((seat) => `${claim.global ? "global seat" : "seat"} ${seat}`), ...claim.paths];
}

/**
 * The tree has no place for seats, so the advisory ones are here too.
 * @param {Present} present
 * @returns {Line[]}
 */
function lines({ board, queues }) {
  const byId = new Map(board.claims.map((claim) => [claim.id, claim]));
  const exclusive = queues.flatMap(({ holder, waiters }) => {
    const group = [holder ?? "", ...waiters].flatMap((id) => byId.get(id) ?? []);
    return group.map((claim, index) => ({ claim, group, place: holder ? index : index + 1 }));
  });
  const seats = board.claims.filter((claim) => claim.mode === "advisory" && claim.seats.length > 0);
  return [...exclusive, ...seats.map((claim) => ({ claim, group: [claim], place: 0 }))];
}

/** @param {Line} line */
function row({ claim, place, group }) {
  const title = joined(`claim ${claim.id}`, claim.fence > 0 && `fence ${claim.fence}`, someOf(targets(claim), 20));
  const state = claim.mode === "advisory" ? claim.mode : claim.state;
  return [
    claim !== group[0] && h("span.behind", { "aria-hidden": true }, "└"),
    who(address(claim)),
    h("code", { title }, someOf(targets(claim), 2)),
    remark(joined(claim.note, claim.intent)),
    place > 0 ? badge("queued", `queued #${place}`) : badge(state),
    h("span.age", {}, age(claim.age_seconds)),
  ];
}

/**
 * @param {View} view
 * @param {Present} present
 */
export function queues(view, present) {
  const waiting = present.board.claims.filter((claim) => claim.state === "waiting").length;
  // A waiter is shown with its holder, or its place would mean nothing. A holder is shown for any of its waiters.
  const related = (/** @type {Line} */ { claim, group }) =>
    claim === group[0] ? group : [claim, ...group.slice(0, 1)];
  return panel(view, present.board.complete, {
    title: "Exclusive claims and queues",
    summary: waiting > 0 ? `${waiting} queued` : "",
    empty: "Nothing is held exclusively, and nobody is queued.",
    items: lines(present),
    texts: (line) => related(line).flatMap((claim) => [claim.id, claim.state, claim.intent, ...targets(claim)]),
    owners: (line) => related(line).flatMap(ownerOf),
    row,
  });
}
