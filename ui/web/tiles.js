// Pictures with outlines, grids of them, and the links between pages of a grid.

import { link, pictureUrl } from "./api.js";
import { h, number } from "./dom.js";

export const PAGE = 120;

export const nameOf = (image) => image.path ?? "Your picture";

export const cornersOf = ([x1, y1, x2, y2]) => [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];

/** A picture that fits its parent, with `region` outlined and cut to the frame. */
export function picture(image, kind, region, colour) {
  const shares = region?.map(([x, y]) => [(100 * x) / image.width, (100 * y) / image.height]);
  const outline = shares && [
    h("span.edge", { style: { "clip-path": `polygon(${shares.map(([x, y]) => `${x}% ${y}%`)})` } }),
    h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
      h("polygon.halo", { points: shares.join(" ") }), h("polygon", { points: shares.join(" ") })),
  ];
  const style = { "--ratio": image.width / image.height };
  if (kind === "view" && image.path) style["background-image"] = `url(${pictureUrl(image, "thumbnail")})`;
  const strip = Math.max(image.width, image.height) > 2.5 * Math.min(image.width, image.height);
  return h(`span.picture.${colour ?? "plain"}${strip ? ".strip" : ""}`, { style },
    h("img", { src: pictureUrl(image, kind), alt: kind === "view" ? nameOf(image) : "", loading: "lazy", draggable: "false" }),
    outline);
}

export function pathLabel(image) {
  const path = nameOf(image), cut = path.lastIndexOf("/") + 1;
  return h("span.path", { title: path }, h("span.folder", {}, path.slice(0, cut)), h("span", {}, path.slice(cut)));
}

export function columns(image) {
  const filled = Object.entries(image.columns).filter(([, value]) => value != null && value !== "");
  const shown = (text) => (/^https?:\/\//i.test(text) ? h("a", { href: text, rel: "noreferrer" }, text) : text);
  return filled.length > 0 && h("dl.columns", {}, filled.map(([name, value]) =>
    h("div", {}, h("dt", {}, name), h("dd", {}, shown(typeof value === "object" ? JSON.stringify(value) : `${value}`)))));
}

export const missingNote = (image) => image.missing && h("p.missing", {},
  "The original is missing or has changed, so this is its thumbnail. If it has moved, start the server with --images.");

export function tile(image, { href = link("search", { image: image.id }), region, colour, note } = {}) {
  return h("li.tile", {},
    h("a.open", { href }, h("span.mount", {}, picture(image, "thumbnail", region, colour)), pathLabel(image)),
    note && h("div.note", {}, note),
    columns(image));
}

export const grid = (tiles) => h("ul.grid", {}, tiles);

export const pageOf = (parameters) => Math.max(1, parseInt(parameters.page) || 1);

export const paging = (parameters) => ({ offset: (pageOf(parameters) - 1) * PAGE, limit: PAGE });

export function pager(view, parameters, total) {
  const page = pageOf(parameters), last = Math.max(1, Math.ceil(total / PAGE));
  const to = (wanted) => link(view, { ...parameters, page: Math.min(Math.max(1, wanted), last) });
  const step = (text, wanted, possible) => h("a.button", { href: possible && to(wanted), "aria-disabled": `${!possible}` }, text);
  const jump = (event) => (location.hash = to(parseInt(event.target.value) || 1));
  return (last > 1 || page > 1) && h("nav.pager", { "aria-label": "Pages" },
    step("← Previous", page - 1, page > 1),
    h("label", {}, "Page ", h("input", { type: "number", min: 1, max: last, value: page, onchange: jump }), ` of ${number(last)}`),
    step("Next →", page + 1, page < last));
}
