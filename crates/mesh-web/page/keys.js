// The keyboard.

import { byId } from "./dom.js";

/** @type {Record<string, string>} */
const PANELS = {
  1: "machines",
  2: "tree",
  3: "tasks",
  4: "sessions",
  5: "queues",
  6: "numbers",
  7: "timeline",
  8: "events",
  9: "landings",
  c: "conflicts",
  s: "supervisors",
  m: "report",
};

/** @type {Record<string, string>} */
const ACTIONS = { o: "overlaps", a: "files", t: "theme", "?": "help", Escape: "clear" };

/**
 * @param {KeyboardEvent} event
 * @param {(action: string, value?: string) => void} act
 */
export function onKey(event, act) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (!(target instanceof HTMLElement) || target.closest("dialog[open]")) return;
  const [panel, action] = [PANELS[key], ACTIONS[key]];
  if (target.matches("input, select")) {
    if (key !== "Escape") return;
    target.blur();
    if (target.id === "search") act("clear");
  } else if (key === "/") byId("search").focus();
  else if (key === "r") byId("repo").focus();
  else if (panel) act("go", panel);
  else if (action) act(action);
  else if (!(target.role === "treeitem" && moveInTree(target, key))) return;
  event.preventDefault();
}

/**
 * Whether `key` means something in the tree.
 * @param {HTMLElement} row
 * @param {string} key
 */
function moveInTree(row, key) {
  const rows = /** @type {HTMLElement[]} */ ([...(row.parentElement?.children ?? [])]);
  const at = rows.indexOf(row);
  const parent = rows.slice(0, at).findLast((above) => Number(above.ariaLevel) < Number(row.ariaLevel));
  /** @type {Record<string, () => void>} */
  const moves = {
    ArrowDown: () => rows[at + 1]?.focus(),
    ArrowUp: () => rows[at - 1]?.focus(),
    Home: () => rows[0]?.focus(),
    End: () => rows.at(-1)?.focus(),
    ArrowRight: () => (row.ariaExpanded === "false" ? row.click() : row.ariaExpanded && rows[at + 1]?.focus()),
    ArrowLeft: () => (row.ariaExpanded === "true" ? row.click() : parent?.focus()),
    Enter: () => row.click(),
    " ": () => row.click(),
  };
  moves[key]?.();
  return key in moves;
}
