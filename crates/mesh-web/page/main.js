// Joins what the server says to what the reader has chosen, and draws it.

import { byId, h, show } from "./dom.js";
import { Feed } from "./feed.js";
import { alarm, figures, machines, warnings } from "./health.js";
import { onKey } from "./keys.js";
import { events, landings, numbers, queues, sessions, tasks } from "./lists.js";
import { PAGE } from "./parts.js";
import { timeline } from "./timeline.js";
import { tree } from "./tree.js";
import { age, fold, printable } from "./words.js";

/** A board this old is no longer shown as live, whatever the reason. */
const STALE = 8000;

const search = /** @type {HTMLInputElement} */ (byId("search"));
const switcher = /** @type {HTMLSelectElement} */ (byId("repo"));

/** @type {View} */
const view = {
  words: [],
  onlyOverlaps: false,
  allFiles: false,
  hours: 24,
  opened: new Map(),
  cursor: "",
  limits: new Map(),
};
/** @type {string | undefined} */
let repo;

/** @type {Feed<Repository[]>} */
const repos = new Feed(5000, chooseRepository);
/** @type {Feed<Present>} */
const present = new Feed(1000, drawPresent);
/** @type {Feed<Past>} */
const past = new Feed(5000, drawPast);
/** @type {Feed<Files | null>} */
const files = new Feed(30_000, drawPresent);

function repoName() {
  return repos.value?.find((known) => known.id === repo)?.name ?? repo?.slice(0, 8) ?? "";
}

/**
 * Where to ask for what is in `folders`, or for what the search finds in any.
 * @param {string[]} folders
 */
function filesPath(folders) {
  const wanted = view.words.length > 0 ? { folders: [], words: view.words } : { folders, words: [] };
  return `files/${repo}/${encodeURIComponent(JSON.stringify(wanted))}`;
}

/** The one in the URL, else the one on show, else the first. */
function chooseRepository() {
  if (!repos.value) return drawHealth();
  const wanted = location.hash.match(/^#([0-9a-f]+)$/)?.[1] ?? (repo || repos.value[0]?.id) ?? "";
  if (wanted !== repo) {
    repo = wanted;
    view.opened.clear();
    present.follow(`board/${repo}`);
    past.follow(`history/${repo}`);
    files.follow(filesPath([""]));
    drawPresent();
    drawPast();
  }
  const isKnown = repos.value.some((known) => known.id === repo);
  const all = isKnown ? repos.value : [...repos.value, { id: wanted, name: repoName() || "no repository" }];
  const label = (/** @type {Repository} */ { id, name }) =>
    all.filter((other) => other.name === name).length > 1 ? `${name} (${id.slice(0, 8)})` : name;
  show(
    "repo",
    all.map((one) => h("option", { value: one.id }, label(one))),
  );
  switcher.value = wanted;
}

/** @returns {[state: string, label: string, alarm: Child]} */
function health() {
  const [board, silence] = [present.value?.board, Date.now() - present.heard];
  const failure = present.failure ?? (board ? undefined : repos.failure);
  if (failure || (board && silence > STALE)) {
    const meaning = board ? `This is the board of ${age(silence / 1000)} ago.` : "There is no board to show.";
    return ["offline", "Not live", alarm("Not live", meaning, [failure ?? "waiting for an answer"])];
  }
  if (!board) return ["loading", "Connecting", null];
  if (board.complete) return ["complete", "Live and complete", null];
  return ["incomplete", "Incomplete", alarm("Incomplete board", "What looks free may be taken.", board.gaps)];
}

function drawHealth() {
  const [state, label, banner] = health();
  document.body.dataset.health = state;
  document.title = printable([banner && label.toUpperCase(), repoName(), "meshctl"].filter(Boolean).join(" · "));
  show("health", label);
  show("alarm", banner);
}

function drawPresent() {
  drawHealth();
  const now = present.value;
  const wasInTree = document.activeElement?.role === "treeitem";
  show("warnings", now && warnings(now.board));
  show("figures", now && figures(now));
  show("machines", now && machines(now));
  // Sessions come first, so that the first colours go to them.
  const lists = { sessions, queues, landings, numbers, tasks };
  for (const [id, list] of Object.entries(lists)) show(id, now && list(view, now.board));
  const drawn = now && tree(view, now, repoName(), files.value ?? null);
  show("tree", drawn?.content);
  if (drawn) files.moveTo(filesPath(drawn.openFolders));
  // Rows may have come or gone above the one in focus.
  if (wasInTree) cursorIn("tree")?.focus({ preventScroll: true });
}

function drawPast() {
  const failure = past.failure && h("p.foot.gap", {}, `Not live: ${past.failure}`);
  show("timeline", [past.value && timeline(view, past.value), failure]);
  show("events", past.value && events(view, past.value));
}

/**
 * @param {string} panel
 * @returns {HTMLElement | null}
 */
function cursorIn(panel) {
  return byId(panel).querySelector("[role=treeitem][tabindex='0']");
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

/** @type {Record<string, (value: string) => void>} */
const actions = {
  search(text) {
    if (search.value !== text) search.value = text;
    view.words = fold(text).split(/\s+/).filter(Boolean);
    view.opened.clear();
  },
  overlaps() {
    view.onlyOverlaps = !view.onlyOverlaps;
  },
  files() {
    view.allFiles = !view.allFiles;
  },
  hours(hours) {
    view.hours = Number(hours);
  },
  open: (key) => view.opened.set(key, true),
  close: (key) => view.opened.set(key, false),
  more: (list) => view.limits.set(list, (view.limits.get(list) ?? PAGE) + PAGE),
  go: (panel) => (cursorIn(panel) ?? byId(panel)).focus(),
  theme: switchTheme,
  help: () => /** @type {HTMLDialogElement} */ (byId("keys")).showModal(),
};

/** @param {string} action */
function act(action, value = "") {
  actions[action]?.(value);
  drawPresent();
  drawPast();
}

document.addEventListener("click", ({ target }) => {
  const chosen = target instanceof Element && target.closest("[data-search], [data-action], [aria-expanded]");
  if (!(chosen instanceof HTMLElement)) return;
  const { search: name, action, value, key } = chosen.dataset;
  if (name) act("search", search.value === name ? "" : name);
  else act(action ?? (chosen.ariaExpanded === "true" ? "close" : "open"), value ?? key);
});
document.addEventListener("focusin", ({ target }) => {
  if (target instanceof HTMLElement && target.dataset.key) view.cursor = target.dataset.key;
});
document.addEventListener("keydown", (event) => onKey(event, act));
search.addEventListener("input", () => act("search", search.value));
switcher.addEventListener("change", () => location.assign(`#${switcher.value}`));
addEventListener("hashchange", chooseRepository);
setInterval(drawHealth, 1000);
repos.follow("repos");
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
