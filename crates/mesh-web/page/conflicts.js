// The files that two have both changed, and whether git would merge them.

import { h } from "./dom.js";
import { badge, detail, incomplete, panel, remark, who } from "./parts.js";
import { count, joined } from "./words.js";

const SIDES_NAMED = 20;

/** @param {ConflictSide} side */
function side({ holder, branch, checkout, lines }) {
  const where = joined(lines, holder.startsWith(`${branch} on `) ? "" : branch);
  return h("span.side", { title: checkout }, who(holder), where);
}

/**
 * @param {View} view
 * @param {Present} present
 */
export function conflicts(view, { board, conflicts: { files, gaps } }) {
  const grave = files.filter((file) => file.verdict === "conflict").length;
  return [
    panel(view, board.complete && gaps.length === 0, {
      title: "Conflicts by line",
      summary: grave > 0 ? `in ${count(grave, "file")}` : "",
      empty: "No two checkouts are known to have changed the same file.",
      items: files,
      texts: (file) => [file.path, file.verdict, file.reason, ...file.sides.map((one) => one.branch)],
      owners: (file) => file.sides,
      row: (file) => [
        h("code.path", {}, file.path),
        remark(file.reason),
        badge(file.verdict),
        detail(
          file.sides.slice(0, SIDES_NAMED).map(side),
          file.sides.length > SIDES_NAMED && `and ${file.sides.length - SIDES_NAMED} more`,
        ),
      ],
    }),
    incomplete(gaps),
  ];
}
