// The whole collection as a grid, with a filter by path.

import { api, link } from "./api.js";
import { amount, h, heading, message } from "./dom.js";
import { grid, pager, paging, tile } from "./tiles.js";

export async function browse(parameters) {
  const count = h("span.count", { role: "status" }), body = h("div");
  let latest;

  async function fill(wanted) {
    latest = wanted;
    const { total, images } = await api("images", { filter: wanted.filter, ...paging(wanted) });
    if (latest !== wanted) return;
    count.textContent = amount(total, "image");
    body.replaceChildren(h("div", {},
      total ? grid(images.map((image) => tile(image))) : message("No image has that in its path or columns", "Try fewer letters."),
      pager("browse", wanted, total)));
  }

  function typed(event) {
    const wanted = { filter: event.target.value };
    history.replaceState(history.state, "", link("browse", wanted));
    fill(wanted).catch((error) => body.replaceChildren(message("That did not work", error.message)));
  }

  await fill(parameters);
  const filter = h("input", { type: "search", placeholder: "Filter by path or catalogue text", "aria-label": "Filter by path", value: parameters.filter, oninput: typed });
  return [heading("Browse", count, filter), h("p.hint", {}, "Open a picture to find others of it. Or drop or paste one of your own."), body];
}
