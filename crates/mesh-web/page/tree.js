// The repository as a tree, coloured by who is at work where.

import { h } from "./dom.js";
import { badge, colourOf, heading, nothing, paged, toggle, who } from "./parts.js";
import { count, fold, isSearching, joined, matches, someOf } from "./words.js";

const HOLDERS_NAMED = 4;
/** Folders open by themselves only as deep as keeps the tree to this many rows. */
const AT_A_GLANCE = 60;
const DEEPEST = 12;
/** Their names must fit in one URL. */
const MOST_FOLDERS_FETCHED = 200;
const BY_NAME = new Intl.Collator(undefined, { numeric: true });

/**
 * @typedef {object} Entry
 * @property {string} name
 * @property {string} key
 * @property {string} path As it is spelt, ending in a slash. Empty for the root.
 * @property {boolean} isFolder
 * @property {boolean} isTracked Whether it is a folder of the last commit, whose entries can be fetched.
 * @property {Map<string, Entry>} children
 * @property {Mark[]} marks Those on this very path.
 * @property {Mark[]} beneath Those on the paths inside it.
 */

/**
 * @typedef {object} Row
 * @property {Entry} entry
 * @property {Entry[]} chain The folders that the row stands for, of which `entry` is the last.
 * @property {string} name
 * @property {number} depth
 * @property {boolean | undefined} isOpen Undefined if there is nothing to open.
 * @property {string | undefined} holder Who holds it, or the nearest folder above it.
 */

/**
 * @param {string} name
 * @param {string} key
 * @param {string} path
 * @returns {Entry}
 */
function blank(name, key, path) {
  return { name, key, path, isFolder: false, isTracked: false, children: new Map(), marks: [], beneath: [] };
}

/**
 * The entries from `root` down to `path`, made where they are missing.
 * @param {Entry} root
 * @param {string} path
 * @param {string} key
 */
function descend(root, path, key) {
  const keys = key.split("/");
  const trail = [root];
  let parent = root;
  for (const [depth, name] of path
    .split("/")
    .filter((part) => part !== "" && part !== ".")
    .entries()) {
    const step = keys[depth] ?? name;
    const child = parent.children.get(step) ?? blank(name, `${parent.key}${step}/`, `${parent.path}${name}/`);
    parent.children.set(step, child);
    parent.isFolder = true;
    parent = child;
    trail.push(child);
  }
  return trail;
}

/**
 * @param {string} name
 * @param {string[]} files
 * @param {Mark[]} marks
 */
function grow(name, files, marks) {
  const root = blank(name, "/", "");
  for (const file of files) {
    const entry = descend(root, file, fold(file)).pop() ?? root;
    if (file.endsWith("/")) [entry.isFolder, entry.isTracked] = [true, true];
  }
  for (const mark of marks) {
    const trail = descend(root, mark.path, mark.key);
    const entry = trail.pop() ?? root;
    entry.marks.push(mark);
    entry.isFolder ||= mark.is_folder;
    for (const folder of trail) folder.beneath.push(mark);
  }
  return root;
}

/**
 * A large repository's tree is too slow to grow each second.
 * @type {{recipe: string, files: Files | null, root: Entry} | undefined}
 */
let grown;

const isMarked = (/** @type {Entry} */ entry) => entry.marks.length + entry.beneath.length > 0;
const isContested = (/** @type {Mark} */ mark) => mark.is_contested;

/**
 * The gravest verdict on some marks, with all their verdicts as its title.
 * @param {Mark[]} marks
 * @param {string[]} rivals
 */
function overlapBadge(marks, rivals) {
  const title = [`Overlaps ${someOf(rivals, 8)}`, ...marks.flatMap((mark) => mark.verdicts).slice(0, 8)].join("\n");
  if (!marks.some(isContested)) return h("span.badge", { title }, "same file");
  const hasConflict = marks.some((mark) => mark.verdict === "conflict");
  return h("span.badge", { "data-state": "overlap", title }, hasConflict ? "⚠ conflict" : "⚠ overlap");
}

/**
 * The rows on show. Untouched entries stay out of the way of touched ones, unless they are asked for.
 * @param {View} view
 * @param {Entry} root
 * @param {number} reach The deepest level at which folders open by themselves.
 */
function flatten(view, root, reach) {
  const childrenOf = (/** @type {Entry} */ parent) => {
    const showsAll = view.allFiles || isSearching(view) || parent.beneath.length === 0;
    const all = [...parent.children.values()];
    const shown = all.filter((child) => showsAll || isMarked(child) || (parent === root && child.isFolder));
    const rank = (/** @type {Entry} */ entry) => Number(!entry.isFolder) + (isMarked(entry) ? 0 : 2);
    return shown.sort((a, b) => rank(a) - rank(b) || BY_NAME.compare(a.name, b.name));
  };
  /** @type {Row[]} */
  const rows = [];
  /** @type {(first: Entry, depth: number, above: string | undefined) => void} */
  const visit = (first, depth, above) => {
    let [entry, name, children] = [first, first.name, childrenOf(first)];
    const chain = [first];
    // A chain of folders with nothing else to show is one row.
    while (depth > 0 && entry.marks.length === 0 && children.length === 1 && children[0]?.isFolder) {
      entry = children[0];
      chain.push(entry);
      [name, children] = [`${name}/${entry.name}`, childrenOf(entry)];
    }
    const opensItself = depth === 0 || (depth <= reach && (isSearching(view) || entry.beneath.length > 0));
    // A folder that was opened may turn out to begin a chain, once its entries have come.
    const chosen = chain.map((link) => view.opened.get(link.key)).findLast((choice) => choice !== undefined);
    const isOpen = children.length > 0 || entry.isTracked ? (chosen ?? opensItself) : undefined;
    const holder = entry.marks[0]?.holder ?? above;
    rows.push({ entry, chain, name, depth, isOpen, holder });
    if (isOpen) for (const child of children) visit(child, depth + 1, holder);
  };
  visit(root, 0, undefined);
  return rows;
}

