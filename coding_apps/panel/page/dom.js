// The only way anything reaches the page is as a text node or a property: never as markup.

import { t } from "./words.js";

export const $ = (id) => document.getElementById(id);

export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = Object.assign(document.createElement(name), properties);
  element.classList.add(...classes);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export function icon(name) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const svg = make("svg");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(make("use")).setAttribute("href", `#icon-${name}`);
  return svg;
}

// Writing the same text again would drop a selection, and make a screen reader repeat it.
export function setText(element, text) {
  if (element.textContent !== String(text)) element.textContent = text;
}

export function setPill(element, text, tone) {
  setText(element, text);
  element.dataset.tone = tone;
}

const drawn = new WeakMap();

// Rows that did not change stay in place, with their focus, selection and scroll position.
export function drawList(list, items, keyOf, draw) {
  const old = new Map([...list.children].map((row) => [drawn.get(row).key, row]));
  const focused = document.activeElement;
  let refocus = null;
  const rows = items.map((item) => {
    const key = keyOf(item);
    const content = document.documentElement.lang + JSON.stringify(item);
    const before = old.get(key);
    if (before && drawn.get(before).content === content) return before;
    const row = draw(item, before);
    drawn.set(row, { key, content });
    if (before?.contains(focused)) {
      const place = [...before.querySelectorAll("button, input")].indexOf(focused);
      refocus = row.querySelectorAll("button, input")[place] ?? row.querySelector("button");
    }
    return row;
  });
  const kept = new Set(rows);
  for (const row of old.values()) if (!kept.has(row)) row.remove();
  rows.forEach((row, place) => {
    if (list.children[place] !== row) list.insertBefore(row, list.children[place] ?? null);
  });
  refocus?.focus({ preventScroll: true });
}

// For what needs no reading, such as "Copied". It goes by itself.
export function toast(text) {
  const note = h("div.toast", {}, icon("check"), h("b", {}, text));
  $("toasts").replaceChildren(note);
  setTimeout(() => note.remove(), 3000);
}

// The outcome of an action. It stays until the next one, or until the owner dismisses it.
export function report(tone, title, ...details) {
  const close = h("button.quiet.square", { onclick: () => result.remove() }, icon("close"));
  const body = h("div.grow", {}, h("b", {}, title), ...details);
  const result = h(`li.result.${tone}`, {}, icon(tone === "good" ? "check" : "alert"), body, close);
  close.dataset.tLabel = "dismiss";
  close.ariaLabel = close.title = t("dismiss");
  $("results").replaceChildren(result);
  $("results").scrollTop = 0;
}

// Resolves to null for Cancel, or else to { extra }: whether the optional switch is on.
// Enter cancels, unless a yes is `harmless`.
export function ask({ title, text, yes, items = [], extra = "", harmless = false }) {
  const dialog = $("question");
  const [label, box] = $("question-extra").children;
  setText($("question-title"), title);
  setText($("question-text"), text);
  $("question-items").replaceChildren(...items.map((item) => h("li", {}, item)));
  setText($("question-yes"), yes);
  setText(label, extra);
  $("question-extra").hidden = !extra;
  box.checked = false;
  dialog.returnValue = "no";
  dialog.showModal();
  if (harmless) $("question-yes").focus();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes" ? { extra: box.checked } : null);
  });
}
