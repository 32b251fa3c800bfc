// What the workspace holds, and what was left out of it.

import { api } from "./api.js";
import { amount, h, heading, number } from "./dom.js";
import { pager, paging } from "./tiles.js";

function size(bytes) {
  const power = Math.max(1, Math.min(4, Math.floor(Math.log10(bytes) / 3)));
  return `${(bytes / 1000 ** power).toFixed(1)} ${"kMGT"[power - 1]}B`;
}

const table = (kind, header, rows) => h(`table.${kind}`, {},
  h("thead", {}, h("tr", {}, header.map((cell) => h("th", {}, cell)))),
  h("tbody", {}, rows.map((row) => h("tr", {}, row.map((cell) => h("td", {}, cell))))));

export async function status(parameters) {
  const facts = await api("info"), { offset, limit } = paging(parameters);
  const counts = { Images: facts.images, Groups: facts.groups, "Skipped files": facts.skipped.length, Features: facts.features, Edges: facts.edges };
  const figures = [...Object.entries(counts).map(([name, count]) => [name, number(count)]), ["On disk", size(facts.bytes)]];
  const others = Object.entries(facts.other_files).map(([kind, count]) => `${number(count)} ${kind}`);
  return [
    heading("Status"),
    h("p.hint", {}, `The images were in ${facts.images_root}`),
    h("dl.figures", {}, figures.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value)))),
    h("h2", {}, "Stages"),
    table("numbers", ["Stage", "On disk", "Seconds"], Object.entries(facts.stages).map(([name, stage]) => [name, size(stage.bytes), stage.seconds.toFixed(1)])),
    h("h2", {}, "Skipped files"),
    facts.skipped.length
      ? table("words", ["File", "Reason"], facts.skipped.slice(offset, offset + limit).map((file) => [file.path, file.reason]))
      : h("p.hint", {}, "None: every image was indexed."),
    pager("status", parameters, facts.skipped.length),
    others.length > 0 && h("p.hint", {}, `Not images, so not indexed: ${others.join(", ")}.`),
    facts.many_frames > 0 && h("p.hint", {}, `${amount(facts.many_frames, "file")} with several frames or pages: only the first is indexed.`),
  ];
}
