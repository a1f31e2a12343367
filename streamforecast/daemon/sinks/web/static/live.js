// The live page. It polls, and asks again only once it has drawn the last answer, so it can never fall behind.
import { allowActions } from "./actions.js";
import { adjust, changes, variant, view } from "./address.js";
import { alertLimit } from "./alerts.js";
import { Refusal, ask } from "./api.js";
import { $, fill, offer, write } from "./dom.js";
import { days, showList, showOverview } from "./site.js";
import { drawCharts, showChannels, showState } from "./stream.js";
import { LOCAL_ZONE, zone } from "./words.js";

const PAUSE_MS = 1000, LONGEST_PAUSE_MS = 5000, REDRAW_MS = 30000;
let plotly, drawn = {}, place, arriving = !location.hash;

// It is large, so the list and the overview are shown first.
const loadPlotly = () => (plotly ??= new Promise((resolve, reject) => {
  const onerror = () => ((plotly = null), reject(new Error("the charts' script did not load")));
  document.head.append(Object.assign(document.createElement("script"), { src: "static/plotly.js", onload: resolve, onerror }));
}));

function showDaemon(health, text, notices) {
  $("#daemon").dataset.health = health;
  write($("#daemon"), text);
  fill($("#notices"), "#notice-template", notices.filter(Boolean), write);
}

function showPane(id) {
  for (const pane of document.querySelectorAll("main")) pane.hidden = pane.id !== id;
}

/** Once for each place that a link leads to. */
function scrollToPlace() {
  const before = place;
  place = JSON.stringify([view.stream, view.channel, view.alert]);
  if (place === before) return;
  scrollTo(0, 0);
  $("#stream:not([hidden]) .channel[aria-current]")?.scrollIntoView({ block: "nearest" });
}

async function refreshStream(summary, charted) {
  const asked = view, charts = charted && loadPlotly();
  const log = await ask("alerts", { stream: asked.stream, limit: alertLimit(summary.alerts.length) });
  // Charts are redrawn when they have changed, and now and then in case of an import or a restart.
  const alerts = log.alerts.map(({ id, state, channels }) => [id, state, channels]);
  const picture = JSON.stringify([asked, summary.changes, alerts, Math.floor(Date.now() / REDRAW_MS)]);
  const [stream] = await Promise.all([picture === drawn.picture ? drawn.stream : ask("stream", asked), charts]);
  if (asked !== view) return;
  showPane("stream");
  allowActions(log.can_act);
  showState({ ...summary, period_seconds: stream.period_seconds }, log);
  showChannels(stream, log);
  scrollToPlace();
  if (charted && stream.x && picture !== drawn.picture) await drawCharts(stream, log);
  drawn = { picture, stream };
}

async function refresh() {
  const { streams, problems, no_charts: noCharts, zone: siteZone } = await ask("streams", { days: days() });
  if (arriving && streams.length === 1) adjust({ stream: streams[0].name });
  arriving &&= !streams.length;
  offer($("#zone"), [...new Set([LOCAL_ZONE, siteZone ?? "UTC", "UTC", zone()])].map((name) => [name, `Times in ${name}`]), zone());
  showList(streams);
  const summary = streams.find(({ name }) => name === view.stream);
  if (summary) {
    await refreshStream(summary, !noCharts);
  } else if (view.stream) {
    write($("#missing p"), `This daemon has no stream called “${view.stream}”. Check the spelling, or choose one from the list.`);
    showPane("missing");
  } else {
    const log = await ask("alerts", { since: `${days()}d`, limit: alertLimit(streams.flatMap(({ alerts }) => alerts).length) });
    showPane("overview");
    allowActions(log.can_act);
    showOverview(streams, log);
    scrollToPlace();
    if (!noCharts) loadPlotly().catch(() => {}); // A stream's view tries again, and tells of a failure.
  }
  showDaemon(...(problems.length ? ["alert", "needs attention"] : ["watching", "live"]), [...problems, noCharts]);
}

async function poll() {
  let wake;
  changes.addEventListener("change", () => wake());
  document.addEventListener("visibilitychange", () => wake());
  for (;;) {
    const woken = new Promise((resolve) => (wake = resolve));
    const began = performance.now();
    try {
      if (!document.hidden) await refresh();
    } catch (error) {
      const [state, cause] = error instanceof Refusal ? ["refused", "The daemon refuses this request"] : ["disconnected", "The daemon does not answer"];
      showDaemon("alert", state, [`${cause} (${error.message}). What is shown may be out of date.`]);
    }
    // A view that is slow to make is asked for less often, which leaves the daemon and the browser time for other work.
    const pause = Math.min(Math.max(PAUSE_MS, 3 * (performance.now() - began)), LONGEST_PAUSE_MS);
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, pause))]);
  }
}

$("#search").addEventListener("input", ({ target }) => adjust({ find: target.value, listed: null }));
for (const select of document.querySelectorAll("select[data-key]")) {
  select.addEventListener("change", () => location.assign(variant({ [select.dataset.key]: select.value })));
}
poll();
