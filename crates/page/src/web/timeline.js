// The samples over time, by kind of code. Dragging over it chooses a time.

import { find, hideTooltip, make, prepare, showTooltip } from "./dom.js";
import { amount, duration } from "./format.js";
import { go } from "./state.js";
/** @import {Selection} from "./selection.js" */
/** @import {Timeline} from "./unpack.js" */

const AXIS_HEIGHT = 18;
const TICK_SPACING = 90;

/** As in "200 ms to 1.4 s". @param {number[]} span @param {Timeline} timeline */
export const spanText = ([first, last], { slice }) => `${duration(first * slice)} to ${duration((last + 1) * slice)}`;

export class TimelineStrip {
  #canvas = find("timeline", HTMLCanvasElement);
  /** @type {Selection | undefined} */
  #selection;
  /** @type {{x: number, slice: number, span: number[] | null} | undefined} */
  #drag;

  /** @param {Timeline} timeline */
  constructor(timeline) {
    this.timeline = timeline;
    const canvas = this.#canvas;
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      canvas.setPointerCapture(event.pointerId);
      this.#drag = { x: event.offsetX, slice: this.#sliceAt(event), span: null };
    });
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    canvas.addEventListener("pointerup", () => {
      const drag = this.#drag;
      this.#drag = undefined;
      if (drag) go({ time: drag.span?.join("-") ?? "" });
    });
    canvas.addEventListener("pointercancel", () => (this.#drag = undefined));
    canvas.addEventListener("pointerleave", hideTooltip);
    canvas.addEventListener("keydown", (event) => this.#press(event));
    new ResizeObserver(() => this.#draw()).observe(canvas);
  }

  /** @param {Selection} selection */
  show(selection) {
    this.#selection = selection;
    this.#draw();
  }

  /** @param {PointerEvent} event */
  #sliceAt({ offsetX }) {
    const { count } = this.timeline;
    return Math.max(0, Math.min(count - 1, Math.floor((offsetX / this.#canvas.clientWidth) * count)));
  }

  /** @param {number} slice */
  #periodIn(slice) {
    return [...(this.#selection?.history.values() ?? [])].reduce((sum, periods) => sum + periods[slice], 0);
  }

  /** @param {PointerEvent} event */
  #move(event) {
    if (!this.#selection) return;
    const [drag, slice] = [this.#drag, this.#sliceAt(event)];
    if (drag && (drag.span || Math.abs(event.offsetX - drag.x) > 2)) {
      drag.span = [Math.min(drag.slice, slice), Math.max(drag.slice, slice)];
      this.#draw();
    }
    const [first, last] = drag?.span ?? [slice, slice];
    let period = 0;
    for (let at = first; at <= last; at++) period += this.#periodIn(at);
    const sampled = this.#selection.event;
    showTooltip(
      event,
      make("strong", "", spanText([first, last], this.timeline)),
      make("span", "", `${amount(period, sampled)} of ${sampled.name}`),
      this.timeline.hosts > 1 && make("span", "muted", "Each host's time counts from its first sample"),
      !drag && make("span", "muted", "Drag to choose a time, click to clear"),
    );
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.key === "Escape") go({ time: "" });
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction || event.altKey) return;
    const [end, span] = [this.timeline.count - 1, this.#selection?.span];
    const stride = Math.ceil(end / 20);
    if (!span) return go({ time: `0-${stride - 1}` });
    const [first, last] = span;
    const step = Math.max(event.shiftKey ? first - last : -first, Math.min(end - last, direction * stride));
    go({ time: `${event.shiftKey ? first : first + step}-${last + step}` }, true);
  }

  #draw() {
    if (!this.#selection || !this.#canvas.clientWidth) return;
    const canvas = prepare(this.#canvas);
    const { pen, width, height, colour } = canvas;
    const { count } = this.timeline;
    const [floor, pitch] = [height - AXIS_HEIGHT, width / count];
    const peak = Math.max(1, ...Array.from({ length: count }, (_, slice) => this.#periodIn(slice)));
    const span = this.#drag?.span ?? this.#selection.span;
    const edge = (/** @type {number} */ slice) => Math.round(slice * pitch);
    if (span) {
      pen.fillStyle = colour("chosen");
      pen.fillRect(edge(span[0]), 0, edge(span[1] + 1) - edge(span[0]), floor);
    }
    for (let slice = 0; slice < count; slice++) {
      pen.globalAlpha = !span || (span[0] <= slice && slice <= span[1]) ? 1 : 0.3;
      let y = floor;
      for (const [kind, periods] of this.#selection.history) {
        const tall = (periods[slice] / peak) * (floor - 4);
        pen.fillStyle = colour(kind);
        pen.fillRect(edge(slice), (y -= tall), edge(slice + 1) - edge(slice) - (pitch > 5 ? 1 : 0), tall);
      }
    }
    pen.globalAlpha = 1;
    pen.fillStyle = colour("accent");
    for (const x of span ? [edge(span[0]), edge(span[1] + 1) - 2] : []) pen.fillRect(x, 0, 2, floor);
    this.#drawAxis(canvas, floor);
  }

  /** @param {ReturnType<typeof prepare>} canvas @param {number} y */
  #drawAxis({ pen, width, colour }, y) {
    const length = this.timeline.count * this.timeline.slice;
    const least = (length * TICK_SPACING) / width;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((it) => it * power >= least) ?? 10);
    pen.fillStyle = colour("border");
    pen.fillRect(0, y, width, 1);
    for (let time = 0; (time / length) * width < width - 48; time += step) {
      const x = Math.round((time / length) * width);
      pen.fillStyle = colour("border");
      pen.fillRect(x, y, 1, AXIS_HEIGHT - 4);
      pen.fillStyle = colour("muted");
      pen.fillText(time ? duration(time) : "0", x + 5, y + 10);
    }
  }
}
