// DensityPeaks: the decision graph, on which the user selects the centers.

import { createLinearAxis, createLogAxis } from "./axes.js";
import { createGroupPainter, getClusterColor } from "./colors.js";
import { DragLine, NumberField, Stepper } from "./controls.js";
import { createCard, createCheckbox, createHtml, createSvg } from "./dom.js";
import { DotLayer } from "./dot-layer.js";
import { formatNumber } from "./format.js";
import { createClusterMarkers, HoverRing, MAX_LABELED_CLUSTERS } from "./markers.js";
import { clamp, computeExtent, createRange, roundToDigits } from "./numeric.js";
import { Plot } from "./plot.js";

const CANDIDATE_COUNT = 50; // This many points of highest γ can be clicked through other dots.
const DECISION_HINT =
  "Centres stand apart, up and to the right. Click a point to add or remove it, or drag a line " +
  "to choose by thresholds.";

export class DecisionPanel {
  hoveredPoint = -1;

  constructor(app) {
    this.app = app;
    this.cutter = app.cutter;
    this.candidates = this.cutter.pointsByGamma.subarray(0, CANDIDATE_COUNT);
    this.plot = new Plot(
      "Decision graph. The left and right arrows step through the likeliest centres, and Enter " +
        "adds or removes one. Plus and minus zoom, and 0 shows everything.",
      {
        isZoomable: true,
        isEmbedded: app.isEmbedded,
        onDraw: () => {
          this.layer.rasterize(this.xs, this.ys, 2.4);
          this.render();
        },
        onHover: (x, y) => this.#hoverPoint(this.#findPoint(x, y)),
        onLeave: () => this.#hoverPoint(-1),
        onClick: (x, y) => this.#toggleCenter(this.#findPoint(x, y)),
        onKey: (event) => this.#handleKey(event),
      },
    );
    this.layer = new DotLayer(this.plot);
    this.selectedRegion = createSvg("path", { class: "selected-region" });
    this.overlay = createSvg("g");
    this.ring = new HoverRing();
    this.plot.marks.append(this.selectedRegion, this.overlay, this.ring.element);

    const counts = createRange(this.cutter.pointsByGamma.length).map((index) => index + 1);
    const sliderLength = Math.max(30, 2 * this.cutter.fittedCenters.length);
    this.stepper = new Stepper("Centres", counts, (count) => this.#setCount(count), sliderLength);
    this.controls = [
      this.#createThresholdControl("min_density", "Minimum density", "ρ ≥"),
      this.#createThresholdControl("min_delta", "Minimum distance", "δ ≥"),
    ];
    this.hint = createHtml("p", { class: "hint", "aria-live": "polite" });
    const logBox = createCheckbox("Log", (isChecked) => this.#setAxes(isChecked));
    // On linear axes, centers with a small δ cannot be told from the other points.
    const { fittedCenters, delta } = this.cutter;
    const maxDelta = delta.levels.at(-1);
    logBox.input.checked = fittedCenters.some((p) => this.cutter.getDelta(p) < 0.03 * maxDelta);
    this.#setAxes(logBox.input.checked);
    const fields = this.controls.map(({ field }) => field.element);
    this.element = createCard(
      "cut-panel",
      "Decision graph",
      [logBox.element, this.plot.createZoomButtons("decision graph")],
      this.plot.element,
      this.stepper.element,
      createHtml("div", { class: "controls" }, fields),
      this.hint,
    );
  }

  render() {
    const { result, data, requestsExclusion } = this.app;
    const { parameters } = result;
    const isFitted = Object.keys(parameters).length === 0;
    const active = "min_delta" in parameters ? parameters : isFitted && data.panel.thresholds;
    if (this.renderedResult !== result) {
      this.thresholds = active || this.#computeInactiveThresholds(result.centerPoints);
      if (!this.isStepping) this.stepperBase = result;
      this.renderedResult = result;
    }
    this.stepper.setValue(result.count);
    for (const { name, field } of this.controls) field.setValue(active ? active[name] : null);
    this.hint.textContent =
      requestsExclusion && !result.flags
        ? "With so many rows, the page holds the halo of the fitted clusters only."
        : DECISION_HINT;
    if (!this.plot.width) return;
    this.layer.paint(createGroupPainter(this.app));
    this.#drawThresholds(Boolean(active));
    this.#drawCenters();
  }

  getDotPixel(dot) {
    return this.#getPointPixel(this.app.data.dots.groups[dot]);
  }

  markDot(dot) {
    this.ring.setPosition(dot < 0 ? null : this.getDotPixel(dot));
  }

  describeDot(dot) {
    const { cutter } = this;
    const point = this.app.data.dots.groups[dot];
    return [
      ["Density ρ", formatNumber(cutter.getDensity(point), cutter.digits)],
      ["Distance δ", formatNumber(cutter.getDelta(point), cutter.digits)],
    ];
  }

  #drawThresholds(isActive) {
    const { plot } = this;
    const { min_density, min_delta } = this.thresholds;
    const [densityLine, deltaLine] = this.controls.map(({ line }) => line);
    densityLine.setPosition(plot.toPixelX(plot.xAxis.toUnit(min_density)), min_density, isActive);
    deltaLine.setPosition(plot.toPixelY(plot.yAxis.toUnit(min_delta)), min_delta, isActive);
    const outline = `M${densityLine.pixel} 0V${deltaLine.pixel}H${plot.width}V0z`;
    this.selectedRegion.setAttribute("d", isActive ? outline : "");
  }

  #drawCenters() {
    const { app } = this;
    const { centerPoints, labels, count } = app.result;
    const anchors = Array.from(centerPoints.subarray(0, MAX_LABELED_CLUSTERS), (point, label) => {
      const [x, y] = this.#getPointPixel(point);
      return { x, y, text: String(label), color: getClusterColor(app, label), isCenter: true };
    });
    const candidates = Array.from(this.candidates.subarray(0, count + 10), (point) => {
      const [cx, cy] = this.#getPointPixel(point);
      const fill = getClusterColor(app, labels[point]);
      return createSvg("circle", { class: "candidate", cx, cy, r: 4.5, fill });
    });
    this.overlay.replaceChildren(...candidates, ...createClusterMarkers(this.plot, anchors));
  }

