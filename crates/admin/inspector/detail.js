// One letter, in a drawer.

import { offerPurge, offerReplay } from "./actions.js";
import { json, latest } from "./api.js";
import { button, byId, facts, fill, make, reasonBadge, typed } from "./dom.js";
import { indented, localTime, number, payloadText } from "./format.js";

/** @import { Bytes, Letter } from "./api.js" */

const dialog = typed("detail", HTMLDialogElement);
const signal = latest();

/**
 * @param {string} id
 * @param {() => void} changed Called when the letter may have been replayed or purged.
 */
export async function openDetail(id, changed) {
  /** @type {Letter} */
  const letter = await json(`dead-letters/${id}`, { signal: signal() });
  fill(byId("detail-title"), letter.message_type);
  fill(byId("detail-body"), ...describe(letter));

  const done = () => {
    dialog.close();
    changed();
  };
  const replayable = letter.status === "failed" && letter.payload.degraded === undefined;
  button("replay-one").disabled = !replayable;
  button("edit-one").disabled = !replayable || !!letter.payload.in_memory;
  byId("replay-one").onclick = () => offerReplay({ id }, done);
  // A transport's payload goes out as typed, so it is not indented for the editor.
  const text = letter.source?.transport ? letter.payload_text : indented(letter.payload_text ?? "");
  byId("edit-one").onclick = () => offerReplay({ id }, done, text ?? "");
  byId("purge-one").onclick = () => offerPurge({ id }, done);
  dialog.showModal();
  byId("detail-body").scrollTop = 0;
}

/** @param {Bytes | undefined} bytes */
const bytesText = (bytes) => (bytes && typeof bytes === "object" ? `base64: ${bytes.base64}` : bytes);

/**
 * @param {string} title
 * @param {Node | null | false | "" | undefined} content
 */
const section = (title, content) => (content ? [make("h3", {}, title), content] : []);

/** @param {Parameters<typeof facts>[0]} pairs */
const list = (pairs) => make("dl", { className: "facts" }, ...facts(pairs));

/** @param {Letter} letter */
function describe(letter) {
  const { payload, source } = letter;
  /** @param {string} text */
  const notice = (text) => make("p", { className: "notice warn" }, text);
  /** @type {[string, string][]} */
  const events = letter.history.map(({ at, kind, via, detail }) => [
    localTime(at),
    kind.replace("-", " ") + (via ? ` via ${via}` : "") + (detail ? `: ${detail}` : ""),
  ]);
  return [
    letter.in_doubt && notice("In doubt: it may have taken effect, or its asker may have tried again."),
    letter.redacted && notice("Redacted: a sanitizer changed it."),
    list([
      ["Id", make("span", { className: "mono" }, letter.id)],
      ["Status", letter.status],
      ["Reason", reasonBadge(letter.reason)],
      ["Recipient", letter.recipient],
      ["Sender", letter.sender],
      ["Error type", letter.error_type],
      ["Attempts", letter.attempts?.toString()],
      ["Replays", number(letter.replay_count)],
      ["Trace", letter.trace_id],
      ["Encoding", payload.codec && `${payload.codec}, version ${payload.version}`],
      ["Transport", source?.transport],
      ["Handler", source?.handler],
      ["Position", source?.position],
      ["Event", source?.event_id],
      ["Key", bytesText(source?.key)],
    ]),
    ...section("Error", letter.error && make("pre", { className: "bad" }, letter.error)),
    ...section("Payload", make("pre", {}, indented(payloadText(payload, letter.payload_text)))),
    ...section("Original payload", letter.original && make("pre", {}, indented(payloadText(letter.original, letter.original_text)))),
    ...section("Headers", source && source.headers.length > 0 && list(source.headers.map(({ name, value }) => [name, bytesText(value) || "(empty)"]))),
    ...section("History", list([[localTime(letter.failed_at), "failed"], ...events])),
  ];
}

byId("detail-close").onclick = () => dialog.close();
// A click on the backdrop is reported as one on the dialog itself.
dialog.onpointerdown = (event) => event.target === dialog && dialog.close();
