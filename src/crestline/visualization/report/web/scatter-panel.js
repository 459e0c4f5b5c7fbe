// The rows as a scatter plot, colored by cluster.

import { createLinearAxis, createOrdinalAxis } from "./axes.js";
import { createGroupPainter, getClusterColor } from "./colors.js";
import { createCard, createHint, createHtml, createSelect, createSvg } from "./dom.js";
import { DotLayer } from "./dot-layer.js";
import { abbreviateText, formatCount } from "./format.js";
import { createScaleBar } from "./geography.js";
import { createClusterMarkers, HoverRing, MAX_LABELED_CLUSTERS } from "./markers.js";
import { computeExtent, createRange, findMinimum, sumValues } from "./numeric.js";
import { Plot } from "./plot.js";

const MAX_LABELED_ROW_MARKERS = 500;
const MAX_ENLARGED_DOTS = 3000;
const DIAMOND_PATH = "m0-6l6 6-6 6-6-6z";
const CROSS_PATH = "m0-3l4-4 3 3-4 4 4 4-3 3-4-4-4 4-3-3 4-4-4-4 3-3z";

/** Convert a column's cells to a dimension, like the x or y of a layout. */
function parseDimension(label, cells, rows) {
  const values = Float64Array.from(rows, (row) => Number(cells[row].trim() || Number.NaN));
  const finiteValues = values.map((value) => (Number.isFinite(value) ? value : Number.NaN));
  const [origin, high] = computeExtent(finiteValues, 0);
  const scale = high - origin || 1;
  const units = Float32Array.from(finiteValues, (value) => (value - origin) / scale);
  return { label, origin, scale, units };
}

export class ScatterPanel {
  visitedLabel = -1;

