// The live page. It polls, and asks again only once it has drawn the last answer, so it can never fall behind.
// Names reach the page through textContent and Charts alone, and so stay text.
"use strict";

const PAUSE_MS = 1000, LISTED = 60;
const HEALTH = { alert: "alert", silent: "silent", watching: "normal", warming_up: "warming up", muted: "muted" };
const $ = (selector, parent = document) => parent.querySelector(selector);
const narrow = matchMedia("(max-width: 760px)");
let streams = [], listed = LISTED, shown = null, drawn = null, wake = () => {};

const number = (value) => (value == null ? "–" : String(+value.toPrecision(Math.abs(value) >= 1e4 ? 8 : 4)));
const percent = (share) => `${Math.round(share * 100)}%`;
const count = (n, noun) => `${n.toLocaleString()} ${noun}${n === 1 ? "" : "s"}`;
const phrases = (...parts) => parts.filter(Boolean).join(" · ");
const scores = ({ skill, coverage }) => skill != null && `skill ${percent(skill)} · coverage ${percent(coverage)}`;
const when = (time, step) => (time ? new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" }) : `step ${step}`);

function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([size]) => seconds >= size) ?? [0.001, "ms"];
  return `${+(seconds / size).toPrecision(2)} ${unit}`;
}

// Text is left alone unless it changes, so that it can be selected and is not read aloud again.
function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function setHealth(element, health, text = HEALTH[health]) {
  element.dataset.health = health;
  write(element, text);
}

/** Give `parent` one child for each item, reusing those that it has. */
function fill(parent, template, items, show) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  while (parent.children.length < items.length) parent.append($(template).content.firstElementChild.cloneNode(true));
  items.forEach((item, index) => show(parent.children[index], item));
}

function showList() {
  const order = Object.keys(HEALTH), wanted = $("#search").value.toLowerCase();
  const rank = ({ health }) => Math.min(order.indexOf(health), 2);
  const collator = new Intl.Collator([], { numeric: true });
  const matches = streams.filter(({ name }) => name.toLowerCase().includes(wanted))
    .sort((a, b) => rank(a) - rank(b) || collator.compare(a.name, b.name));
  const asked = new URLSearchParams(location.hash.slice(1)).get("stream");
  shown = asked ?? (narrow.matches ? null : shown ?? matches[0]?.name ?? null);

  fill($("#streams"), "#stream-template", matches.slice(0, listed), (link, stream) => {
    link.href = `#${new URLSearchParams({ stream: stream.name })}`;
    link.dataset.health = stream.health;
    link.title = stream.name;
    link.ariaCurrent = stream.name === shown ? "page" : null;
    write($(".name", link), stream.name);
    const state = [...new Set(stream.alerts)].join(", ") || HEALTH[stream.health];
    write($(".note", link), phrases(state, stream.skill != null && `skill ${percent(stream.skill)}`));
  });
  $("#more").hidden = matches.length <= listed;
  write($("#more"), `Show more (${(matches.length - listed).toLocaleString()} left)`);
  $("#none").hidden = matches.length > 0;
  write($("#none"), streams.length ? "No stream matches." : "Waiting for the first reading.");
  const alerting = streams.filter(({ alerts }) => alerts.length).length;
  write($("#tally"), phrases(count(streams.length, "stream"), alerting && `${alerting.toLocaleString()} with alerts`));
  document.title = `${alerting ? `(${alerting}) ` : ""}streamforecast`;
}

function showNotices(notices) {
  if ($("#notices").textContent === notices.join("")) return;
  $("#notices").replaceChildren(...notices.map((text) => Object.assign(document.createElement("p"), { textContent: text })));
}

function showAlert(element, alert) {
  write($(".kind", element), alert.kind);
  write($(".message", element), alert.message);
  const since = when(alert.since_time, alert.since);
  write($(".when", element), alert.closed ? `${since} – ${when(alert.until_time, alert.until)}` : `since ${since}`);
}

/** The x axis: the kept rows, with an empty one after each gap so that lines break there. */
function timeline({ rows, times, period_seconds: period }) {
  const index = new Map(rows.map((row, i) => [row, i])), last = rows.at(-1);
  const steps = rows.flatMap((row) => (index.has(row + 1) || row === last ? [row] : [row, row + 1]));
  const timed = period && times.every(Boolean);
  const at = (row) => {
    const known = [row, row - 1, last].find((near) => index.has(near));
    return timed ? Date.parse(times[index.get(known)]) / 1000 + (row - known) * period : row;
  };
  return {
    axis: { x: steps.map(at), zone: timed ? Intl.DateTimeFormat().resolvedOptions().timeZone : null, xTitle: "step" },
    ahead: (horizon) => Array.from({ length: horizon }, (_, h) => at(last + 1 + h)),
    align: (values, lead = 0) => steps.map((row) => values[index.get(row - lead)] ?? null),
    span: (alert) => (alert.until ?? last) >= rows[0] && { from: at(Math.max(alert.since, rows[0])), to: at(alert.until ?? last) },
  };
}

const concerns = (alert, channel) => alert.channels.includes(channel.name);

