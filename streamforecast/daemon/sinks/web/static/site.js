// The list of streams, and the overview of the site.
import { linkTo, variant, view } from "./address.js";
import { showAlerts } from "./alerts.js";
import { $, fill, offer, write } from "./dom.js";
import { HEALTH, count, moment, percent, phrases } from "./words.js";

const STREAMS_AT_FIRST = 60, MOST_TROUBLED = 8, USUAL_DAYS = 7, FAR_FUTURE = 1e11;
const RANKS = ["stopped", "alert", "silent", "recovered", "muted"];
const collator = new Intl.Collator([], { numeric: true });

export const days = () => (view.days > 0 ? +view.days : USUAL_DAYS);
const lately = (days) => `the last ${days === 1 ? "24 hours" : count(days, "day")}`;
const alertCount = ({ alerts, recent }) => alerts.length + recent;

export function state({ health, alerts, recent, last_closed: last, muted_until: until }) {
  if (health === "muted") return until && until < FAR_FUTURE ? `muted until ${moment(Math.round(until / 60) * 60000)}` : "muted";
  if (health === "recovered") return `${count(recent, "alert")}, until ${moment(1000 * last)}`;
  return [...new Set(alerts)].join(", ") || HEALTH[health];
}

function showLink(link, stream, note) {
  link.href = linkTo({ stream: stream.name });
  link.dataset.health = stream.health;
  link.ariaCurrent = stream.name === view.stream ? "page" : null;
  write($(".name", link), stream.name);
  write($(".note", link), note);
}

export function showList(streams) {
  const wanted = (view.find ?? "").toLowerCase(), listed = parseInt(view.listed) || STREAMS_AT_FIRST;
  const rank = ({ health }) => (RANKS.includes(health) ? RANKS.indexOf(health) : RANKS.length);
  const matches = streams.filter(({ name }) => name.toLowerCase().includes(wanted))
    .sort((a, b) => rank(a) - rank(b) || collator.compare(a.name, b.name));
  fill($("#streams"), "#stream-template", matches.slice(0, listed), (link, stream) =>
    showLink(link, stream, phrases(state(stream), stream.health === "watching" && stream.skill != null && `skill ${percent(stream.skill)}`)));

  if ($("#search").value !== (view.find ?? "")) $("#search").value = view.find ?? "";
  for (const link of document.querySelectorAll("[data-home]")) link.href = linkTo({ days: days() });
  $("#home").ariaCurrent = view.stream ? null : "page";
  Object.assign($("#more-streams"), { hidden: matches.length <= listed, onclick: () => location.replace(variant({ listed: 5 * listed })) });
  write($("#more-streams"), `Show more (${(matches.length - listed).toLocaleString("en")} left)`);
  $("#none").hidden = matches.length > 0;
  write($("#none"), streams.length ? "No stream matches." : "Waiting for the first reading.");
  const alerting = streams.filter(({ alerts }) => alerts.length).length;
  write($("#tally"), phrases(count(streams.length, "stream"), alerting && `${alerting.toLocaleString("en")} with alerts`));
  document.title = `${alerting ? `(${alerting}) ` : ""}${phrases(view.stream, "streamforecast")}`;
}

export function showOverview(streams, log) {
  const total = (measure) => streams.reduce((sum, stream) => sum + measure(stream), 0);
  const open = total(({ alerts }) => alerts.length), ended = total(({ recent }) => recent), muted = total(({ health }) => health === "muted");
  offer($("#days"), [...new Set([1, USUAL_DAYS, 30, 365, days()])].map((n) => [n, `In ${lately(n)}`]), days());
  write($("#verdict"), phrases(
    open ? `${count(open, "alert")} open` : "No alert is open",
    `${ended ? ended.toLocaleString("en") : "none"} ended in ${lately(days())}`,
    muted && `${count(muted, "stream")} muted`,
  ));
  const troubled = streams.filter(alertCount).sort((a, b) => alertCount(b) - alertCount(a)).slice(0, MOST_TROUBLED);
  $("#troubled").hidden = !troubled.length;
  fill($("#troubled div"), "#stream-template", troubled, (link, stream) => showLink(link, stream, phrases(
    count(alertCount(stream), "alert"), stream.alerts.length ? `${stream.alerts.length} open` : `until ${moment(1000 * stream.last_closed)}`,
  )));
  showAlerts($("#overview"), log);
}
