// What a person sees of the document. It runs in a world of its own, which the page cannot change.
// Texts are cut far beyond what a reply shows, so that the server masks a secret whole.
const MOST_CHARS = 2000;
const MOST_LINES = 20000;
const LINE_CHARS = 200;
const CONTROLS = "a[href],button,input,select,textarea,summary,[role=button],[role=link]";
const ROLES = {
  button: "button", link: "link", checkbox: "checkbox", switch: "checkbox", radio: "radio",
  tab: "tab", option: "option", combobox: "select", textbox: "field", searchbox: "field",
  menuitem: "button", menuitemcheckbox: "checkbox", menuitemradio: "radio", slider: "field",
};
const INPUTS = {
  submit: "button", button: "button", reset: "button", image: "button", checkbox: "checkbox",
  radio: "radio", file: "upload",
};
const DIALOGS = "dialog,[role=dialog],[role=alertdialog]";
const URGENT = `${DIALOGS},[role=alert],[role=status],[aria-live]`;
// Each framework's overlay, and the parts of it that tell the error.
const OVERLAYS = {
  "vite-error-overlay": ".message,.file,.frame",
  "nextjs-portal": "[data-nextjs-dialog]",
  "#webpack-dev-server-client-overlay": "body",
};

const tidy = (text) => (text ?? "").replace(/[\s\u200b]+/g, " ").trim().slice(0, MOST_CHARS);
const isElement = (node) => node.nodeType === Node.ELEMENT_NODE;
const parentOf = (node) => node.assignedSlot ?? node.parentElement ?? node.getRootNode().host;

function childrenOf(element) {
  if (element.localName === "iframe") return [element.contentDocument?.body].filter(Boolean);
  if (element.matches("details:not([open])")) return element.querySelectorAll(":scope > summary");
  const assigned = element.assignedNodes?.() ?? [];
  return assigned.length ? assigned : (element.shadowRoot ?? element).childNodes;
}

function isHidden(element, style) {
  if (style.display === "contents") return false;
  if (!element.checkVisibility()) return true;
  if (style.opacity === "0" && style.pointerEvents === "none") return true;
  const box = element.getBoundingClientRect();
  const isCollapsed = style.overflow !== "visible" && Math.min(box.width, box.height) <= 1;
  const isAside = box.right + scrollX <= 0 || (style.position === "fixed" && box.left >= innerWidth);
  const isRoot = element.matches("html,body");
  return !isRoot && (isCollapsed || (box.width > 0 && isAside));
}

// With what is there only for screen readers, since that names an icon.
function textOf(node, isLeftOut) {
  if (!isElement(node)) return node.nodeType === Node.TEXT_NODE ? node.data : "";
  const { display } = getComputedStyle(node);
  if (isLeftOut?.(node) || display === "none" || node.matches("style,select,textarea")) return "";
  const text = node.alt ?? [...childrenOf(node)].map((child) => textOf(child, isLeftOut)).join("");
  return display === "inline" && node.localName !== "br" ? text : ` ${text} `;
}

function kindOf(element, style, parentStyle) {
  const tag = element.localName;
  if (tag === "input") return INPUTS[element.type] ?? (element.readOnly && element.role === "combobox" ? "select" : "field");
  if (tag === "textarea" || (element.isContentEditable && element.contentEditable !== "inherit")) return "field";
  if (tag === "select") return "select";
  if (Object.hasOwn(ROLES, element.role)) return ROLES[element.role];
  if (tag === "a" && element.hasAttribute("href")) return "link";
  if (tag === "button" || tag === "summary") return "button";
  const invites = style.cursor === "pointer" && parentStyle?.cursor !== "pointer";
  if (!invites || element.control || element.querySelector(CONTROLS)) return "";
  // Without a text, what stands beside a checkbox only draws it.
  return element.parentElement?.querySelector("[type=checkbox]") && element.parentElement.offsetWidth < 100 && !tidy(textOf(element)) ? "" : "button";
}

// A list that the page draws may hold the field that has its name and takes its keys.
const fieldIn = (element) => (element.role === "combobox" && element.querySelector("input:not([type=hidden])")) || element;

// The first is the one that is shown.
function namesOf(element, kind) {
  const root = element.getRootNode();
  const ids = element.getAttribute("aria-labelledby")?.split(" ") ?? [];
  const labels = [...(element.labels ?? []), ...ids.map((id) => root.getElementById(id))];
  const isValue = kind === "field" || kind === "select";
  const own = element.localName === "input" ? kind === "button" && (element.value || element.alt || element.type) : textOf(element);
  const names = [
    !isValue && /[\p{L}\p{N}]/u.test(own || "") && own,
    ...labels.filter(Boolean).map((label) => textOf(label, (node) => node === element)),
    ...["aria-label", "placeholder", "title"].map((name) => element.getAttribute(name)),
    element.querySelector("[aria-label]")?.ariaLabel,
    element.localName !== "select" && kind !== "field" && own,
    // As in a row of a list.
    kind === "checkbox" && element.parentElement?.querySelectorAll("input").length === 1 && textOf(element.parentElement),
    kind === "button" && /menu|true/.test(element.ariaHasPopup) && "menu",
    element.getAttribute("name"),
    element.getAttribute("id"),
  ];
  return names.map((name) => tidy(name || "")).filter(Boolean);
}

