// DirectionCentrality: the number of clusters at each ratio.

import { createLinearAxis, createLogAxis } from "./axes.js";
import { DragLine, Stepper } from "./controls.js";
import { createCard, createHint, createSvg } from "./dom.js";
import { computeExtent } from "./numeric.js";
import { Plot } from "./plot.js";

export class RatioPanel {
  constructor(app) {
    this.app = app;
    const { fittedRatio } = app.data.panel;
    this.curve = app.cutter.cuts
      .map(({ parameters, variants }) => [parameters.ratio ?? fittedRatio, variants[0].count])
      .sort(([a], [b]) => a - b);
    const ratios = this.curve.map(([ratio]) => ratio);
    this.stepper = new Stepper("Ratio", ratios, (ratio) =>
      app.recut(ratio === fittedRatio ? {} : { ratio }),
    );
    const onDrag = (pixel) => this.stepper.selectNearest(this.plot.toUnitX(pixel));
    const onStep = (direction) => this.stepper.selectAdjacent(direction);
    this.plot = new Plot("The number of clusters against the ratio.", {
      onDraw: () => this.render(),
      onMouseDrag: onDrag,
    });
    this.line = new DragLine(this.plot, "Ratio", { isVertical: true, onDrag, onStep });

    const maxCount = Math.max(...this.curve.map(([, count]) => count), 2);
    const createAxis = maxCount > 30 ? createLogAxis : createLinearAxis;
    const yAxis = createAxis({ label: "Clusters", minValue: 1, minStep: 1 });
    this.plot.setAxes({
      xAxis: createLinearAxis({ label: "Ratio: the share of rows that are interior" }),
      yAxis,
      xExtent: computeExtent([ratios[0], 1], 0.03),
      yExtent: computeExtent([0, maxCount].map(yAxis.toUnit), 0.08),
    });
    this.element = createCard(
      "cut-panel",
      "Clusters against ratio",
      null,
      this.plot.element,
      this.stepper.element,
      createHint("Drag the line. A count that holds over a wide range of ratios is reliable."),
    );
  }

  render() {
    const { plot } = this;
    const { result, data } = this.app;
    const ratio = result.parameters.ratio ?? data.panel.fittedRatio;
    this.stepper.setValue(ratio);
    if (!plot.width) return;
    const toPixel = ([x, count]) => [plot.toPixelX(x), plot.toPixelY(plot.yAxis.toUnit(count))];
    const vertices = this.curve.map(toPixel);
    const [x, y] = toPixel([ratio, result.count]);
    const labelPosition = { x: x + (x < 40 ? 18 : -18), y: y - 8 };
    this.line.setPosition(x, ratio);
    plot.marks.replaceChildren(
      createSvg("path", { class: "curve", d: `M${vertices.join("L")}` }),
      ...vertices.map(([cx, cy]) => createSvg("circle", { cx, cy, r: 2, fill: "var(--muted)" })),
      createSvg("circle", { cx: x, cy: y, r: 5, fill: "var(--accent)" }),
      createSvg("text", { class: "cluster-label", ...labelPosition }, String(result.count)),
    );
  }
}
