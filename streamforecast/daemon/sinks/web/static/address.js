// All that is on screen is in the address, after the #. docs/live-page.md lists the keys.

const SITE_KEYS = ["find", "listed", "days", "zone"], SETTLE_MS = 150;
const read = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
let pending;

export let view = read();
export const changes = new EventTarget();

/** Null leaves a key out. */
export const query = (keys) => new URLSearchParams(Object.entries(keys).filter(([, value]) => value != null && value !== ""));

/** The address of this view with some keys changed. */
export const variant = (keys) => `#${query({ ...view, ...keys })}`;

/** The address of another view, with the same list beside it. */
export const linkTo = (keys) => `#${query({ ...Object.fromEntries(SITE_KEYS.map((key) => [key, view[key]])), ...keys })}`;

/** For what changes many times a second, as in typing or a pinch. It makes no step for Back to undo. */
export function adjust(keys) {
  view = Object.fromEntries(query({ ...view, ...keys }));
  clearTimeout(pending);
  pending = setTimeout(() => {
    history.replaceState(null, "", variant({}));
    changes.dispatchEvent(new Event("change"));
  }, SETTLE_MS);
}

addEventListener("hashchange", () => {
  clearTimeout(pending);
  view = read();
  changes.dispatchEvent(new Event("change"));
});