  constructor(app) {
    this.app = app;
    this.plot = new Plot(
      "The rows, coloured by cluster. Plus and minus zoom, the arrows pan, 0 shows everything, " +
        "and Enter goes to the next cluster.",
      {
        isZoomable: true,
        isEmbedded: app.isEmbedded,
        onDraw: () => {
          this.layer.rasterize(this.x.units, this.y.units);
          this.render();
        },
        onHover: (x, y) => app.hoverDot(this.#findDot(x, y), this),
        onLeave: () => app.hoverDot(-1),
        onClick: (x, y) => {
          const dot = this.#findDot(x, y);
          app.toggleSelection(dot < 0 ? null : app.getDotLabel(dot));
        },
        onKey: (event) => event.key === "Enter" && this.#visitNextCluster(),
      },
    );
    this.layer = new DotLayer(this.plot);
    this.selectionLayer = new DotLayer(this.plot);
    this.overlay = createSvg("g");
    this.ring = new HoverRing();
    this.plot.marks.append(this.overlay, this.ring.element);

    const { labeledDots, contradictedDots } = app.data;
    this.contradictedDots = [...contradictedDots.subarray(0, MAX_LABELED_ROW_MARKERS)];
    const markedDots = labeledDots.length > MAX_LABELED_ROW_MARKERS ? [] : [...labeledDots];
    this.labeledDots = markedDots.filter((dot) => !this.contradictedDots.includes(dot));
    this.legend = createHint();
    const menus = createHtml("div", { class: "controls" }, this.#createMenus());
    const tools = this.plot.createZoomButtons("clusters");
    this.element = createCard("scatter", "Clusters", tools, this.plot.element, menus, this.legend);
    this.#setLayout(app.data.layouts[0]);
  }

  render() {
    const { app, plot } = this;
    const { result, data } = app;
    if (this.renderedResult !== result) {
      this.anchorDots = Array.from(result.centerDots ?? this.#findMiddleDots());
      this.renderedResult = result;
    }
    this.legend.textContent = this.#describeMarkers();
    if (!plot.width) return;
    const getGroupColor = createGroupPainter(app);
    const { groups } = data.dots;
    const getDotColor = (dot) => getGroupColor(groups[dot]);
    this.layer.paint(getDotColor);
    this.#drawSelection(getDotColor);
    const anchors = this.anchorDots.slice(0, MAX_LABELED_CLUSTERS).map((dot, label) => {
      const [x, y] = this.getDotPixel(dot);
      const text = abbreviateText(app.getClusterName(label), 18);
      return { x, y, text, color: getClusterColor(app, label), isCenter: !!result.centerDots };
    });
    this.overlay.replaceChildren(
      ...this.#createRowMarkers(this.labeledDots, DIAMOND_PATH),
      ...this.#createRowMarkers(this.contradictedDots, CROSS_PATH),
      ...createClusterMarkers(
        plot,
        anchors.filter((_, label) => result.sizes[label] > 0),
      ),
    );
    if (this.isMap) this.overlay.append(createScaleBar(plot, this.layout.earthRadius));
  }

  getDotPixel(dot) {
    return [this.plot.toPixelX(this.x.units[dot]), this.plot.toPixelY(this.y.units[dot])];
  }

  markDot(dot) {
    this.ring.setPosition(this.#hasPosition(dot) ? this.getDotPixel(dot) : null);
  }

  /** Return a dot's coordinates along those axes of the layout that are columns of the data. */
  describeDot(dot) {
    if (this.layout.isProjected) return [];
    return ["x", "y"]
      .filter((axis) => this[axis] === this.layout[axis] && !this[axis].isUnitless)
      .map((axis) => [
        this[axis].label,
        this.plot[`${axis}Axis`].formatUnit(this[axis].units[dot]),
      ]);
  }

  /** Pan to a dot and show its tooltip. */
  revealDot(dot) {
    const hasPosition = this.#hasPosition(dot);
    if (hasPosition) this.plot.panIntoView(...this.getDotPixel(dot));
    this.app.hoverDot(hasPosition ? dot : -1, this);
  }

  /** Zoom to the selected cluster, and scroll to the plot if most of it is off screen. */
  revealSelection() {
    const { xs, ys } = this.#getSelection();
    const extents = [xs, ys].map((units) => computeExtent(units, 0));
    if (extents.flat().every(Number.isFinite)) this.plot.zoomToExtents(...extents);
    const { top, height } = this.plot.element.getBoundingClientRect();
    const middle = top + height / 2;
    if (middle < 0 || middle > innerHeight) this.element.scrollIntoView({ block: "nearest" });
  }

  #getSelection() {
    const { result, selectedLabel, data } = this.app;
    const key = [result, selectedLabel, this.x, this.y];
    if (this.selection?.key.every((item, index) => item === key[index])) return this.selection;
    const { groups } = data.dots;
    const dots = [];
    for (let dot = 0; dot < groups.length; dot++) {
      if (result.labels[groups[dot]] === selectedLabel) dots.push(dot);
    }
    const [xs, ys] = [this.x, this.y].map(({ units }) => Float32Array.from(dots, (d) => units[d]));
    this.selection = { key, dots, xs, ys };
    return this.selection;
  }

  /** Draw the selected cluster again on top, so that other clusters' dots cannot hide it. */
  #drawSelection(getDotColor) {
    const { selectionLayer } = this;
    selectionLayer.canvas.hidden = this.app.selectedLabel === null;
    if (selectionLayer.canvas.hidden) return;
    const { dots, xs, ys } = this.#getSelection();
    selectionLayer.rasterize(xs, ys, dots.length <= MAX_ENLARGED_DOTS ? 2.5 : 0);
    selectionLayer.paint((index) => getDotColor(dots[index]));
  }

  #describeMarkers() {
    const { result, data } = this.app;
    const qualifier =
      result.count > MAX_LABELED_CLUSTERS ? `the first ${MAX_LABELED_CLUSTERS} ` : "";
    const sentences = [
      this.hasLayoutAxes && this.layout.caption,
      result.centerDots && `Rings are ${qualifier}centres.`,
      this.labeledDots.length > 0 && "Diamonds are your labels.",
      this.contradictedDots.length > 0 && "Crosses are labels that the others contradict.",
      !data.flag.option && `Pale rows: ${data.flag.name}.`,
      result.noiseSize > 0 && `Grey: ${formatCount(result.noiseSize, "row")} in no cluster.`,
      "Zoom in to pan; click a cluster to select it.",
    ];
    return sentences.filter(Boolean).join(" ");
  }

  #findDot(x, y) {
    const anchorDots = this.anchorDots.slice(0, MAX_LABELED_CLUSTERS);
    return this.layer.findDot(x, y, [...anchorDots, ...this.labeledDots, ...this.contradictedDots]);
  }