/**
 * What the reader has opened does not count, or opening one folder would close others.
 * @param {View} view
 * @param {Entry} root
 */
function reachOf(view, root) {
  const plain = { ...view, allFiles: false, opened: new Map() };
  let reach = 0;
  while (reach < DEEPEST && flatten(plain, root, reach + 1).length <= AT_A_GLANCE) reach++;
  return reach;
}

/** @param {Mark} mark */
function holding(mark) {
  const state = mark.kind === "changed" || mark.state === "held" ? "" : mark.state;
  return h("span.holding", {}, who(mark.holder), badge(mark.kind), state && badge(state));
}

/**
 * @param {Row} row
 * @param {boolean} isCursor
 */
function line({ entry, name, depth, isOpen, holder }, isCursor) {
  const hidden = isOpen ? [] : entry.beneath;
  const rivals = [...new Set([...entry.marks, ...hidden].flatMap((mark) => mark.rivals))];
  // What a session has claimed, it is expected to change.
  const named = entry.marks.filter((mark, at, all) => all.findIndex((one) => one.holder === mark.holder) === at);
  const inside = [...new Set(hidden.map((mark) => mark.holder))];
  const unnamed = rivals.filter((rival) => named.every((mark) => mark.holder !== rival));
  const intents = named.slice(0, HOLDERS_NAMED).map((mark) => mark.kind !== "changed" && mark.about);
  const about = joined(
    unnamed.length > 0 && `${named.length > 0 ? "with" : "among"} ${someOf(unnamed, 2)}`,
    ...intents,
  );
  const attributes = {
    role: "treeitem",
    tabindex: isCursor ? 0 : -1,
    "aria-level": depth + 1,
    "aria-expanded": isOpen,
    "data-key": entry.key,
    "data-held": holder && (named.length > 0 ? "here" : "above"),
    style: `--depth: ${Math.min(depth, DEEPEST)}; ${holder ? colourOf(holder) : ""}`,
  };
  return h(
    `div.entry${[...entry.marks, ...hidden].some(isContested) ? ".overlap" : ""}${isMarked(entry) ? "" : ".untouched"}`,
    attributes,
    h("code", { title: entry.marks[0]?.path ?? name }, entry.isFolder && depth > 0 ? `${name}/` : name),
    rivals.length > 0 && overlapBadge([...entry.marks, ...hidden], rivals),
    h("span.remark", { title: about }, about),
    inside.slice(0, 8).map((one) => h("span.dot", { style: colourOf(one), title: one })),
    named.slice(0, HOLDERS_NAMED).map(holding),
    named.length > HOLDERS_NAMED && h("span.quiet", {}, `and ${named.length - HOLDERS_NAMED} more`),
  );
}

/**
 * @param {View} view
 * @param {Present} present
 * @param {string} name
 * @param {Files | null} files The tracked files that have been fetched, if this machine has them.
 */
export function tree(view, { board, marks }, name, files) {
  const isWanted = (/** @type {Mark} */ mark) =>
    (!view.onlyOverlaps || isContested(mark)) && matches(view, [mark.path, mark.kind, mark.state, mark.about], [mark]);
  const wanted = marks.filter(isWanted);
  const recipe = JSON.stringify([name, view.words, view.only, view.onlyOverlaps, wanted]);
  if (grown?.recipe !== recipe || grown.files !== files) {
    const tracked = view.onlyOverlaps ? [] : (files?.paths ?? []).filter((file) => matches(view, [file], []));
    grown = { recipe, files, root: grow(name, tracked, wanted) };
  }
  const { root } = grown;
  const [rows, more] = paged(view, "tree", flatten(view, root, reachOf(view, root)));
  const cursor = rows.find((row) => row.chain.some((link) => link.key === view.cursor)) ?? rows[0];
  const lines = rows.map((row) => line(row, row === cursor));
  const empty = view.onlyOverlaps
    ? "Nothing overlaps."
    : "No path is claimed or changed. Start with: meshctl claim PATH -m INTENT";
  const content = [
    heading(
      "Repository",
      `${count(new Set(marks.map((mark) => mark.key)).size, "path")} claimed or changed`,
      toggle("Only overlaps", "overlaps", view.onlyOverlaps),
      files && toggle("All files", "files", view.allFiles),
    ),
    root.children.size + root.marks.length > 0
      ? h("div.scroll", {}, h("div", { role: "tree", "aria-label": "Paths" }, lines), more)
      : nothing(view, board.complete, empty),
    files &&
      files.left_out > 0 &&
      h("p.foot", {}, `${count(files.left_out, "more file")} not listed; search to narrow it.`),
  ];
  // A closed chain needs the entries of all but its last folder, or it would fall apart.
  const needed = rows.flatMap((row) => (row.isOpen ? row.chain : row.chain.slice(0, -1)));
  const folders = needed.filter((entry) => entry.isTracked).map((entry) => entry.path);
  return { content, openFolders: ["", ...folders.slice(0, MOST_FOLDERS_FETCHED)] };
}