const isOn = (element) => element.checked || [element.ariaChecked, element.ariaSelected, element.ariaPressed].includes("true");
const isDisabled = (element) => element.matches(":disabled,[aria-disabled=true]");

function describe({ element, kind, names }) {
  let state = "";
  if (element.localName === "select") {
    const options = [...element.options].map((option) => tidy(option.label));
    const listed = options.slice(0, 8).join(", ") + (options.length > 8 ? ", …" : "");
    state = ` = ${[...element.selectedOptions].map((option) => tidy(option.label))} (of ${listed})`;
  } else if (kind === "field" || kind === "select") {
    const held = element.ariaValueNow ?? textOf(element, (node) => node.localName === "label");
    const value = tidy(element.matches("input,textarea") ? element.value : tidy(held) || fieldIn(element).value);
    if (value && value !== names[0]) state = ` = ${element.type === "password" ? "•••" : value}`;
  } else if (isOn(element)) {
    state = " (on)";
  }
  if (isDisabled(element)) state += " (disabled)";
  if (element.matches(":user-invalid")) state += ` (invalid: ${element.validationMessage})`;
  else if (element.ariaInvalid === "true") state += " (invalid)";
  return `[${tidy(`${kind} ${names[0] ?? ""}`)}${state}]`;
}

// Gives the lines, and in their order the things that a step can name: controls and texts.
function survey() {
  const lines = [{ text: "" }];
  const things = [];
  let isBlank = true;
  const endLine = () => lines.at(-1).text.trim() && lines.push({ text: "" });

  function add(text, within, thing) {
    if (lines.at(-1).text.length > LINE_CHARS) endLine();
    const line = lines.at(-1);
    line.text += (line.text.trim() ? "" : within.mark ?? "") + text;
    line.isUrgent ||= within.isUrgent;
    isBlank &&= within.isFaded;
    if (thing) things.push({ ...thing, line: lines.length - 1 });
  }

  function walkText(node, within) {
    if (!node.data.trim()) lines.at(-1).text += " ";
    else if (within.style.visibility === "visible" && !within.isNamed && !within.isFaded) {
      const rows = within.style.whiteSpace.startsWith("pre") ? node.data.split("\n") : [node.data];
      rows.forEach((row, index) => {
        if (index) endLine();
        if (row.trim()) add(row, within, { element: within.element, kind: "", names: [tidy(row)] });
      });
    }
  }

  function walk(node, outer) {
    if (lines.length > MOST_LINES) return;
    if (node.nodeType === Node.TEXT_NODE) return walkText(node, outer);
    if (!isElement(node) || node.matches(Object.keys(OVERLAYS).join())) return;
    const tag = node.localName;
    const style = getComputedStyle(node);
    // A styled checkbox is hidden, and its label takes the click.
    const label = isHidden(node, style) ? [...(node.labels ?? [])].find((each) => INPUTS[node.type] && each.checkVisibility()) : node;
    if (!label) return;
    const within = { ...outer, element: node, style };
    within.isUrgent ||= node.matches(URGENT);
    // What is further down may fade in as it is scrolled to.
    within.isFaded ||= style.opacity === "0" && node.getBoundingClientRect().top < innerHeight;
    within.isNamed ||= Boolean(node.control?.checkVisibility() || INPUTS[node.control?.type]);
    if (/^h[1-6]$/.test(tag)) within.mark = "#".repeat(tag[1]) + " ";
    const isInRow = outer.style?.display.endsWith("flex") && outer.style.flexDirection.startsWith("row");
    const isCell = style.display === "table-cell";
    const isTall = !isCell && node.offsetHeight > 100;
    within.staysOnLine = (outer.staysOnLine || isInRow || isCell) && !isTall;
    const isInline = /^(inline|contents)/.test(style.display) && tag !== "br";
    const border = () => isInline || (within.staysOnLine ? (lines.at(-1).text += " ") : endLine());
    border();
    if (isCell && node.previousElementSibling) lines.at(-1).text += " | ";

    const isSeen = style.visibility === "visible";
    if (isSeen && node.matches(DIALOGS) && !outer.isInDialog) add(" [dialog] ", within);
    within.isInDialog ||= node.matches(DIALOGS);
    const kind = isSeen && !outer.isInControl ? kindOf(node, style, outer.style) : "";
    if (kind) {
      const thing = { element: node, target: label, kind, names: namesOf(fieldIn(node), kind) };
      add(` ${describe(thing)} `, within, thing);
      within.isNamed = true;
      within.isInControl = kind === "select" || !node.querySelector(CONTROLS);
    } else if (isSeen && !within.isNamed) {
      const picture = pictureOf(node);
      if (picture) add(` [${picture}] `, within);
      isBlank &&= !(tag === "svg" || style.backgroundImage.includes("url("));
    }
    if (!within.isInControl) for (const child of childrenOf(node)) walk(child, within);
    border();
  }

  walk(document.body ?? document.documentElement, { isFaded: false });
  for (const line of lines) line.text = tidy(line.text);
  return { lines, things, isBlank };
}

