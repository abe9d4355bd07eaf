// The files that two have both changed, and whether git would merge them.

import { h } from "./dom.js";
import { badge, detail, panel, remark, who } from "./parts.js";
import { count, joined } from "./words.js";

/** @param {ConflictSide} side */
function side({ holder, branch, checkout, lines }) {
  const where = joined(lines, holder.startsWith(`${branch} on `) ? "" : branch);
  return h("span.side", { title: checkout }, who(holder), where);
}

/**
 * @param {View} view
 * @param {Present} present
 */
export function conflicts(view, { board, conflicts: { files, left_out: leftOut } }) {
  const grave = files.filter((file) => file.verdict === "conflict").length;
  return [
    panel(view, board.complete, {
      title: "Conflicts by line",
      summary: grave > 0 ? count(grave, "conflict") : "",
      empty: "No two checkouts have changed the same file.",
      items: files,
      texts: (file) => [file.path, file.verdict, file.reason, ...file.sides.map((one) => one.branch)],
      owners: (file) => file.sides,
      row: (file) => [
        h("code", { title: file.path }, file.path),
        remark(file.reason),
        badge(file.verdict),
        detail(file.sides.map(side)),
      ],
    }),
    leftOut > 0 && h("p.foot", {}, `${leftOut} more are not listed; run meshctl conflicts in a checkout.`),
  ];
}
