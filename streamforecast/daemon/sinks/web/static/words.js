// Numbers, times and states as text.
import { view } from "./address.js";

export const HEALTH = {
  stopped: "stopped", alert: "alert", silent: "silent", recovered: "had trouble", muted: "muted",
  watching: "normal", warming_up: "warming up", waiting: "no forecast yet",
};
export const LOCAL_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const formats = new Map();

export const percent = (share) => `${Math.round(share * 100)}%`;
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
export const phrases = (...parts) => parts.filter(Boolean).join(" · ");
export const scores = ({ skill, coverage }) => skill != null && `skill ${percent(skill)} over the last value · coverage ${percent(coverage)}`;

/** Four digits, or more for a large number, which may vary only in its last ones. */
export function number(value) {
  if (value == null) return "–";
  const size = Math.abs(value), whole = Math.floor(Math.log10(size)) + 1;
  if (size && (size < 1e-6 || size >= 1e15)) return value.toExponential(3);
  return value.toLocaleString("en", { maximumSignificantDigits: Math.max(4, whole + 2) });
}

/** In its two largest units, as in "2 h 23 min". */
export function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]], first = units.findIndex(([size]) => seconds >= size);
  if (seconds < 60) return seconds < 1 ? `${+(1000 * seconds).toPrecision(3)} ms` : `${+seconds.toPrecision(3)} s`;
  const [[size, unit], [smaller, smallerUnit]] = units.slice(first), rest = Math.floor((seconds % size) / smaller);
  return `${Math.floor(seconds / size)} ${unit}${rest ? ` ${rest} ${smallerUnit}` : ""}`;
}

function format(timeZone) {
  const parts = { weekday: "short", day: "numeric", month: "short", year: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit" };
  if (!formats.has(timeZone)) formats.set(timeZone, new Intl.DateTimeFormat("en", { timeZone, hourCycle: "h23", ...parts }));
  return formats.get(timeZone);
}

/** That of the address, if there is such a zone. */
export function zone() {
  try {
    return format(view.zone ?? LOCAL_ZONE) && (view.zone ?? LOCAL_ZONE);
  } catch {
    return LOCAL_ZONE;
  }
}

function dayAndClock(time) {
  const { weekday, day, month, year, hour, minute, second } =
    Object.fromEntries(format(zone()).formatToParts(new Date(time)).map(({ type, value }) => [type, value]));
  return [`${weekday} ${day} ${month}${+year === new Date().getFullYear() ? "" : ` ${year}`}`, `${hour}:${minute}${second === "00" ? "" : `:${second}`}`];
}

/** `time` is ISO text or epoch milliseconds. */
export const moment = (time) => dayAndClock(time).join(" ");

export function stretch(from, to) {
  const [day, clock] = dayAndClock(to);
  return `${moment(from)} to ${day === dayAndClock(from)[0] ? clock : `${day} ${clock}`}`;
}
