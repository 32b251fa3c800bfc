// Groups and duplicates: a card for each set, which opens to its members.

import { api, apiUrl, link, settings } from "./api.js";
import { amount, h, heading, message, number } from "./dom.js";
import { grid, pager, paging, pathLabel, picture, tile } from "./tiles.js";

const QUICK = 5000; // images; a larger collection is checked for duplicates only on request

function cards(view, parameters, { total, sets }) {
  const card = ({ size, images }) => h("li.tile", {},
    h("a.open", { href: link(view, { image: images[0].id }) },
      h("span.mosaic", {}, images.map((image) => picture(image, "thumbnail"))), h("strong", {}, amount(size, "image")), pathLabel(images[0])));
  return [h("ul.grid.cards", {}, sets.map(card)), pager(view, parameters, total)];
}

async function members(view, parameters, title, note) {
  const { total, images } = await api(`${view}/${encodeURIComponent(parameters.image)}`, paging(parameters));
  return [
    heading(title, h("span.count", {}, amount(total, "image")), h("a.button", { href: link(view) }, `All ${view}`)),
    grid(images.map((image, n) => tile(image, { note: note(image, n + paging(parameters).offset === 0) }))),
    pager(view, parameters, total),
  ];
}

const compactMessage = (title) => [heading(title), message("This collection is compact", "For this view, build it again with --set vectors.only=false.")];

export async function groups(parameters) {
  if ((await settings()).compact) return compactMessage("Groups");
  if (parameters.image) return members("groups", parameters, "Group", (_, first) => first && h("span.badge", {}, "most central"));
  const found = await api("groups", paging(parameters));
  return [
    heading("Groups", h("span.count", {}, amount(found.total, "group"))),
    found.total
      ? [h("p.hint", {}, "Pictures of one scene or object, largest group first."), cards("groups", parameters, found)]
      : message("No groups", "No two pictures in this collection show the same thing."),
  ];
}

function copyNote(image, first) {
  const shown = image.overlap < 1 ? `, shows ${Math.round(100 * image.overlap)}%` : "";
  return [h("span.badge", {}, first ? "best" : image.kind + shown), image.redundant && h("span.badge.linked", {}, "redundant"),
    image.confirmed === false && "unconfirmed", image.same_as && `same bytes as ${image.same_as}`, `${image.width} × ${image.height}`];
}

const CAUSES = { unjudged: "too little detail", absent: "original absent", changed: "changed since the build" };

function doubts(found) {
  const counts = Object.keys(CAUSES).filter((cause) => found[cause]).map((cause) => `${number(found[cause])} (${CAUSES[cause]})`);
  return counts.length > 0 && h("p.hint", {}, h("a", { href: link("duplicates", { image: "unjudged" }) }, "Not judged in full"), `: ${counts.join(", ")}.`);
}

export async function duplicates(parameters, again) {
  if ((await settings()).compact) return compactMessage("Duplicates");
  const found = await api("duplicates", paging(parameters));
  const start = () => api("duplicates", {}, { method: "POST" });
  if (found.state === "done") {
    if (parameters.image === "unjudged") return members("duplicates", parameters, "Not judged in full", (image) => CAUSES[image.cause]);
    if (parameters.image) return members("duplicates", parameters, "Copies of one picture", copyNote);
    const table = found.total > 0 && h("a.button", { href: apiUrl("duplicates", { format: "csv" }) }, "Download CSV");
    return [
      heading("Duplicates", h("span.count", {}, amount(found.total, "set")), table),
      doubts(found),
      found.total
        ? [h("p.hint", {}, found.summary), cards("duplicates", parameters, found)]
        : message("No duplicates", "No picture here is a copy of another."),
    ];
  }
  if (found.state === "running" || (found.state === "idle" && found.images <= QUICK)) {
    if (found.state === "idle") await start();
    again(500);
    const done = found.done ?? 0, comparing = done >= found.images;
    const state = comparing ? "Comparing the likely pairs." : `${number(done)} of ${amount(found.images, "image")} checked.`;
    return [heading("Duplicates"), message("Looking for copies…", h("progress", { max: found.images, value: (!comparing && done) || null }),
      `${state} You can go on searching meanwhile.`)];
  }
  const button = h("button.primary", { onclick: () => start().finally(() => again(0)) }, "Find duplicates");
  return [heading("Duplicates"), found.state === "failed"
    ? message("That did not work", found.reason, button)
    : message("Not checked yet", `Checking ${amount(found.images, "image")} keeps this machine busy for about half as long as building them.`, button)];
}
