// The x axis of a chart. Plotly knows no time zones and cannot shorten a gap, so it is given positions and labels.
"use strict";

const Axis = (() => {
  const MINUTE = 60, HOUR = 3600, DAY = 86400, MONTH = 2629746;
  const TIME_STEPS = [0.001, 0.01, 0.1, 0.5, 1, 2, 5, 10, 30, ...[1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
    ...[1, 2, 3, 6, 12].map((n) => n * HOUR), ...[1, 2, 7, 14].map((n) => n * DAY), ...[1, 3, 6, 12].map((n) => n * MONTH)];
  // A gap is shortened if it spans this many usual steps, and this share of the time that has points.
  const GAP_STEPS = 20, GAP_SHARE = 0.15, SHORTENED_SHARE = 0.04;

  /** The index of the first of `sorted` that is at least `value`. */
  function bisect(sorted, value) {
    let low = 0, high = sorted.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (sorted[middle] < value) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** 1, 2 or 5 times a power of ten, and at least `least`. */
  function roundStep(least) {
    const power = 10 ** Math.floor(Math.log10(least));
    return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  }

  function longGaps(x) {
    const steps = new Float64Array(x.slice(1)).map((value, i) => value - x[i]), sorted = steps.filter((step) => step > 0).sort();
    const longest = GAP_STEPS * sorted[sorted.length >> 1];
    const covered = steps.reduce((sum, step) => (step > longest ? sum : sum + step), 0), gaps = [];
    steps.forEach((step, i) => step > Math.max(longest, GAP_SHARE * covered) && gaps.push([x[i], x[i + 1]]));
    return { gaps, width: covered * Math.min(SHORTENED_SHARE, 0.5 / gaps.length) };
  }

  /** Straight between the knots, and at a slope of one beyond them. */
  const piecewise = (from, to) => (value) => {
    const after = bisect(from, value), i = Math.max(after - 1, 0), inside = after > 0 && after < from.length;
    return to[i] + (value - from[i]) * (inside ? (to[after] - to[i]) / (from[after] - from[i]) : 1);
  };

  function numbers(names, period) {
    const roundSpans = period ? TIME_STEPS.map((span) => span / period).filter(Number.isInteger) : [];
    const text = (value) => names?.[value - 1] ?? value.toLocaleString("en", { maximumFractionDigits: 6 });
    return {
      text,
      step: (least) => roundSpans.find((steps) => steps >= least) ?? Math.max(roundStep(least), names ? 1 : 0),
      next: (value, step) => (Math.floor(value / step + 1e-6) + 1) * step,
      labels: (ticks) => ticks.map(text),
    };
  }

  /** Epoch seconds in a zone. A wall time is what the zone's clock shows, counted as if it were UTC. */
  function times(timeZone) {
    const offsets = new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
    const offsetName = (time) => offsets.format(time * 1000).replace(/.*GMT/, "UTC").replace("+00:00", "");
    const offset = (time) => {
      const [, sign, hours = 0, minutes = 0] = offsetName(time).match(/UTC(?:(.)(\d+):(\d+))?/);
      return (sign === "+" ? 1 : -1) * (hours * HOUR + minutes * MINUTE);
    };
    const wall = (time) => new Date(Math.round((time + offset(time)) * 1000));
    const parts = (time) => wall(time).toISOString().slice(0, -1).split("T");

    function next(time, step) {
      const now = wall(time), months = Math.round(step / MONTH), month = 12 * now.getUTCFullYear() + now.getUTCMonth();
      const due = months ? new Date(0).setUTCFullYear(0, (Math.floor(month / months) + 1) * months) / 1000
        : (Math.floor(now / 1000 / step + 1e-3) + 1) * step;
      // Short steps run evenly through a change of the clocks, and long ones stay at their time of day.
      const even = due - offset(time), local = due - offset(even);
      return step > HOUR && local > time ? local : even;
    }

    function labels(ticks, step) {
      const changes = ticks.some((tick) => offset(tick) !== offset(ticks[0]));
      let said;
      return ticks.map((tick) => {
        const [date, clock] = parts(tick);
        if (step >= DAY) return date.slice(0, step >= 12 * MONTH ? 4 : step >= MONTH ? 7 : 10);
        const context = changes ? `${date.slice(5)} ${offsetName(tick)}` : date, fresh = context !== said;
        said = context;
        return clock.slice(0, step >= MINUTE ? 5 : step >= 1 ? 8 : 12) + (fresh ? `<br>${context}` : "");
      });
    }

    return {
      next, labels,
      text: (time) => `${parts(time).join(" ").replace(".000", "")} ${offsetName(time)}`,
      step: (least) => TIME_STEPS.find((step) => step >= least) ?? 12 * MONTH * roundStep(least / MONTH / 12),
      title: timeZone.startsWith("Etc/") ? offsetName(0) : timeZone,
    };
  }

  /** An axis for the ascending values `x`: times if there is a `zone`, or steps from 1 if they have `names`. */
  function create(x, { zone, names, period }) {
    const scale = zone ? times(zone) : numbers(names, period), { gaps, width } = longGaps(x);
    const knots = [x[0], ...gaps.flat()], places = [0];
    knots.slice(1).forEach((knot, i) => places.push(places[i] + (i % 2 ? width : knot - knots[i])));
    const position = piecewise(knots, places), value = piecewise(places, knots);

    /** At most `count` round values between two positions, none inside a shortened gap. */
    function ticks(left, right, count) {
      const least = (right - left) / count, step = scale.step(least), found = [];
      for (let at = scale.next(value(left) - step / 100, step); position(at) <= right; ) {
        const gap = gaps.find(([from, to]) => from < at && at < to);
        if (!gap && position(at) >= left && !(position(at) - position(found.at(-1)) < 0.7 * least)) found.push(at);
        const following = scale.next(gap ? Math.max(gap[1] - step / 2, at) : at, step);
        if (!(following > at)) break; // The step is below the precision of such large values.
        at = following;
      }
      return { tickvals: found.map(position), ticktext: scale.labels(found, step) };
    }

    return { position, value, ticks, gaps, text: scale.text, title: scale.title };
  }

  return { create, bisect, roundStep };
})();
