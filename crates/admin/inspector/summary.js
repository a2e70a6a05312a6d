// How full the queue is, the chart, and the groups.

import { byId, facts, fill, make, reasonBadge, roving, typed } from "./dom.js";
import { counted, duration, localTime, number } from "./format.js";

/** @typedef {(fields: Record<string, string>) => void} Narrow Sets fields of the filter. */

const fillChart = roving(byId("chart"));
const fillGroups = roving(byId("groups"));

/** @param {import("./api.js").Overview} queue */
export function showQueue(queue) {
  // No limit applies to parked letters.
  const share = queue.capacity ? (queue.waiting - queue.parked) / queue.capacity : 0;
  const fullness = typed("fullness", HTMLProgressElement);
  fullness.value = share;
  fullness.style.color = share >= 1 ? "var(--bad)" : share >= 0.8 ? "var(--warn)" : "";
  fill(byId("waiting"), number(queue.waiting));
  const percent = share > 0 && share < 0.01 ? "Under 1" : Math.floor(share * 100);
  fill(byId("room"), queue.capacity > 0 && `${percent}% of ${number(queue.capacity)} places`);
  fill(byId("store"), `store: ${queue.store}`);
  fill(
    byId("queue-facts"),
    ...facts([
      ["Oldest", queue.oldest_age_seconds === null ? "–" : duration(queue.oldest_age_seconds)],
      ["Parked · being replayed", `${number(queue.parked)} · ${number(queue.replaying)}`],
      ["Replayed · failed again", `${number(queue.replayed)} · ${number(queue.replay_failed)}`],
      ["Evicted", make("span", { className: queue.evictions ? "bad" : "" }, number(queue.evictions))],
    ]),
  );

  const notice = queue.failing
    ? `The store is failing. ${counted(queue.backlog, "letter")} in memory will be written when it recovers.`
    : queue.capacity === 0 && "This system keeps no letters. Set quillon.dead-letters.store to memory or persistent.";
  fill(byId("store-notice"), notice);
  byId("store-notice").hidden = !notice;
}

/** @param {string} text What to show in place of the chart and the groups. */
export function showNoStats(text) {
  for (const fillPart of [fillChart, fillGroups]) fillPart(make("p", { className: "muted" }, text));
  for (const id of ["chart-scale", "chart-from", "chart-to", "group-count"]) fill(byId(id));
}

/**
 * @param {import("./api.js").Stats} stats
 * @param {Narrow} narrow
 */
export function showStats(stats, narrow) {
  if (stats.total === 0) return showNoStats("No letters");
  showChart(stats, narrow);
  const cut = stats.groups.length < stats.group_count ? `largest ${stats.groups.length} of ` : "";
  fill(byId("group-count"), cut + counted(stats.group_count, "group"));
  fillGroups(
    ...stats.groups.map(({ count, ...group }) =>
      make(
        "button",
        { className: "plain", title: Object.values(group).join("\n"), onclick: () => narrow(group) },
        make("strong", { className: "number" }, number(count)),
        make("span", { className: "cut" }, group.recipient),
        make("span", { className: "cut muted" }, group.message_type),
        reasonBadge(group.reason),
      ),
    ),
  );
}

/**
 * @param {import("./api.js").Stats} stats
 * @param {Narrow} narrow
 */
function showChart({ histogram, bucket_seconds }, narrow) {
  const peak = Math.max(...histogram.map((bucket) => bucket.count));
  /** @param {string} start */
  const lastSecond = (start) => localTime(Date.parse(start) + (bucket_seconds - 1) * 1_000);
  fill(byId("chart-scale"), `peak ${number(peak)} in ${duration(bucket_seconds)}`);
  fill(byId("chart-from"), localTime(histogram[0].start));
  fill(byId("chart-to"), lastSecond(histogram[histogram.length - 1].start));
  fillChart(
    ...histogram.map(({ start, count }) => {
      const bar = make("span", {});
      bar.style.height = count ? `max(2px, ${(100 * count) / peak}%)` : "0";
      const title = `${localTime(start)}: ${counted(count, "letter")}`;
      const onclick = () => narrow({ within: "", since: localTime(start), until: lastSecond(start) });
      return make("button", { className: "plain", title, ariaLabel: title, onclick }, bar);
    }),
  );
}
