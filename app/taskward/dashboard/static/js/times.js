// Shows each <time> in the reader's zone and locale.
import { mention } from "./status.js";

const format = (options) => new Intl.DateTimeFormat(undefined, options);
const EXACT = format({ dateStyle: "full", timeStyle: "long" });
const ZONE = EXACT.resolvedOptions().timeZone ?? "UTC";
const formats = new Map();

function clock(moment, withSeconds) {
  const today = new Date();
  const options = { hour: "numeric", minute: "2-digit" };
  if (withSeconds) options.second = "2-digit";
  if (moment.toDateString() !== today.toDateString()) Object.assign(options, { day: "numeric", month: "short" });
  if (moment.getFullYear() !== today.getFullYear()) options.year = "numeric";
  // Making a format costs far more than using it.
  const key = Object.keys(options).join();
  if (!formats.has(key)) formats.set(key, format(options));
  return formats.get(key).format(moment);
}

export function localize(root) {
  // As the field's default, so that it does not count as typed text.
  for (const field of root.querySelectorAll("input[data-zone]")) field.setAttribute("value", ZONE);
  for (const time of root.querySelectorAll("time[datetime]:not([data-local])")) {
    const moment = new Date(time.getAttribute("datetime"));
    // A day with no time, or a duration, is the same in every zone.
    if (!time.getAttribute("datetime").includes(":") || Number.isNaN(moment.getTime())) continue;
    time.setAttribute("data-local", "");
    time.setAttribute("title", EXACT.format(moment));
    if (time.hasAttribute("data-clock")) time.textContent = clock(moment, time.dataset.clock === "seconds");
  }
}

// A touch screen shows no `title`.
document.addEventListener("click", ({ target }) => {
  const time = target.closest("time[data-local]");
  if (time && !time.closest("a, button")) mention(time.getAttribute("title"));
});
document.addEventListener("refreshed", () => localize(document));
localize(document);
