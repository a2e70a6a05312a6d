// Values as people read them.

/** @param {number} value */
export const number = (value) => value.toLocaleString("en");

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/**
 * In the reader's time zone, as `2026-03-01 22:00:05`.
 * @param {string | number} time
 */
export function localTime(time) {
  const date = new Date(time);
  const shifted = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return shifted.toISOString().slice(0, 19).replace("T", " ");
}

/** @param {number} seconds */
export function duration(seconds) {
  /** @type {[number, string][]} */
  const units = [[86_400, "day"], [3_600, "hour"], [60, "minute"]];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [1, "second"];
  return counted(Math.floor(seconds / size), unit);
}

/**
 * Spells out the characters that are invisible or reorder the text around them.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/**
 * Indents JSON by moving only the white space between its tokens. Parsing it and writing it again
 * would round large numbers. Text that is not JSON comes back as it is.
 * @param {string} text
 */
export function indented(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const line = () => "\n" + "  ".repeat(Math.min(depth, 40));
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return (depth++, token + line());
    if (token === "}" || token === "]") return (depth--, line() + token);
    if (token === ",") return token + line();
    return token === ":" ? ": " : token.trim();
  });
}

/**
 * A payload's text, or what stands in its place.
 * @param {import("./api.js").Payload} payload
 * @param {string | null} text
 */
export function payloadText(payload, text) {
  if (text !== null) return text;
  if (payload.degraded !== undefined) return `Not kept: ${payload.degraded}`;
  return payload.in_memory ? "In memory only; register its type to see it." : `base64: ${payload.base64}`;
}
