// The query picture, on which a box is dragged or typed.

import { h } from "./dom.js";
import { picture } from "./tiles.js";

const LEAST_DRAG = 8; // screen pixels; anything less is a click

/** Calls `chosen` with x1, y1, x2, y2 in the image's own pixels, or with null for all of it. */
export function boxing(image, box, chosen) {
  const size = [image.width, image.height], frame = picture(image, "view"), mark = h("span.box");
  const fields = ["Left", "Top", "Right", "Bottom"].map((name, k) =>
    h("label", {}, name, h("input", { type: "number", min: 0, max: size[k % 2], step: "any", required: true, id: `box-${k}` })));
  let start = null;

  function show(corners) {
    const values = corners ?? [0, 0, ...size], [x1, y1, x2, y2] = values.map((v, k) => (100 * v) / size[k % 2]);
    mark.hidden = !corners;
    mark.style.inset = `${y1}% ${100 - x2}% ${100 - y2}% ${x1}%`;
    fields.forEach((field, k) => (field.lastChild.value = values[k]));
  }

  function dragged({ clientX, clientY }) {
    const { left, top, width, height } = frame.getBoundingClientRect();
    const span = (a, b, from, length, pixels) =>
      [Math.min(a, b), Math.max(a, b)].map((v) => Math.round(pixels * Math.min(1, Math.max(0, (v - from) / length))));
    const [x1, x2] = span(start.clientX, clientX, left, width, size[0]), [y1, y2] = span(start.clientY, clientY, top, height, size[1]);
    const far = Math.min(Math.abs(clientX - start.clientX), Math.abs(clientY - start.clientY)) >= LEAST_DRAG;
    return far && x1 < x2 && y1 < y2 ? [x1, y1, x2, y2] : null;
  }

  function end(corners) {
    start = null;
    if (corners) chosen(corners);
    else show(box);
  }

  frame.onpointerdown = (event) => {
    if (event.button || !event.isPrimary) return;
    start = event;
    frame.setPointerCapture(event.pointerId);
  };
  frame.onpointermove = (event) => start && show(dragged(event) ?? box);
  frame.onpointerup = (event) => start && end(dragged(event));
  frame.onpointercancel = () => end(null);
  frame.append(mark);
  show(box);

  function submitted(event) {
    event.preventDefault();
    chosen(fields.map((field) => field.lastChild.valueAsNumber));
  }

  return {
    canvas: h("div.canvas", {}, frame),
    form: h("form.corners", { onsubmit: submitted }, fields, h("button", { id: "box-set" }, "Set box")),
  };
}
