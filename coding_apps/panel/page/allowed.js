// The refusals that wait for the owner, above the Workspace and Review pages, and what has been allowed.

import { act } from "./api.js";
import { $, drawList, h, icon, report, setText } from "./dom.js";
import { counted, moment, t } from "./words.js";

// In the order of their arrival, so that a new request never slides under the owner's pointer.
let order = [];
let settling = 0;

export function drawWaiting({ waiting }, isInSight) {
  const byLine = new Map(waiting.map((request) => [request.line, request]));
  const before = order.join();
  order = [...new Set([...order, ...[...byLine.keys()].reverse()])].filter((line) => byLine.has(line));
  // A click that was aimed at whatever stood there a moment ago must not grant anything.
  if (order.join() !== before || (isInSight && $("waiting-card").hidden)) {
    $("waiting").classList.add("settling");
    clearTimeout(settling);
    settling = setTimeout(() => $("waiting").classList.remove("settling"), 800);
  }
  $("waiting-card").hidden = !order.length || !isInSight;
  setText($("waiting-total"), order.length);
  drawList($("waiting"), order.map((line) => byLine.get(line)), (request) => request.line, drawRequest);
}

export function drawAllowed({ allowed }) {
  const placed = allowed.map((given, place) => ({ ...given, place }));
  drawList($("allowed"), placed, (given) => given.place, drawGiven);
}

function drawRequest({ grant, line, meaning, reason, time, count }) {
  const allow = async () => {
    if (await act("allow", grant)) report("good", t("allowedNow", { line }), h("p", {}, meaning), h("p", {}, t("allowedNowHelp")));
  };
  return h(
    "li.row",
    {},
    h("span.tile.small", {}, icon("shield")),
    h("div.grow", {}, h("b.mono", {}, line), h("p", {}, t("ifAllowed", { meaning })), h("small", {}, `${counted("refusedTimes", count)} · ${moment(time)} · `, h("bdi", {}, reason))),
    h(
      "div.buttons",
      {},
      h("button.small", { ariaLabel: `${t("ignore")}: ${line}`, onclick: () => act("dismiss", grant) }, t("ignore")),
      h("button.small.primary", { ariaLabel: `${t("allow")}: ${line}`, onclick: allow }, t("allow")),
    ),
  );
}

function drawGiven({ grant, line, meaning, everywhere }) {
  const withdraw = async () => {
    const done = await act("withdraw", { ...grant, everywhere });
    if (done) report("good", t(everywhere ? "withdrawnEverywhere" : "withdrawn", { line }), h("p", {}, t("withdrawnHelp")));
  };
  const label = t(everywhere ? "withdrawEverywhere" : "withdraw");
  return h(
    "li.row",
    {},
    h("span.tile.small", {}, icon("check")),
    h("div.grow", {}, h("b.mono", {}, line), h("small", {}, meaning)),
    h("div.buttons", {}, h("button.small.danger", { ariaLabel: `${label}: ${line}`, onclick: withdraw }, label)),
  );
}
