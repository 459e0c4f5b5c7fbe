// SeededPeaks: a histogram of confidence, and the rows that have the least. The classes are fixed.

import { createLinearAxis } from "./axes.js";
import { getClusterColor } from "./colors.js";
import { DragLine, Stepper } from "./controls.js";
import {
  createButton,
  createCard,
  createHint,
  createHtml,
  createSvg,
  createSwatch,
} from "./dom.js";
import { abbreviateText, formatCount } from "./format.js";
import { createRange, sumValues } from "./numeric.js";
import { Plot } from "./plot.js";

const BIN_WIDTH = 5; // In percentage points.

/** A group is the rows of one class that have the same integer percentage of confidence. */
export class ConfidenceCutter {
  threshold = 60;

  constructor(data) {
    Object.assign(this, data);
  }

  computeCut(parameters) {
    const flags = Uint8Array.from(this.percents, (percent) => percent < this.threshold);
    return { parameters, count: this.count, labels: this.labels, flags, centerDots: null };
  }
}

export class ConfidencePanel {
  constructor(app) {
    this.app = app;
    const { cutter } = app;
    this.stepper = new Stepper("Unsure under %", createRange(101), (percent) => {
      cutter.threshold = percent;
      app.recut({});
    });
    this.plot = new Plot("How many rows have each confidence.", { onDraw: () => this.render() });
    this.line = new DragLine(this.plot, "Minimum confidence", {
      isVertical: true,
      onDrag: (pixel) => this.stepper.selectNearest(this.plot.toUnitX(pixel)),
      onStep: (direction) => this.stepper.selectAdjacent(direction),
    });
    this.#buildHistogram();
    this.hint = createHint();
    this.reviewList = createHtml("div", {
      class: "review-list",
      tabindex: -1, // Firefox would otherwise make the scrolling list a tab stop of its own.
      role: "toolbar",
      "aria-label": "Least sure rows",
      "aria-orientation": "vertical",
      keydown: (event) => this.#moveFocus(event),
    });
    this.element = createCard(
      "cut-panel confidence",
      "Confidence",
      null,
      this.plot.element,
      this.stepper.element,
      this.hint,
      createHtml("h2", {}, "Least sure rows"),
      this.reviewList,
    );
  }

  render() {
    const { app, plot } = this;
    const { threshold } = app.cutter;
    this.stepper.setValue(threshold);
    const subject = formatCount(sumValues(app.result.flaggedSizes), "row is", "rows are");
    this.hint.textContent = `${subject} under ${threshold}%. Check or label those next.`;
    if (!this.reviewList.hasChildNodes()) {
      const items = Array.from(app.data.panel.reviewDots, this.#createReviewItem, this);
      this.reviewList.append(...items);
    }
    if (!plot.width) return;
    const bars = this.bins.flatMap((rowCounts, bin) => {
      const left = plot.toPixelX(bin * BIN_WIDTH) + 0.5;
      const right = plot.toPixelX((bin + 1) * BIN_WIDTH) - 0.5;
      const opacity = (bin + 1) * BIN_WIDTH <= threshold ? 0.6 : 0.95;
      let total = 0;
      return [...rowCounts].map(([label, rowCount]) => {
        const bottom = plot.toPixelY(total);
        total += rowCount;
        const d = `M${left} ${bottom}H${right}V${plot.toPixelY(total)}H${left}z`;
        return createSvg("path", { d, fill: getClusterColor(app, label), opacity });
      });
    });
    const position = { x: plot.toPixelX(99 - BIN_WIDTH), y: 12 };
    const note = createSvg("text", { class: "annotation", ...position }, this.overflowText);
    plot.marks.replaceChildren(...bars, note);
    this.line.setPosition(plot.toPixelX(threshold), threshold);
  }

  describeDot(dot) {
    return [["Confidence", this.#formatConfidence(dot)]];
  }

  #formatConfidence(dot) {
    return `${this.app.cutter.percents[this.app.data.dots.groups[dot]]}%`;
  }

  #buildHistogram() {
    const { cutter, groupSizes } = this.app;
    this.bins = createRange(100 / BIN_WIDTH).map(() => new Map());
    for (const [group, percent] of cutter.percents.entries()) {
      const bin = this.bins[Math.floor(Math.min(percent, 99) / BIN_WIDTH)];
      const label = cutter.labels[group];
      bin.set(label, (bin.get(label) ?? 0) + groupSizes[group]);
    }
    // The last bin often holds nearly every row. It is then clipped, so that the others show.
    const totals = this.bins.map((bin) => sumValues([...bin.values()]));
    const lastTotal = totals.pop();
    const otherMaximum = Math.max(...totals);
    const yMax = Math.min(1.08 * Math.max(lastTotal, otherMaximum), 2 * otherMaximum || Infinity);
    this.overflowText = lastTotal > yMax ? `${formatCount(lastTotal, "row")} ↑` : "";
    // Scaled to fit, the clipped bar still shows each class's fraction.
    const lastBin = this.bins.at(-1);
    for (const [label, size] of lastBin) lastBin.set(label, size * Math.min(yMax / lastTotal, 1));
    this.plot.setAxes({
      xAxis: createLinearAxis({ label: "Confidence in the predicted class (%)" }),
      yAxis: createLinearAxis({ label: "Rows", minStep: 1 }),
      xExtent: [-2, 102],
      yExtent: [0, yMax],
    });
  }

  #createReviewItem(dot, index) {
    const { app } = this;
    const label = app.getDotLabel(dot);
    const className = abbreviateText(app.getClusterName(label), 24);
    const showRow = () => app.scatter.revealDot(dot);
    const content = [
      app.createRowName(dot),
      createHtml("span", {}, createSwatch(getClusterColor(app, label)), className),
      createHtml("span", { class: "number" }, this.#formatConfidence(dot)),
    ];
    const listeners = { focus: showRow, blur: () => app.hoverDot(-1) };
    return createButton(content, showRow, { tabindex: index === 0 ? 0 : -1, ...listeners });
  }

  /** The list is one tab stop, and the arrow keys move within it. */
  #moveFocus(event) {
    const { target } = event;
    const next = {
      ArrowDown: target.nextElementSibling,
      ArrowUp: target.previousElementSibling,
      Home: this.reviewList.firstElementChild,
      End: this.reviewList.lastElementChild,
    }[event.key];
    if (!next) return;
    event.preventDefault();
    for (const item of this.reviewList.children) item.tabIndex = item === next ? 0 : -1;
    next.focus();
  }
}
