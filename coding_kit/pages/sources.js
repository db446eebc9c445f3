// From the frames of an error to a place in the source, by the script's source map.
// It runs in the browser, which has the page's cookies and decodes a large map far sooner.
const DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const PACKAGES = /^about:|node_modules|\/@vite\/|@react-refresh|\/webpack\/(runtime|bootstrap)/;
const scripts = new Map();

async function fetched(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(3000) });
  if (!response.ok) throw new Error(url);
  return response;
}

async function script(url) {
  const text = await (await fetched(url)).text();
  const named = [...text.matchAll(/^\/\/[#@] sourceMappingURL=(\S+)/gm)].at(-1)?.[1];
  if (!named) return { text };
  const mapUrl = new URL(named, url);
  const map = await fetched(mapUrl).then((response) => response.json()).catch(() => null);
  return { text, map, base: mapUrl.protocol === "data:" ? url : mapUrl };
}

// Lines and columns count from 0. Gives the map that holds the place, the source's index and its line.
function original(map, line, column) {
  if (map.sections) {
    const startsBefore = ({ offset }) => offset.line < line || (offset.line === line && offset.column <= column);
    const { offset, map: inner } = map.sections.findLast(startsBefore);
    return original(inner, line - offset.line, line === offset.line ? column - offset.column : column);
  }
  // Each field of a segment is the difference from the one before, in base-64 digits of 5 bits.
  const fields = [0, 0, 0, 0, 0];
  let [row, index, value, shift, found] = [0, 0, 0, 0, null];
  for (const character of map.mappings + ";") {
    if (character === "," || character === ";") {
      if (row === line && index >= 4 && (fields[0] <= column || !found)) found = [map, fields[1], fields[2]];
      index = 0;
      if (character === ";") fields[0] = 0;
      if (character === ";" && ++row > line) break;
      continue;
    }
    const digit = DIGITS.indexOf(character);
    value += (digit & 31) << shift;
    shift += 5;
    if (digit < 32) {
      fields[index++] += value & 1 ? -(value >> 1) : value >> 1;
      value = shift = 0;
    }
  }
  return found;
}

async function placeOf([url, line, column]) {
  if (!scripts.has(url)) scripts.set(url, script(url));
  const { text, map, base, isServed } = await scripts.get(url);
  const [holder, source, row] = (map && original(map, line, column)) ?? [];
  const code = (whole, at) => (whole?.split("\n", at + 1)[at] ?? "").trim().slice(0, MOST_CHARS);
  if (!holder) return { url, line, code: code(text, line), isServed: Boolean(map || isServed) };
  const name = (holder.sourceRoot ? holder.sourceRoot.replace(/\/?$/, "/") : "") + holder.sources[source];
  return { url: new URL(name, base).href, line: row, code: code(holder.sourcesContent?.[source], row) };
}

// For each stack, its first place that is not in a package.
async function places(stacks, documents) {
  for (const [url, text] of Object.entries(documents)) scripts.set(url, { text, isServed: !text });
  async function first(frames) {
    const served = ([url, line]) => ({ url, line, code: "", isServed: true });
    for (const frame of frames.filter(([url]) => !PACKAGES.test(url))) {
      const place = await placeOf(frame).catch(() => served(frame));
      if (!PACKAGES.test(place.url)) return place;
    }
    return null;
  }
  return Promise.all(stacks.map(first));
}
