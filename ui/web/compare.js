// The query and one result: side by side with their points joined, and one over the other.

import { api, imageFacts, link, pictureUrl } from "./api.js";
import { amount, h, heading } from "./dom.js";
import { ask, onward, verdict } from "./search.js";
import { columns, cornersOf, missingNote, nameOf, pathLabel, picture, tile } from "./tiles.js";

const MOST_LINES = 80;

function joined(query, box, image, hit, points) {
  const ratios = [query, image].map(({ width, height }) => width / height), gap = 0.02, all = ratios[0] + gap + ratios[1];
  const lines = points.filter((_, n) => n % Math.ceil(points.length / MOST_LINES) === 0).map(([x, y, u, v]) => {
    const ends = { x1: x / query.height, y1: y / query.height, x2: ratios[0] + gap + u / image.height, y2: v / image.height };
    return h("g", { style: { color: `hsl(${(300 * (y - box[1])) / (box[3] - box[1])} 95% 62%)` } },
      h("line", ends), [1, 2].map((k) => h("circle", { cx: ends[`x${k}`], cy: ends[`y${k}`], r: all / 400 })));
  });
  const caption = (role, one) => h("div", {}, h("strong", {}, role), pathLabel(one), columns(one), missingNote(one));
  return h("div.both", { style: { "--all": all } },
    h("div.pair", { style: { "grid-template-columns": [ratios[0], gap, ratios[1]].map((v) => `${100 * v}fr`).join(" ") } },
      picture(query, "view", cornersOf(box), "query"), h("span"), picture(image, "view", hit?.region, hit?.match),
      h("svg.lines", { viewBox: `0 0 ${all} 1`, "aria-hidden": "true" }, lines)),
    h("div.captions", {}, caption("Query", query), caption(hit?.mirrored ? "Result, mirrored" : "Result", image)));
}

/** The homography that takes the unit square to four corners (Heckbert 1989). */
function fromSquare([[x0, y0], [x1, y1], [x2, y2], [x3, y3]]) {
  const sx = x0 - x1 + x2 - x3, sy = y0 - y1 + y2 - y3, det = (x1 - x2) * (y3 - y2) - (x3 - x2) * (y1 - y2);
  const g = (sx * (y3 - y2) - (x3 - x2) * sy) / det, k = ((x1 - x2) * sy - sx * (y1 - y2)) / det;
  return new DOMMatrix([x1 - x0 + g * x1, y1 - y0 + g * y1, 0, g, x3 - x0 + k * x3, y3 - y0 + k * y3, 0, k, 0, 0, 1, 0, x0, y0, 0, 1]);
}

function aligned(query, box, image, region) {
  const layer = (one) => h("img", { src: pictureUrl(one, "view"), alt: nameOf(one), style: { width: `${one.width}px`, height: `${one.height}px` } });
  const under = layer(query), over = layer(image);
  const stage = h("div.stage", { style: { "--ratio": (box[2] - box[0]) / (box[3] - box[1]), "--split": "50%" } }, under, h("div.over", {}, over));
  new ResizeObserver(() => {
    const place = (corners) => new DOMMatrix().scale(stage.clientWidth, stage.clientHeight).multiply(fromSquare(corners).inverse());
    under.style.transform = place(cornersOf(box));
    over.style.transform = place(region);
  }).observe(stage);
  const slide = (event) => stage.style.setProperty("--split", `${event.target.value}%`);
  stage.append(h("input", { type: "range", value: 50, step: 0.5, "aria-label": "Divide between the query and the result", oninput: slide }));
  return h("section", {}, h("h2", {}, "Aligned"), h("p.hint", {}, "Slide across: the query is on the left, and the result on the right."), stage);
}

function chain(found, hit, parameters) {
  const step = (path) => {
    const image = found.images[path], own = found.results.find((other) => other.path === path);
    return tile(image, { href: link("compare", { ...parameters, other: image.id }), region: own?.region, colour: own?.match, note: own && verdict(own) });
  };
  return h("section", {}, h("h2", {}, "How it was found"),
    h("p.hint", {}, "The query matches the first of these, and each shares the object with the next."),
    h("ol.grid.chain", {}, [...hit.via, hit.path].map(step)));
}

export async function compare({ other, ...parameters }) {
  const { image: id, box, mirror } = parameters;
  const [query, image, found] = await Promise.all([imageFacts(id), imageFacts(other), ask(parameters)]);
  const at = found.results.findIndex((hit) => hit.path === image.path), hit = found.results[at];
  const { points } = hit?.match === "verified" ? await api("compare", { image: id, box, mirror, other }) : { points: [] };
  const move = (text, by) => {
    const next = at >= 0 && found.results[at + by];
    return h("a.button", { id: `move${by}`, href: next && link("compare", { ...parameters, other: found.images[next.path].id }), "aria-disabled": `${!next}` }, text);
  };
  const said = {
    verified: `They agree at ${amount(hit?.inliers ?? 0, "point")}${points.length > MOST_LINES ? ", of which some are drawn" : ""}.`,
    linked: "These two were not matched directly: the box was followed here through other pictures.",
  }[hit?.match] ?? (found.verified ? "No match: nothing in this picture was found to agree with the query." : "This picture was ranked, but not verified.");
  return [
    heading("Compare", h("div.actions", {},
      h("a.button", { href: link("search", parameters) }, "All results"), move("← Previous", -1), move("Next →", 1),
      h("a.button", { href: onward(image, hit) }, "Search with this"))),
    h("p.hint", {}, said),
    joined(query, found.box, image, hit, points),
    hit?.via && chain(found, hit, parameters),
    hit?.region && aligned(query, found.box, image, hit.region),
  ];
}
