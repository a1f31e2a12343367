// Charts for the backtest report and the live page. Each function may be called again to redraw its element.
// All take:
//   x        Ascending numbers: epoch seconds if there is a `zone`, such as "Europe/Berlin". A null value breaks a line.
//   xTitle   What x counts, if not time.    names   A label for each x, where x is 1, 2, 3... steps of `period`.
//   legend   false hides it.
//   view     A redraw keeps the zoom, unless this has changed.
//   zoom     [from, to] in x, or null for all of it, in place of the present zoom. `onZoom` hears of the user's.
//   reach    [from, to]: how far a zoom may go, where x is only a part of what `onZoom` can fetch.
"use strict";

const Charts = (() => {
  const PALETTE = ["#3b82f6", "#f08c1a", "#22a06b", "#d9488b", "#8b6be0", "#14a8b8", "#b59a12", "#d9503f", "#7d8797",
    "#8fbf3f", "#9c6644", "#5560c9"];
  const DIGIT_PX = 7.2, TICK_PX = 90, TICK_HEIGHT_PX = 45, MARGIN = { r: 10, t: 6, b: 38 }, LEAST_ZOOMED_POINTS = 2;
  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const palette = (index) => PALETTE[index % PALETTE.length];
  const charts = new Map();

  // Plotly reads tags, entities and %{...} in its labels.
  const escape = (text) => String(text).replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);

  function make(tag, className, ...content) {
    const element = Object.assign(document.createElement(tag), { className });
    element.append(...content);
    return element;
  }

  function swatch(background, className = "") {
    const element = make("i", className);
    element.style.background = background;
    return element;
  }

  /** With the digits that tell apart values `resolution` from each other. */
  function digits(value, resolution) {
    const decimals = Math.ceil(-Math.log10(resolution) - 1e-9), size = Math.abs(value);
    if (size < resolution / 2) return "0";
    if (decimals <= 9 && size < 1e13) return value.toLocaleString("en", { maximumFractionDigits: Math.max(decimals, 0) });
    return value.toExponential(Math.min(Math.max(Math.floor(Math.log10(size)) + decimals, 0), 15));
  }

  function extent(...lists) {
    let low = Infinity, high = -Infinity;
    for (const list of lists) for (const value of list ?? []) if (value != null) (low = Math.min(low, value)), (high = Math.max(high, value));
    return [low, high];
  }

  function padded([low, high]) {
    const flat = high - low <= 1e-12 * Math.abs(high) || high - low < 1e-90; // A constant's band is rounding error.
    const room = (flat ? Math.max(Math.abs(high), 1) : high - low) * 0.1;
    return low <= high ? [low - room, high + room] : [0, 1];
  }

  /** The part of a series between two positions, with no more than the extremes of each column of pixels. */
  function thinned({ x, y, lower, upper }, axis, [left, right], pixels) {
    const first = Math.max(Axis.bisect(x, axis.value(left)) - 1, 0), end = Math.min(Axis.bisect(x, axis.value(right)) + 1, x.length);
    const cut = (list, from, to) => list?.slice(from, to), at = cut(x, first, end).map(axis.position);
    if (at.length <= 2 * pixels) return { x: at, y: cut(y, first, end), lower: cut(lower, first, end), upper: cut(upper, first, end) };

    const shown = { x: [], y: [], lower: lower && [], upper: upper && [] }, pixel = (right - left) / pixels;
    const add = (...values) => Object.values(shown).forEach((list, k) => list?.push(isFinite(values[k]) ? values[k] : null));
    for (let from = first, to; from < end; from = to) {
      const place = at[from - first];
      to = first + Axis.bisect(at, place + pixel);
      const band = [extent(cut(lower, from, to))[0], extent(cut(upper, from, to))[1]], ends = extent(cut(y, from, to));
      for (const value of y[from] > y[to - 1] ? ends.reverse() : ends) add(place, value, ...band);
      if (y[to - 1] == null && at[to - first] - at[to - first - 1] > pixel) add(place, NaN, NaN, NaN);
    }
    return shown;
  }

  const trace = (x, y, line, more = {}) => ({ type: "scatter", mode: "lines", x, y, line: { width: 1.4, ...line }, ...more });
  const area = (x, y, fillcolor) => trace(x, y, { width: 0 }, { fill: "toself", fillcolor });

  // A value with no neighbour makes no line, so it gets a dot.
  function lineTrace({ name, line }, { x, y }) {
    const size = y.map((value, i) => (value != null && y[i - 1] == null && y[i + 1] == null ? 4 : 0));
    const dots = size.some(Boolean) && { mode: "lines+markers", marker: { size, color: line.color, opacity: 1, line: { width: 0 } } };
    return trace(x, y, line, { name: escape(name), ...dots });
  }

  // One closed outline for each unbroken stretch, so that a gap stays empty.
  function bandTrace({ fill }, { x, lower, upper }) {
    const xs = [], ys = [];
    for (let start = 0, end = 0; end <= x.length; end++) {
      if (end < x.length && lower[end] != null && upper[end] != null) continue;
      for (let i = start; i < end; i++) xs.push(x[i]), ys.push(upper[i]);
      for (let i = end - 1; i >= start; i--) xs.push(x[i]), ys.push(lower[i]);
      if (end > start) xs.push(null), ys.push(null);
      start = end + 1;
    }
    return area(xs, ys, fill);
  }

  // One trace for them all, since Plotly is slow with many shapes.
  const stripes = (spans, [low, high], least, fill) => area(
    spans.flatMap(([from, to]) => [from, from, Math.max(to, from + least), Math.max(to, from + least), null]),
    spans.flatMap(() => [low, high, high, low, null]), fill);

  /**
   * `describe()` gives what is drawn:
   *   series   [{name, x, y, line, lower, upper, fill, band, values}]. A band that is named by `band` is listed in the
   *            legend and read out. `values` are read out in place of y.
   *   range    Gives the y range for the visible parts of the series.
   *   yTicks, percent, limits, spans
   */
  class Chart {
    constructor(element) {
      this.element = element;
      for (const part of ["legend", "plot", "cursor", "readout"]) this[part] = make("div", `chart-${part}`);
      this.area = make("div", "chart-area", this.cursor, this.readout);
      this.reset = make("button", "chart-reset");
      this.body = make("div", "chart-body", this.plot, this.area, this.reset);
      element.replaceChildren(this.legend, this.body);
      this.reset.onclick = () => this.zoomTo(null);
      watchPointer(this.area, {
        point: (at) => this.point(at),
        select: (from, to) => this.mark(from, to),
        zoom: (from, to) => this.zoomTo([this.valueAt(from), this.valueAt(to)]),
        reset: () => this.zoomTo(null),
      });
      this.resizing = new ResizeObserver(() => this.size !== this.measure().join() && this.draw());
      this.resizing.observe(this.body);
    }

    measure() {
      return [this.body.clientWidth, this.body.clientHeight];
    }

    update(data, describe) {
      if (data.zoom !== undefined || data.view !== this.data?.view) this.zoom = data.zoom ?? null;
      const x = data.future ? data.x.concat(data.future.x) : data.x;
      Object.assign(this, { data, describe, x, axis: Axis.create(x, data) });
      return this.draw();
    }

    valueAt(share) {
      return this.axis.value(this.visible[0] + share * (this.visible[1] - this.visible[0]));
    }

    zoomTo(zoom) {
      const { x, data: { reach } } = this, [first, last] = reach ?? [x[0], x.at(-1)];
      const [from, to] = zoom ? [Math.max(zoom[0], first), Math.min(zoom[1], last)] : [first, last];
      if (zoom && Axis.bisect(x, to) - Axis.bisect(x, from) < LEAST_ZOOMED_POINTS) return this.point(null);
      this.zoom = from > first || to < last || (zoom && reach) ? [from, to] : null;
      this.draw();
      this.data.onZoom?.(this.zoom);
    }

    async draw() {
      const { axis, data, x } = this, picture = this.describe(), { series, limits = [], spans = [], percent } = picture;
      this.showLegend(series);
      const [width, height] = this.measure();
      if (!width || !height || !x.length) return;
      const [left, right] = (this.zoom ?? [x[0], x.at(-1)]).map(axis.position);
      const visible = right > left ? [left, right] : [left - 1, left + 1];
      const shown = series.map((one) => thinned(one, axis, visible, width)), range = picture.range(shown);
      const format = (value, resolution) => (percent ? `${digits(100 * value, Math.max(100 * resolution, 0.1))}%` : digits(value, resolution));
      const yTicks = picture.yTicks ?? roundTicks(range, height / TICK_HEIGHT_PX, format);
      const margin = { ...MARGIN, l: 10 + DIGIT_PX * Math.max(3, ...yTicks.ticktext.map((text) => text.length)) };
      const inner = width - margin.l - margin.r, pixel = (visible[1] - visible[0]) / inner, placed = (pairs) => pairs.map((pair) => pair.map(axis.position));
      const readable = (value) => format(value, picture.resolution ?? (range[1] - range[0]) / 1000);
      Object.assign(this, { visible, series, readable, size: [width, height].join() });

      const traces = [
        stripes(placed(axis.gaps), range, 0, colour("rule")),
        stripes(placed(spans.map(({ from, to }) => [from, to])), range, 2 * pixel, colour("alert-span")),
        ...series.flatMap((one, i) => (one.lower ? [bandTrace(one, shown[i])] : [])),
        ...series.map((one, i) => lineTrace(one, shown[i])),
      ];
      const lines = { gridcolor: colour("rule"), linecolor: colour("rule"), zeroline: false, tickangle: 0, ticklabeloverflow: "hide past div" };
      const layout = {
        width, height, margin, showlegend: false, paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
        font: { family: "system-ui, sans-serif", size: 12, color: colour("muted") },
        xaxis: { ...lines, type: "linear", range: [...visible], ...axis.ticks(...visible, Math.max(inner / (data.names ? TICK_PX / 1.5 : TICK_PX), 3)) },
        yaxis: { ...lines, type: "linear", range, ...yTicks },
        ...limitMarks(limits, range, readable),
      };
      this.area.style.inset = `${margin.t}px ${margin.r}px ${margin.b}px ${margin.l}px`;
      this.body.style.setProperty("--aspect", width / height);
      Object.assign(this.reset, { hidden: !this.zoom, textContent: data.reach ? "Zoom out" : "Show all" });
      this.point(this.pointedAt);
      await Plotly.react(this.plot, traces, layout, { staticPlot: true });
      for (const svg of this.plot.querySelectorAll(".main-svg")) svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    }

    showLegend(series) {
      const named = this.data.legend === false ? [] : series, bands = new Map(named.filter((one) => one.lower && one.band).map((one) => [one.band, one.fill]));
      const title = this.axis.title ? `times in ${this.axis.title}` : this.data.xTitle;
      this.legend.replaceChildren(
        ...named.map(({ name, line }) => make("span", "", swatch(line.color), name)),
        ...[...bands].map(([name, fill]) => make("span", "", swatch(fill, "area"), name)),
        make("span", "chart-title", title ?? ""),
      );
    }

    mark(from, to) {
      Object.assign(this.cursor.style, { left: `${100 * from}%`, width: `${100 * (to - from)}%` });
      this.cursor.hidden = false;
      this.readout.hidden = true;
    }

    /** Reads out the nearest x, and only the series that have a value at that very x. */
    point(share) {
      this.pointedAt = share;
      this.cursor.hidden = this.readout.hidden = true;
      if (share == null || !this.visible) return;
      const { x, axis, readable, visible: [left, right] } = this, wanted = this.valueAt(share), after = Axis.bisect(x, wanted);
      const at = after === x.length || wanted - x[after - 1] < x[after] - wanted ? x[after - 1] : x[after];
      const rows = this.series.flatMap(({ name, line, x, y, values = y, lower, upper, band }) => {
        const i = Axis.bisect(x, at);
        if (x[i] !== at || values[i] == null) return [];
        const interval = !band || lower?.[i] == null ? "" : ` (${readable(lower[i])} to ${readable(upper[i])})`;
        return make("div", "", swatch(line.color), `${name} ${readable(values[i])}${interval}`);
      });
      const place = Math.min(Math.max((axis.position(at) - left) / (right - left), 0), 1);
      this.mark(place, place);
      this.readout.replaceChildren(make("b", "", axis.text(at)), ...rows);
      Object.assign(this.readout.style, place > 0.5 ? { left: 0, right: "" } : { left: "", right: 0 });
      this.readout.hidden = false;
    }
  }

  function roundTicks([low, high], count, format) {
    const step = Axis.roundStep((high - low) / Math.max(count, 3)), first = Math.ceil(low / step);
    const tickvals = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
    return { tickvals, ticktext: tickvals.map((value) => format(value, step)) };
  }

  // A limit outside the range is named at the edge beyond which it lies.
  function limitMarks(limits, [low, high], readable) {
    const color = colour("alert"), inside = (limit) => low <= limit && limit <= high;
    return {
      shapes: limits.filter(inside).map((limit) =>
        ({ type: "line", xref: "paper", x0: 0, x1: 1, y0: limit, y1: limit, line: { color, width: 1, dash: "dash" } })),
      annotations: limits.filter((limit) => !inside(limit)).map((limit) => ({
        text: `${limit > high ? "↑" : "↓"} limit ${readable(limit)}`, showarrow: false, font: { color },
        xref: "paper", yref: "paper", x: 0, y: limit > high ? 1 : 0,
      })),
    };
  }

  function show(element, data, describe) {
    for (const [other, chart] of charts) {
      if (!other.isConnected) Plotly.purge(chart.plot), chart.resizing.disconnect(), charts.delete(other);
    }
    if (!charts.has(element)) charts.set(element, new Chart(element));
    return charts.get(element).update(data, describe);
  }

  for (const query of ["(prefers-color-scheme: dark)", "print"]) {
    matchMedia(query).addEventListener("change", () => charts.forEach((chart) => chart.draw()));
  }

  /**
   * Readings with forecasts over them.
   *   readings   What happened; `spread` ({lower, upper}) is its range where a point stands for many rows.
   *   past       {point, lower, upper, name}: what had been forecast for each x.
   *   future     {x, point, lower, upper, name}: the newest forecast, or a plan.
   *   limits     Values to rule a line at.    spans   [{from, to}], shaded as alerts.    level   Of the bands.
   */
  function forecast(element, data) {
    const { x, readings, spread, past, future, spans, level } = data, limits = (data.limits ?? []).filter((limit) => limit != null);
    const band = level ? `${+(level * 100).toFixed(1)}% interval` : "interval";

    // The readings set the scale. Intervals and limits widen it only so far, so that they cannot flatten the readings.
    function range(shown) {
      const [happened, next] = shown.slice(past ? 1 : 0), [low, high] = extent(happened.y, happened.lower, happened.upper, next?.y);
      const reach = high - low, near = (value) => Math.min(Math.max(value, low - reach), high + reach);
      const interval = [...(next?.lower ?? []), ...(next?.upper ?? [])].filter((value) => value != null);
      return padded(extent([low, high].filter(isFinite), interval.map(near), limits.filter((limit) => near(limit) === limit)));
    }

    return show(element, data, () => {
      const predicted = ({ point, lower, upper }, width) => ({ y: point, lower, upper, band, fill: colour("band"), line: { color: colour("forecast"), width } });
      const series = [
        past && { name: past.name ?? "past forecast", x, ...predicted(past, 1.4) },
        { name: "reading", x, y: readings, ...spread, band: "range of readings", fill: colour("spread"), line: { color: colour("ink"), width: 1.1 } },
        future && { name: future.name ?? "newest forecast", x: future.x, ...predicted(future, 2.6) },
      ];
      return { series: series.filter(Boolean), range, limits, spans };
    });
  }

  /**
   * series: [{name, y, style}], where style is "main", "baseline", "steps" or absent.
   * `range` fixes the y axis, and `include` lists values that it must hold. With `lanes`, each series has its own row.
   */
  function lines(element, data) {
    const { x, lanes, range, include, percent } = data;
    return show(element, data, () => {
      const styles = { main: { color: colour("ink"), width: 3 }, baseline: { dash: "dash", width: 2 }, steps: { shape: "hv" } };
      const series = data.series.map(({ name, y, style }, i) => ({ name, x, y, line: { color: palette(i), ...styles[style] } }));
      if (lanes) return inLanes(series);
      return { series, percent, range: (shown) => range ?? padded(extent(include, ...shown.map(({ y }) => y))) };
    });
  }

  function inLanes(series) {
    const scaled = series.map((one, lane) => {
      const [low, high] = extent(one.y), place = (value) => 0.9 * ((value - low) / (high - low || 1) - 0.5) - lane;
      return { ...one, values: one.y, y: one.y.map((value) => (value == null ? null : place(value))) };
    });
    const yTicks = { tickvals: series.map((_, lane) => -lane), ticktext: series.map(({ name }) => escape(name)) };
    return { series: scaled, yTicks, resolution: 0.01, range: () => [0.5 - series.length, 0.5] };
  }

  /** series: [{name, y}], with shares that sum to one at each x. Each is drawn as a band on top of those before it. */
  function shares(element, data) {
    let below = data.x.map(() => 0);
    const series = data.series.map(({ name, y }, i) => {
      const lower = below, upper = (below = y.map((share, k) => (share == null ? null : lower[k] + share)));
      return { name, x: data.x, y: upper, values: y, lower, upper, fill: `${palette(i)}cc`, line: { color: palette(i), width: 0 } };
    });
    return show(element, data, () => ({ series, percent: true, range: () => [0, 1] }));
  }

  return { forecast, lines, shares };
})();
