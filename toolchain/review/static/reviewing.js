// The queue, the decisions and their undoing.
import { Player } from "./player.js";
import { $, ask, clock, showProblem, words } from "./server.js";
import { Timeline } from "./timeline.js";

const SEEN_AROUND_S = 1.5;
const HEARD_AROUND_S = 0.35;
const VERDICTS = { open: "", true: "accepted", false: "rejected", unsure: "marked unsure" };
export const QUICK_NAMES = ["speech", "noise", "heartbeat", "other"];

const around = (item, by_s) => ({ ...item, onset_s: item.onset_s - by_s, offset_s: item.offset_s + by_s });
const samePlace = (a, b) => Boolean(a && b) && ["sound", "channel", "onset_s"].every((key) => a[key] === b[key]);

export class Reviewing {
  queue = ""; // none while browsing
  item = null; // what the queue asks about
  #place = null; // where `similar` and `order` start from
  #undoable = [];
  #redoable = [];
  #busy = false;
  #waiting = Promise.resolve();

  constructor(setup, limits, onChange) {
    Object.assign(this, { setup, limits, onChange });
    this.timeline = new Timeline(setup, limits, {
      choose: (item) => this.choose(item),
      relabel: (old, changed) => this.#inTurn(() => this.#relabel(old, changed)),
      pointAt: (time_s) => this.#pointAt(time_s),
    });
    this.player = new Player(setup, (time_s) => this.timeline.showPlayhead(time_s));
  }

  get chosen() {
    return this.timeline.chosen;
  }

