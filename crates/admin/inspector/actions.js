// Replay and purge: preview, confirmation, progress. What is confirmed is the selection that was
// previewed, whatever has arrived since.

import { Refusal, batches, explain, isAbort, json, request } from "./api.js";
import { button, byId, fill, make, typed, values } from "./dom.js";
import { counted, localTime, number } from "./format.js";

/** @import { Filter, Line, Selection } from "./api.js" */

/** The most kinds of refusal that are listed. A cause can quote a payload, so each may differ. */
const KINDS = 20;

const dialog = typed("action", HTMLDialogElement);
const form = typed("action-form", HTMLFormElement);
const options = typed("replay-options", HTMLFieldSetElement);
const payload = typed("payload", HTMLTextAreaElement);
const progress = typed("action-progress", HTMLProgressElement);
const [close, dryRun, confirm] = ["action-close", "action-dry-run", "action-confirm"].map(button);

/** @type {AbortController | null} Aborting the request stops the work. */
let running = null;
/** Something may have changed, so the page behind is out of date. */
let touched = false;

/**
 * @param {"Replay" | "Purge"} verb
 * @param {Filter} filter
 * @param {() => void} changed
 * @returns {Promise<Selection>}
 */
async function preview(verb, filter, changed) {
  const selection = await json("dead-letters/select", { body: filter });
  const letters = counted(selection.count, "letter");
  const conditions = Object.entries(filter).map(([name, value]) =>
    name === "any_status" ? "any status" : `${name.replace("_", " ")} ${/since|until/.test(name) ? localTime(String(value)) : value}`,
  );
  form.reset();
  touched = false;
  fill(byId("action-title"), `${verb} ${letters}${verb === "Purge" ? " for good" : ""}?`);
  fill(byId("action-scope"), `Selected by ${conditions.join(", ")}.`, !filter.id && " Letters that arrive from now on are left alone.");
  fill(confirm, `${verb} ${letters}`);
  confirm.className = verb === "Purge" ? "primary danger" : "primary";
  options.hidden = dryRun.hidden = verb === "Purge";
  progress.hidden = true;
  progress.max = selection.count;
  fill(byId("action-status"));
  fill(byId("action-refusals"));
  offer(selection.count > 0);
  dialog.onclose = () => {
    running?.abort();
    if (touched) changed();
  };
  return selection;
}

/** @param {boolean} possible Whether the work can be started now. */
function offer(possible) {
  options.disabled = dryRun.disabled = confirm.disabled = !possible;
  fill(close, running ? "Stop" : touched ? "Close" : "Cancel");
}

/**
 * Runs one request, and shows its progress.
 * @param {string} path
 * @param {object} body
 * @param {(lines: Line[]) => [done: number, text: string]} tally
 * @returns {Promise<boolean>} Whether it ran to its end.
 */
async function run(path, body, tally) {
  running = new AbortController();
  offer(false);
  close.focus();
  const status = byId("action-status");
  status.className = "";
  progress.hidden = false;
  let [text, ending] = ["", "The connection broke before the end."];
  const show = (/** @type {Line[]} */ lines) => {
    [progress.value, text] = tally(lines);
    fill(status, text);
  };
  try {
    show([]);
    for await (const lines of batches(await request(path, { body, signal: running.signal }))) {
      show(lines);
      const last = lines.at(-1);
      if (last?.error) throw new Refusal(503, last.error);
      if (last?.summary || last?.purged !== undefined) ending = "";
    }
  } catch (error) {
    ending = isAbort(error) ? "Stopped. A last batch may have gone through; the rest are still stored." : explain(error);
  }
  running = null;
  status.className = ending ? "bad" : "";
  fill(status, ending ? `${text} ${ending}` : `Finished. ${text}`);
  return !ending;
}

/**
 * @param {Filter} filter
 * @param {() => void} changed Called on closing, if the queue may have changed.
 */
export async function offerPurge(filter, changed) {
  const selection = await preview("Purge", filter, changed);
  confirm.onclick = async () => {
    let purged = 0;
    touched = true;
    const finished = await run("dead-letters/purge", { selection }, (lines) => {
      for (const line of lines) purged = line.purged ?? line.progress ?? purged;
      return [purged, `Purged ${number(purged)} of ${number(selection.count)}.`];
    });
    offer(!finished);
  };
  dialog.showModal();
}

/**
 * @param {Filter} filter
 * @param {() => void} changed Called on closing, if the queue may have changed.
 * @param {string} [text] The payload to start an edit from.
 */
export async function offerReplay(filter, changed, text) {
  const selection = await preview("Replay", filter, changed);
  byId("payload-field").hidden = text === undefined;
  byId("rate-field").hidden = selection.count === 1;
  payload.value = text ?? "";
  dryRun.onclick = () => replay(selection, true);
  confirm.onclick = () => replay(selection, false);
  dialog.showModal();
  if (text !== undefined) payload.focus();
}

/**
 * @param {Selection} selection
 * @param {boolean} dry_run
 */
async function replay(selection, dry_run) {
  if (!form.reportValidity()) return;
  const { to, rate, ...checked } = values(form);
  const chosen = {
    ...Object.fromEntries(Object.keys(checked).map((name) => [name, true])),
    payload: byId("payload-field").hidden ? null : payload.value,
    rate: rate ? Number(rate) : null,
    to,
    dry_run,
    via: "inspector",
  };
  /** @type {Map<string, number>} */
  const refusals = new Map();
  let [seen, replayed] = [0, 0];
  /** @type {(why: string, count: number) => void} */
  const refuse = (why, count) => {
    const kind = refusals.has(why) || refusals.size < KINDS ? why : "for other causes";
    refusals.set(kind, (refusals.get(kind) ?? 0) + count);
  };
  touched ||= !dry_run;
  const finished = await run("dead-letters/replay", { selection, options: chosen }, (lines) => {
    for (const { letter, summary } of lines) {
      if (summary?.remaining) refuse("changed or gone since the preview", summary.remaining);
      if (!letter) continue;
      seen++;
      if (letter.message) refuse(letter.message, 1);
      else replayed++;
    }
    const items = [...refusals].map(([why, count]) => make("li", {}, `${counted(count, "letter")}: ${why}`));
    fill(byId("action-refusals"), ...items);
    return [seen, `${dry_run ? "Would replay" : "Replayed"} ${number(replayed)} of ${number(selection.count)}.`];
  });
  // Refused letters are still in the selection, so the options can be corrected and tried again.
  offer(dry_run || !finished || replayed < seen);
}

close.onclick = () => (running ? running.abort() : dialog.close());
