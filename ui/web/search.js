// A query beside its results. Everything about a search is in the page's address.

import { api, apiUrl, imageFacts, link, settings } from "./api.js";
import { boxing } from "./boxing.js";
import { amount, h, message, waiting } from "./dom.js";
import { columns, grid, missingNote, pathLabel, tile } from "./tiles.js";

const TOP = 60, RANKED = 24;
const CHOICES = { method: "Method", expand: "Expansion", augment: "Augmentation" };
const folds = {}; // which are open

export const ask = (parameters) => api("search", { top: TOP, ...parameters });

export const verdict = (hit) =>
  h(`span.badge.${hit.match ?? "ranked"}`, {}, { verified: amount(hit.inliers, "point"), linked: "linked" }[hit.match] ?? "no match", hit.mirrored && ", mirrored");

/** Searching from a hit keeps to the same object. */
export function onward(image, hit) {
  const span = (k, most) => [Math.min, Math.max].map((f) => Math.round(Math.min(most, Math.max(0, f(...hit.region.map((p) => p[k]))))));
  const [[x1, x2], [y1, y2]] = hit?.region ? [span(0, image.width), span(1, image.height)] : [[], []];
  return link("search", { image: image.id, box: x2 - x1 > 8 && y2 - y1 > 8 ? `${[x1, y1, x2, y2]}` : null });
}

function fold(title, open, ...content) {
  return h("details", { open: folds[title] ?? open, ontoggle: (event) => (folds[title] = event.target.open) }, h("summary", {}, title), content);
}

function controls(parameters, options, change) {
  const menus = Object.entries(CHOICES).map(([name, label]) =>
    h("label", { title: options[name].doc }, label,
      h("select", { id: name, onchange: (event) => change({ [name]: event.target.value }) },
        ["", ...options[name].allowed].map((value) => h("option", { value, selected: value === parameters[name] }, value || "automatic")))));
  const tick = (id, label, value) => h("label.tick", {},
    h("input", { id, type: "checkbox", checked: id in parameters, onchange: (event) => change({ [id]: event.target.checked ? value : null }) }), label);
  return h("div.options", {}, menus, tick("verify", "Verify with any method", 200), tick("mirror", "Also find mirror images", true));
}

function listing(found, parameters) {
  const tiles = (hits) => grid(hits.map((hit) => {
    const image = found.images[hit.path];
    const note = [hit.match && verdict(hit), h("a", { href: onward(image, hit), "aria-label": `Search with ${hit.path}` }, "Search")];
    return tile(image, { href: link("compare", { ...parameters, other: image.id }), region: hit.region, colour: hit.match, note });
  }));
  if (!found.features) return [message("No match", "There is no detail here to search with. Try a larger box.")];
  const top = Number(parameters.top ?? TOP), matches = found.results.filter((hit) => hit.match);
  const full = (found.verified ? matches : found.results).length === top;
  const more = full && h("a.button.more", { id: "more", href: link("search", { ...parameters, top: 4 * top }) }, "Show more");
  const title = (text) => h("div.heading", {}, h("h2", { role: "status" }, text),
    h("a.button", { href: apiUrl("search", { top, ...parameters, format: "csv" }), download: "results.csv" }, "Download CSV"));
  if (!found.verified) return [title("Most similar"), h("p.hint", {}, "Ranked, but not verified: these may show anything."), tiles(found.results), more];
  const rest = found.results.slice(matches.length, matches.length + RANKED);
  return [
    h("section.matches", {},
      title(matches.length ? `${full ? "The best " : ""}${amount(matches.length, "match", "matches")}` : "No match"),
      matches.length ? tiles(matches) : h("p.hint", {}, "Nothing in the collection shows this. A tighter box, or another part of the object, may do better."),
      more),
    rest.length > 0 && h("section.rest", {}, h("h2", {}, "Not matches"), h("p.hint", {}, "Only the next most similar."), tiles(rest)),
  ];
}

export async function search(parameters) {
  const change = (changes) => (location.hash = link("search", { ...parameters, top: null, ...changes }));
  const answer = ask(parameters).then((found) => listing(found, parameters), (error) => [message("That search did not work", error.message)]);
  const [image, { options }] = await Promise.all([imageFacts(parameters.image), settings()]);
  const { canvas, form } = boxing(image, parameters.box?.split(",").map(Number), (box) => change({ box: `${box}` }));
  const results = h("div.results", {}, waiting("Searching…"));
  const filled = answer.then((parts) => results.replaceChildren(...parts.filter(Boolean)));
  await Promise.race([filled, new Promise((resolve) => setTimeout(resolve, 300))]);
  return h(image.width > 2.5 * image.height ? "div.search.wide" : "div.search", {},
    h("aside", {},
      h("h1", {}, pathLabel(image)),
      canvas,
      h("p.hint", {}, "Drag a box round the object. ", parameters.box && h("a", { href: link("search", { ...parameters, box: null }) }, "Use the whole picture")),
      missingNote(image),
      columns(image),
      fold("Box in pixels", false, form),
      fold("How to search", [...Object.keys(CHOICES), "verify", "mirror"].some((name) => name in parameters), controls(parameters, options, change))),
    results);
}
