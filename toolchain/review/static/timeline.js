// The view of one recording: what it fetches, and what the pointer does in it.
import { GUTTER, bytesOf, draw, drawWhole, heatMap, layout } from "./drawing.js";
import { $, ask, coalescing, remembering } from "./server.js";

const SHORTEST_VIEW_S = 0.1;
const SHORTEST_LABEL_S = 0.002;
const GRIP_PX = 5;

export class Timeline {
  canvas = $("timeline");
  view = null; // {sound, start_s, end_s}
  channel = null;
  picture = null;
  marks = null;
  chosen = null; // an event, or a label if it has `isLabel`
  draft = null; // a label while it is being dragged
  stretch = null; // what lies outside it is dimmed
  analysed_s = [];
  #pictures = remembering("picture", (picture) => picture.known === 1);
  #drag = null;

  // `actions` has choose(item), relabel(old, changed) and pointAt(time_s).
  constructor(setup, limits, actions) {
    Object.assign(this, { setup, limits, actions });
    this.canvas.addEventListener("pointerdown", (event) => this.#press(event));
    this.canvas.addEventListener("pointermove", (event) => this.#move(event));
    this.canvas.addEventListener("pointerup", (event) => this.#release(event));
    this.canvas.addEventListener("wheel", (event) => this.#scroll(event), { passive: false });
    for (const type of ["pointerdown", "pointermove"]) {
      $("whole").addEventListener(type, (event) => event.buttons && this.#jump(event));
    }
    new ResizeObserver(() => this.view && this.show(this.view)).observe(this.canvas);
  }

  get sound() {
    return this.setup.sounds[this.view.sound];
  }

  get rows() {
    return layout(this.canvas.clientHeight, this.sound.channels, this.channel, this.setup.is_spotter);
  }

  // The events and labels that are in view on the large channel.
  get items() {
    const marks = this.marks?.channels[this.sound.channels.indexOf(this.channel)];
    const labels = marks?.labels?.map((label) => ({ ...label, sound: this.view.sound, isLabel: true }));
    return { events: marks?.events ?? [], labels: labels ?? [] };
  }

  x(time_s) {
    const { start_s, end_s } = this.view;
    return GUTTER + ((time_s - start_s) / (end_s - start_s)) * (this.canvas.clientWidth - GUTTER);
  }

  show(view, channel = this.channel) {
    view = this.#fitted(view);
    const seen = this.picture?.view;
    if (seen?.sound !== view.sound || seen.end_s <= view.start_s || seen.start_s >= view.end_s) {
      this.picture = this.marks = null;
    }
    this.view = view;
    this.channel = this.sound.channels.includes(channel) ? channel : this.sound.channels[0];
    $("recording").value = view.sound;
    this.draw();
    return this.refresh();
  }

  fetchAhead(view) {
    return this.#pictures(this.#asked(this.#fitted(view)));
  }

  refresh = coalescing(async () => {
    const view = this.#asked(this.view);
    const [picture, channels] = await Promise.all([this.#pictures(view), ask("marks", { ...view, ...this.limits })]);
    if (view.sound !== this.view.sound) return;
    const images = picture.spectrograms.map((levels) => heatMap(levels, picture.bands_hz.length));
    this.picture = { ...picture, view, images, waves: picture.waves.map(bytesOf) };
    this.marks = { view, channels: channels.map((marks) => ({ ...marks, scores: bytesOf(marks.scores) })) };
    this.draw();
    this.canvas.dataset.shown = `${view.sound} ${view.start_s} ${view.end_s}`;
  });

  draw() {
    draw(this);
    const analysed_s = this.analysed_s[this.view.sound] ?? 0;
    drawWhole($("whole"), { view: this.view, duration_s: this.sound.duration_s, analysed_s });
  }

  // An element of its own, so that playing redraws nothing.
  showPlayhead(time_s) {
    const x = time_s === null ? -1 : this.x(time_s);
    $("playhead").hidden = x < GUTTER || x > this.canvas.clientWidth - 2;
    $("playhead").style.transform = `translateX(${x}px)`;
  }

  zoom(factor, at_s = this.#zoomCentre()) {
    const { sound, start_s, end_s } = this.view;
    factor = Math.max(factor, SHORTEST_VIEW_S / (end_s - start_s));
    return this.show({ sound, start_s: at_s - (at_s - start_s) * factor, end_s: at_s + (end_s - at_s) * factor });
  }

  pan(share) {
    const { sound, start_s, end_s } = this.view;
    const by_s = share * (end_s - start_s);
    return this.show({ sound, start_s: start_s + by_s, end_s: end_s + by_s });
  }

  stepChannel(step) {
    const channels = this.sound.channels;
    this.channel = channels[channels.indexOf(this.channel) + step] ?? this.channel;
    this.draw();
  }

  #zoomCentre() {
    const { sound, start_s, end_s } = this.view;
    const middle_s = this.chosen?.sound === sound ? (this.chosen.onset_s + this.chosen.offset_s) / 2 : -1;
    return middle_s > start_s && middle_s < end_s ? middle_s : (start_s + end_s) / 2;
  }

  #fitted({ sound, start_s, end_s }) {
    const duration_s = this.setup.sounds[sound].duration_s;
    const length_s = Math.min(end_s - start_s, duration_s);
    start_s = Math.max(0, Math.min(start_s, duration_s - length_s));
    return { sound, start_s, end_s: start_s + length_s };
  }

  #asked(view) {
    return { ...view, columns: Math.min(2000, Math.max(50, this.canvas.clientWidth - GUTTER)) };
  }

  #time(x) {
    const { start_s, end_s } = this.view;
    const time_s = start_s + ((x - GUTTER) / (this.canvas.clientWidth - GUTTER)) * (end_s - start_s);
    return Math.max(0, Math.min(time_s, this.sound.duration_s));
  }

  // What a press here would take hold of.
  #target({ offsetX: x, offsetY: y }) {
    const row = this.rows.findLast((row) => row.top <= y) ?? this.rows[0];
    if (row.shows === "axis") return { does: "pan" };
    if (row.shows === "strip") return { does: "focus", channel: row.channel };
    const away = (item) => Math.max(this.x(item.onset_s) - x, x - this.x(item.offset_s), 0);
    const nearest = (items) => items.filter((item) => away(item) <= GRIP_PX).sort((a, b) => away(a) - away(b))[0];
    const [label, event] = [nearest(this.items.labels), nearest(this.items.events)];
    if (!label || row.shows === "events") return { does: "draw", item: event };
    const [left, right] = [this.x(label.onset_s), this.x(label.offset_s)];
    const grip = Math.min(GRIP_PX, (right - left) / 3);
    if (x < left + grip) return { does: "onset_s", item: label };
    if (x > right - grip) return { does: "offset_s", item: label };
    return { does: "move", item: label };
  }

  #press(event) {
    if (event.button !== 0) return;
    this.canvas.setPointerCapture(event.pointerId);
    const x = event.offsetX;
    this.#drag = { ...this.#target(event), x, last: x, time_s: this.#time(x), moved: false };
  }

  #move(event) {
    const drag = this.#drag;
    if (!drag) {
      const cursors = { pan: "grab", focus: "pointer", draw: "crosshair", move: "move" };
      if (this.view) this.canvas.style.cursor = cursors[this.#target(event).does] ?? "ew-resize";
      return;
    }
    drag.moved ||= Math.abs(event.offsetX - drag.x) > 3;
    if (!drag.moved) return;
    if (drag.does === "pan" || drag.does === "focus") {
      this.pan((drag.last - event.offsetX) / (this.canvas.clientWidth - GUTTER));
      drag.last = event.offsetX;
      return;
    }
    const [onset_s, offset_s] = this.#draggedEdges(drag, this.#time(event.offsetX)).sort((a, b) => a - b);
    const fresh = { sound: this.view.sound, channel: this.channel, kind: this.setup.kinds[0], isLabel: true };
    this.draft = { ...(drag.does === "draw" ? fresh : drag.item), onset_s, offset_s };
    this.draw();
  }

  #draggedEdges({ does, item, time_s: from_s }, time_s) {
    if (does === "draw") return [from_s, time_s];
    if (does === "onset_s") return [time_s, item.offset_s];
    if (does === "offset_s") return [item.onset_s, time_s];
    const by_s = Math.max(-item.onset_s, Math.min(time_s - from_s, this.sound.duration_s - item.offset_s));
    return [item.onset_s + by_s, item.offset_s + by_s];
  }

  #release() {
    const [drag, draft] = [this.#drag, this.draft];
    this.#drag = this.draft = null;
    if (draft && draft.offset_s - draft.onset_s >= SHORTEST_LABEL_S) {
      this.actions.relabel(drag.does === "draw" ? null : drag.item, draft);
    } else if (drag && !drag.moved) {
      if (drag.does === "focus") this.channel = drag.channel;
      else if (drag.item) this.actions.choose(drag.item);
      else this.actions.pointAt(drag.time_s);
    }
    this.draw();
  }

  #scroll(event) {
    event.preventDefault();
    const sideways = event.shiftKey ? event.deltaX + event.deltaY : event.deltaX;
    if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(sideways / this.canvas.clientWidth);
    else this.zoom(Math.exp(Math.max(-0.5, Math.min(0.5, event.deltaY / 250))), this.#time(event.offsetX));
  }

  #jump(event) {
    const { start_s, end_s } = this.view;
    const at_s = ((event.offsetX - GUTTER) / ($("whole").clientWidth - GUTTER)) * this.sound.duration_s;
    this.pan((at_s - (start_s + end_s) / 2) / (end_s - start_s));
  }
}
