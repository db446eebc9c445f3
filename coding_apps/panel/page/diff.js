// A coloured diff, fetched when it comes into sight, and the rows that fold one away.

import { callHere, reasonOf } from "./api.js";
import { h, icon } from "./dom.js";
import { counted, number, t } from "./words.js";

const TAGS = { added: "ins", removed: "del" };
const MORE_LINES = 20;
// More unchanged lines at once would push the changes themselves off the end of the diff.
const MOST_LINES = 1000;
// A browser has six connections, and Pause must not wait for one.
const AT_ONCE = 3;
const narrow = matchMedia("(max-width: 760px)");
const diffs = new WeakMap();
const inSight = new Set();
let loading = 0;

// Nothing above the page's heading is fetched, since that would push away what is being read.
const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) inSight[isIntersecting ? "add" : "delete"](target);
  loadNext();
}, { rootMargin: "-110px 0px 1200px" });

function loadNext() {
  for (const box of inSight) {
    if (loading === AT_ONCE) return;
    inSight.delete(box);
    watcher.unobserve(box);
    loading += 1;
    diffs.get(box).load().finally(() => {
      loading -= 1;
      loadNext();
    });
  }
}

// The owner's choices, "split" and "wrap", for every diff. A phone has one column, which wraps at first.
export function isChosen(look) {
  const chosen = localStorage.getItem(`panel-${look}`);
  return narrow.matches ? look === "wrap" && chosen !== "false" : chosen === "true";
}

export function choose(look, chosen) {
  localStorage.setItem(`panel-${look}`, chosen);
  drawAll();
}

function drawAll() {
  for (const box of document.querySelectorAll(".diff")) diffs.get(box).draw();
}
narrow.onchange = drawAll;

// Of { change }, or of { task, version } from a review. `rest` is the command that shows it all.
// It takes the height and the pages of the `earlier` one that it replaces, so the reader's place is kept.
export const drawDiff = (subject, options, earlier) => new Diff(subject, options, earlier).box;

class Diff {
  box = h("div.diff.unloaded");
  #asked;
  #options;
  #answer = null;
  // By file. Their URLs work once.
  #pictures = [];

