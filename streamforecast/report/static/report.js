// The backtest page reads without this. It adds sorting and the charts, and keeps what is on screen in the address.
"use strict";

(() => {
  const ALERT_CONTEXT_POINTS = 30;
  const part = (id) => document.getElementById(id), all = (selector) => [...document.querySelectorAll(selector)];
  const packed = all(".packed-charts"), unpacked = new Map();
  const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

  function remember(change) {
    const entries = Object.entries({ ...address(), ...change }).filter(([, value]) => value != null);
    history.replaceState(null, "", `#${new URLSearchParams(entries)}`);
  }

  function unpack(element) {
    const bytes = Uint8Array.from(atob(element.textContent), (character) => character.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
  }

  function button(textContent, onclick, properties = {}) {
    return Object.assign(document.createElement("button"), { textContent, onclick, ...properties });
  }

  // The address holds each table's order as `sort-ID=COLUMN`, counted from 1, and negative for descending.
  function sortTable(table, order) {
    const column = Math.abs(order) - 1, collator = new Intl.Collator("en", { numeric: true }), body = table.tBodies[0];
    const key = ({ cells: { [column]: cell } }) => (cell?.dataset.value === undefined ? cell?.textContent : parseFloat(cell.dataset.value));
    const unknown = (row) => key(row) === undefined || Number.isNaN(key(row)) || row.matches(".failed");
    const compare = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));
    [...table.tHead.rows[0].cells].forEach((head, i) => (head.ariaSort = i !== column ? null : order > 0 ? "ascending" : "descending"));
    body.append(...[...body.rows].sort((a, b) =>
      unknown(a) || unknown(b) ? unknown(a) - unknown(b) : Math.sign(order) * compare(key(a), key(b))));
  }

  function makeSortable(table) {
    const key = `sort-${table.id}`, sample = table.querySelector("tbody tr:not(.failed)");
    for (const [i, head] of [...table.tHead.rows[0].cells].entries()) {
      const first = sample.cells[i].matches(".number") ? -(i + 1) : i + 1;
      head.replaceChildren(button(head.textContent, () => {
        const order = +address()[key] === first ? -first : first;
        remember({ [key]: order });
        sortTable(table, order);
      }));
    }
  }

  function fillSwitch(id, key, chosen, options) {
    part(id).hidden = options.length < 2;
    part(id).replaceChildren(...options.map(([value, text]) => button(text, () => {
      remember({ [key]: value, ...(key === "view" && { from: null, to: null, alert: null }) });
      show();
    }, { ariaPressed: String(chosen === value) })));
  }

  /** The points of a view that an alert spans. */
  const pointsOf = ({ since, until }, { rows }) =>
    [Math.max(Axis.bisect(rows, since + 1) - 1, 0), Math.min(Axis.bisect(rows, until ?? Infinity), rows.length - 1)];

  function zoomOn(alert, view) {
    const [first, last] = pointsOf(alert, view), context = Math.max(ALERT_CONTEXT_POINTS, last - first);
    return [view.x[Math.max(first - context, 0)], view.x.at(Math.min(last + context, view.x.length - 1))];
  }

  function drawForecast(file, c, state) {
    const channel = file.channels[c], alert = file.alerts[state.alert], last = file.ahead.length - 1;
    const ending = file.ending && (alert ? alert.since >= file.ending.rows[0] : state.view === "ending");
    const view = ending ? file.ending : file.outline, { readings: { point, ...spread }, past } = view.channels[c];
    const lead = state.lead === "near" || !last ? "near" : "far";
    fillSwitch("views", "view", ending ? "ending" : "outline", file.ending ? [["outline", "Whole recording"], ["ending", "Last rows"]] : []);
    fillSwitch("leads", "lead", lead, last ? [["near", `${file.ahead[0]} ahead`], ["far", `${file.ahead[last]} ahead`]] : []);
    part("caption").textContent = (view.width > 1 ? `Each point is the mean of ${view.width.toLocaleString("en")} rows, and the bands span them. ` : "") +
      "Alerts are shaded red. Drag or pinch to zoom.";
    const spans = file.alerts
      .filter(({ channels, until }) => (channels.includes(c) || !channels.length) && (until ?? Infinity) >= view.rows[0])
      .map((each) => pointsOf(each, view)).map(([first, end]) => ({ from: view.x[first], to: view.x[end] }));
    return Charts.forecast(part("forecast"), {
      x: view.x, zone: file.zone, xTitle: file.unit, readings: point, spread, level: file.level, limits: channel.limits, spans,
      past: { ...past[+(lead === "far")], name: `forecast ${file.ahead[lead === "far" ? last : 0]} before` },
      future: { x: file.future_x, ...channel.future },
      zoom: +state.from < +state.to ? [+state.from, +state.to] : alert ? zoomOn(alert, view) : null,
      onZoom: (zoom) => remember({ channel: c, view: ending ? "ending" : null, alert: null, from: zoom?.[0], to: zoom?.[1] }),
    });
  }

  // A card whose expert is not in use is left out.
  function card(id, shown, draw) {
    part(id).closest(".card").hidden = !shown;
    return shown && draw(part(id));
  }

  function drawScores(file, channel, view) {
    const ahead = { view, x: file.ahead.map((_, h) => h + 1), names: file.ahead, period: file.period, xTitle: "time ahead", include: [0] };
    const main = { name: "forecast", style: "main", y: channel.mae }, over = { view, x: file.slow_x, zone: file.zone, xTitle: file.unit };
    const network = channel.hurst.some((value) => value != null), worst = Math.max(...channel.mae, ...channel.baselines[0].y);
    const sources = file.sources.values.map((y, source) => ({ name: `source ${source}`, y }));
    const drawn = [
      Charts.lines(part("skill"), { ...ahead, percent: true, legend: false, series: [{ name: "net skill", y: channel.net_skill }] }),
      Charts.lines(part("errors"), { ...ahead, series: [...channel.baselines.map((line) => ({ ...line, style: "baseline" })), main] }),
    ];
    return Promise.all(!part("inside").open ? drawn : [
      ...drawn,
      Charts.lines(part("experts"), { ...ahead, range: [0, 1.3 * worst || 1], series: [...channel.experts, main] }),
      Charts.shares(part("weights"), { ...over, series: channel.experts.map(({ name }, e) => ({ name, y: channel.weights[e] })) }),
      card("hurst", network, (element) => Charts.lines(element, { ...over, range: [0, 1.02], series: [{ name: "H", y: channel.hurst }] })),
      card("delay", network, (element) => Charts.lines(element, { ...over, include: [0], series: [{ name: "delay", y: channel.delay, style: "steps" }] })),
      card("sources", sources.length, (element) => Charts.lines(element, { ...over, x: file.sources.x, series: sources, lanes: true, legend: false })),
    ]);
  }

  async function show() {
    const hash = location.hash, state = address(), f = packed[state.file] ? +state.file : 0;
    if (!unpacked.has(f)) unpacked.set(f, unpack(packed[f]).json());
    const [file] = await Promise.all([unpacked.get(f), plotly]);
    if (hash !== location.hash) return show();
    const asked = file.alerts[state.alert]?.channels[0] ?? +state.channel;
    const c = file.channels[asked] ? asked : Math.max(file.channels.findIndex((channel) => channel.useful_steps), 0), channel = file.channels[c];

    all(".file").forEach((section, index) => section.classList.toggle("chosen", index === f));
    const current = [`#file=${f}`, `#file=${f}&channel=${c}`, `#file=${f}&alert=${state.alert}`];
    for (const link of all("tbody a")) link.ariaCurrent = current.includes(link.hash) ? "true" : null;
    for (const table of all(".sortable")) if (+state[`sort-${table.id}`]) sortTable(table, +state[`sort-${table.id}`]);
    part("charts").hidden = false;
    part("inside").open = "inside" in state;
    part("channel").textContent = packed.length > 1 ? `${file.name}: ${channel.name}` : channel.name;
    part("verdict").textContent = channel.verdict;
    await Promise.all([drawForecast(file, c, state), drawScores(file, channel, `${f} ${c}`)]);
  }

  // A click anywhere in a row follows its link, and keeps the choices that are not about one chart.
  async function follow(event) {
    const link = event.target.closest("tbody tr")?.querySelector("a");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || (!event.target.matches("a") && String(getSelection()))) return;
    event.preventDefault();
    const kept = Object.entries(address()).filter(([key]) => /^(sort-|lead|inside)/.test(key));
    history.pushState(null, "", link.hash + (kept.length ? `&${new URLSearchParams(kept)}` : ""));
    await show();
    part("forecast").closest(".card").scrollIntoView({ block: "nearest" });
  }

  const plotly = unpack(part("packed-plotly")).text()
    .then((textContent) => document.head.append(Object.assign(document.createElement("script"), { textContent })));
  document.body.classList.add("scripted");
  all(".sortable").forEach(makeSortable);
  document.addEventListener("click", follow);
  part("inside").addEventListener("toggle", ({ target }) => (remember({ inside: target.open ? 1 : null }), show()));
  addEventListener("popstate", show);
  show();
})();
