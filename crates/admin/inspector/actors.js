// The live actor tree. It asks only for what is on show: one page of each open actor's children.

import { Refusal, json, latest } from "./api.js";
import { badge, byId, fill, make, roving, typed, values } from "./dom.js";
import { counted, number } from "./format.js";

/**
 * @typedef {{ path: string, name: string, class: string, message_type: string, status: string,
 *   mailbox_depth: number, mailbox_capacity: number?, restarts: number, children: number }} Actor
 */

const PAGE = 50;

const form = typed("actor-filters", HTMLFormElement);
const fillTable = roving(byId("actors"));
const nextSignal = latest();

/** @type {Map<string, number>} The paths that are open, each with the offset of its page. */
const open = new Map();
let filter = values(form);

export async function refresh() {
  const { parent = "/user", name = "" } = filter;
  const rows = await rowsBelow(parent, name, 0, nextSignal());
  fillTable(...(rows.length ? rows : [make("tr", {}, make("td", { className: "empty", colSpan: 6 }, "No actors match."))]));
}

/** @param {import("./api.js").Overview} overview */
export function showTotals({ actors, restarts }) {
  fill(byId("actor-count"), `${counted(actors, "actor")}, ${counted(restarts, "restart")}`);
}

/**
 * @param {string} parent
 * @param {string} name
 * @param {number} depth
 * @param {AbortSignal} signal
 * @returns {Promise<HTMLElement[]>}
 */
async function rowsBelow(parent, name, depth, signal) {
  const offset = open.get(parent) ?? 0;
  /** @type {{ total: number, actors: Actor[] }} */
  const page = await json("actors", { query: { parent, name, offset, order: filter.order, limit: PAGE }, signal });
  /** @param {unknown} error An actor may stop between two requests. */
  const ifGone = (error) => (error instanceof Refusal && error.status === 404 ? [] : Promise.reject(error));
  const branches = page.actors.map(async (actor) => [
    row(actor, depth),
    ...(actor.children > 0 && open.has(actor.path) ? await rowsBelow(actor.path, "", depth + 1, signal).catch(ifGone) : []),
  ]);
  const rows = (await Promise.all(branches)).flat();
  return page.total > PAGE || offset > 0 ? [...rows, pager(parent, offset, page.total, depth)] : rows;
}

/**
 * @param {number} depth
 * @param {HTMLElement[]} cells
 */
function indentedRow(depth, ...cells) {
  const element = make("tr", {}, ...cells);
  element.style.setProperty("--depth", String(depth));
  return element;
}

/**
 * @param {Actor} actor
 * @param {number} depth
 */
function row(actor, depth) {
  const { path, mailbox_depth, mailbox_capacity } = actor;
  const toggle = () => {
    if (!open.delete(path)) open.set(path, 0);
    refresh();
  };
  const expandable = actor.children > 0 && { ariaExpanded: String(open.has(path)), onclick: toggle };
  const full = mailbox_capacity !== null && mailbox_depth >= mailbox_capacity;
  return indentedRow(
    depth,
    make("td", { title: path }, make("button", { className: "plain node", value: path, ...expandable }, actor.name)),
    make("td", { className: "muted", title: `${actor.class}\ntakes ${actor.message_type}` }, actor.class),
    make("td", {}, badge(actor.status, { idle: "", busy: "good" }[actor.status] ?? "warn")),
    make(
      "td",
      { className: full ? "number bad" : "number" },
      number(mailbox_depth),
      mailbox_capacity !== null && make("span", { className: "muted" }, ` / ${number(mailbox_capacity)}`),
    ),
    make("td", { className: actor.restarts ? "number bad" : "number" }, number(actor.restarts)),
    make("td", { className: "number" }, number(actor.children)),
  );
}

/**
 * @param {string} parent
 * @param {number} offset
 * @param {number} total
 * @param {number} depth
 */
function pager(parent, offset, total, depth) {
  /** @type {(text: string, to: number) => HTMLElement} */
  const turn = (text, to) => make("button", { value: `${text} ${parent}`, onclick: () => (open.set(parent, to), refresh()) }, text);
  return indentedRow(
    depth,
    make(
      "td",
      { className: "pager muted", colSpan: 6 },
      `${number(Math.min(offset + 1, total))}–${number(Math.min(offset + PAGE, total))} of ${number(total)}`,
      offset > 0 && turn("Previous", offset - PAGE),
      offset + PAGE < total && turn("Next", offset + PAGE),
    ),
  );
}

form.onsubmit = form.onchange = () => {
  filter = values(form);
  open.forEach((_, path) => open.set(path, 0));
  dispatchEvent(new Event("reloading"));
  refresh();
};
