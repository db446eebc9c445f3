// The Workspace page: the folder, the permission, and how far a client has got.

import { drawAllowed } from "./allowed.js";
import { act, live } from "./api.js";
import { $, ask, setText } from "./dom.js";
import { openPicker } from "./picker.js";
import { moment, t } from "./words.js";

const ORDER = ["read", "edit", "run"];
const radios = [...document.querySelectorAll("[name=permission]")];

export function drawWorkspace(state) {
  const { workspace, connection, tunnel, success } = state;
  drawAllowed(state);
  setText($("folder-name"), workspace.name);
  setText($("folder-path"), workspace.shown_path);
  setText($("fact-sandbox"), t(`sandbox.${workspace.sandbox}`));
  $("fact-sandbox").dataset.tone = ["full", "seatbelt", "container"].includes(workspace.sandbox) ? "" : "warn";
  setText($("fact-network"), t(workspace.network ? "networkOn" : workspace.hosts ? "networkHosts" : workspace.installs ? "networkInstalls" : "networkOff"));
  setText($("fact-open"), t(`open.${connection.reach}`));
  setText($("fact-id"), workspace.id);

  for (const radio of radios) {
    radio.checked = radio.value === workspace.permission;
    radio.disabled = ORDER.indexOf(radio.value) > ORDER.indexOf(workspace.ceiling);
    const help = radio.disabled ? "aboveCeiling" : `${radio.value}Help`;
    setText(radio.parentElement.querySelector("small"), t(help));
  }

  if (tunnel.state === "stopped") {
    milestone("step-up", true, t("listening"), connection.address);
  } else {
    const up = tunnel.state === "connected";
    milestone("step-up", up, t("tunnelIs", { state: t(`tunnel.${tunnel.state}`) }), up ? tunnel.host : t("seeConnection"));
  }
  const cutOff = tunnel.state === "reconnecting";
  const reached = !cutOff && (connection.reached || Boolean(success));
  const reach = cutOff ? "cutOff" : reached ? "reached" : "notReached";
  milestone("step-reached", reached, t(reach), t(`${reach}Help`));
  const proof = success && `${success.tool} · ${moment(success.time)}`;
  if (workspace.missing) milestone("step-called", false, t("callsFail"), t("folderMissing"));
  else milestone("step-called", Boolean(success), t(success ? "called" : "notCalled"), proof ?? t("notCalledHelp"));
  $("step-called").classList.toggle("failed", workspace.missing);
  $("step-up").classList.toggle("failed", tunnel.state === "failed");
}

function milestone(id, done, title, detail) {
  const [, heading, note] = $(id).children;
  $(id).classList.toggle("done", done);
  setText(heading, title);
  setText(note, detail);
}

$("change-folder").onclick = () => openPicker(live.state.workspace.path);
// Not onchange: a click on what a tunnel chose makes that the owner's choice, to be remembered.
for (const radio of radios) {
  radio.onclick = async () => {
    const { value: permission } = radio;
    const items = permission === "run" ? [] : live.state.own_jobs;
    if (!items.length || (await ask({ title: t("lowerTitle"), text: t("lowerText"), items, yes: t("lowerYes") }))) {
      await act("permission", { permission });
    }
  };
}
