// The review's files as a tree. It is one stop for Tab, and the arrow keys move within it.

import { $, drawList, h, icon } from "./dom.js";
import { t } from "./words.js";

// With more files than this, folders are closed at first.
const OPEN_UP_TO = 200;
const tree = $("tree");
// The folders that the owner opened or closed.
const unfolded = new Map();
let shown = { files: [], pick() {} };
let rows = [];
let current = "";

export function drawTree(files, pick) {
  shown = { files, pick };
  const top = new Map();
  for (const file of files) {
    const names = file.name.split(/\/(?!$)/);
    let folder = top;
    for (const name of names.slice(0, -1)) folder = folder.get(`${name}/`) ?? folder.set(`${name}/`, new Map()).get(`${name}/`);
    // No name has a NUL, so a folder's own row is told from the folder.
    folder.set(`${names.at(-1)}\0`, file);
  }
  rows = [];
  addRows(top, "", 1);
  drawList(tree, rows, (row) => row.path ?? `${row.folder}\0`, drawRow);
  markInTree(current);
}

function addRows(folder, above, level) {
  for (let [name, entry] of folder) {
    if (!(entry instanceof Map)) {
      rows.push({ level, label: name.slice(0, -1), name: entry.name, path: entry.path, verb: entry.verb, viewed: entry.viewed });
      continue;
    }
    // Folders that hold nothing but the next make one row.
    for (let only; entry.size === 1 && (only = [...entry][0])[1] instanceof Map; ) [name, entry] = [name + only[0], only[1]];
    const open = unfolded.get(above + name) ?? shown.files.length <= OPEN_UP_TO;
    rows.push({ level, label: name.slice(0, -1), name: above + name, folder: above + name, open });
    if (open) addRows(entry, above + name, level + 1);
  }
}

function drawRow({ level, label, name, folder, open, verb, viewed }) {
  const row = h(`li.${verb ?? "folder"}`, { role: "treeitem", ariaLevel: level, tabIndex: -1, title: name }, icon(folder ? "chevron" : viewed ? "check" : "file"), h("bdi", {}, label));
  if (folder) row.ariaExpanded = String(open);
  else row.ariaLabel = [label, t(`verb.${verb}`), viewed && t("viewed")].filter(Boolean).join(", ");
  row.classList.toggle("viewed", Boolean(viewed));
  row.style.setProperty("--level", level);
  return row;
}

// Opens the folders above the file, but for those that the owner has closed.
export function markInTree(path) {
  const isNews = path !== current;
  current = path;
  const above = [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index + 1)).filter((folder) => !unfolded.has(folder));
  for (const folder of above) unfolded.set(folder, true);
  if (above.length) drawTree(shown.files, shown.pick);
  const row = tree.children[rows.findIndex((each) => each.path === path || (each.folder && !each.open && path.startsWith(each.folder)))];
  for (const other of tree.querySelectorAll("[aria-selected]")) other.ariaSelected = null;
  if (row) row.ariaSelected = "true";
  setTabStop(tree.contains(document.activeElement) ? document.activeElement : (row ?? tree.firstElementChild));
  // Not scrollIntoView, which would move the page too.
  const top = isNews && row ? row.offsetTop - tree.scrollTop : 0;
  if (top < 0 || top > tree.clientHeight - 30) tree.scrollTop += top && top - tree.clientHeight / 2;
}

function setTabStop(row) {
  for (const other of tree.querySelectorAll("[tabindex='0']")) other.tabIndex = -1;
  if (row) row.tabIndex = 0;
}

function use(place) {
  const { folder, open, path } = rows[place];
  if (!folder) return shown.pick(path);
  unfolded.set(folder, !open);
  drawTree(shown.files, shown.pick);
  tree.children[place].focus();
}

const placeOf = ({ target }) => [...tree.children].indexOf(target.closest("li"));

tree.onclick = (event) => placeOf(event) >= 0 && use(placeOf(event));
tree.addEventListener("focusin", ({ target }) => target !== tree && setTabStop(target));
tree.onkeydown = (event) => {
  const place = placeOf(event);
  const { folder, open, level } = rows[place] ?? {};
  const go = (to) => tree.children[to]?.focus();
  const action = {
    ArrowDown: () => go(place + 1),
    ArrowUp: () => go(place - 1),
    Home: () => go(0),
    End: () => go(rows.length - 1),
    ArrowRight: () => folder && (open ? go(place + 1) : use(place)),
    ArrowLeft: () => (open ? use(place) : go(rows.findLastIndex((row, at) => at < place && row.level < level))),
    Enter: () => use(place),
    " ": () => use(place),
  }[event.key];
  if (!action || place < 0) return;
  event.preventDefault();
  action();
};
