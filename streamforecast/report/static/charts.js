// Charts for the backtest report and the live page. Each function may be called again to redraw its element.
// An x is a list of numbers or of ISO 8601 times, and null in a list of values breaks the line.
"use strict";

const Charts = (() => {
  const PALETTE = ["#3b82f6", "#f08c1a", "#22a06b", "#d9488b", "#8b6be0", "#14a8b8", "#b59a12", "#d9503f", "#7d8797",
    "#8fbf3f", "#9c6644", "#5560c9"];
  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const palette = (index) => PALETTE[index % PALETTE.length];

  // Plotly reads tags, entities and %{...} in its labels.
  const escape = (text) => String(text).replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);

  const drawn = new Map(), narrow = matchMedia("(max-width: 480px)");
  const zoomable = !matchMedia("(pointer: coarse)").matches; // A finger scrolls the page.
  for (const query of [narrow, matchMedia("(prefers-color-scheme: dark)")]) {
    query.addEventListener("change", () => drawn.forEach((redraw) => redraw()));
  }

  // `build` gives {traces, shapes, x, y}. A change of `view` resets the zoom, which a redraw otherwise keeps.
  // `legend: false` hides the legend.
  function draw(element, { view = "", xTitle, yTitle, legend }, build) {
    const redraw = () => {
      const { traces, shapes = [], x = {}, y = {} } = build();
      const axis = (title) => ({
        gridcolor: colour("rule"), linecolor: colour("rule"), zerolinecolor: colour("rule"), automargin: true,
        exponentformat: "e", ...(title && { title: { text: escape(title), standoff: 6 } }),
      });
      const layout = {
        uirevision: `view ${view}`, shapes, showlegend: legend, hovermode: "x unified", margin: { l: 48, r: 10, t: 8, b: 28 },
        paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
        font: { family: "system-ui, sans-serif", size: 12, color: colour("muted") },
        hoverlabel: { bgcolor: colour("card"), bordercolor: colour("rule"), font: { color: colour("ink") }, namelength: 40 },
        legend: {
          orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal",
          // Two columns on a phone, where one would crowd out the chart.
          ...(narrow.matches && traces.length > 6 && { x: -0.19, font: { size: 10 }, entrywidth: 0.5, entrywidthmode: "fraction" }),
        },
        dragmode: zoomable && "zoom",
        xaxis: { ...axis(xTitle), ...x }, yaxis: { ...axis(yTitle), hoverformat: ".5~g", ...y },
      };
      return Plotly.react(element, traces, layout, { responsive: true, displayModeBar: false });
    };
    for (const other of drawn.keys()) if (!other.isConnected) Plotly.purge(other), drawn.delete(other);
    drawn.set(element, redraw);
    return redraw();
  }

  const line = (name, x, y, style, more = {}) =>
    ({ type: "scatter", mode: "lines", name: escape(name), x, y, line: { width: 1.4, ...style }, ...more });

  // One closed outline for each unbroken stretch, so that a gap stays empty.
  function band(name, x, lower, upper, fillcolor, more = {}) {
    const xs = [], ys = [];
    let start = 0;
    for (let end = 0; end <= x.length; end++) {
      if (end < x.length && lower[end] != null && upper[end] != null) continue;
      for (let i = start; i < end; i++) xs.push(x[i]), ys.push(upper[i]);
      for (let i = end - 1; i >= start; i--) xs.push(x[i]), ys.push(lower[i]);
      if (end > start) xs.push(null), ys.push(null);
      start = end + 1;
    }
    return line(name, xs, ys, { width: 0 }, { fill: "toself", fillcolor, hoverinfo: "skip", ...more });
  }

  // A value with no neighbour makes no line, so it gets a dot.
  function dots(y, color) {
    const size = y.map((value, i) => (value != null && y[i - 1] == null && y[i + 1] == null ? 4 : 0));
    return size.some(Boolean) ? { mode: "lines+markers", marker: { size, color, opacity: 1, line: { width: 0 } } } : {};
  }

  function extent(...lists) {
    const values = lists.flat().filter((value) => value != null);
    return values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);
  }

  /**
   * Readings with forecasts over them.
   *   x, readings   What happened; `spread` ({lower, upper}) is its range where a point stands for many rows.
   *   past          {point, lower, upper, name}: what had been forecast for each x.
   *   future        {x, point, lower, upper}: the newest forecast.
   *   limits        Values to rule a line at.    spans   [{from, to}], shaded as alerts.    level   Of the bands.
   */
  function forecast(element, data) {
    const { x, readings, spread, past, future, limits = [], spans = [], level } = data;
    const interval = level ? `${+(level * 100).toFixed(1)}% interval` : "interval";
    return draw(element, data, () => {
      const traces = [], ink = colour("ink"), blue = colour("forecast");
      if (past?.lower) traces.push(band(interval, x, past.lower, past.upper, colour("band"), { legendgroup: "band" }));
      if (future) {
        const more = { legendgroup: "band", showlegend: !past?.lower };
        traces.push(band(interval, future.x, future.lower, future.upper, colour("band"), more));
      }
      if (spread) traces.push(band("range of readings", x, spread.lower, spread.upper, colour("spread")));
      if (past) traces.push(line(past.name ?? "past forecasts", x, past.point, { color: blue }));
      traces.push(line("readings", x, readings, { color: ink, width: 1.1 }, dots(readings, ink)));
      if (future) traces.push(line("next", future.x, future.point, { color: blue, width: 2.6 }, dots(future.point, blue)));

      const ruled = limits.filter((limit) => limit != null);
      const shapes = [
        ...ruled.map((limit) => ({ type: "line", xref: "paper", x0: 0, x1: 1, y0: limit, y1: limit,
          line: { color: colour("alert"), width: 1, dash: "dash" } })),
        ...spans.map(({ from, to }) => ({ type: "rect", yref: "paper", y0: 0, y1: 1, x0: from, x1: to, layer: "below",
          fillcolor: colour("alert-span"), line: { color: colour("alert-span"), width: 1 } })),
      ];
      // The wide intervals of a cold start must not flatten the readings.
      const [low, high] = extent(readings, spread?.lower ?? [], spread?.upper ?? [], future?.lower ?? [], future?.upper ?? [], ruled);
      const flat = high - low <= 1e-12 * Math.abs(high) || high - low < 1e-90; // A constant's band is rounding error.
      const room = (flat ? Math.max(Math.abs(high), 1) : high - low) * 0.1;
      return { traces, shapes, y: room > 0 ? { range: [low - room, high + room] } : {} };
    });
  }

  /**
   * series: [{name, y, style, index}], where style is "main", "baseline", "steps" or absent, and index picks the colour.
   * With `lanes`, each is scaled into a row of its own.
   */
  function lines(element, data) {
    const { x, series, lanes = false, range, fromZero = false } = data;
    return draw(element, data, () => {
      const styles = {
        main: { color: colour("ink"), width: 3 }, baseline: { color: colour("muted"), dash: "dash", width: 2 }, steps: { shape: "hv" },
      };
      const traces = series.map(({ name, y, style, index }, position) => {
        const look = { color: palette(index ?? position), ...styles[style] };
        if (!lanes) return line(name, x, y, look, dots(y, look.color));
        const [low, high] = extent(y);
        const scaled = y.map((value) => (value == null ? null : 0.9 * ((value - low) / (high - low || 1) - 0.5) - position));
        return line(name, x, scaled, { ...look, width: 1 }, { showlegend: false, customdata: y, hovertemplate: "%{customdata:.4~g}" });
      });
      const laned = { tickvals: series.map((_, i) => -i), ticktext: series.map(({ name }) => escape(name)), zeroline: false };
      const few = x.length <= 16 && x.every(Number.isInteger);
      return { traces, x: few ? { tickvals: x } : {}, y: lanes ? laned : range ? { range } : { rangemode: fromZero ? "tozero" : "normal" } };
    });
  }

  /** series: [{name, y, index}], with shares that sum to one at each x. */
  function shares(element, data) {
    return draw(element, data, () => ({
      traces: data.series.map(({ name, y, index }, position) =>
        line(name, data.x, y, { width: 0, color: palette(index ?? position) }, { stackgroup: "shares", fillcolor: `${palette(index ?? position)}cc` })),
      y: { range: [0, 1], tickformat: ".0%", hoverformat: ".0%" },
    }));
  }

  return { forecast, lines, shares, zoomable };
})();
