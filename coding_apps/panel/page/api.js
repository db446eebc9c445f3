// Talking to the panel's server, and the latest state that it gave.

import { h, report } from "./dom.js";
import { t } from "./words.js";

const TOKEN = "panel-token";

export const live = { state: null, trouble: "", onChange() {} };

// An answer from the server, as opposed to no answer at all.
export class Refused extends Error {}

export async function call(path, body) {
  const response = await fetch(`/api/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${localStorage.getItem(TOKEN)}`, "Panel-Language": document.documentElement.lang },
    body: body && JSON.stringify(body),
    keepalive: path === "used",
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Refused(answer.error), { status: response.status });
  return answer;
}

// Names the folder on screen, so that a tab that has fallen behind cannot read or act on another.
export const callHere = (path, body) => call(path, { ...body, seen: live.state.workspace.path });

export const reasonOf = (error) => (error instanceof Refused ? error.message : t("goneTitle"));

export async function enter(ticket) {
  // A used ticket is no trouble when this browser already holds the token.
  const answer = await call("enter", { ticket }).catch(() => null);
  if (answer) localStorage.setItem(TOKEN, answer.token);
}

let asked = 0;
let shown = 0;
let acting = 0;

export async function refresh() {
  const turn = ++asked;
  let [state, trouble] = [live.state, ""];
  try {
    state = await call("state");
  } catch (error) {
    trouble = error.status === 401 ? "locked" : live.trouble === "quit" ? "quit" : "gone";
  }
  // An answer from before an action would flick its control back for a moment.
  if (turn <= shown || acting) return;
  shown = turn;
  Object.assign(live, { state, trouble });
  document.documentElement.classList.toggle("beside", Boolean(state?.beside));
  live.onChange();
}

// Resolves to the answer, or to null once the failure has been shown.
export async function act(path, body = {}) {
  acting += 1;
  try {
    return await callHere(path, body);
  } catch (error) {
    report("bad", t("failed"), h("p", {}, reasonOf(error)));
    return null;
  } finally {
    acting -= 1;
    shown = asked;
    await refresh();
  }
}

// `open_panel` opens another tab only once the owner has used or closed one.
let told = 0;
for (const name of ["pointerdown", "keydown", "wheel", "pagehide"]) {
  addEventListener(name, () => {
    if (!live.state || Date.now() < told + 5000) return;
    told = Date.now();
    call("used", {}).catch(() => {});
  }, { capture: true, passive: true });
}
