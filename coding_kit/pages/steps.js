// Finds the element that a step names, among the things of survey.js, and readies it.
const TAKES = {
  type: ({ kind, element }) => kind === "field" || fieldIn(element) !== element,
  select: ({ kind }) => kind === "select" || kind === "field",
  check: ({ kind }) => kind === "checkbox" || kind === "radio",
  uncheck: ({ kind }) => kind === "checkbox",
};
const KIND_WORDS = "button|link|field|checkbox|radio|select|tab|option";
// These take no keys in an order that holds in every language.
const SET_WHOLE = ["date", "time", "datetime-local", "month", "week", "color", "range"];

const plain = (text) => tidy(text).toLowerCase().replace(/[\s:*…]+$/, "");

// Not "Plan" in "Airplane", nor "Saved" in "Unsaved". Chinese has no gaps between its words.
function hasWords(text, words, mayGoOn) {
  const isLetter = (character) => /[\p{Cased}\d]/u.test(character ?? "");
  for (let at = -1; words && (at = text.indexOf(words, at + 1)) >= 0; ) {
    const gaps = mayGoOn ? [at] : [at, at + words.length];
    if (!gaps.some((gap) => isLetter(text[gap - 1]) && isLetter(text[gap]))) return true;
  }
  return !words;
}

// A name as it is; then without the `#2` and the kind that the outline or a person puts around it.
function readings(spelled) {
  const [, rest, number] = spelled.match(/^(.*?)(?:\s*#(\d+))?$/s);
  const bare = rest.replace(/^\[(.*)\]$/s, "$1");
  const unquoted = (name) => name.replace(/^["'“‘](.*)["'”’]$/s, "$1");
  const before = bare.match(new RegExp(`^(${KIND_WORDS})(?: (.*))?$`, "is"));
  const after = bare.match(new RegExp(`^(?:the )?(.*) (${KIND_WORDS})$`, "is"));
  return [
    { name: spelled },
    { name: unquoted(bare), number },
    before && { name: unquoted(before[2] ?? ""), kind: before[1].toLowerCase(), number },
    after && { name: unquoted(after[1]), kind: after[2].toLowerCase(), number },
  ].filter(Boolean);
}

// The closest matches. A whole name beats a part of one, and a control beats a text.
function matching(things, spelled) {
  const ways = [
    (names, name) => names[0] === name,
    (names, name) => names.some((each) => plain(each) === plain(name)),
    // In "Order #3", the number is a part of the name.
    (names, name, number) => hasWords(plain(names[0] ?? ""), plain(name)) && !(number && /#\d/.test(names[0])),
  ];
  for (const isMatch of ways) {
    for (const { name, kind, number } of readings(spelled)) {
      const named = things.filter((thing) => (kind ? thing.kind === kind : plain(name)) && isMatch(thing.names, name, number));
      const controls = named.filter((thing) => thing.kind);
      const found = controls.length ? controls : named;
      if (found.length) return number ? found.slice(number - 1, number) : found;
    }
  }
  return [];
}

function candidates(things, verb, spelled) {
  if (!TAKES[verb]) return matching(things, spelled);
  const named = matching(things.filter((thing) => thing.kind && TAKES[verb](thing)), spelled);
  if (named.length) return named;
  // A text that no markup ties to its field stands just before it.
  const next = matching(things, spelled).map((thing) => (thing.kind ? thing : things[things.indexOf(thing) + 1]));
  return next.filter((thing) => thing?.kind && (TAKES[verb](thing) || (verb === "select" && /button|radio/.test(thing.kind))));
}

// The point at which a person would click it, or the element that lies over it.
function pointOn(element) {
  element.scrollIntoView({ block: "center", inline: "nearest", behavior: "instant" });
  const box = [...element.getClientRects()].find((each) => each.width && each.height) ?? element.getBoundingClientRect();
  let [x, y] = [(Math.max(box.left, 0) + Math.min(box.right, innerWidth)) / 2, box.top + box.height / 2];
  const hit = element.getRootNode().elementFromPoint(x, y);
  const own = [element, ...(element.labels ?? []), element.closest("label")];
  const isOwn = hit && (hit.contains(element) || own.some((each) => each?.contains(hit)));
  // What is around an input may draw it, as in a styled checkbox or over a list's placeholder.
  const around = [element.parentElement, element.parentElement?.parentElement];
  const isDrawn = element.localName === "input" && around.some((each) => each?.offsetHeight < 100 && each.contains(hit));
  if (!isOwn && !isDrawn) return { cover: hit };
  for (let frame = element; (frame = frame.ownerDocument.defaultView.frameElement); ) {
    const outer = frame.getBoundingClientRect();
    [x, y] = [x + outer.left + frame.clientLeft, y + outer.top + frame.clientTop];
  }
  return { x, y };
}

function announce(element) {
  for (const type of ["input", "change"]) element.dispatchEvent(new Event(type, { bubbles: true }));
}

function choose(select, value) {
  const options = [...select.options].filter((option) => !option.disabled);
  const things = options.map((element) => ({ element, names: [tidy(element.label), element.value] }));
  const found = matching(things, value);
  if (found.length !== 1) return { problem: "no_option", there: (found.length ? found : things).map((each) => each.names[0]) };
  select.focus();
  found[0].element.selected = true;
  announce(select);
  return {};
}

function readyToType(field, value) {
  if (field.readOnly) return { problem: "disabled", there: [] };
  field.focus();
  // A dialog that keeps the focus would get the keys.
  if (!field.matches(":focus")) return { problem: "covered", there: [] };
  if (SET_WHOLE.includes(field.type)) {
    field.value = value;
    announce(field);
    return field.value === value.toLowerCase() || field.value === value ? {} : { problem: "bad_value", there: [field.type] };
  }
  if (field.select) field.select();
  else field.ownerDocument.getSelection().selectAllChildren(field);
  return { then: "keys" };
}

// The page or its main pane, to its end, where more may load. The outline has the whole of it anyway.
function scroll(way) {
  const panes = [...document.querySelectorAll("body, body *")].filter(
    (each) => each.scrollHeight > each.clientHeight && each.clientHeight > innerHeight / 2 && /auto|scroll/.test(getComputedStyle(each).overflowY),
  );
  for (const pane of [window, ...panes]) pane.scrollTo({ top: way === "up" ? 0 : 1e7, behavior: "instant" });
  return {};
}

// Gives a `problem` with what is `there`; or what is `then` to be done, with a point if it needs one.
function step(verb, spelled, value) {
  const { lines, things } = survey();
  if (verb === "wait") {
    const texts = readings(spelled).slice(0, 2).map(({ name }) => plain(name));
    const shows = (shown) => texts.some((text) => hasWords(shown.toLowerCase(), text, true));
    const showing = [
      ...lines.flatMap((each, at) => (shows(each.text) ? at : [])),
      ...things.flatMap((thing) => (shows(thing.names[0] ?? "") ? thing.line : [])),
    ];
    // A heading is meant, and not its entry in the contents.
    const line = showing.find((at) => lines[at].text.startsWith("#")) ?? showing[0] ?? -1;
    globalThis.lastNamed = things.find((thing) => thing.line === line)?.element;
    globalThis.lastNamed?.scrollIntoView({ block: "nearest", behavior: "instant" });
    return line < 0 ? { problem: "not_shown", there: [] } : {};
  }
  const options = verb === "option" ? things.filter((thing) => thing.kind === "option") : [];
  let found = candidates(options.length ? options : things, verb, spelled);
  if (!found.length) {
    if (verb === "option") return { problem: "no_option", there: options.slice(0, 200).map((each) => each.names[0] ?? "") };
    if (verb === "select" && matching(things, `radio ${value}`).length) return step("check", `radio ${value}`);
    const usable = things.filter((thing) => thing.kind && (TAKES[verb]?.(thing) ?? true));
    if (!usable.length) return { problem: "no_controls", there: [] };
    return { problem: "no_match", there: [...new Set(usable.slice(0, 200).map(describe))] };
  }
  // Links to one place mean one thing, and what lies behind a dialog is not meant.
  if (found.every(({ element }) => element.href && !element.hash && !element.href.endsWith("#") && element.href === found[0].element.href)) {
    found = found.slice(0, 1);
  }
  let open = found.length > 1 && found.length < 50 ? found.filter((each) => "x" in pointOn(each.target ?? each.element)) : found;
  // In a form that is being filled, its button is meant, and not a link of that name.
  if (open.some(({ element }) => element.form && element.form === globalThis.lastNamed?.form)) {
    open = open.filter(({ kind }) => kind !== "link");
  }
  if (open.length > 1) {
    return { problem: "several", there: found.slice(0, 200).map((each, at) => `#${at + 1} in: ${lines[each.line].text}`) };
  }
  const { element, target, kind } = open[0] ?? found[0];
  globalThis.lastNamed = element;
  if (isDisabled(element)) return { problem: "disabled", there: [] };
  if (verb.endsWith("check") && isOn(element) === (verb === "check")) return {};
  const point = pointOn(target ?? element);
  const modal = document.querySelector(":modal,vite-error-overlay");
  if ("cover" in point && (verb !== "type" || modal)) {
    return { problem: "covered", there: point.cover ? [tidy(`${selectorOf(point.cover)} ${textOf(point.cover)}`)] : [] };
  }
  if (verb === "type") return readyToType(fieldIn(element), value);
  if (verb === "select" && element.localName === "select") return choose(element, value);
  if (verb === "select" && kind === "radio") return step("check", `radio ${value}`);
  return { then: verb === "select" ? "option" : "mouse", ...point };
}
