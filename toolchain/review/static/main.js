// Starts the page, and wires its keys and buttons.
import { Panel } from "./panel.js";
import { QUICK_NAMES, Reviewing } from "./reviewing.js";
import { $, ask, clock, showProblem, words } from "./server.js";

const FIRST_VIEW_S = 7;
addEventListener("unhandledrejection", (event) => showProblem(event.reason.message));

const setup = await ask("setup");
for (const mistake of setup.mistakes) mistake.kind = setup.kinds[0];
const limits = { ...setup.limits };
const reviewing = new Reviewing(setup, limits, () => panel.refresh());
const timeline = reviewing.timeline;
const panel = new Panel(setup, limits, () => timeline.refresh());
const names = new Set([...QUICK_NAMES, ...setup.kinds.map(words)]);

function rename() {
  if (!reviewing.chosen) return;
  $("names").replaceChildren(...[...names].map((name) => new Option(name)));
  $("name").value = "";
  $("naming").showModal();
}

$("naming").firstElementChild.onsubmit = () => {
  names.add($("name").value);
  reviewing.decide("accept", $("name").value);
};

// Each has a button of this name, if the page has one, and its keys.
const COMMANDS = {
  accept: [() => reviewing.decide("accept"), "y"],
  reject: [() => reviewing.decide("reject"), "n"],
  unsure: [() => reviewing.decide("unsure"), "u"],
  rename: [rename, "r"],
  delete: [() => reviewing.deleteLabel(), "delete", "backspace"],
  "accept-all": [() => reviewing.acceptAll(), "a"],
  "go-on": [() => reviewing.goOn(), "enter"],
  undo: [(event) => reviewing.undo(event.shiftKey), "z"],
  play: [(event) => reviewing.play(event.shiftKey), " "],
  "zoom-in": [() => timeline.zoom(0.5), "+", "="],
  "zoom-out": [() => timeline.zoom(2), "-"],
  "zoom-all": [() => timeline.show({ ...timeline.view, start_s: 0, end_s: Infinity }), "0"],
  "show-keys": [() => $("keys").showModal(), "?"],
  similar: [() => reviewing.start("similar"), "l"],
  browse: [() => reviewing.start(""), "escape"],
  previous: [() => reviewing.chooseNeighbour(-1), ","],
  next: [() => reviewing.chooseNeighbour(1), "."],
  earlier: [() => timeline.pan(-0.4), "arrowleft"],
  later: [() => timeline.pan(0.4), "arrowright"],
  above: [() => timeline.stepChannel(-1), "arrowup"],
  below: [() => timeline.stepChannel(1), "arrowdown"],
};
const KEYS = new Map(QUICK_NAMES.map((name, index) => [String(index + 1), () => reviewing.decide("accept", name)]));
for (const [id, [command, ...keys]] of Object.entries(COMMANDS)) {
  $(id)?.addEventListener("click", command);
  for (const key of keys) KEYS.set(key, command);
}

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const isUndo = key === "z" && !event.altKey;
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  // A control that was reached by Tab keeps the keys that work it.
  const worksControl = event.target !== document.body && /^(enter| |arrow.*)$/.test(key);
  if (document.querySelector("dialog[open]") || (modified && !isUndo) || worksControl || !KEYS.has(key)) return;
  event.preventDefault();
  // A key that is held down must not decide sounds that nobody heard.
  if (!event.repeat || /^(arrow.*|[-+=])$/.test(key)) KEYS.get(key)(event);
});

// A control that was clicked gives the keys back.
addEventListener("click", (event) => event.detail && event.target.closest("button, input[type=range]")?.blur());
for (const list of document.querySelectorAll("select")) {
  list.onpointerdown = () => list.addEventListener("change", () => list.blur(), { once: true });
}

for (const button of $("queues").children) {
  const queue = button.dataset.queue;
  button.onclick = () => reviewing.start(queue);
  button.hidden = (queue === "mistakes" && !setup.mistakes.length) || (queue === "stretches" && setup.judges_clips);
}
$("recording").append(...setup.sounds.map((sound, index) => new Option(`${sound.name} (${clock(sound.duration_s)})`, index)));
$("recording").onchange = async () => {
  const sound = Number($("recording").value);
  await reviewing.start("");
  timeline.chosen = null;
  timeline.show({ sound, start_s: 0, end_s: FIRST_VIEW_S });
  reviewing.describe();
};
$("who").textContent = `Model ${setup.model}, trained on ${setup.trained_on} · reviewer ${setup.reviewer}`;
$("who").title = `Labels are saved under ${setup.folder}`;
$("quick-names").textContent = QUICK_NAMES.join(", ");

const total = (seconds) => seconds.reduce((sum, each) => sum + each, 0);
const whole_s = total(setup.sounds.map((sound) => sound.duration_s));
let detecting = true;

async function followProgress() {
  const status = await ask("status");
  const before_s = timeline.analysed_s[timeline.view.sound] ?? 0;
  const viewGrew = before_s < timeline.view.end_s && status.analysed_s[timeline.view.sound] > before_s;
  const ended = detecting && !status.detecting;
  timeline.analysed_s = status.analysed_s;
  const share = Math.floor((100 * total(status.analysed_s)) / whole_s);
  $("detection").textContent = status.detecting ? `Detecting: ${share}%. Figures are for this part.` : "Detection is done";
  if (viewGrew || ended) timeline.refresh().then(() => reviewing.describe());
  else timeline.draw();
  if (detecting) {
    panel.refresh();
    reviewing.retry();
  }
  detecting = status.detecting;
  if (panel.isAdapting !== false || status.adapting.running) panel.showAdapting(status.adapting);
  setTimeout(followProgress, 1000);
}

// Another tab, or Audacity, may have changed the labels meanwhile.
addEventListener("focus", () => Promise.all([timeline.refresh(), panel.refresh()]));

const shown = timeline.show({ sound: 0, start_s: 0, end_s: FIRST_VIEW_S });
reviewing.describe();
await shown;
followProgress();
