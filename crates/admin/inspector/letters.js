// The filter and the paged table.

import { offerPurge, offerReplay } from "./actions.js";
import { isAbort, json, latest, request } from "./api.js";
import { openDetail } from "./detail.js";
import { badge, button, byId, fill, make, reasonBadge, roving, typed, values } from "./dom.js";
import { counted, localTime, number, payloadText } from "./format.js";
import { showNoStats, showStats } from "./summary.js";

/** @import { Filter, Letter } from "./api.js" */

const form = typed("filters", HTMLFormElement);
const fillTable = roving(byId("letters"));
const [pageSignal, statsSignal] = [latest(), latest()];

/** @type {Filter} The filter that the table shows, and that the buttons above it act on. */
let filter = {};
/** @type {string[]} The cursor of each page after the first, up to the one on show. */
let cursors = [];
/** @type {string | null} */
let next = null;

/** @returns {Filter} */
function readFilter() {
  const { status, within, since, until, id, ...rest } = values(form);
  if (id) return { id: id.trim() };
  const earliest = Math.max(since ? Date.parse(since) : 0, within ? Date.now() - Number(within) * 1_000 : 0);
  return {
    ...rest,
    ...(status === "any" ? { any_status: true } : { status }),
    ...(earliest > 0 && { since: new Date(earliest).toISOString() }),
    ...(until && { until: new Date(Date.parse(until) + 999).toISOString() }),
  };
}

/** The table does not wait for the summary, which reads every match. */
export async function refresh() {
  filter = readFilter();
  cursors = [];
  fill(byId("matches"), "Counting…");
  byId("letters-view").ariaBusy = "true";
  try {
    await Promise.all([loadPage(), loadStats()]);
  } catch (error) {
    if (isAbort(error)) return;
    // The rows of an earlier filter must not pass for this one's.
    showNoStats("Not available");
    fill(byId("matches"));
    fillTable();
    enableActions(false);
    throw error;
  }
  byId("letters-view").ariaBusy = "false";
}

/** The fields as they were read a moment ago. */
let justRead = "";

function reload() {
  // Enter in a field is both a change and a submit, and one reading of the queue is enough.
  const fields = JSON.stringify(values(form));
  if (fields === justRead) return;
  justRead = fields;
  setTimeout(() => (justRead = ""));
  dispatchEvent(new Event("reloading"));
  refresh();
}

async function loadStats() {
  /** @type {import("./api.js").Stats} */
  const stats = await json("dead-letters/stats", { query: filter, signal: statsSignal() });
  fill(byId("matches"), counted(stats.total, "matching letter"));
  showStats(stats, narrow);
}

async function loadPage() {
  const after = cursors.at(-1);
  /** @type {{ letters: Letter[], next: string | null }} */
  const page = await json("dead-letters", { query: { ...filter, ...(after && { after }) }, signal: pageSignal() });
  next = page.next;
  const empty = make("tr", {}, make("td", { className: "empty", colSpan: 5 }, "No letters match."));
  fillTable(...(page.letters.length ? page.letters.map(row) : [empty]));
  fill(byId("page"), `Page ${number(cursors.length + 1)}`);
  button("newer").disabled = cursors.length === 0;
  button("older").disabled = next === null;
  enableActions(page.letters.length > 0);
}

/** @param {boolean} enabled */
function enableActions(enabled) {
  for (const id of ["export", "purge-all", "replay-all"]) button(id).disabled = !enabled;
}

/** @param {Letter} letter */
function row(letter) {
  const detail = letter.error ?? payloadText(letter.payload, letter.payload_text);
  return make(
    "tr",
    { onclick: () => openDetail(letter.id, reload) },
    make("td", {}, make("button", { className: "plain", value: letter.id }, localTime(letter.failed_at))),
    make("td", { title: letter.recipient }, letter.recipient),
    make("td", { title: letter.message_type }, letter.message_type),
    make("td", {}, reasonBadge(letter.reason)),
    make(
      "td",
      {},
      letter.status !== "failed" && badge(letter.status, "good"),
      letter.status === "failed" && letter.replay_count > 0 && badge("failed again", "bad"),
      letter.in_doubt && badge("in doubt"),
      letter.redacted && badge("redacted"),
      letter.payload.degraded !== undefined && badge("degraded"),
      make("span", { className: letter.error ? "" : "mono muted" }, detail.slice(0, 200)),
    ),
  );
}

/** @type {import("./summary.js").Narrow} */
function narrow(fields) {
  for (const [name, value] of Object.entries(fields)) Object.assign(form.elements.namedItem(name) ?? {}, { value });
  if (fields.since) showMore(true);
  reload();
}

/** @param {boolean} shown */
function showMore(shown) {
  byId("more-filters").hidden = !shown;
  byId("more").ariaExpanded = String(shown);
}

/** @param {string[]} reasons */
export function offerReasons(reasons) {
  const select = typed("reasons", HTMLSelectElement);
  if (select.length === 1) select.append(...reasons.map((reason) => new Option(reason)));
}

/** Straight to a file where the browser can, so that a large export is never held in the page. */
async function download() {
  const name = "dead-letters.jsonl";
  const fetchAll = () => request("dead-letters/export", { query: { ...filter, oldest_first: true } });
  /** @type {((options: object) => Promise<FileSystemFileHandle>) | undefined} */
  const pickFile = Reflect.get(window, "showSaveFilePicker");
  if (pickFile) {
    const file = await pickFile({ suggestedName: name });
    return (await fetchAll()).body?.pipeTo(await file.createWritable());
  }
  const href = URL.createObjectURL(await (await fetchAll()).blob());
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {string[]} to */
async function turnPage(to) {
  cursors = to;
  await loadPage();
  byId("letters").querySelector("button")?.focus();
}

form.onsubmit = form.onchange = reload;
// The fields are cleared only after the event.
form.onreset = () => setTimeout(reload);
byId("more").onclick = () => showMore(byId("more").ariaExpanded === "false");
byId("newer").onclick = () => turnPage(cursors.slice(0, -1));
byId("older").onclick = () => next && next !== cursors.at(-1) && turnPage([...cursors, next]);
byId("export").onclick = download;
byId("purge-all").onclick = () => offerPurge(filter, reload);
byId("replay-all").onclick = () => offerReplay(filter, reload);
