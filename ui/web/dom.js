// Making elements. Text only ever becomes text nodes, never markup.

const SVG = new Set(["svg", "polygon", "line", "circle", "g"]);

/** h("a.big", {href, onclick, style: {...}}, ...children) */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.entries(value).forEach((pair) => element.style.setProperty(...pair));
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const number = (value) => value.toLocaleString("en");

export const amount = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;

export const message = (title, ...more) => h("div.message", {}, h("h2", {}, title), more.map((line) => h("p", {}, line)));

export const waiting = (text) => h("p.waiting", { role: "status" }, text);

export const heading = (title, ...beside) => h("div.heading", {}, h("h1", {}, title), beside);