  start(queue) {
    const { sound, start_s, end_s } = this.timeline.view;
    const inView = { sound, channel: this.timeline.channel, onset_s: start_s, offset_s: end_s };
    if (queue === "similar" && !this.chosen) return showProblem("Choose an event or a label first.");
    return this.#inTurn(async () => {
      this.#place = queue === "similar" ? this.chosen : inView;
      this.queue = queue;
      this.item = this.timeline.stretch = null;
      if (queue) return this.#advance();
      this.player.stop();
      this.describe();
    });
  }

  // Detection may have brought more to an empty queue.
  retry() {
    if (this.queue && this.queue !== "mistakes" && !this.item) return this.#once(() => this.#advance());
  }

  decide(decision, kind) {
    const item = this.chosen;
    if (!item) return;
    return this.#once(async () => {
      if (item.isLabel) {
        const changed = { ...item, kind: kind ?? item.kind, tentative: decision === "unsure" };
        if (decision !== "reject") return this.#relabel(item, changed);
      }
      await this.#save("decide", { ...item, kind: kind ?? item.kind, decision });
      if (samePlace(item, this.item) && this.queue !== "stretches") return this.#advance();
      await this.timeline.refresh();
      const next = this.queue === "stretches" && this.#openEvents().find((event) => event.onset_s > item.onset_s);
      if (next) return this.choose(next);
      this.#chooseAgain(item);
    });
  }

  acceptAll() {
    if (this.queue !== "stretches" || !this.item) return;
    return this.#once(async () => {
      const changes = [];
      for (const event of this.#openEvents()) changes.push(await ask("decide", { ...event, decision: "accept" }));
      const added = changes.flatMap((change) => change.added);
      this.#remember({ sound: this.item.sound, added, removed: changes.flatMap((change) => change.removed) });
      await this.timeline.refresh();
      this.#chooseAgain(null);
    });
  }

  goOn() {
    if (!this.queue) return this.start(this.setup.mistakes.length ? "mistakes" : "random");
    if (!this.item || !["stretches", "mistakes"].includes(this.queue)) return;
    return this.#once(async () => {
      if (this.queue === "stretches") await this.#save("finish", this.item);
      await this.#advance();
    });
  }

  deleteLabel() {
    if (this.chosen?.isLabel) return this.#once(() => this.#relabel(this.chosen, null));
  }

  undo(again) {
    const [from, to] = again ? [this.#redoable, this.#undoable] : [this.#undoable, this.#redoable];
    return this.#inTurn(async () => {
      if (!from.length) return;
      const { change, queue, item, place } = from.at(-1);
      const undone = await ask("undo", change);
      to.push({ ...from.pop(), change: undone });
      $("saved").textContent = again ? "Redone and saved" : "Undone and saved";
      this.onChange();
      [this.queue, this.#place] = [queue, place];
      if (item && again && queue !== "stretches") return this.#advance();
      if (item) return this.#present(item);
      const { sound, start_s, end_s } = this.timeline.view;
      const [label] = [...undone.added, ...undone.removed];
      const unseen = label && (undone.sound !== sound || label.offset_s < start_s || label.onset_s > end_s);
      this.item = this.timeline.stretch = null;
      await this.timeline.show(unseen ? this.#viewOf({ ...label, sound: undone.sound }) : this.timeline.view, label?.channel);
      this.#chooseAgain(null);
    });
  }

  choose(item) {
    this.timeline.chosen = item;
    this.describe();
    return this.player.play(around(item, HEARD_AROUND_S));
  }

  chooseNeighbour(step) {
    const { events, labels } = this.timeline.items;
    const unmatched = labels.filter((label) => !events.some((event) => samePlace(event, label)));
    const items = [...events, ...unmatched].sort((a, b) => step * (a.onset_s - b.onset_s));
    const next = items.find((item) => !this.chosen || step * (item.onset_s - this.chosen.onset_s) > 0) ?? items[0];
    if (next) return this.choose(next);
  }

  play(wholeView) {
    if (this.player.isPlaying) return this.player.stop();
    const { sound, start_s, end_s } = this.timeline.view;
    const item = this.timeline.stretch ?? this.chosen;
    const inView = item?.sound === sound && item.offset_s > start_s && item.onset_s < end_s;
    const heard = inView && !wholeView ? around(item, HEARD_AROUND_S) : { sound, onset_s: start_s, offset_s: end_s };
    return this.player.play({ ...heard, channel: this.timeline.channel });
  }

  describe() {
    const [chosen, inStretch] = [this.chosen, this.queue === "stretches" && Boolean(this.item)];
    [$("question").textContent, $("details").textContent] = this.#words();
    for (const id of ["accept", "reject", "unsure", "rename"]) {
      $(id).hidden = !chosen || (chosen.isLabel && id !== "rename");
    }
    $("delete").hidden = !chosen?.isLabel;
    $("accept-all").hidden = !inStretch || !this.#openEvents().length;
    const goingOn = { "": "Start reviewing", stretches: this.item && "Done", mistakes: this.item && "Next" }[this.queue];
    $("go-on").hidden = !goingOn;
    $("go-on").firstElementChild.textContent = goingOn ?? "";
    $("undo").disabled = !this.#undoable.length;
    for (const button of $("queues").children) button.ariaPressed = String(button.dataset.queue === this.queue);
    this.timeline.draw();
  }

  #words() {
    const { chosen, item, queue } = this;
    const named = (kind) => this.setup.words[kind] ?? words(kind);
    if (queue === "stretches" && item) {
      const open = this.#openEvents().length;
      const rest = open ? `${open} open event${open > 1 ? "s" : ""} will count as false.` : "Nothing is open.";
      return [`Label every ${named(this.setup.kinds[0])} in this stretch`, `Drag over what was missed. ${rest}`];
    }
    if (queue && !item) return ["Nothing is waiting in this queue", "Choose another, or wait for detection."];
    if (!chosen) return ["Look and listen", "Click an event to hear it, or start with a random sample."];
    const facts = [
      `${clock(chosen.onset_s, 2)}, ${Math.round(1000 * (chosen.offset_s - chosen.onset_s))} ms`,
      chosen.score != null && `score ${chosen.score.toFixed(2)}`,
      chosen.prominence_db != null && `${chosen.prominence_db} dB`,
      chosen.near_miss && "near miss",
      chosen.reviewer && `by ${chosen.reviewer}`,
      VERDICTS[chosen.verdict],
    ];
    const details = facts.filter(Boolean).join(" · ");
    if (chosen.isLabel) return [`Label: ${words(chosen.kind)}${chosen.tentative ? "?" : ""}`, details];
    const mistakes = this.setup.mistakes;
    const lead = { missed: "Missed", false: "False event" }[chosen.type];
    const count = lead ? `${lead}, ${mistakes.indexOf(chosen) + 1} of ${mistakes.length}. ` : "";
    const name = named(chosen.kind);
    return [`${count}${name[0].toUpperCase()}${name.slice(1)}?`, details];
  }

  // A key that comes while the next item is on its way must not decide it unseen.
  #once(work) {
    if (!this.#busy) return this.#inTurn(work);
  }

  #inTurn(work) {
    const turn = this.#waiting.then(work).then(() => showProblem(null), (error) => showProblem(error.message));
    [this.#busy, this.#waiting, $("decision").ariaBusy] = [true, turn, "true"];
    return turn.then(() => {
      if (this.#waiting === turn) [this.#busy, $("decision").ariaBusy] = [false, "false"];
    });
  }

  async #save(name, body) {
    $("saved").textContent = "";
    const change = await ask(name, body).catch((error) => {
      throw new Error(`Not saved: ${error.message}`);
    });
    this.#remember(change);
    return change;
  }

  #remember(change) {
    this.#undoable.push({ change, queue: this.queue, item: this.item, place: this.#place });
    this.#redoable.length = 0;
    $("saved").textContent = `Saved at ${new Date().toLocaleTimeString()}`;
    this.onChange();
  }

  async #relabel(old, changed) {
    const { sound } = old ?? changed;
    const change = await this.#save("relabel", { sound, old, new: changed });
    await this.timeline.refresh();
    const saved = change.added.find((label) => !label.kind.startsWith("reviewed"));
    if (saved) this.timeline.chosen = { ...saved, sound, isLabel: true };
    else if (!changed) this.timeline.chosen = this.timeline.stretch ? null : this.item;
    this.describe();
  }

  async #advance() {
    const mistakes = this.setup.mistakes;
    const [item, following] =
      this.queue === "mistakes"
        ? mistakes.slice(mistakes.indexOf(this.item) + 1)
        : await ask("next", { queue: this.queue, place: this.#place, ...this.limits });
    await this.#present(item ?? null);
    if (!following) return;
    const ahead = [this.timeline.fetchAhead(this.#viewOf(following)), this.player.fetch(around(following, HEARD_AROUND_S))];
    Promise.allSettled(ahead); // A failure will show when its turn comes.
  }

  async #present(item) {
    const isStretch = this.queue === "stretches";
    this.item = item;
    this.timeline.stretch = isStretch ? item : null;
    this.timeline.chosen = isStretch ? null : item;
    if (item) {
      this.player.play(around(item, HEARD_AROUND_S)).catch((error) => showProblem(error.message));
      await this.timeline.show(this.#viewOf(item), item.channel);
      if (isStretch) this.timeline.chosen = this.#openEvents()[0] ?? null;
    }
    this.describe();
  }

  #viewOf({ sound, onset_s, offset_s }) {
    const by_s = this.queue === "stretches" ? 0.5 : SEEN_AROUND_S;
    return { sound, start_s: onset_s - by_s, end_s: offset_s + by_s };
  }

  #openEvents() {
    const stretch = this.item;
    if (this.timeline.view.sound !== stretch.sound || this.timeline.channel !== stretch.channel) return [];
    return this.timeline.items.events.filter((event) => {
      const middle_s = (event.onset_s + event.offset_s) / 2;
      return event.verdict === "open" && !event.near_miss && middle_s >= stretch.onset_s && middle_s < stretch.offset_s;
    });
  }

  // After a decision on the side, the queue's own item is asked about again.
  #chooseAgain(item) {
    const fresh = this.timeline.items.events.find((event) => samePlace(event, item)) ?? null;
    this.timeline.chosen = this.item ? (this.timeline.stretch ? null : this.item) : fresh;
    this.describe();
  }

  #pointAt(time_s) {
    this.#chooseAgain(null);
    const { sound, end_s } = this.timeline.view;
    if (time_s < end_s) return this.player.play({ sound, channel: this.timeline.channel, onset_s: time_s, offset_s: end_s });
  }
}
