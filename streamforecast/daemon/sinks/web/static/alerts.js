// Lists of alerts, for the overview and for a stream.
import { acknowledge } from "./actions.js";
import { linkTo, variant, view } from "./address.js";
import { $, fill, write } from "./dom.js";
import { duration, moment, number, percent, phrases, stretch } from "./words.js";

const ALERTS_AT_FIRST = 20, MOST_ALERTS = 10000, SEVERITIES = ["info", "warning", "critical"];
const gravity = ({ closed, severity }) => (closed ? 0 : SEVERITIES.indexOf(severity ?? "warning"));

const listed = () => parseInt(view.alerts) || ALERTS_AT_FIRST;

/** The log gives the open alerts first, and all are needed to find the gravest. */
export const alertLimit = (open) => Math.min(open + listed(), MOST_ALERTS);

/** An open alert's message is of the moment when it opened. This is what has come of it. A closing message says all. */
function present({ kind, closed, value, worst, seen, steps_ahead, probability, crossing_time, channels, opening }) {
  if (opening) return "";
  const warns = !closed && kind === "limit" && steps_ahead > 0;
  return phrases(
    !closed && value != null && `now ${number(value)}`,
    !warns && worst != null && worst !== (closed ? seen : value) && `worst ${number(worst)}`,
    warns && `${percent(probability)} likely${crossing_time ? `, about ${moment(crossing_time)}` : ""}`,
    channels.length > 1 && `on ${channels.slice(0, 5).join(", ")}${channels.length > 5 ? ` and ${channels.length - 5} more` : ""}`,
  );
}

function when({ closed, since, until, since_time: from, until_time: to }) {
  if (!closed) return `since ${from ? moment(from) : `step ${since}`}`;
  const seconds = (Date.parse(to) - Date.parse(from)) / 1000;
  return from && to ? phrases(stretch(from, to), seconds > 0 && duration(seconds)) : `steps ${since} to ${until}`;
}

function showAlert(element, alert) {
  const { stream, id, channel, acknowledged_time: acknowledged, note } = alert, link = $("a", element);
  element.dataset.severity = alert.severity ?? "warning";
  link.href = linkTo({ stream, channel, alert: id });
  link.ariaCurrent = view.stream === stream && view.alert === String(id) ? "true" : null;
  write($(".kind", element), alert.kind);
  write($(".name", element), view.stream ? "" : stream);
  write($(".message", element), alert.message);
  write($(".present", element), present(alert));
  write($(".when", element), phrases(
    alert.severity, when(alert), acknowledged && `acknowledged ${moment(acknowledged)}${note ? `: ${note}` : ""}`,
  ));
  Object.assign($("button", element), { hidden: Boolean(acknowledged), onclick: () => acknowledge(alert) });
}

export function showAlerts(pane, { alerts, more }) {
  for (const state of ["open", "closed"]) {
    const section = $(`.${state}`, pane), found = alerts.filter((alert) => alert.state === state).sort((a, b) => gravity(b) - gravity(a));
    section.hidden = !found.length;
    fill($("div", section), "#alert-template", found.slice(0, listed()), showAlert);
    Object.assign($(".more", section), {
      hidden: found.length <= listed() && !(more && state === "closed" && alerts.length < MOST_ALERTS),
      onclick: () => location.replace(variant({ alerts: 5 * listed() })),
    });
  }
}
