// The backtest page. Names reach the document only as text.
(() => {
  const recordings = JSON.parse(document.getElementById("data").textContent);
  const chosen = { recording: 0, channel: 0, view: "outline", lead: 1 };
  const MOST_SPANS = 100;

  const part = (id) => document.getElementById(id);
  function make(tag, content = [], properties = {}) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...[content].flat());
    return element;
  }

  const count = (value) => value.toLocaleString("en");
  const figure = (value) => (value == null ? "–" : String(+value.toPrecision(3)));
  const percent = (value) => (value == null ? "–" : `${Math.round(value * 100)}%`);
  const moment = (time, row) =>
    time == null ? `row ${count(row)}` : typeof time === "number" ? `${time} s` : time.replace("T", " ");

  function choose(change) {
    Object.assign(chosen, change);
    showChannel(recordings[chosen.recording]);
  }

  function fillTable(id, titles, rows) {
    part(id).replaceChildren(make("thead", make("tr", titles.map((title) => make("th", title)))), make("tbody", rows));
  }

  function fillSwitch(id, key, options) {
    part(id).replaceChildren(...options.map(([value, text]) =>
      make("button", text, { ariaPressed: String(chosen[key] === value), onclick: () => choose({ [key]: value }) })));
  }

  // A card whose expert is not in use is left out.
  function card(id, shown, draw) {
    part(id).closest(".card").hidden = !shown;
    if (shown) draw(part(id));
  }

  function showRecording(index) {
    const recording = recordings[index], { channels, names, ending } = recording;
    document.title = `${recording.name}: backtest`;
    part("name").textContent = recording.name;
    part("about").textContent = [
      `${count(recording.rows)} rows${recording.period ? ` of ${recording.period}` : ""}`,
      recording.start != null && `${moment(recording.start)} to ${moment(recording.end)}`,
      recording.warm_up ? `scored after ${count(recording.warm_up)} rows` : "learned from cold, and scored from the first row",
    ].filter(Boolean).join(" · ");

    const alerts = Object.values(recording.alert_counts).reduce((sum, more) => sum + more, 0);
    part("headline").replaceChildren(...[
      [percent(recording.skill == null ? null : Math.abs(recording.skill)), `${recording.skill < 0 ? "more" : "less"} error than the last value`],
      [percent(recording.coverage), `of readings inside the ${percent(recording.level)} interval`],
      [`${channels.filter((channel) => channel.forecastable).length} of ${channels.length}`, "channels can be forecast"],
      [count(alerts), alerts === 1 ? "alert" : "alerts"],
    ].map(([value, text]) => make("div", [make("strong", value), make("span", text, { className: "muted" })], { className: "card" })));

    part("warnings").hidden = !recording.warnings.length;
    part("warnings").lastChild.replaceChildren(...recording.warnings.map((warning) => make("li", warning)));

    fillTable("channels", ["Channel", "Skill", "MAE", "RMSE", "NRMSE", "SMAPE", "Coverage", "In short"], channels.map((scores, channel) => {
      const cells = [names[channel], percent(scores.skill), figure(scores.mae), figure(scores.rmse), figure(scores.nrmse),
        scores.smape == null ? "–" : `${figure(scores.smape)}%`, percent(scores.coverage), scores.verdict];
      return make("tr", cells.map((cell) => make("td", cell)), {
        tabIndex: 0, className: scores.forecastable ? "" : "poor",
        onclick: () => choose({ channel }), onkeydown: (event) => event.key === "Enter" && choose({ channel }),
      });
    }));

    part("alert-count").textContent = !alerts ? "None." : Object.entries(recording.alert_counts).map(([kind, times]) =>
      `${count(times)} ${kind}`).join(", ") + (alerts > recording.alerts.length ? `; the first ${count(recording.alerts.length)} are listed.` : ".");
    part("alerts").hidden = !alerts;
    fillTable("alerts", ["From", "To", "Kind", "What happened"], recording.alerts.map((alert) => make("tr",
      [moment(alert.since_time, alert.since), alert.closed ? moment(alert.until_time, alert.until) : "the end", alert.kind, alert.message]
        .map((cell) => make("td", cell)))));

    card("sources", ending.sources.length, (element) => {
      element.style.height = `${Math.max(60 * ending.sources.length + 40, 160)}px`;
      const series = ending.sources.map((y, source) => ({ name: `source ${source}`, y }));
      Charts.lines(element, { x: ending.x, series, lanes: true, view: index, xTitle: xTitle(recording) });
    });
    const view = recording.outline.rows.length > ending.rows.length ? "ending" : "outline";
    choose({ recording: index, channel: Math.max(channels.findIndex((channel) => channel.forecastable), 0), view });
  }

  const xTitle = (recording) => (recording.start == null ? "row" : typeof recording.start === "number" ? "seconds" : "");

  function alertSpans(recording, { x, rows }, name) {
    const at = (row) => x[Math.max(rows.findLastIndex((first) => first <= row), 0)];
    return recording.alerts
      .filter((alert) => (alert.channel === name || alert.channels.includes(name)) && (alert.until ?? Infinity) >= rows[0])
      .slice(0, MOST_SPANS).map((alert) => ({ from: at(alert.since), to: at(alert.until ?? Infinity) }));
  }

  function showChannel(recording) {
    const { channel, lead } = chosen, { horizon } = recording, name = recording.names[channel];
    const view = recording[chosen.view], lines = view.channels[channel], scores = recording.channels[channel];
    const whole = recording.outline, overTime = whole.channels[channel], experts = Object.entries(scores.experts);
    const common = { view: JSON.stringify(chosen), xTitle: xTitle(recording) };

    part("channels").querySelectorAll("tbody tr").forEach((row, index) => (row.ariaCurrent = String(index === channel)));
    part("channel").textContent = name;
    part("views").hidden = whole.width === 1 && whole.rows.length <= recording.ending.rows.length;
    fillSwitch("views", "view", [["ending", "Last rows"], ["outline", "Whole recording"]]);
    part("leads").hidden = horizon === 1;
    fillSwitch("leads", "lead", [[0, "1 step ahead"], [1, `${horizon} steps ahead`]]);
    part("caption").textContent = (view.width > 1 ? `Each point is the mean of ${count(view.width)} rows; the bands span them. ` : "") +
      (Charts.zoomable ? "Drag to zoom, and double-click to go back. " : "") + "Alerts on this channel are shaded red.";

    Charts.forecast(part("forecast"), {
      ...common, x: view.x, readings: lines.readings, spread: lines.spread, level: recording.level,
      past: { ...lines.past[lead], name: lead && horizon > 1 ? `forecast ${horizon} steps before` : "forecast 1 step before" },
      future: { x: recording.future_x, ...recording.future[channel] },
      limits: recording.limits[channel], spans: alertSpans(recording, view, name),
    });

    const errors = (steps, key = "mae") => steps.map((step) => step[key]);
    const worst = Math.max(...errors(scores.steps), ...errors(scores.steps, "last_value_mae"));
    Charts.lines(part("errors"), {
      view: common.view, xTitle: "steps ahead", x: errors(scores.steps, "step"), range: worst > 0 ? [0, 1.3 * worst] : undefined,
      series: [
        ...experts.map(([name, { steps }], index) => ({ name, index, y: errors(steps) })).filter(({ name }) => name !== "last"),
        { name: "last value", style: "baseline", y: errors(scores.steps, "last_value_mae") },
        { name: "forecast", style: "main", y: errors(scores.steps) },
      ],
    });

    const known = whole.x.map((_, point) => overTime.weights[0][point] != null), only = (list) => list.filter((_, point) => known[point]);
    Charts.shares(part("weights"), { ...common, x: only(whole.x), series: experts.map(([name], index) => ({ name, y: only(overTime.weights[index]) })) });
    const network = overTime.hurst.some((value) => value != null);
    card("hurst", network, (element) => Charts.lines(element, { ...common, x: whole.x, range: [0, 1.02], series: [{ name: "H", y: overTime.hurst }] }));
    card("delay", network, (element) =>
      Charts.lines(element, { ...common, x: whole.x, fromZero: true, series: [{ name: "delay length", y: overTime.delay, style: "steps" }] }));
  }

  part("recordings").hidden = recordings.length < 2;
  part("recordings").append(...recordings.map(({ name }) => make("option", name)));
  part("recordings").onchange = ({ target }) => showRecording(target.selectedIndex);
  showRecording(0);
})();
