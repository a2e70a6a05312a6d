// Building the page. Stored text only ever becomes a text node or an attribute's value, and the
// content security policy refuses every way of turning a string into markup.

import { visible } from "./format.js";

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Partial<Omit<HTMLElementTagNameMap[T], "style">>} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[T]}
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  fill(element, ...children);
  return element;
}

/**
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => (typeof child === "string" ? visible(child) : child || [])));
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 * @returns {T}
 */
export function typed(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`the page has no ${kind.name} #${id}`);
  return element;
}

/** @param {string} id */
export const byId = (id) => typed(id, HTMLElement);

/** @param {string} id */
export const button = (id) => typed(id, HTMLButtonElement);

/**
 * The fields of a form that are not empty.
 * @param {HTMLFormElement} form
 * @returns {Record<string, string>}
 */
export function values(form) {
  return Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]).filter(([, value]) => value));
}

/**
 * @param {string} text
 * @param {string} [tone]
 */
export const badge = (text, tone = "") => make("span", { className: `badge ${tone}` }, text);

/** @param {string} reason */
export const reasonBadge = (reason) => badge(reason, /failed|exhausted|undecodable/.test(reason) ? "bad" : "warn");

/**
 * The terms and values of a `<dl>`, without those that have no value.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs) {
  return pairs.flatMap(([name, value]) => (value ? [make("dt", {}, name), make("dd", {}, value)] : []));
}

/**
 * Makes the buttons in `container` one stop for Tab, with the arrow keys moving among them.
 * @param {HTMLElement} container
 * @returns {(...children: Child[]) => void} Replaces its content, and keeps the focus: on the
 *   button with the same `value`, or else at the same place.
 */
export function roving(container) {
  const buttons = () => [...container.querySelectorAll("button")];
  /** @param {EventTarget | null | undefined} current */
  const mark = (current) => buttons().forEach((it) => (it.tabIndex = it === current ? 0 : -1));
  container.addEventListener("focusin", (event) => mark(event.target));
  container.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const all = buttons();
    const at = all.findIndex((it) => it === event.target);
    const to = { ArrowDown: at + 1, ArrowRight: at + 1, ArrowUp: at - 1, ArrowLeft: at - 1, Home: 0, End: all.length - 1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    all[to]?.focus();
  });
  return (...children) => {
    const before = buttons();
    const at = Math.max(0, before.findIndex((it) => it.tabIndex === 0));
    const focused = container.contains(document.activeElement);
    fill(container, ...children);
    const after = buttons();
    const current = after.find((it) => it.value && it.value === before[at]?.value) ?? after[at] ?? after.at(-1);
    mark(current);
    if (focused) current?.focus({ preventScroll: true });
  };
}
