// Acknowledge, mute and accept. Each asks first, since lists move and fingers slip.
import { changes } from "./address.js";
import { tell } from "./api.js";
import { $, write } from "./dom.js";

const dialog = $("dialog"), form = $("form", dialog);

/** `send` takes the form's fields. `field` is the one that is shown. */
function confirm({ verb, stream, text, field, send }) {
  form.reset();
  write($("h2", dialog), `${verb}: ${stream}`);
  write($("p", dialog), text);
  write($("#confirm"), verb);
  write($("#refusal"), "");
  for (const label of dialog.querySelectorAll("label")) label.hidden = label.id !== field;
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      await send(Object.fromEntries(new FormData(form)));
      dialog.close();
      changes.dispatchEvent(new Event("change"));
    } catch (error) {
      write($("#refusal"), `That did not work: ${error.message}`);
    }
  };
  dialog.showModal();
}

/** Alerts of one stream. */
export const acknowledge = (...alerts) => confirm({
  verb: "Acknowledge", stream: alerts[0].stream, field: "note",
  text: alerts.length > 1 ? `The ${alerts.length} newest alerts that are not yet acknowledged.` : alerts[0].message,
  async send({ note }) {
    for (const { stream, id } of alerts) await tell("acknowledge", { stream, id, note });
  },
});

export const mute = (stream) => confirm({
  verb: "Mute", stream, text: "Its open alerts close, and it raises none until the time is up.", field: "span",
  send: (fields) => tell("control", { stream, action: "mute", for: fields.for }),
});

export const unmute = (stream) => confirm({
  verb: "Unmute", stream, text: "It raises alerts again from now on.",
  send: () => tell("control", { stream, action: "unmute" }),
});

export const accept = (stream) => confirm({
  verb: "Accept", stream, text: "The way it behaves now becomes its normal. Its limits still hold.",
  send: () => tell("control", { stream, action: "accept" }),
});

/** Not inside another site's frame, which could lay its own page over our buttons. */
export function allowActions(hasToken) {
  const framed = window.top !== window;
  document.body.classList.toggle("can-act", hasToken && !framed);
  $("#read-only").hidden = hasToken && !framed;
  write($("#read-only"), `To acknowledge, mute or accept here, ${hasToken ? "open this page in a tab of its own" : "set web.token_file in the config"}.`);
}

$("#cancel").onclick = () => dialog.close();
