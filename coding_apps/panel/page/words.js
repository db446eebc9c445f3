// The page's two languages, and numbers and times as each writes them.

const load = async (name) => (await fetch(`${name}.json`)).json();
const [en, zh] = await Promise.all([load("en"), load("zh-CN")]);
const root = document.documentElement;

export function t(key, values = {}) {
  const text = (root.lang === "en" ? en : zh)[key] ?? key;
  return text.replace(/\{(\w+)\}/g, (_, name) => values[name]);
}

export function setLanguage(language) {
  root.lang = language.toLowerCase().startsWith("zh") ? "zh-CN" : "en";
  for (const element of document.querySelectorAll("[data-t]")) {
    element.textContent = t(element.dataset.t);
  }
  for (const element of document.querySelectorAll("[data-t-label]")) {
    element.setAttribute("aria-label", t(element.dataset.tLabel));
    if (element.matches("button")) element.title = t(element.dataset.tLabel);
    if (element.matches("[type=search]")) element.placeholder = t(element.dataset.tLabel);
  }
}

export const number = (value, decimals = 0) =>
  value.toLocaleString(root.lang, { maximumFractionDigits: decimals });

// A phrase with a number in it. English has a second wording for one.
export const counted = (key, count, values = {}) =>
  t(count === 1 ? `${key}.one` : key, { ...values, count: number(count) });

export function bytes(value) {
  const [unit, scale] = [["GB", 1e9], ["MB", 1e6], ["KB", 1e3]].find(([, s]) => value >= s) ?? ["B", 1];
  return `${number(value / scale, 1)} ${unit}`;
}

export function moment(seconds) {
  const date = new Date(seconds * 1000);
  const today = date.toDateString() === new Date().toDateString();
  const parts = today ? { second: "2-digit" } : { month: "short", day: "numeric" };
  return date.toLocaleString(root.lang, { hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...parts });
}

export const duration = (seconds) =>
  seconds < 1 ? `${number(Math.max(1, seconds * 1000))} ms` : `${number(seconds, 1)} s`;

export function stopwatch(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}
