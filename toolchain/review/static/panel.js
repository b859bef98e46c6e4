// The figures, the threshold and adapting.
import { $, ask, coalescing } from "./server.js";

const [WIDTH, HEIGHT, MARGIN] = [260, 64, 7];
const percent = (share) => (share === null ? "–" : `${Math.round(100 * share)}%`);
const counted = (count, name) => `${count.toLocaleString("en")} ${name}${count === 1 ? "" : "s"}`;
const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;

function element(name, text, space = "http://www.w3.org/1999/xhtml") {
  return Object.assign(document.createElementNS(space, name), { textContent: text });
}

function shape(name, attributes, text = "") {
  const made = element(name, text, "http://www.w3.org/2000/svg");
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  return made;
}

export class Panel {
  constructor(setup, limits, onLimits) {
    Object.assign(this, { setup, limits, onLimits });
    $("limits").hidden = $("adapting").hidden = !setup.is_spotter;
    $("recall").hidden = setup.judges_clips;
    $("min-score").min = setup.lowest_score;
    $("min-score").oninput = () => {
      const rounded = Math.round(100 * $("min-score").valueAsNumber) / 100;
      this.#setLimits({ min_score: Math.max(rounded, setup.lowest_score) });
    };
    $("min-prominence").oninput = () => this.#setLimits({ min_prominence_db: $("min-prominence").valueAsNumber });
    $("reset-limits").onclick = () => this.#setLimits(setup.limits);
    $("save-limits").onclick = async () => {
      $("limits-saved").textContent = `Saved as ${(await ask("save_limits", limits)).saved}`;
    };
    $("adapt").onclick = () => ask("adapt").then(this.showAdapting, (error) => this.showAdapting({ failure: error.message }));
    $("stop-adapting").onclick = () => ask("stop_adapting").then(this.showAdapting);
    this.#showLimits();
  }

  // It waits a moment, so that the next event never waits for it.
  refresh = coalescing(async () => {
    await new Promise((resolve) => setTimeout(resolve, 150));
    const figures = await ask("figures", this.limits);
    const { precision, recall } = figures;
    const unsure = figures.unsure ? `; ${figures.unsure} more unsure` : "";
    this.#showTile("precision", precision, `${precision.hits} of ${counted(precision.total, "random event")} true${unsure}`);
    const sounds = `${recall.hits} of ${counted(recall.total, "sound")} found`;
    this.#showTile("recall", recall, `${sounds}, in ${figures.stretches} stretch${figures.stretches === 1 ? "" : "es"}`);
    $("counts").textContent =
      `Ranges are 95% intervals. ${counted(figures.events, "event")}, ` +
      `${figures.near_misses.toLocaleString("en")} near misses, ${figures.decided.toLocaleString("en")} decided.`;
    $("notes").replaceChildren(...figures.notes.map((note) => element("p", note)));
    this.#showCurves("over-score", figures.over_score, "min_score");
    this.#showCurves("over-prominence", figures.over_prominence, "min_prominence_db");
  });

  showAdapting = ({ running = false, stage, share, failure, result }) => {
    this.isAdapting = running;
    $("adapt").disabled = running;
    $("stop-adapting").hidden = $("adapt-progress").hidden = !running;
    if (share == null) $("adapt-progress").removeAttribute("value");
    else $("adapt-progress").value = share;
    $("comparison").hidden = !result;
    $("adapt-message").textContent = result ? verdictOn(result) : failure ? sentence(failure) : (stage ?? "");
    const names = { precision: "Precision", recall: "Recall", f1: "F1", reviewed_f1: "F1, all reviewed time" };
    const rows = Object.entries(result ? names : {}).map(([key, name]) => {
      const row = element("tr", "");
      row.append(element("th", name), element("td", percent(result.old[key])), element("td", percent(result.new[key])));
      return row;
    });
    $("comparison").tBodies[0].replaceChildren(...rows);
  };

  #setLimits(changed) {
    Object.assign(this.limits, changed);
    this.#showLimits();
    this.refresh();
    this.onLimits();
  }

  #showLimits() {
    const { min_score, min_prominence_db } = this.limits;
    [$("min-score").value, $("min-prominence").value] = [min_score, min_prominence_db];
    $("min-score-value").textContent = Number(min_score.toFixed(3));
    $("min-prominence-value").textContent = min_prominence_db ? `${min_prominence_db} dB` : "any";
    const unchanged = Object.entries(this.setup.limits).every(([key, value]) => this.limits[key] === value);
    $("save-limits").disabled = $("reset-limits").disabled = unchanged;
  }

  #showTile(id, { share, low, high, total }, counts) {
    const [, value, interval, small] = $(id).children;
    value.textContent = percent(share);
    interval.textContent = share === null ? "too few yet" : `${percent(low)} to ${percent(high)}`;
    small.textContent = total ? counts : `Review random ${id === "recall" ? "stretches" : "events"}`;
  }

  #showCurves(id, points, key) {
    const [first, last] = [points[0][key], points.at(-1)[key]];
    const x = (value) => MARGIN + ((value - first) / (last - first || 1)) * (WIDTH - 2 * MARGIN);
    const y = (share) => 3 + (1 - share) * (HEIGHT - 6);
    const curves = ["precision", "recall"].map((name) => {
      const known = points.filter((point) => point[name].share !== null);
      const line = (part) => known.map((point) => `${x(point[key])},${y(point[name][part])}`);
      const group = shape("g", { class: name });
      group.append(shape("polygon", { points: [...line("low"), ...line("high").reverse()].join(" ") }));
      group.append(shape("polyline", { points: line("share").join(" ") }));
      return group;
    });
    const at = x(this.limits[key]);
    const ends = [shape("text", { x: 10, y: 10 }, "100%"), shape("text", { x: 10, y: HEIGHT - 3 }, "0%")];
    $(id).replaceChildren(...curves, shape("line", { x1: at, x2: at, y1: 0, y2: HEIGHT }), ...ends);
  }
}

function verdictOn({ saved, stretches, sounds, unit }) {
  const tested = `on ${stretches} stretches with ${counted(sounds, "sound")}, from ${unit} that it did not learn from`;
  if (saved) return `The new model is better ${tested}. It is saved as ${saved}; use it with --model.`;
  return `The new model is not clearly better ${tested}, so it was not kept. Review more, and try again.`;
}