  #setCount(count) {
    this.isStepping = true;
    this.app.recut(this.cutter.resizeCenters(this.stepperBase, count));
    this.isStepping = false;
  }

  #createThresholdControl(name, label, symbol) {
    const { plot, cutter } = this;
    const isVertical = name === "min_density";
    const { levels } = isVertical ? cutter.density : cutter.delta;
    const setThreshold = (value) => {
      // The page holds densities and distances to `digits` digits, and is exact for such limits.
      const roundValue = (limit) => roundToDigits(Math.max(limit, 0), cutter.digits);
      const { min_density, min_delta } = { ...this.thresholds, [name]: value };
      this.app.recut({ min_density: roundValue(min_density), min_delta: roundValue(min_delta) });
    };
    const toValue = (pixel) =>
      isVertical
        ? plot.xAxis.toValue(plot.toUnitX(pixel))
        : plot.yAxis.toValue(plot.toUnitY(pixel));
    const onDrag = (pixel) => {
      const step = 10 ** Math.floor(Math.log10(Math.abs(toValue(pixel + 1) - toValue(pixel))));
      setThreshold(Math.round(toValue(pixel) / step) * step);
    };
    // A step in pixels would be most of a threshold that is small beside the largest value.
    const onStep = (direction, isLarge) => {
      const value = this.thresholds[name] * (isLarge ? 1.5 : 1.1) ** direction;
      setThreshold(roundToDigits(value || (direction * levels.at(-1)) / 100, 3));
    };
    const attributes = { min: 0, "aria-label": label, placeholder: "not in use" };
    return {
      name,
      line: new DragLine(plot, label, { isVertical, onDrag, onStep }),
      field: new NumberField(symbol, attributes, setThreshold),
    };
  }

  #setAxes(isLogarithmic) {
    const buildAxis = (label, { levels, codes }) => {
      // Gaussian densities go down to 1e-16, and those decades would crowd the centers together.
      const centerValues = Array.from(this.cutter.fittedCenters, (point) => levels[codes[point]]);
      const minPositive = levels[0] > 0 ? levels[0] : (levels[1] ?? 2) / 2;
      const minValue = Math.max(minPositive, computeExtent(centerValues, 0)[0] / 300);
      const axis = isLogarithmic
        ? createLogAxis({ label, minValue })
        : createLinearAxis({ label, scale: levels.at(-1) || 1 });
      const levelUnits = Float32Array.from(levels, axis.toUnit);
      const units = new Float32Array(codes.length);
      for (let point = 0; point < codes.length; point++) units[point] = levelUnits[codes[point]];
      return { axis, units, extent: computeExtent(isLogarithmic ? levelUnits : [0, 1], 0.07) };
    };
    const x = buildAxis("Density ρ", this.cutter.density);
    const y = buildAxis("Distance δ to a denser row", this.cutter.delta);
    this.xs = x.units;
    this.ys = y.units;
    this.plot.setAxes({ xAxis: x.axis, yAxis: y.axis, xExtent: x.extent, yExtent: y.extent });
  }

  /** Return the positions of the lines while they are not in use: just outside the centers. */
  #computeInactiveThresholds(centers) {
    const { cutter } = this;
    const [minDensity] = computeExtent(Array.from(centers, cutter.getDensity, cutter), 0);
    const [minDelta] = computeExtent(Array.from(centers, cutter.getDelta, cutter), 0);
    const min_density = roundToDigits(0.8 * minDensity, 2);
    let nextDelta = 0;
    for (let point = 0; point < cutter.groupCount; point++) {
      const delta = cutter.getDelta(point);
      if (delta > nextDelta && delta < minDelta && cutter.getDensity(point) >= min_density) {
        nextDelta = delta;
      }
    }
    return { min_density, min_delta: roundToDigits((nextDelta + minDelta) / 2, 3) };
  }

  #getPointPixel(point) {
    return [this.plot.toPixelX(this.xs[point]), this.plot.toPixelY(this.ys[point])];
  }

  #findPoint(x, y) {
    const centers = this.app.result.centerPoints.subarray(0, MAX_LABELED_CLUSTERS);
    return this.layer.findDot(x, y, [...centers, ...this.candidates]);
  }

  #hoverPoint(point) {
    this.hoveredPoint = point;
    this.plot.area.classList.toggle("clickable", point >= 0);
    this.app.hoverDot(point < 0 ? -1 : this.app.firstDots[point], this);
  }

  #toggleCenter(point) {
    if (point < 0) return;
    const centers = new Set(this.app.result.centerPoints);
    if (!centers.delete(point)) centers.add(point);
    if (centers.size === 0) {
      this.hint.textContent = "That is the only centre. Add another before you remove it.";
      return;
    }
    this.app.recut(this.cutter.describeCenters([...centers]));
    if (this.app.result.count > centers.size) {
      this.hint.textContent = "The densest row stays a centre beside centres with so low a γ.";
    }
  }

  #handleKey({ key, shiftKey }) {
    const direction = { ArrowRight: 1, ArrowLeft: -1 }[key];
    let point = this.hoveredPoint;
    if (direction && !shiftKey) {
      const points = this.cutter.pointsByGamma;
      point = points[clamp(points.indexOf(point) + direction, 0, points.length - 1)];
      this.plot.panIntoView(...this.#getPointPixel(point));
    } else if (key === "Enter" || key === " ") {
      this.#toggleCenter(point);
    } else {
      return false;
    }
    this.#hoverPoint(point);
    return true;
  }
}