  constructor(subject, options, earlier) {
    [this.#asked, this.#options] = [{ ...subject, pages: diffs.get(earlier)?.#asked.pages ?? 1, context: [] }, options];
    this.box.style.setProperty("--height", `${earlier?.offsetHeight ?? 20 * (6 + Math.min(options.lines ?? 0, 60))}px`);
    diffs.set(this.box, this);
    watcher.observe(this.box);
  }

  async load(more = {}) {
    if (this.box.ariaBusy === "true") return;
    this.box.ariaBusy = "true";
    try {
      this.#answer = await callHere("diff", { ...this.#asked, ...more });
      Object.assign(this.#asked, more);
      this.draw();
    } catch (error) {
      this.box.querySelector(":scope > .error")?.remove();
      this.box.append(h("p.error", {}, reasonOf(error)));
      this.#options.onFailure?.();
    }
    this.box.classList.remove("unloaded");
    this.box.ariaBusy = "false";
  }

  draw() {
    if (!this.#answer) return;
    const { files, cut, has_more: hasMore } = this.#answer;
    const focused = this.box.contains(document.activeElement) && document.activeElement;
    const more = h("button.small", { onclick: () => this.load({ pages: this.#asked.pages + 1 }) }, t("showMore"));
    more.dataset.spot = "more";
    const end = hasMore ? more : h("p.aside", {}, t("diffCut", this.#options));
    this.box.replaceChildren(...files.map((file, place) => this.#drawFile(file, place)), ...(cut ? [end] : []));
    // The same control, or else the hunk that it led to, or else the lines.
    const spot = focused?.dataset?.spot ?? "";
    const spots = [`[data-spot="${spot}"]`, `[data-spot="${spot.split(" ")[0]}"]`, ".lines"];
    if (focused) spots.map((each) => this.box.querySelector(each)).find(Boolean)?.focus({ preventScroll: true });
  }

  #drawFile({ name, rows, pictures, added, removed }, place) {
    // In a review, the file's own row is its heading already.
    const heading = this.#asked.change && name && h("header", {}, icon("file"), h("bdi.grow", {}, name), drawCounts(added, removed));
    if (pictures) return h("div.file", {}, heading, (this.#pictures[place] ??= drawPictures(pictures)));
    const split = isChosen("split") && rows.some((row) => row.before) && rows.some((row) => row.after);
    const lines = h("div.lines", { tabIndex: 0, role: "group", ariaLabel: name || t("notices") }, h("div", {}, this.#drawRows(rows, place, split)));
    lines.classList.toggle("split", split);
    lines.classList.toggle("wrap", isChosen("split") || isChosen("wrap"));
    const highest = rows.reduce((most, { before, after }) => Math.max(most, before, after), 999);
    lines.style.setProperty("--digits", String(highest).length);
    return h("div.file", {}, heading, lines);
  }

  #drawRows(rows, place, split) {
    const drawn = [];
    let hunks = 0;
    for (let at = 0; at < rows.length; ) {
      const gap = rows[at].kind === "gap" && rows[at++];
      const hunk = rows[at]?.kind === "hunk" && rows[at++];
      const first = at;
      while (at < rows.length && rows[at].kind !== "gap" && rows[at].kind !== "hunk") at += 1;
      const lines = rows.slice(first, at);
      const spot = `${place}-${hunks}`;
      const undo = hunk && this.#options.onHunk && (() => this.#options.onHunk(hunk.count, lines.filter(({ kind }) => TAGS[kind])));
      if (gap || undo || (hunk && lines.some(({ kind }) => kind === "same"))) {
        const bar = h(hunk ? "div.bar.hunk" : "div.bar", { tabIndex: -1 }, gap && this.#drawGap(gap, place, spot, Boolean(hunk || lines.length)));
        if (undo) bar.append(h("button.undo-hunk", { onclick: undo }, icon("undo"), t("undoHunk")));
        if (hunk) bar.dataset.spot = spot;
        drawn.push(bar);
      }
      if (hunk) hunks += 1;
      drawn.push(split ? sideBySide(lines) : lines.map((row) => drawLine(row, row.before, row.after)));
    }
    return drawn.flat();
  }

  #drawGap({ after: start, count }, place, spot, hasLinesBelow) {
    const stop = start + count;
    const button = (name, label, from, to, ...children) => {
      const onclick = () => this.load({ context: [...this.#asked.context, place, from, to] });
      const made = h(`button.${name}`, { ariaLabel: label, title: label, onclick }, ...children);
      made.dataset.spot = `${spot} ${name}`;
      return made;
    };
    const isLong = count > MORE_LINES;
    const all = counted("showLines", count);
    return [
      isLong && start > 1 && button("down", t("showBelow", { count: MORE_LINES }), start, start + MORE_LINES, icon("up")),
      isLong && hasLinesBelow && button("up", t("showAbove", { count: MORE_LINES }), stop - MORE_LINES, stop, icon("up")),
      count > MOST_LINES ? h("span.aside", {}, t("unchangedLines", { count: number(count) })) : button("all", all, start, stop, all),
    ];
  }
}

export const drawCounts = (added, removed) => [
  added > 0 && h("span.plus", {}, `+${number(added)}`),
  removed > 0 && h("span.minus", {}, `−${number(removed)}`),
];

export const foldButton = (open, onclick, ...children) =>
  h("button.fold", { ariaExpanded: String(open), onclick }, icon("chevron"), ...children);

function drawLine({ kind, pieces, note, ending }, ...numbers) {
  const text = note ?? pieces.map(([piece, colour, differs]) => (differs || colour ? h(differs ? "mark" : "span", { className: colour }, piece) : piece));
  const code = h(TAGS[kind] ?? "span", {}, text, ending && h("mark.ending", {}, ending));
  return h(`div.line.${kind}`, {}, numbers.map((each) => h("i", {}, each)), code);
}

// Lines that are alike stand level with each other.
function sideBySide(rows) {
  const drawn = [];
  const blank = () => h("div.line.blank");
  let [removed, added] = [[], []];
  const level = () => {
    for (let left = 0, right = 0; left < removed.length || right < added.length; ) {
      const waits = (row, other) => !row || (row.has_counterpart && other && !other.has_counterpart);
      const [old, fresh] = [removed[left], added[right]];
      drawn.push(waits(old, fresh) ? blank() : drawLine(removed[left++], old.before));
      drawn.push(waits(fresh, old) ? blank() : drawLine(added[right++], fresh.after));
    }
    [removed, added] = [[], []];
  };
  rows.forEach((row, at) => {
    // A note on a changed line stays on that line's side.
    const kind = row.kind === "note" ? rows[at - 1]?.kind : row.kind;
    if (TAGS[kind]) return (kind === "added" ? added : removed).push(row);
    level();
    drawn.push(...(row.note ? [h("div.across", {}, drawLine(row))] : [drawLine(row, row.before), drawLine(row, row.after)]));
  });
  level();
  return h("div.sides", { onpointerdown: selectOneSide }, drawn);
}

function selectOneSide({ currentTarget: sides, clientX }) {
  const { left, width } = sides.getBoundingClientRect();
  sides.closest(".lines").dataset.side = clientX < left + width / 2 ? "before" : "after";
}

function drawPictures(urls) {
  const figures = urls.map((src, side) => {
    if (!src) return null;
    const label = t(side ? "after" : "before");
    const size = h("span");
    const picture = h("img", { src, alt: label });
    picture.onload = () => (size.textContent = `${picture.naturalWidth} × ${picture.naturalHeight}`);
    picture.onerror = () => picture.replaceWith(h("p.aside", {}, t("noPicture")));
    return h(side ? "figure.good" : "figure.bad", {}, h("figcaption", {}, h("b", {}, label), size), picture);
  });
  return h("div.pictures", {}, figures);
}
