// Draws a timeline: one channel large, and the others as strips.
import { clock, words } from "./server.js";

export const GUTTER = 58;
const AXIS = 22;
const LANE = 20;
const TICKS_S = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400];
const HEAT = [[4, 4, 18], [62, 18, 110], [150, 42, 125], [232, 88, 90], [253, 170, 110], [252, 253, 200]];
const style = getComputedStyle(document.documentElement);
const colour = (name) => style.getPropertyValue(`--${name}`);

const PALETTE = Uint32Array.from({ length: 256 }, (_, value) => {
  const place = (value / 256) ** 0.8 * (HEAT.length - 1);
  const [low, high] = [HEAT[Math.floor(place)], HEAT[Math.floor(place) + 1]];
  const [red, green, blue] = low.map((part, index) => part + (high[index] - part) * (place % 1));
  return (255 << 24) | (blue << 16) | (green << 8) | red;
});

export function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

export function heatMap(base64, bands) {
  const levels = bytesOf(base64);
  const columns = levels.length / bands;
  if (!columns) return null;
  const image = new ImageData(columns, bands);
  const pixels = new Uint32Array(image.data.buffer);
  for (let column = 0; column < columns; column++) {
    for (let band = 0; band < bands; band++) {
      pixels[(bands - 1 - band) * columns + column] = PALETTE[levels[column * bands + band]];
    }
  }
  const canvas = new OffscreenCanvas(columns, bands);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

// The rows of the canvas from top to bottom, each with what it shows and of which channel.
export function layout(height, channels, focus, hasScores) {
  const others = channels.length - 1;
  const strip = others && Math.min(60, (0.4 * height) / others);
  const flexible = height - AXIS - others * strip - 2 * LANE;
  const wave = 0.2 * flexible;
  const scores = hasScores ? 0.16 * flexible : 0;
  const large = { spectrogram: flexible - wave - scores, wave, scores, events: LANE, labels: LANE };
  const rows = [{ shows: "axis", top: 0, height: AXIS }];
  channels.forEach((channel, index) => {
    for (const [shows, height] of Object.entries(channel === focus ? large : { strip })) {
      const above = rows.at(-1);
      if (height) rows.push({ shows, channel, index, top: above.top + above.height, height });
    }
  });
  return rows;
}

export function sized(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  const pixels = [Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio)];
  if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) [canvas.width, canvas.height] = pixels;
  const pen = canvas.getContext("2d");
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  return pen;
}

export function draw(timeline) {
  const pen = sized(timeline.canvas);
  const width = timeline.canvas.clientWidth;
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  for (const row of timeline.rows) {
    drawGutter(pen, row, timeline);
    pen.save();
    pen.beginPath();
    pen.rect(GUTTER, row.top, width - GUTTER, row.height - 2);
    pen.clip();
    pen.translate(0, row.top);
    pen.fillStyle = colour(row.shows === "axis" ? "page" : "panel");
    pen.fillRect(GUTTER, 0, width, row.height);
    const marks = timeline.marks?.channels[row.index];
    PAINTERS[row.shows](pen, timeline, { height: row.height - 2, width, index: row.index, marks });
    pen.restore();
  }
  drawOverlays(pen, timeline, width);
}

export function drawWhole(canvas, { view, duration_s, analysed_s }) {
  const pen = sized(canvas);
  const width = canvas.clientWidth - GUTTER;
  const x = (time_s) => GUTTER + (time_s / duration_s) * width;
  pen.fillStyle = colour("panel");
  pen.fillRect(GUTTER, 3, width, 8);
  pen.fillStyle = colour("line");
  pen.fillRect(GUTTER, 3, x(analysed_s) - GUTTER, 8);
  pen.fillStyle = colour("quiet");
  pen.fillRect(Math.min(x(view.start_s), x(duration_s) - 3), 0, Math.max(3, x(view.end_s) - x(view.start_s)), 14);
  pen.font = "11px system-ui, sans-serif";
  pen.fillText(clock(duration_s), 0, 11);
}

