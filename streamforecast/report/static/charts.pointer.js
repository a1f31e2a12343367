// Mouse and fingers on a chart. Places are shares of the area's width: 0 at its left edge, and 1 at its right.
"use strict";

/**
 * point(at)          A place is pointed at; null when it no longer is.
 * select(from, to)   The mouse is dragging over this stretch.
 * zoom(from, to)     This stretch is to fill the area. A pinch may reach past the edges.
 * reset()            A double click or a double tap.
 */
function watchPointer(area, { point, select, zoom, reset }) {
  const LEAST_DRAG = 0.01, fingers = new Map();
  let dragFrom = null, pinch = null;

  function place({ clientX }) {
    const { left, width } = area.getBoundingClientRect();
    return (clientX - left) / width;
  }
  const dragged = (event) => [dragFrom, Math.min(Math.max(place(event), 0), 1)].sort((a, b) => a - b);

  // What lay under each finger stays under it. A redraw is slower than events, so there is one for each frame.
  function applyPinch() {
    const [a, b] = pinch, [c, d] = fingers.values(), scale = (b - a) / (d - c);
    if (scale > 0 && isFinite(scale)) zoom(a - c * scale, a + (1 - c) * scale);
    pinch = null;
  }

  area.addEventListener("pointerdown", (event) => {
    if (event.pointerType === "touch") fingers.set(event.pointerId, place(event));
    else if (event.button === 0) (dragFrom = place(event)), area.setPointerCapture(event.pointerId);
    point(fingers.size > 1 ? null : place(event));
  });

  area.addEventListener("pointermove", (event) => {
    if (fingers.size === 2 && !pinch) (pinch = [...fingers.values()]), requestAnimationFrame(applyPinch);
    if (fingers.has(event.pointerId)) fingers.set(event.pointerId, place(event));
    if (dragFrom != null) select(...dragged(event));
    else if (fingers.size < 2) point(place(event));
  });

  for (const ending of ["pointerup", "pointercancel"]) {
    area.addEventListener(ending, (event) => {
      const [from, to] = dragFrom == null ? [0, 0] : dragged(event);
      fingers.delete(event.pointerId);
      dragFrom = null;
      if (ending === "pointercancel") point(null);
      else if (to - from > LEAST_DRAG) zoom(from, to);
    });
  }

  // A finger that lifts leaves its readout to be read.
  area.addEventListener("pointerleave", (event) => event.pointerType !== "touch" && point(null));
  area.addEventListener("touchmove", (event) => event.touches.length > 1 && event.preventDefault(), { passive: false });
  area.addEventListener("dblclick", reset);
}
