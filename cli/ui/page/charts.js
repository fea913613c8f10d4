// The curves. The server thins them to about a point for each pixel, and again for the range that is zoomed into.

import { amount, bytes, element, empty, having, precise, whole } from "./common.js";

const plainNumber = (value) => (value == null ? null : Math.abs(value) >= 10000 ? amount(value) : precise(value));
const KNOWN = {
  loss: { title: "Loss", isMain: true, beside: "validationLoss", offersLogScale: true },
  tokensPerSecond: { title: "Tokens per second", isMain: true, format: amount, colour: "--teal", fromZero: true },
  gradNorm: { title: "Gradient norm" },
  lr: { title: "Learning rate" },
  lossScale: { title: "Loss scale" },
  peakBytes: { title: "Peak memory", format: bytes, fromZero: true },
  validationLoss: { title: "Validation loss", isMain: true },
};
const FONT = "12px system-ui, sans-serif";

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const shortTick = (value) =>
  value !== 0 && Math.abs(value) < 0.001 ? `${(+value.toPrecision(3)).toExponential()}` : `${+value.toPrecision(6)}`;

/** A dashed line for each recovery, with its cause where there is room. */
function drawRecoveries(plot, recoveries, withCauses) {
  const { ctx, bbox } = plot;
  let taken = -Infinity;
  ctx.save();
  ctx.strokeStyle = ctx.fillStyle = colour("--amber");
  Object.assign(ctx, { lineWidth: devicePixelRatio, textAlign: "left", textBaseline: "bottom" });
  ctx.font = `600 ${11 * devicePixelRatio}px system-ui, sans-serif`;
  ctx.setLineDash([4 * devicePixelRatio, 3 * devicePixelRatio]);
  for (const { step, cause } of recoveries) {
    if (!(step >= plot.scales.x.min && step <= plot.scales.x.max)) continue;
    const x = Math.round(plot.valToPos(step, "x", true)) + 0.5;
    ctx.stroke(new Path2D(`M${x} ${bbox.top}v${bbox.height}`));
    const width = ctx.measureText(cause).width;
    const left = Math.min(x - width / 2, ctx.canvas.width - width);
    if (!withCauses || left < taken) continue;
    ctx.fillText(cause, left, bbox.top - 3 * devicePixelRatio);
    taken = left + width + 8 * devicePixelRatio;
  }
  ctx.restore();
}

class Chart {
  #holder = element("div.plot");
  #readout = element("span.readout");
  #key = element("span.key", "validation");
  #isLogarithmic = false;
  #recoveries = [];
  #data;
  #plot;