  #hasPosition(dot) {
    return Number.isFinite(this.x.units[dot] + this.y.units[dot]);
  }

  #setLayout(layout) {
    Object.assign(this, { layout, x: layout.x, y: layout.y });
    for (const [axis, { input }] of Object.entries(this.axisMenus)) {
      input.options[0].textContent = layout[axis].label || "(jitter)";
      input.selectedIndex = 0;
    }
    this.#setAxes();
  }

  #setAxes() {
    const { x, y, layout } = this;
    this.renderedResult = null;
    this.hasLayoutAxes = x === layout.x && y === layout.y;
    this.isMap = this.hasLayoutAxes && layout.earthRadius !== null;
    const [xAxis, yAxis] = [x, y].map((dimension) =>
      dimension.isUnitless ? createOrdinalAxis(dimension.label) : createLinearAxis(dimension),
    );
    this.plot.setAxes({
      xAxis,
      yAxis,
      xExtent: computeExtent(x.units),
      yExtent: computeExtent(y.units),
      aspect: this.hasLayoutAxes ? layout.aspect : null,
      yLimits: y.isLatitude ? [-90, 90].map(yAxis.toUnit) : undefined,
    });
  }

  #createMenus() {
    const { cells, data } = this.app;
    const { layouts, dots } = data;
    const columns = cells.columns.filter(({ isNumeric }) => isNumeric);
    const names = columns.map(({ name }) => name);
    const createAxisMenu = (axis) => {
      const menu = createSelect(`${axis} axis`, ["", ...names], async (index) => {
        const column = columns[index - 1];
        const texts = column && (await cells.readColumn(column));
        if (menu.input.selectedIndex !== index) return;
        this[axis] = column ? parseDimension(column.name, texts, dots.rows) : this.layout[axis];
        this.#setAxes();
      });
      return menu;
    };
    this.axisMenus = { x: createAxisMenu("x"), y: createAxisMenu("y") };
    const layoutNames = layouts.map(({ name }) => name);
    const layoutMenu = createSelect("Layout", layoutNames, (i) => this.#setLayout(layouts[i]));
    const { x, y } = layouts[0];
    const hasOtherColumns = names.some((name) => name !== x.label && name !== y.label);
    return [
      layouts.length > 1 && layoutMenu.element,
      ...Object.values(this.axisMenus).map(({ element }) => hasOtherColumns && element),
    ];
  }

  #visitNextCluster() {
    this.visitedLabel = (this.visitedLabel + 1) % this.anchorDots.length;
    this.revealDot(this.anchorDots[this.visitedLabel]);
    return true;
  }

  #createRowMarkers(dots, path) {
    return dots
      .filter((dot) => this.#hasPosition(dot))
      .map((dot) => {
        const fill = getClusterColor(this.app, this.app.getDotLabel(dot));
        const d = `M${this.getDotPixel(dot)}${path}`;
        return createSvg("path", { class: "labeled-row", fill, d });
      });
  }

  /** Return each cluster's member nearest to its mean, which may itself lie in another cluster. */
  #findMiddleDots() {
    const { groups } = this.app.data.dots;
    const { labels, count, sizes } = this.app.result;
    const samples = createRange(Math.min(count, MAX_LABELED_CLUSTERS)).map(() => []);
    const countdowns = new Int32Array(samples.length);
    for (let dot = 0; dot < groups.length; dot++) {
      const label = labels[groups[dot]];
      if (label < 0 || label >= samples.length || --countdowns[label] > 0) continue;
      countdowns[label] = Math.ceil(sizes[label] / 500);
      if (this.#hasPosition(dot)) samples[label].push(dot);
    }
    const xs = this.x.units;
    const ys = this.y.units;
    const aspect = this.plot.aspect ?? 1;
    return samples.map((dots) => {
      const [x, y] = [xs, ys].map((units) => sumValues(dots.map((d) => units[d])) / dots.length);
      return findMinimum(dots, (dot) => Math.hypot(xs[dot] - x, (ys[dot] - y) * aspect));
    });
  }
}