function showChannel(card, channel, alerts) {
  const standsIn = channel.value != null && channel.value === channel.estimate && channel.value !== channel.reading;
  const chance = channel.crossing_probability;
  card.classList.toggle("alerting", alerts.some((alert) => !alert.closed && concerns(alert, channel)));
  write($("h2", card), channel.name);
  write($(".value", card), `${standsIn ? "≈ " : ""}${number(channel.value)}`);
  write($("p", card), phrases(
    scores(channel) || "not scored yet",
    channel.estimate != null && `virtual sensor ${number(channel.estimate)}`,
    chance != null && (channel.crossing_steps ? `${percent(chance)} chance of crossing a limit` : "past its limit"),
  ));
}

async function drawCharts(stream) {
  const { axis, ahead, align, span } = timeline(stream), view = `${stream.name} ${$("#page").value}`, made = $("#lead").value;
  for (const [i, channel] of stream.channels.entries()) {
    const { point, lower, upper, past, limits } = channel, lead = made === "next" ? 1 : point.length;
    const earlier = Object.fromEntries(["point", "lower", "upper"].map((part) => [part, align(past[`${made}_${part}`], lead)]));
    await Charts.forecast($(".chart", $("#channels").children[i]), {
      ...axis, view, readings: align(past.reading), past: earlier, future: { x: ahead(point.length), point, lower, upper },
      legend: false, limits: limits ?? [],
      spans: stream.alerts.filter((alert) => concerns(alert, channel)).map(span).filter(Boolean),
    });
  }
  const sources = stream.sources.map((y, s) => ({ name: `source ${s}`, y: align(y) }));
  if (sources.length) await Charts.lines($("#sources .chart"), { ...axis, view, series: sources, lanes: true, legend: false });
  const weights = stream.weights.map(({ name, y }) => ({ name, y: align(y) }));
  if (weights.length) await Charts.shares($("#weights .chart"), { ...axis, view, series: weights });
}

async function showStream(stream) {
  const { alerts, channels, pages, period_seconds: period, age_seconds: age } = stream, charted = "Plotly" in window;
  write($("#name"), stream.name);
  setHealth($("#health"), stream.health);
  write($("#facts"), phrases(
    stream.steps_seen == null ? "no reading since the daemon started" : count(stream.steps_seen, "row"),
    period && `one every ${duration(period)}`, scores(stream), age >= 5 && `last forecast ${duration(age)} ago`,
  ));
  fill($("#alerts"), "#alert-template", alerts.filter(({ closed }) => !closed), showAlert);
  fill($("#earlier div"), "#alert-template", alerts.filter(({ closed }) => closed), showAlert);
  fill($("#channels"), "#channel-template", channels, (card, channel) => showChannel(card, channel, alerts));

  const horizon = channels[0]?.point.length ?? 1;
  write($("#lead [value=last]"), `Past forecasts: ${horizon} steps ahead`);
  if ($("#page").length !== pages) {
    $("#page").replaceChildren(...Array.from({ length: pages }, (_, p) => new Option(`Channels: page ${p + 1} of ${pages}`, p)));
  }
  write($("#key .band"), stream.level ? `${+(stream.level * 100).toFixed(1)}% interval` : "interval");
  $("#key").hidden = !charted || !channels.length;
  $("#page").hidden = pages < 2;
  $("#lead").hidden = horizon < 2 || !charted;
  $("#earlier").hidden = !alerts.some(({ closed }) => closed);
  $("#sources").hidden = !stream.sources.length || !charted;
  $("#weights").hidden = !stream.weights.length || !charted;
  for (const chart of document.querySelectorAll(".channel .chart")) chart.hidden = !charted;

  const picture = JSON.stringify([stream.name, stream.rows.at(-1), $("#page").value, $("#lead").value, alerts]);
  if (charted && channels.length && picture !== drawn) await drawCharts(stream);
  drawn = picture;
}

async function ask(path) {
  const response = await fetch(new URL(path, location.origin + location.pathname), { signal: AbortSignal.timeout(20000) });
  if (response.status === 404) return null;
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function refresh() {
  const overview = await ask("api/streams");
  streams = overview.streams;
  setHealth($("#daemon"), ...(overview.problems.length ? ["alert", "needs attention"] : ["watching", "live"]));
  showNotices([...overview.problems, overview.no_charts].filter(Boolean));
  showList();
  const stream = shown == null ? null : await ask(`api/stream?${new URLSearchParams({ name: shown, page: $("#page").value || 0 })}`);
  $("main").hidden = !stream;
  if (stream) await showStream(stream);
}

async function poll() {
  for (;;) {
    const woken = new Promise((resolve) => (wake = resolve));
    try {
      if (!document.hidden) await refresh();
    } catch (error) {
      setHealth($("#daemon"), "alert", "disconnected");
      showNotices([`The daemon does not answer (${error.message}). What is shown may be out of date.`]);
    }
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, PAUSE_MS))]);
  }
}

addEventListener("hashchange", () => { $("#page").replaceChildren(); scrollTo(0, 0); wake(); });
$("#search").addEventListener("input", () => { listed = LISTED; showList(); });
$("#more").addEventListener("click", () => { listed += 4 * LISTED; showList(); });
$(".controls").addEventListener("change", () => wake());
poll();
