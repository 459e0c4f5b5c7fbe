// AutoPeaks: the dendrogram, which the user cuts at any height. See dendrogram.py.

import { createLinearAxis, createOrdinalAxis } from "./axes.js";
import { getClusterColor } from "./colors.js";
import { DragLine, Stepper } from "./controls.js";
import { createButton, createCard, createHint, createHtml, createSvg } from "./dom.js";
import { createClusterMarkers } from "./markers.js";
import { Plot } from "./plot.js";

const TREE_HINT =
  "Drag the line: each coloured branch that it crosses is a cluster. Thicker branches hold more rows.";

export class TreePanel {
  constructor(app) {
    this.app = app;
    this.tree = app.data.panel;
    const { children, depths, fittedCount, candidateCounts } = this.tree;
    this.leafCount = children.length / 2 + 1;
    this.parents = new Int32Array(depths.length).fill(-1);
    for (const [index, node] of children.entries()) {
      this.parents[node] = this.leafCount + (index >> 1);
    }

    const counts = app.cutter.cuts.map(({ variants }) => variants[0].count).sort((a, b) => a - b);
    this.stepper = new Stepper("Clusters", counts, (count) =>
      app.recut(count === fittedCount ? {} : { n_clusters: count }),
    );
    const onDrag = (pixel) => this.stepper.selectNearest(-this.plot.toUnitY(pixel));
    const onStep = (direction) => this.stepper.selectAdjacent(-direction);
    this.plot = new Plot("The tree of peaks.", {
      onDraw: () => this.render(),
      onHover: (x, y) => this.#hoverLeaf(x, y),
      onLeave: () => app.hoverDot(-1),
      onMouseDrag: (_, y) => onDrag(y),
    });
    this.line = new DragLine(this.plot, "The cut", { isVertical: false, onDrag, onStep });
    this.#setAxes();

    this.candidateButtons = candidateCounts.map((count) =>
      createButton(String(count), () => this.stepper.selectNearest(count), {
        "aria-label": `${count} clusters`,
      }),
    );
    const candidates = createHtml("div", { class: "button-group" }, this.candidateButtons);
    this.element = createCard(
      "cut-panel",
      "Tree of peaks",
      candidateCounts.length > 0 && ["Candidate counts", candidates],
      this.plot.element,
      this.stepper.element,
      createHint(TREE_HINT),
    );
  }

  render() {
    const { branchCount } = this.app.result;
    this.stepper.setValue(branchCount);
    for (const [index, button] of this.candidateButtons.entries()) {
      button.setAttribute("aria-pressed", this.tree.candidateCounts[index] === branchCount);
    }
    if (!this.plot.width) return;
    this.#drawBranches(branchCount);
    this.line.setPosition(this.plot.toPixelY(-branchCount), branchCount);
  }

  /** Only leaves are hovered, and they precede the other nodes. */
  getDotPixel(dot) {
    const { xs, peakDots, depths } = this.tree;
    return [this.plot.toPixelX(xs[peakDots.indexOf(dot)]), this.plot.toPixelY(-depths[0])];
  }

  /** A y unit is minus the cluster count, so that the count increases downwards. */
  #setAxes() {
    const { leafCount } = this;
    const countAxis = createLinearAxis({ minStep: 1 });
    const computeTicks = (low, high, count) =>
      countAxis.computeTicks(-high, -low, count).map(({ unit, text }) => ({ unit: -unit, text }));
    this.plot.setAxes({
      xAxis: createOrdinalAxis("Peaks"),
      yAxis: { label: "Clusters", computeTicks },
      xExtent: [-0.5 - 0.04 * leafCount, 1.02 * leafCount - 0.5],
      yExtent: [-1.04 * leafCount - 0.6, -0.2],
    });
  }

  #drawBranches(cutDepth) {
    const { app, plot, parents, leafCount } = this;
    const { xs, depths, rowCounts, peakDots } = this.tree;
    const cutY = plot.toPixelY(-cutDepth);
    const labels = [];
    const shapes = [];
    const anchors = [];
    for (let node = depths.length - 1; node >= 0; node--) {
      const parentDepth = depths[parents[node]] ?? 0.4;
      const isCrossed = parentDepth < cutDepth && cutDepth < depths[node];
      const label = isCrossed ? app.getDotLabel(peakDots[node]) : (labels[parents[node]] ?? -1);
      labels[node] = label;
      const color = getClusterColor(app, label);
      const opacity = [null, label].includes(app.selectedLabel) ? 1 : 0.25;
      const size = Math.sqrt(rowCounts[node] / rowCounts.at(-1));
      const x = plot.toPixelX(xs[node]);
      const y = plot.toPixelY(-depths[node]);
      const toParent = `V${plot.toPixelY(-parentDepth)}H${plot.toPixelX(xs[parents[node]] ?? xs[node])}`;
      const addBranch = (d, stroke) => {
        const style = { class: "branch", stroke, opacity, "stroke-width": 1.2 + 5 * size };
        shapes.push(createSvg("path", { d, ...style }));
      };
      if (isCrossed) addBranch(`M${x} ${cutY}${toParent}`, getClusterColor(app, -1));
      addBranch(`M${x} ${y}${isCrossed ? `V${cutY}` : toParent}`, color);
      if (isCrossed && label >= 0) {
        anchors[label] = { x, y: cutY, text: String(label), color, isCenter: leafCount <= 40 };
      }
      if (node < leafCount) {
        shapes.push(createSvg("circle", { cx: x, cy: y, r: 2 + 9 * size, fill: color, opacity }));
      }
    }
    plot.marks.replaceChildren(...shapes, ...createClusterMarkers(plot, anchors));
  }

  #hoverLeaf(x, y) {
    const { xs, depths, peakDots } = this.tree;
    const leaf = xs.subarray(0, this.leafCount).indexOf(Math.round(this.plot.toUnitX(x)));
    const isOnLeaf = leaf >= 0 && Math.abs(y - this.plot.toPixelY(-depths[0])) < 14;
    this.app.hoverDot(isOnLeaf ? peakDots[leaf] : -1, this);
  }
}
