// One stream: its state, its alerts and its charts.
import { accept, acknowledge, mute, unmute } from "./actions.js";
import { adjust, variant, view } from "./address.js";
import { showAlerts } from "./alerts.js";
import { $, fill, offer, write } from "./dom.js";
import { state } from "./site.js";
import { HEALTH, count, duration, number, percent, phrases, scores, zone } from "./words.js";

const HOUR = 3600, DAY = 86400;
const TIME_RANGES = [["Hour", HOUR], ["Day", DAY], ["Week", 7 * DAY], ["Month", 31 * DAY], ["Year", 366 * DAY]];
const STEP_RANGES = [["1,000 steps", 1000], ["10,000", 10000]];
const WHOLE = { from: null, to: null, alert: null, last: null };

const planned = ({ future }) => future?.plan?.some((value) => value != null);
const zoom = () => (view.from && view.to ? [+view.from, +view.to].sort((a, b) => a - b) : null);

export function showState(summary, log) {
  const { name, health, age_seconds: age } = summary;
  write($("#name"), name);
  $("#health").dataset.health = health;
  write($("#health"), health === "muted" ? state(summary) : HEALTH[health]);
  write($("#facts"), phrases(
    summary.steps_seen != null && count(summary.steps_seen, "row"), summary.period_seconds && `one every ${duration(summary.period_seconds)}`,
    scores(summary), age >= 5 && `last forecast ${duration(Math.round(age))} ago`,
  ));
  const unseen = log.alerts.filter((alert) => !alert.acknowledged_time);
  Object.assign($("#acknowledge"), { hidden: unseen.length < 2, onclick: () => acknowledge(...unseen) });
  Object.assign($("#accept"), { hidden: !summary.alerts.length, onclick: () => accept(name) });
  Object.assign($("#mute"), { hidden: health === "muted", onclick: () => mute(name) });
  Object.assign($("#unmute"), { hidden: health !== "muted", onclick: () => unmute(name) });
  showAlerts($("#stream"), log);
}

function showTools({ timed, reach: [first, last], period_seconds: period, page, pages, horizon, level, channels }) {
  const useful = ([, span]) => String(span) === view.last || (span < last - first && !(timed && span < 10 * period));
  const ranges = [["Latest", null], ...(timed ? TIME_RANGES : STEP_RANGES).filter(useful), ["All", "all"]];
  fill($("#ranges"), "#range-template", ranges, (link, [label, span]) => {
    link.href = variant({ ...WHOLE, last: span });
    link.ariaCurrent = !zoom() && !view.alert && String(span) === String(view.last ?? null) ? "true" : null;
    write(link, label);
  });
  offer($("#page"), Array.from({ length: pages }, (_, p) => [p + 1, `Channels: page ${p + 1} of ${pages}`]), page);
  offer($("#lead"), [["last", `Past forecasts: ${horizon} steps ahead`], ["next", "Past forecasts: 1 step ahead"]], view.lead ?? "last");
  const anyPast = channels.some(({ past }) => past);
  $("#page").hidden = pages < 2;
  $("#lead").hidden = horizon < 2 || !anyPast;
  $("#key .past").hidden = !anyPast;
  $("#key .spread").hidden = !channels.some(({ spread }) => spread);
  write($("#key .band"), level ? `${+(level * 100).toFixed(1)}% interval` : "interval");
}

function total([window, { point, lower, upper, so_far: soFar, unit, method }]) {
  const name = `${/^\d/.test(window) ? "next " : ""}${window}${method === "mean" ? ", mean" : ""}`;
  const sum = point == null ? "not known yet" : `${number(point)}${unit ? ` ${unit}` : ""} (${number(lower)} to ${number(upper)})`;
  return phrases(`${name}: ${sum}`, soFar && `${number(soFar)} so far`);
}

function showChannel(card, channel, alerts) {
  const { name, unit, value, estimate, crossing_probability: chance } = channel;
  const standsIn = value != null && value === estimate && value !== channel.reading;
  const own = alerts.filter(({ channels }) => channels.includes(name));
  const kinds = [...new Set(own.filter(({ closed }) => !closed).map(({ kind }) => kind))];
  card.classList.toggle("alerting", kinds.length > 0);
  card.ariaCurrent = name === view.channel ? "true" : null;
  write($("h2", card), name);
  write($(".kinds", card), kinds.join(", "));
  write($(".linked", card), own.find(({ id }) => String(id) === view.alert)?.message ?? "");
  write($(".value", card), `${standsIn ? "≈ " : ""}${number(value)}${unit ? ` ${unit}` : ""}`);
  write($(".about", card), phrases(
    channel.rate && "increase in each step",
    channel.input ? `input, ${planned(channel) ? "with its plan" : "not forecast"}` : scores(channel) || "not scored yet",
    estimate != null && `virtual sensor ${number(estimate)}`,
    chance != null && (channel.crossing_steps === 0 ? "past its limit" : `${percent(chance)} chance of crossing a limit`),
  ));
  fill($(".totals", card), "#total-template", Object.entries(channel.totals ?? {}).map(total), write);
}

export function showChannels(stream, log) {
  const charted = Boolean(stream.x) && "Plotly" in window;
  fill($("#channels"), "#channel-template", stream.channels, (card, channel) => showChannel(card, channel, log.alerts));
  $("#stream").classList.toggle("timed", Boolean(stream.timed));
  if (stream.x) showTools(stream);
  $("#tools").hidden = !stream.x;
  $("#key").hidden = $("#ranges").hidden = !charted;
  for (const chart of document.querySelectorAll(".channel .chart")) chart.hidden = !charted;
  for (const part of ["sources", "weights"]) $(`#${part}`).hidden = !charted || !stream[part].length;
}

/** Channels may have joined an open alert since it was stored, and the log has those. */
function spansOf(name, { spans, x }, log) {
  const channelsOf = ({ id, channels }) => log.alerts.find((alert) => alert.id === id)?.channels ?? channels;
  return spans.filter((span) => !channelsOf(span).length || channelsOf(span).includes(name))
    .map(({ start, end }) => ({ from: start, to: end ?? x.at(-1) }));
}

export async function drawCharts(stream, log) {
  const { x, ahead, reach, level } = stream;
  const onZoom = (range) => adjust({ from: range && +range[0].toFixed(3), to: range && +range[1].toFixed(3) });
  const shared = () => ({ x, reach, zone: stream.timed ? zone() : null, xTitle: "step", zoom: zoom(), onZoom });
  for (const [i, channel] of stream.channels.entries()) {
    const { name, readings, spread, past, limits, future: { point, lower, upper, plan } } = channel;
    const future = plan ? { x: ahead, point: plan, name: "plan" } : point && { x: ahead, point, lower, upper };
    await Charts.forecast($(".chart", $("#channels").children[i]), {
      ...shared(), readings, spread, past, future, limits, level, legend: false, spans: spansOf(name, stream, log),
    });
  }
  const sources = stream.sources.map((y, s) => ({ name: `source ${s}`, y })), weights = stream.weights.map(([name, y]) => ({ name, y }));
  if (sources.length) await Charts.lines($("#sources .chart"), { ...shared(), series: sources, lanes: true, legend: false });
  if (weights.length) await Charts.shares($("#weights .chart"), { ...shared(), series: weights });
}