function pictureOf(element) {
  const tag = element.localName;
  if (tag === "img" && element.complete && !element.naturalWidth) return tidy(`broken image ${element.alt}`);
  if (tag === "img") return element.alt || element.width > 40 ? tidy(`image ${element.alt}`) : "";
  if (tag === "iframe") return element.contentDocument ? "" : tidy(`frame of another site: ${element.src}`);
  if (tag === "progress" || element.role === "progressbar") return element.ariaHidden === "true" ? "" : "progress";
  return ["canvas", "video", "audio", "embed"].includes(tag) ? tag : "";
}

function overlayText() {
  const texts = Object.entries(OVERLAYS).flatMap(([host, parts]) => {
    const overlay = document.querySelector(host);
    const inside = overlay?.shadowRoot ?? overlay?.contentDocument;
    // Next.js keeps it folded into a badge for an error that the page survives.
    return [...(inside?.querySelectorAll(parts) ?? [])].filter((part) => part.checkVisibility()).map((part) => part.innerText);
  });
  return texts.join("\n").slice(0, 4 * MOST_CHARS);
}

function selectorOf(element) {
  const id = element.getAttribute("id");
  const classes = [...element.classList].slice(0, 3).map((name) => `.${name}`).join("");
  return element.localName + (id ? `#${id}` : classes);
}

// The outermost elements that reach past the right edge, each with the part that makes it so wide.
function overflow() {
  const width = document.documentElement.clientWidth;
  const tops = [document.documentElement, document.body].filter(Boolean);
  const isClipped = tops.some((top) => /hidden|clip/.test(getComputedStyle(top).overflowX));
  const scrolled = isClipped ? 0 : document.scrollingElement?.scrollWidth;
  const found = [];
  const range = document.createRange();

  const isWholePage = (node, { overflowX }) =>
    node === document.body || (/hidden|clip/.test(overflowX) && node.offsetHeight >= document.body.offsetHeight && node.offsetWidth >= document.body.offsetWidth);

  function look(node, parent) {
    if (node.nodeType === Node.TEXT_NODE && node.data.trim()) range.selectNodeContents(node);
    else if (!isElement(node) || node.localName === "iframe" && !node.offsetWidth) return;
    const style = isElement(node) ? getComputedStyle(node) : null;
    if (style && (isHidden(node, style) || style.visibility !== "visible")) return;
    const box = (style ? node : range).getBoundingClientRect();
    const [left, right] = [box.left + scrollX, Math.round(box.right + scrollX)];
    // If the page cannot be scrolled sideways, only what cuts off a text matters.
    const matters = scrolled > width || (left < width && tidy(textOf(node)));
    if (right > width + 1 && matters) found.push({ element: style ? node : parent, right, isText: !style });
    else if (style && node.localName !== "iframe" && (style.overflowX === "visible" || isWholePage(node, style))) {
      for (const child of childrenOf(node)) look(child, node);
    }
  }

  if (document.body) look(document.body, null);
  const culprits = found.sort((a, b) => b.right - a.right).slice(0, 3).map(({ element, right, isText }) => {
    const style = getComputedStyle(element);
    const causes = [
      isText ? "its text does not wrap" : `${Math.round(element.getBoundingClientRect().width)} px wide`,
      parseFloat(style.minWidth) > 0 && `min-width: ${style.minWidth}`,
      style.whiteSpace !== "normal" && `white-space: ${style.whiteSpace}`,
    ];
    const parent = element.localName === "body" ? "" : `${selectorOf(parentOf(element))} > `;
    return { selector: parent + selectorOf(element), right, causes: causes.filter(Boolean), text: tidy(textOf(element)) };
  });
  return { scrolled: scrolled > width ? scrolled : 0, culprits };
}

function outline() {
  const { lines, things, isBlank } = survey();
  const overlay = overlayText();
  return {
    title: tidy(document.title),
    url: location.href,
    lines: lines.filter((line) => line.text).map((line) => [line.text, Boolean(line.isUrgent)]),
    // The line of the last step's element.
    focus: things.find((thing) => thing.element === globalThis.lastNamed)?.line ?? 0,
    isBlank: isBlank && !overlay,
    overlay,
    overflow: overflow(),
    hasViewport: document.contentType !== "text/html" || Boolean(document.querySelector("meta[name=viewport]")),
  };
}