function drawGutter(pen, row, { picture }) {
  const middle = row.top + row.height / 2;
  pen.fillStyle = colour("quiet");
  if (row.shows === "strip") pen.fillText(`ch ${row.channel}`, 0, middle);
  else if (row.shows !== "axis" && row.shows !== "spectrogram") pen.fillText(row.shows, 0, middle);
  if (row.shows !== "spectrogram") return;
  let below = Infinity;
  for (const hz of [100, 250, 500, 1000, 2000]) {
    const band = picture?.bands_hz.findIndex((centre) => centre >= hz) ?? -1;
    const y = row.top + row.height * (1 - band / picture?.bands_hz.length);
    if (band >= 0 && y > row.top + 22 && y < below - 14) pen.fillText(`${hz} Hz`, 0, (below = y));
  }
  pen.fillStyle = colour("text");
  pen.save();
  pen.font = "bold 13px system-ui, sans-serif";
  pen.fillText(`ch ${row.channel}`, 0, row.top + 8);
  pen.restore();
}

function box(timeline, { onset_s, offset_s }) {
  const [left, right] = [timeline.x(onset_s), timeline.x(offset_s)];
  const spare = Math.max(0, 3 - (right - left));
  return [left - spare / 2, right - left + spare];
}

function eventColour(event) {
  return colour(event.verdict === "open" ? (event.near_miss ? "near" : "open") : event.verdict);
}

function fillSpans(pen, timeline, spans, name, top, height) {
  pen.fillStyle = colour(name);
  for (const [onset_s, offset_s] of spans ?? []) {
    const [left, width] = box(timeline, { onset_s, offset_s });
    pen.fillRect(left, top, width, height);
  }
}

// A curve that was fetched for `view`, which may no longer be the one on show.
function columnX(timeline, view, columns) {
  const [left, right] = [timeline.x(view.start_s), timeline.x(view.end_s)];
  return (column) => left + ((right - left) * column) / columns;
}

