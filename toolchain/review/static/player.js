// Plays a piece of one channel, with gain and a pitch shift.
import { $, remembering } from "./server.js";

export class Player {
  #audio = remembering("audio");
  #context = null;
  #gain = null;
  #playing = null;
  #turn = 0;

  constructor(setup, onTime) {
    this.setup = setup;
    this.onTime = onTime;
    $("gain").addEventListener("input", () => this.#setGain());
    this.#setGain();
  }

  get isPlaying() {
    return this.#playing !== null;
  }

  fetch({ sound, channel, onset_s, offset_s }) {
    onset_s = Math.max(0, onset_s);
    offset_s = Math.min(offset_s, onset_s + this.setup.longest_played_s, this.setup.sounds[sound].duration_s);
    return this.#audio({ sound, channel, onset_s, offset_s, shift_hz: Number($("shift").value) });
  }

  async play(place) {
    this.stop();
    const turn = this.#turn;
    const samples = new Float32Array(await this.fetch(place));
    if (turn !== this.#turn || !samples.length) return;
    const context = this.#started();
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: this.setup.playback_rate_hz });
    buffer.copyToChannel(samples, 0);
    const source = (this.#playing = new AudioBufferSourceNode(context, { buffer }));
    source.connect(this.#gain);
    source.onended = () => this.#playing === source && this.stop();
    source.start();
    const startedAt = context.currentTime;
    const follow = () => {
      if (this.#playing !== source) return;
      this.onTime(Math.max(0, place.onset_s) + context.currentTime - startedAt);
      requestAnimationFrame(follow);
    };
    follow();
  }

  stop() {
    this.#turn += 1;
    this.#playing?.stop();
    this.#playing = null;
    this.onTime(null);
  }

  #started() {
    if (!this.#context) {
      this.#context = new AudioContext();
      this.#gain = new GainNode(this.#context);
      // Much gain on a loud sound must not clip.
      const limiter = new DynamicsCompressorNode(this.#context, { threshold: -3, knee: 0, ratio: 20, attack: 0 });
      this.#gain.connect(limiter).connect(this.#context.destination);
      this.#setGain();
    }
    this.#context.resume();
    return this.#context;
  }

  #setGain() {
    const db = $("gain").valueAsNumber;
    $("gain-value").textContent = `${db > 0 ? "+" : ""}${db} dB`;
    if (this.#gain) this.#gain.gain.value = 10 ** (db / 20);
  }
}
