// Shows the view that the address names, and takes in pictures that are dropped, pasted or chosen.

import { api, link, settings } from "./api.js";
import { browse } from "./browse.js";
import { compare } from "./compare.js";
import { h, message, waiting } from "./dom.js";
import { search } from "./search.js";
import { duplicates, groups } from "./sets.js";
import { status } from "./status.js";

const VIEWS = new Map(Object.entries({ browse, search, compare, groups, duplicates, status }));
const [main, notice, file] = ["main", "#notice", "#file"].map((name) => document.querySelector(name));
const scrolled = new Map(); // by entry of the history
let turn = 0, shown = {}, timer;

async function show() {
  const [, name = "browse", query] = location.hash.match(/^#\/(\w+)\??(.*)/) ?? [];
  const parameters = Object.fromEntries(new URLSearchParams(query)), mine = ++turn;
  const again = (delay) => mine === turn && (timer = setTimeout(show, delay));
  clearTimeout(timer);
  scrolled.set(shown.entry, scrollY);
  if (!history.state) history.replaceState(Math.random(), "");
  const slow = setTimeout(() => mine === turn && main.replaceChildren(waiting("Loading…")), 600);
  const failed = (text) => message("That did not work", text, h("a", { href: link("browse") }, "Browse the collection"));
  const content = await (VIEWS.get(name)?.(parameters, again).catch((error) => failed(error.message)) ?? failed("There is no such page."));
  clearTimeout(slow);
  if (mine !== turn) return;

  const focused = main.contains(document.activeElement) && document.activeElement.id;
  const same = shown.name === name && shown.image === parameters.image && shown.page === parameters.page;
  const top = scrolled.get(history.state) ?? (same ? scrollY : 0);
  main.replaceChildren(h("div", {}, content));
  if (shown.name && shown.entry !== history.state) (document.getElementById(focused) ?? main).focus({ preventScroll: true });
  scrollTo(0, top);
  shown = { ...parameters, name, entry: history.state };
  document.title = `${main.querySelector("h1, h2").textContent} · cbir`;
  for (const tab of document.querySelectorAll("header nav a")) tab.ariaCurrent = tab.hash === link(name) ? "page" : null;
}

function say(text, kind = "") {
  Object.assign(notice, { textContent: text, className: kind, hidden: !text });
}

async function searchWith(picture) {
  if (!picture) return;
  try {
    const most = (await settings()).upload_bytes;
    if (picture.size > most) throw new Error(`That file is over the limit of ${most / 1e6} MB.`);
    say(`Reading ${picture.name}…`);
    const { id } = await api("uploads", {}, { method: "POST", body: picture });
    say("");
    location.hash = link("search", { image: id });
  } catch (error) {
    say(error.message, "error");
  }
}

const dropping = (on) => document.body.classList.toggle("dropping", on);

document.querySelector("#choose").onclick = () => file.click();
file.onchange = () => searchWith(file.files[0]).then(() => (file.value = ""));
addEventListener("paste", (event) => searchWith(event.clipboardData.files[0]));
addEventListener("dragover", (event) => {
  event.preventDefault();
  dropping(event.dataTransfer.types.includes("Files"));
});
addEventListener("dragleave", (event) => event.relatedTarget || dropping(false));
addEventListener("drop", (event) => {
  event.preventDefault();
  dropping(false);
  searchWith(event.dataTransfer.files[0]);
});
addEventListener("hashchange", () => {
  say("");
  show();
});
history.scrollRestoration = "manual";
settings().then(({ name }) => (document.querySelector("#name").textContent = name), () => {});
show();
