// Signing in, the tabs, and the one place where failures are shown.

import * as actors from "./actors.js";
import { Refusal, explain, hasToken, isAbort, json, setToken } from "./api.js";
import * as cluster from "./cluster.js";
import { byId, fill, roving, typed } from "./dom.js";
import * as letters from "./letters.js";
import { showQueue } from "./summary.js";

const POLL_MILLISECONDS = 2_000;

const views = {
  letters: letters.refresh,
  actors: actors.refresh,
  cluster: cluster.refresh,
  config: async () => fill(byId("config"), JSON.stringify(await json("config"), null, 2)),
};
/** @typedef {keyof typeof views} View */
const names = /** @type {View[]} */ (Object.keys(views));
/** @type {View | null} */
let current = null;
/** The problem on show came from polling, so the next good poll clears it. */
let pollFailed = false;

/** @param {string} text */
function showProblem(text) {
  fill(byId("problem"), text);
  byId("problem").hidden = !text;
}

/** @param {unknown} error */
function report(error) {
  if (isAbort(error)) return;
  if (!(error instanceof Refusal && error.status === 401)) return showProblem(explain(error));
  setToken(null);
  show(null);
  showProblem("The token was refused. A generated one changes when the system restarts.");
}

/** @param {View | null} view With none, the page asks for the token. */
function show(view) {
  current = view;
  for (const name of names) {
    byId(`${name}-view`).hidden = name !== view;
    byId(`${name}-tab`).ariaSelected = String(name === view);
  }
  byId("tabs").hidden = !view;
  byId("sign-in").hidden = !!view;
  showProblem("");
  if (view) return void Promise.all([refreshOverview(), views[view]()]);
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  byId("token").focus();
}

async function refreshOverview() {
  /** @type {import("./api.js").Overview} */
  const overview = await json("overview");
  document.title = `${overview.system} · Quillon`;
  fill(byId("system"), overview.system);
  document.body.classList.toggle("read-only", overview.read_only);
  byId("read-only").hidden = !overview.read_only;
  showQueue(overview);
  letters.offerReasons(overview.reasons);
  actors.showTotals(overview);
}

/** Keeps the figures live, and backs off where they are slow to make. The table of letters holds still. */
async function poll() {
  const began = performance.now();
  if (current && !document.hidden) {
    try {
      await Promise.all([refreshOverview(), (current === "actors" || current === "cluster") && views[current]()]);
      if (pollFailed) showProblem("");
      pollFailed = false;
    } catch (error) {
      pollFailed = true;
      report(error);
    }
  }
  setTimeout(poll, Math.min(30_000, Math.max(POLL_MILLISECONDS, 10 * (performance.now() - began))));
}

/** Takes the token out of the address, so that it is not left on screen or copied with a link. */
function start() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    setToken(token);
    history.replaceState(null, "", location.pathname);
  }
  show(hasToken() ? (current ?? "letters") : null);
}

const theme = typed("theme", HTMLSelectElement);
theme.value = document.documentElement.dataset.theme = localStorage.getItem("quillon-theme") ?? "";
theme.onchange = () => localStorage.setItem("quillon-theme", (document.documentElement.dataset.theme = theme.value));

roving(byId("tabs"))(...byId("tabs").children);
names.forEach((name) => (byId(`${name}-tab`).onclick = () => show(name)));

byId("sign-in").onsubmit = () => {
  const field = typed("token", HTMLInputElement);
  setToken(field.value);
  field.value = "";
  start();
};

addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", start);
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  pollFailed = false;
  report(event.reason);
});
addEventListener("reloading", () => {
  showProblem("");
  refreshOverview();
});
addEventListener("keydown", (event) => {
  const typing = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
  if (event.key !== "/" || typing || !current) return;
  event.preventDefault();
  byId(`${current}-view`).querySelector("input")?.focus();
});

start();
setTimeout(poll, POLL_MILLISECONDS);
