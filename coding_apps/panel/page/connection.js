// The Connection page: the address, the tunnel, OAuth clients, the key, and Quit.

import { act, live } from "./api.js";
import { $, ask, drawList, h, icon, report, setPill, setText, toast } from "./dom.js";
import { bytes, moment, number, t } from "./words.js";

const TONES = { stopped: "", connecting: "warn", connected: "good", reconnecting: "warn", failed: "bad" };
const form = $("tunnel");
const isRunning = ({ state }) => state !== "stopped" && state !== "failed";
let savedDomain = null;

export function drawConnection({ connection, tunnel, approvals, grants }) {
  const { url, key, oauth_url: oauthUrl, traffic } = connection;
  const revealed = $("reveal").ariaPressed === "true";
  setText($("url-title"), t(key || !url ? "privateUrl" : "localUrl"));
  setText($("url-help"), t(!url ? "noUrlHelp" : connection.reach !== "local" ? "privateUrlHelp" : key ? "lockedUrlHelp" : "localUrlHelp"));
  setText($("url"), !url ? t("noUrl") : key && !revealed ? url.replace(key, "•".repeat(16)) : url);
  $("copy").disabled = !url;
  $("reveal").hidden = !key || !url;
  setText($("requests"), number(traffic.requests));
  setText($("turned-away"), number(traffic.refused));
  setText($("bytes-in"), bytes(traffic.bytes_in));
  setText($("bytes-out"), bytes(traffic.bytes_out));

  $("oauth-address").hidden = !oauthUrl;
  setText($("oauth-url"), oauthUrl);
  $("rotate").disabled = connection.key_from_environment;
  setText($("rotate-help"), t(connection.key_from_environment ? "keyFromEnvironment" : "rotateHelp"));
  drawTunnel(tunnel);
  drawList($("approvals"), approvals, (approval) => approval.code, drawApproval);
  drawList($("grants"), grants, (grant) => grant.id, drawGrant);
}

function drawTunnel(tunnel) {
  const running = isRunning(tunnel);
  setPill($("tunnel-state"), t(`tunnel.${tunnel.state}`), TONES[tunnel.state]);
  setText($("toggle-tunnel"), t(running ? "stopTunnel" : "startTunnel"));
  $("toggle-tunnel").classList.toggle("primary", !running);
  $("tunnel-fields").disabled = running;
  form.elements.provider.value = tunnel.provider;
  $("ngrok-fields").hidden = tunnel.provider !== "ngrok";
  for (const [name, installed] of Object.entries(tunnel.installed)) {
    setText($(`about-${name}`), t(`${installed ? "about" : "missing"}.${name}`));
  }
  $("token").placeholder = tunnel.token_place ? "•".repeat(16) : "";
  setText($("token-place"), t(`token.${tunnel.token_place || "none"}`));
  $("forget-token").hidden = !tunnel.token_place;
  // The field is the owner's to type in, until the saved value itself changes.
  if (tunnel.domain !== savedDomain) $("domain").value = savedDomain = tunnel.domain;
  $("start-safe").checked = tunnel.start_safe;
  $("connect-at-start").checked = tunnel.connect_at_start;
  $("problems-box").hidden = !tunnel.problems.length;
  $("problems-box").classList.toggle("past", tunnel.state === "connected" || tunnel.state === "stopped");
  drawList($("problems"), tunnel.problems, JSON.stringify, ({ time, text }) =>
    h("li", {}, h("time", {}, moment(time)), h("span", {}, text)),
  );
}

function drawApproval({ code, name, returns_to: host }) {
  const decide = (approved) => () => act("approval", { code, approved });
  return h(
    "li.card.approval",
    {},
    h("span.tile", {}, icon("key")),
    h("div.grow", {}, h("b", {}, h("bdi", {}, name || t("unnamed")), ` ${t("asksForAccess")}`), h("small", {}, t("returnsTo", { host })), h("small", {}, t("matchCode"))),
    h("code", {}, code),
    h("div.buttons", {}, h("button", { onclick: decide(false) }, t("deny")), h("button.primary", { onclick: decide(true) }, t("approve"))),
  );
}

function drawGrant({ id, name, returns_to: host, approved, current }) {
  const detail = `${host} · ${current ? moment(approved) : t("otherAddress")}`;
  return h(
    "li.row",
    {},
    h("span.tile.small", {}, icon("plug")),
    h("div.grow", {}, h("b", {}, name || t("unnamed")), h("small", {}, detail)),
    h("button.small.danger", { onclick: () => act("revoke", { grant: id }) }, t("revoke")),
  );
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    toast(t("copied"));
  } catch {
    report("bad", t("failed"), h("p", {}, t("copyFailed")));
  }
}

// A change of field and a press of Start can come together, and must reach the server in order.
let saving = Promise.resolve(true);

function save(changes) {
  saving = saving.then(() => act("preferences", changes));
  return saving;
}

form.onchange = async ({ target }) => {
  if (target.name === "provider") save({ provider: target.value });
  else if (target.type === "checkbox") save({ [target.id.replaceAll("-", "_")]: target.checked });
  else await saveFields();
};

async function saveFields() {
  const token = $("token").value.trim();
  const saved = await save({ domain: $("domain").value.trim(), ...(token && { token }) });
  if (saved && $("token").value.trim() === token) $("token").value = "";
  return saved;
}

form.onsubmit = async (event) => {
  event.preventDefault();
  if (isRunning(live.state.tunnel)) await act("tunnel", { open: false });
  else if (await (form.elements.provider.value === "ngrok" ? saveFields() : save({}))) await startTunnel();
};

async function startTunnel() {
  const { tunnel, own_jobs: items } = live.state;
  if (!tunnel.ends_jobs || (await ask({ title: t("lowerTitle"), text: t("tunnelEndsJobs"), items, yes: t("startTunnel") }))) {
    await act("tunnel", { open: true, end_jobs: tunnel.ends_jobs });
  }
}

$("forget-token").onclick = () => save({ token: "" });
$("copy").onclick = () => copy(live.state.connection.url);
$("copy-oauth").onclick = () => copy(live.state.connection.oauth_url);
$("reveal").onclick = () => {
  $("reveal").ariaPressed = String($("reveal").ariaPressed !== "true");
  drawConnection(live.state);
};
$("rotate").onclick = async () => {
  const sure = await ask({ title: t("rotateTitle"), text: t(live.state.connection.key ? "rotateText" : "rotateUnusedText"), yes: t("rotate") });
  if (sure && (await act("rotate"))) report("good", t("rotated"));
};
$("quit").onclick = async () => {
  const { paused } = live.state.workspace;
  const answer = await ask({
    title: t("quitAsk"),
    text: t(paused ? "quitPaused" : "quitHelp"),
    items: live.state.own_jobs,
    yes: t("quit"),
    extra: paused ? t("quitResume") : "",
  });
  if (answer && (await act("quit", { resume: answer.extra }))) {
    live.trouble = "quit";
    live.onChange();
  }
};