const PAINTERS = {
  axis(pen, timeline, { width, height }) {
    const { start_s, end_s } = timeline.view;
    const step_s = TICKS_S.find((step) => (step / (end_s - start_s)) * width > 85) ?? TICKS_S.at(-1);
    pen.fillStyle = colour("quiet");
    for (let tick = Math.ceil(start_s / step_s); tick * step_s < end_s; tick++) {
      const x = timeline.x(tick * step_s);
      pen.fillRect(x, 6, 1, height);
      if (x < width - 55) pen.fillText(clock(tick * step_s, step_s < 0.1 ? 2 : step_s < 1 ? 1 : 0), x + 4, 11);
    }
  },

  spectrogram(pen, timeline, { width, height, index }) {
    const picture = timeline.picture;
    if (!picture) return;
    const x = columnX(timeline, picture.view, 1);
    if (picture.images[index]) pen.drawImage(picture.images[index], x(0), 0, x(picture.known) - x(0), height);
    if (picture.known < 1 && x(picture.known) < width - 150 && height > 60) {
      pen.fillStyle = colour("quiet");
      pen.fillText("Not analysed yet; zoom in to see it", x(picture.known) + 10, height / 2);
    }
  },

  wave(pen, timeline, { height, index }) {
    const picture = timeline.picture;
    if (!picture) return;
    const [wave, x] = [picture.waves[index], columnX(timeline, picture.view, picture.view.columns)];
    pen.beginPath();
    for (let point = 0; point < wave.length; point++) pen.lineTo(x(point / 2), height * (1 - wave[point] / 256));
    pen.strokeStyle = "#b8c4d6";
    pen.stroke();
  },

  scores(pen, timeline, { width, height, marks }) {
    if (!marks) return;
    const x = columnX(timeline, timeline.marks.view, timeline.marks.view.columns);
    const y = (score) => height - score * (height - 4);
    pen.beginPath();
    pen.moveTo(x(0), height);
    marks.scores.forEach((score, column) => pen.lineTo(x(column + 0.5), y(score / 255)));
    pen.lineTo(x(marks.scores.length), height);
    pen.fillStyle = `${colour("open")}99`;
    pen.fill();
    pen.fillStyle = colour("quiet");
    for (let left = GUTTER; left < width; left += 8) pen.fillRect(left, y(timeline.limits.min_score), 4, 1);
  },

  events(pen, timeline, { height, marks, top = 0 }) {
    for (const event of marks?.events ?? []) {
      const [left, width] = box(timeline, event);
      pen.fillStyle = eventColour(event);
      const inset = event.near_miss ? height / 4 : 0;
      pen.fillRect(left, top + inset, width, height - 2 * inset);
      if (event.verdict === "false" && height > 10) {
        pen.fillStyle = colour("panel"); // Struck through, so that colour is not the only sign.
        pen.fillRect(left, top + height / 2 - 1, width, 2);
      }
    }
    const counts = marks?.event_counts;
    if (!counts) return;
    const [x, most] = [columnX(timeline, timeline.marks.view, counts.length), Math.max(1, ...counts)];
    pen.fillStyle = colour("open");
    counts.forEach((count, bin) => pen.fillRect(x(bin), top + height, x(1) - x(0), (-height * count) / most));
  },

  labels(pen, timeline, { height, marks }) {
    fillSpans(pen, timeline, marks?.reviewed, "reviewed", 0, height);
    fillSpans(pen, timeline, marks?.labelled, "label", 0, height);
    (marks?.labels ?? []).forEach((label, index, labels) => {
      const [left, width] = box(timeline, label);
      const text = words(label.kind) + (label.tentative ? "?" : "");
      const needed = pen.measureText(text).width + 8;
      pen.fillStyle = colour(label.tentative ? "unsure" : "label");
      pen.fillRect(left, 0, width, height);
      const next = labels[index + 1] ? timeline.x(labels[index + 1].onset_s) : Infinity;
      if (width > needed) pen.fillStyle = colour("page");
      if (width > needed || next - left - width > needed) {
        pen.fillText(text, width > needed ? Math.max(left, GUTTER) + 4 : left + width + 4, height / 2 + 1);
      }
    });
  },

  strip(pen, timeline, row) {
    PAINTERS.spectrogram(pen, timeline, { ...row, height: row.height - 5 });
    PAINTERS.events(pen, timeline, { ...row, top: row.height - 5, height: 5 });
    const labels = row.marks?.labelled ?? row.marks?.labels.map((label) => [label.onset_s, label.offset_s]);
    fillSpans(pen, timeline, labels, "label", 0, 3);
  },
};

function drawOverlays(pen, timeline, width) {
  const own = timeline.rows.filter((row) => row.channel === timeline.channel);
  const [top, height] = [own[0].top, own.at(-1).top + own.at(-1).height - own[0].top - 2];
  const here = (place) => place?.sound === timeline.view.sound && place.channel === timeline.channel;
  pen.beginPath();
  pen.rect(GUTTER, 0, width, timeline.canvas.clientHeight);
  pen.save();
  pen.clip();
  if (here(timeline.stretch)) {
    const [left, length] = box(timeline, timeline.stretch);
    pen.fillStyle = `${colour("page")}b8`;
    pen.fillRect(0, top, left, height);
    pen.fillRect(left + length, top, width, height);
  }
  const chosen = timeline.draft ?? timeline.chosen;
  if (here(chosen)) {
    const [left, length] = box(timeline, chosen);
    pen.strokeStyle = colour(chosen.isLabel ? "label" : "text");
    pen.lineWidth = 1.5;
    pen.strokeRect(left - 2, top + 0.75, length + 4, height - 1.5);
  }
  pen.restore();
}
