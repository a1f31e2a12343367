// Names reach the page through these and through Charts alone, and so stay text.

export const $ = (selector, parent = document) => parent.querySelector(selector);

// Text is left alone unless it changes, so that it can be selected and is not read aloud again.
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Give `parent` one child for each item, reusing those that it has. */
export function fill(parent, template, items, show) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  while (parent.children.length < items.length) parent.append($(template).content.firstElementChild.cloneNode(true));
  items.forEach((item, index) => show(parent.children[index], item));
}

/** `choices` are [value, label]. They are left alone unless they change, so that an open list stays open. */
export function offer(select, choices, chosen) {
  if ([...select.options].map(({ value, text }) => [value, text]).join() !== choices.join()) {
    select.replaceChildren(...choices.map(([value, label]) => new Option(label, value)));
  }
  if (select.value !== String(chosen)) select.value = chosen;
}
