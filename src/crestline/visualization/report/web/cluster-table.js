// The table of clusters: size, position, description and make-up by a category column.

import { getClusterColor } from "./colors.js";
import {
  createButton,
  createCard,
  createHint,
  createHtml,
  createSelect,
  createSwatch,
} from "./dom.js";
import {
  abbreviateText,
  formatCount,
  formatDistance,
  formatInteger,
  formatPercent,
} from "./format.js";

const PAGE_SIZE = 100;
const MAX_NAMED_LEVELS = 3;
const MAX_BAR_SEGMENTS = 10;

export class ClusterTable {
  constructor(app) {
    this.app = app;
    const { categories, isComplete, dots } = app.data.sample;
    this.category = categories[0];
    this.maxRowCount = app.isEmbedded ? 12 : 30;
    const names = categories.map(({ name }) => name);
    const menu = createSelect("Make-up by", names, (index) => {
      this.category = categories[index];
      this.#buildRows();
    });
    this.moreButton = createButton("", () => {
      this.maxRowCount += PAGE_SIZE;
      this.#buildRows();
    });
    this.table = createHtml("table");
    const sentences = [
      app.data.sample.locationWeights &&
        "The position is the geometric median of a cluster's rows, and the radius holds 90% of them.",
      !isComplete &&
        `Sizes are exact; the rest is estimated from a sample of ${formatCount(dots.length, "row")}.`,
    ];
    this.element = createCard(
      "cluster-table",
      app.data.classNames ? "The classes" : "The clusters",
      categories.length > 0 && menu.element,
      createHtml("div", { class: "scroll" }, this.table),
      this.moreButton,
      createHint(sentences.filter(Boolean).join(" ")),
    );
  }

  render() {
    if (this.renderedResult !== this.app.result) this.#buildRows();
    for (const [label, button] of this.buttons) {
      button.setAttribute("aria-pressed", this.app.selectedLabel === label);
    }
  }

  #buildRows() {
    const { app } = this;
    const { nonEmptyLabels, noiseSize } = app.result;
    const labels = nonEmptyLabels.slice(0, this.maxRowCount);
    const hiddenCount = nonEmptyLabels.length - labels.length;
    this.moreButton.hidden = hiddenCount === 0;
    this.moreButton.textContent = `Show more (${formatInteger(hiddenCount)} not listed)`;
    if (noiseSize > 0) labels.push(-1);

    this.buttons = new Map(labels.map((label) => [label, this.#createSelectButton(label)]));
    const columns = this.#defineColumns(labels);
    const createRow = (label) =>
      createHtml(
        "tr",
        // A click that ends a text selection is for copying the text.
        { click: () => getSelection().isCollapsed && app.toggleSelection(label, true) },
        createHtml("th", { scope: "row", class: "name" }, this.buttons.get(label)),
        columns.map(([, name, getContent]) => createHtml("td", { class: name }, getContent(label))),
      );
    const headings = [[app.data.classNames ? "Class" : "Cluster", "name"], ...columns].map(
      ([heading, name]) => createHtml("th", { scope: "col", class: name }, heading),
    );
    this.table.replaceChildren(
      createHtml("thead", {}, createHtml("tr", {}, headings)),
      createHtml("tbody", {}, labels.map(createRow)),
    );
    this.renderedResult = app.result;
    this.render();
  }

  /** Return [heading, class name, function from a label to its content] for each column. */
  #defineColumns(labels) {
    const { app, category } = this;
    const { result, data } = app;
    const getSize = (label) => result.sizes[label] ?? result.noiseSize;
    const formatShare = (label) => formatPercent(getSize(label) / data.dots.rows.length, 1);
    const skipNoise = (getContent) => (label) => label >= 0 && getContent(label);
    const formatFlagged = skipNoise((label) => formatInteger(result.flaggedSizes[label]));
    const createCenter = skipNoise((label) => app.createRowName(result.centerDots[label]));
    const createDescription = skipNoise((label) => this.#createDescription(label));
    const hasDescriptions = data.sample.features.length > 0 || data.sample.fittedTopics;
    return [
      ["Size", "number size", (label) => formatInteger(getSize(label))],
      ["Share", "number share", formatShare],
      result.flags && !app.excludesFlagged && [data.flag.heading, "number flagged", formatFlagged],
      ...(data.sample.locationWeights ? this.#defineMapColumns(labels) : []),
      hasDescriptions && ["Description", "description", createDescription],
      category && [category.name, "make-up", (label) => this.#createMakeUp(label)],
      result.centerDots && ["Centre", "center-row", createCenter],
    ].filter(Boolean);
  }

  #defineMapColumns(labels) {
    const regions = new Map(
      labels.map((label) => [label, label >= 0 && this.app.profiles.locateCluster(label)]),
    );
    const defineColumn = (heading, name, formatValue) => [
      heading,
      `number ${name}`,
      (label) => regions.get(label) && formatValue(regions.get(label)[name]),
    ];
    return [
      defineColumn("Latitude", "latitude", (degrees) => degrees.toFixed(4)),
      defineColumn("Longitude", "longitude", (degrees) => degrees.toFixed(4)),
      defineColumn("Radius", "radius", (meters) => formatDistance(Math.round(meters))),
    ];
  }

  #createSelectButton(label) {
    const name = label < 0 ? "None (−1)" : abbreviateText(this.app.getClusterName(label), 80);
    const content = [createSwatch(getClusterColor(this.app, label)), name];
    const selectCluster = (event) => {
      event.stopPropagation();
      this.app.toggleSelection(label, true);
    };
    return createButton(content, selectCluster, { title: "Go to this cluster" });
  }

  #createDescription(label) {
    const { text, examples } = this.app.profiles.getDescription(label);
    return [text, ...examples.map((example) => createHtml("q", {}, abbreviateText(example, 200)))];
  }

  #createMakeUp(label) {
    const { levels } = this.category;

    const fractions = this.app.profiles
      .computeMakeUp(label, this.category)
      .slice(0, MAX_BAR_SEGMENTS)
      .map(([code, fraction]) => ({
        fraction,

        text: `${abbreviateText(levels[code], 40)} (${formatPercent(fraction)})`,
      }));
    const segments = fractions.map(({ fraction, text }, rank) =>
      createHtml("i", { title: text, style: `width:${100 * fraction}%;opacity:${1 / (1 + rank)}` }),
    );
    const names = fractions
      .filter(({ fraction }, rank) => rank === 0 || (rank < MAX_NAMED_LEVELS && fraction >= 0.02))
      .map(({ text }) => text);
    return [names.join(", "), createHtml("div", { class: "stacked-bar" }, segments)];
  }
}