  constructor(name, onZoom, signal) {
    this.kind = { title: name, format: plainNumber, colour: "--accent", ...(Object.hasOwn(KNOWN, name) && KNOWN[name]) };
    this.onZoom = onZoom;
    const toggle = () => {
      this.#isLogarithmic = !this.#isLogarithmic;
      logScale.ariaPressed = this.#isLogarithmic;
      this.rebuild();
    };
    const logScale = having(element("button.log-scale", "Log scale"), { onclick: toggle, ariaPressed: false });
    this.reset = having(element("button.reset", "Reset zoom"), { onclick: () => onZoom(null), hidden: true });
    this.card = element("section.card.chart",
      element("header", element("h2", this.kind.title), this.#key, this.#readout, this.reset,
        this.kind.offersLogScale && logScale),
      this.#holder);
    this.card.dataset.series = name;
    this.#holder.ondblclick = () => onZoom(null);
    const sizes = new ResizeObserver(() => this.#plot?.setSize(this.#size()));
    sizes.observe(this.#holder);
    signal.addEventListener("abort", () => {
      sizes.disconnect();
      this.#plot?.destroy();
    });
  }

  #size() {
    return { width: this.#holder.clientWidth, height: this.#holder.clientHeight };
  }

  update(series, beside, recoveries) {
    this.#recoveries = recoveries.filter((each) => each.step != null);
    this.#key.hidden = !beside;
    this.#data = uPlot.join([[series.step, series.high, series.low, series.mean], [beside?.step ?? [], beside?.mean ?? []]]);
    if (this.#plot) this.#plot.setData(this.#drawable());
    else this.rebuild();
  }

  #drawable() {
    const positive = (values) => values.map((value) => (value > 0 ? value : undefined));
    return this.#data.map((values, index) => (index > 0 && this.#isLogarithmic ? positive(values) : values));
  }

  rebuild() {
    this.#plot?.destroy();
    this.#plot = this.card.plot = new uPlot(this.#options(), this.#drawable(), this.#holder);
  }

  #showReadout({ cursor: { idx }, data }) {
    const [step, , , value, beside] = idx == null ? [] : data.map((values) => values[idx]);
    const parts = [value != null && this.kind.format(value), beside != null && `validation ${precise(beside)}`];
    this.#readout.textContent = step == null ? "" : `step ${whole(step)}: ${parts.filter(Boolean).join(", ")}`;
  }

  #zoomIntoSelection(plot) {
    const { left, width } = plot.select;
    if (width < 4) return;
    const [first, last] = [left, left + width].map((position) => plot.posToVal(position, "x"));
    plot.setSelect({ width: 0, height: 0 }, false);
    this.onZoom({ first: Math.floor(first), last: Math.ceil(last) });
  }

  #options() {
    const { kind } = this;
    const line = colour(kind.colour);
    const axis = { stroke: colour("--faint"), font: FONT, ticks: { show: false }, gap: 6 };
    const tick = (value) => (value == null ? "" : kind.format === bytes || Math.abs(value) >= 1e4 ? kind.format(value) : shortTick(value));
    const bound = { stroke: "transparent", points: { show: false }, spanGaps: true };
    const isLone = (plot) => plot.data[0].length < 30;
    const fromZero = (plot, low, high) => [0, high > 0 ? high * 1.1 : 1];
    const positive = (plot, low, high) => [low / 1.05, high * 1.05];
    return {
      ...this.#size(),
      padding: [kind.isMain ? 18 : 8, 16, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { setScale: false }, bind: { dblclick: () => null } },
      scales: {
        x: { time: false, range: (plot, first, last) => (first === last ? [first - 1, last + 1] : [first, last]) },
        y: this.#isLogarithmic ? { distr: 3, range: positive } : kind.fromZero ? { range: fromZero } : {},
      },
      axes: [
        { ...axis, size: 26, space: 80, grid: { show: false }, incrs: STEP_TICKS, values: (plot, ticks) => ticks.map(whole) },
        { ...axis, size: 62, grid: { stroke: colour("--line"), width: 1 }, values: (plot, ticks) => ticks.map(tick) },
      ],
      series: [
        {},
        bound,
        { ...bound },
        { stroke: line, width: 1.5, spanGaps: true, points: { show: isLone, fill: line } },
        { stroke: colour("--pink"), width: 1.5, spanGaps: true, points: { size: 6, space: 0, fill: colour("--pink") } },
      ],
      bands: [{ series: [1, 2], fill: `${line}30` }],
      hooks: {
        draw: [(plot) => drawRecoveries(plot, this.#recoveries, kind.isMain)],
        setCursor: [(plot) => this.#showReadout(plot)],
        setSelect: [(plot) => this.#zoomIntoSelection(plot)],
      },
    };
  }
}

const STEP_TICKS = Array.from({ length: 15 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** power)).flat();

export class Charts {
  #placeholder = element("section.card.no-curves", empty("Reading the metrics…"));
  #charts = new Map();
  #zoom = null;

  constructor(signal, reread) {
    this.main = element("div.pair", this.#placeholder);
    this.others = element("div.others");
    this.signal = signal;
    this.onZoom = (zoom) => {
      this.#zoom = zoom;
      reread();
    };
    const redraw = () => this.#charts.forEach((chart) => chart.rebuild());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw, { signal });
  }

  /** What to ask the server for. */
  range() {
    return { points: 400, ...this.#zoom };
  }

  showFailure() {
    this.#placeholder.replaceChildren(empty("The metrics cannot be read."));
  }

  update({ curves = {}, recoveries }) {
    const order = [...new Set([...Object.keys(KNOWN), ...Object.keys(curves)])];
    const names = order.filter((name) => Object.hasOwn(curves, name) && !(name === "validationLoss" && curves.loss));
    this.#placeholder.hidden = names.length > 0;
    this.#placeholder.replaceChildren(
      empty("No steps yet. Curves appear as lines are added to ", element("code", "metrics.jsonl"), "."));
    for (const [name, chart] of this.#charts) chart.card.hidden = !names.includes(name);
    for (const name of names) {
      if (!this.#charts.has(name)) {
        const made = new Chart(name, this.onZoom, this.signal);
        this.#charts.set(name, made);
        (made.kind.isMain ? this.main : this.others).append(made.card);
      }
      const chart = this.#charts.get(name);
      chart.reset.hidden = !this.#zoom;
      chart.update(curves[name], chart.kind.beside && curves[chart.kind.beside], recoveries);
    }
  }
}
