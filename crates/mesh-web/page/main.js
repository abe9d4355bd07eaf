// Joins what the server says to what the reader has chosen, and draws it.

import { queues } from "./claims.js";
import { conflicts } from "./conflicts.js";
import { byId, h, show } from "./dom.js";
import { Feed } from "./feed.js";
import { alarm, figures, machines, warnings } from "./health.js";
import { onKey } from "./keys.js";
import { events, landings, numbers, sessions, supervisors } from "./lists.js";
import { PAGE } from "./parts.js";
import { report } from "./report.js";
import { taskDetails, tasks } from "./tasks.js";
import { timeline } from "./timeline.js";
import { tree } from "./tree.js";
import { age, fold, printable } from "./words.js";

/** A board this old is no longer shown as live, whatever the reason. */
const STALE = 8000;

const search = /** @type {HTMLInputElement} */ (byId("search"));
const switcher = /** @type {HTMLSelectElement} */ (byId("repo"));
const taskDialog = /** @type {HTMLDialogElement} */ (byId("task"));

/** @type {View} */
const view = {
  words: [],
  only: null,
  onlyOverlaps: false,
  allFiles: false,
  hours: 24,
  opened: new Map(),
  cursor: "",
  limits: new Map(),
};
/** @type {string | undefined} */
let repo;
/** The repository of a URL that names none. It stays the same, so that Back returns to it. */
let firstRepo = "";
let isRepoUnknown = false;

/** @type {Feed<Repository[]>} */
const repos = new Feed(5000, chooseRepository);
/** @type {Feed<Present>} */
const present = new Feed(1000, drawPresent);
/** @type {Feed<Past>} */
const past = new Feed(5000, drawPast);
/** @type {Feed<Files | null>} */
const files = new Feed(30_000, drawPresent);
/** @type {Feed<NightReport>} */
const night = new Feed(5000, drawPast);
/** @type {Feed<TaskDetails>} */
const task = new Feed(2000, drawTask);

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

function followRepository() {
  view.opened.clear();
  taskDialog.close();
  if (isRepoUnknown) {
    for (const feed of [present, past, night, files]) feed.stop();
  } else {
    present.follow(`board/${repo}`);
    past.follow(`history/${repo}`);
    night.follow(`report/${repo}`);
    files.follow(filesPath([""]));
  }
  drawPresent();
  drawPast();
}

/** The one in the URL, else the first. */
function chooseRepository() {
  if (!repos.value) return drawHealth();
  firstRepo ||= repos.value[0]?.id ?? "";
  const wanted = location.hash.slice(1) || firstRepo;
  const isKnown = repos.value.some((known) => known.id === wanted);
  // A repository is no longer listed once its work has ended, which must not end the board that is on show.
  const isUnknown = !isKnown && wanted !== firstRepo && (wanted !== repo || isRepoUnknown);
  if (wanted !== repo || isUnknown !== isRepoUnknown) {
    [repo, isRepoUnknown] = [wanted, isUnknown];
    followRepository();
  }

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
  if (isRepoUnknown) {
    const meaning = "This machine knows no repository with the id in the URL. Choose another above.";
    return ["unknown", "No such repository", alarm("No such repository", meaning, [])];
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
  const onlyButton = { type: "button", "data-action": "everyone", title: "Show everyone again (Esc)" };
  show("only", view.only && h("button.only", onlyButton, `Only ${view.only.name} ×`));
  show("warnings", now && warnings(now.board));
  show("figures", now && figures(now));
  show("machines", now && machines(now));
  // Sessions come first, so that the first colours go to them.
  const lists = { sessions, supervisors, landings, numbers, tasks };
  for (const [id, list] of Object.entries(lists)) show(id, now && list(view, now.board));
  show("queues", now && queues(view, now));
  show("conflicts", now && conflicts(view, now));
  const drawn = now && tree(view, now, repoName(), files.value ?? null);
  show("tree", drawn?.content);
  if (drawn) files.moveTo(filesPath(drawn.openFolders));
  // Rows may have come or gone above the one in focus.
  if (wasInTree) cursorIn("tree")?.focus({ preventScroll: true });
}

/** @param {{failure: string | undefined}} feed */
function notLive({ failure }) {
  return failure && h("p.foot.gap", {}, `Not live: ${failure}`);
}

function drawPast() {
  show("timeline", [past.value && timeline(view, past.value), notLive(past)]);
  show("events", past.value && events(view, past.value));
  show("report", [night.value && report(view, night.value), notLive(night)]);
}

function drawTask() {
  show("details", [notLive(task), task.value ? taskDetails(task.value) : !task.failure && "Loading…"]);
}

/**
 * A second click on a name shows everyone again.
 * @param {keyof Owner} kind
 * @param {string} name
 */
function showOnly(kind, name) {
  view.only = view.only?.kind === kind && view.only.name === name ? null : { kind, name };
  view.opened.clear();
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
  holder: (name) => showOnly("holder", name),
  node: (name) => showOnly("node", name),
  everyone() {
    view.only = null;
  },
  clear() {
    actions.search?.("");
    actions.everyone?.("");
  },
  task(id) {
    task.follow(`task/${repo}/${id}`);
    drawTask();
    taskDialog.showModal();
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
  const chosen = target instanceof Element && target.closest("[data-action], [aria-expanded]");
  if (!(chosen instanceof HTMLElement)) return;
  const { action, value, key } = chosen.dataset;
  act(action ?? (chosen.ariaExpanded === "true" ? "close" : "open"), value ?? key);
});
document.addEventListener("focusin", ({ target }) => {
  if (target instanceof HTMLElement && target.dataset.key) view.cursor = target.dataset.key;
});
document.addEventListener("keydown", (event) => onKey(event, act));
search.addEventListener("input", () => act("search", search.value));
switcher.addEventListener("change", () => location.assign(`#${switcher.value}`));
// The event comes a moment late, when another task may be open already.
taskDialog.addEventListener("close", () => taskDialog.open || task.stop());
addEventListener("hashchange", chooseRepository);
setInterval(drawHealth, 1000);
repos.follow("repos");
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
