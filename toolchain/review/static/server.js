// Questions to the workbench's own server, and what the page says when one fails.
export const $ = (id) => document.getElementById(id);

export async function ask(name, body = {}) {
  let response;
  try {
    response = await fetch(`api/${name}`, { method: "POST", body: JSON.stringify(body) });
  } catch {
    throw new Error("The workbench has stopped. Your labels are saved; run somasound review again.");
  }
  const type = response.headers.get("content-type");
  if (!response.ok) {
    throw new Error(type === "application/json" ? (await response.json()).error : await response.text());
  }
  return type === "application/json" ? response.json() : response.arrayBuffer();
}

// Keeps the last few answers, so that what was fetched ahead is there at once.
export function remembering(name, isFinal = () => true) {
  const answers = new Map();
  return (body) => {
    const key = JSON.stringify(body);
    if (!answers.has(key)) {
      const answer = ask(name, body);
      answer.then((result) => isFinal(result) || answers.delete(key), () => answers.delete(key));
      answers.set(key, answer);
      if (answers.size > 8) answers.delete(answers.keys().next().value);
    }
    return answers.get(key);
  };
}

// Runs `work` once at a time. Calls that come meanwhile are answered by one more run.
export function coalescing(work) {
  let running = null;
  let again = false;
  async function run() {
    try {
      do {
        again = false;
        await work();
      } while (again);
    } finally {
      running = null;
    }
  }
  return () => {
    again = true;
    return (running ??= Promise.resolve().then(run));
  };
}

export function showProblem(message) {
  $("problem").textContent = message ?? "";
  $("problem").hidden = !message;
}

export function clock(time_s, decimals = 0) {
  const rounded = Number(time_s.toFixed(decimals));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const seconds = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${seconds}` : `${minutes}:${seconds}`;
}

export const words = (kind) => kind.replaceAll("_", " ");
