// A heatmap of each feature's median in each cluster on screen.

import { getClusterColor } from "./colors.js";
import { createCard, createHint, createHtml, createSwatch } from "./dom.js";
import { abbreviateText, formatInteger } from "./format.js";

const MAX_HEATMAP_CLUSTERS = 30;
const SATURATED_SCORE = 2; // In standard deviations.

function createHeatmapCell({ text, score }) {
  const opacity = 0.72 * Math.min(Math.abs(score) / SATURATED_SCORE, 1);
  const color = score > 0 ? "226 84 40" : "43 125 225";
  return createHtml("td", { style: `background:rgb(${color}/${opacity.toFixed(2)})` }, text);
}

export class HeatmapPanel {
  constructor(app) {
    this.app = app;
    this.table = createHtml("table");
    this.hint = createHint();
    const container = { class: "scroll", tabindex: 0, role: "group", "aria-label": "Heatmap" };
    const body = createHtml("div", container, this.table);
    const title = `Features by ${app.data.classNames ? "class" : "cluster"}`;
    this.element = createCard("heatmap", title, null, body, this.hint);
  }

  render() {
    const { app } = this;
    const { result } = app;
    if (this.renderedResult === result) return;
    this.renderedResult = result;
    const labels = result.nonEmptyLabels.slice(0, MAX_HEATMAP_CLUSTERS);
    const statistics = labels.map((label) => app.profiles.getFeatures(label));
    const createHeading = (...content) => createHtml("th", { scope: "col" }, content);
    const headings = labels.map((label) => {
      const name = abbreviateText(app.getClusterName(label), 24);
      return createHeading(createSwatch(getClusterColor(app, label)), name);
    });
    const rows = app.profiles.getFeatures(null).map((feature, index) =>
      createHtml(
        "tr",
        {},
        createHtml("th", { scope: "row" }, abbreviateText(feature.name, 48)),
        createHtml("td", { class: "overall" }, feature.text),
        statistics.map((cells) => createHeatmapCell(cells[index])),
      ),
    );
    const header = createHtml("tr", {}, createHeading("Feature"), createHeading("All"), headings);
    this.table.replaceChildren(createHtml("thead", {}, header), createHtml("tbody", {}, rows));
    const total = result.nonEmptyLabels.length;
    this.hint.textContent =
      "Medians, and shares of rows. Red is above the whole table, and blue below it." +
      (total > labels.length
        ? ` The first ${labels.length} of ${formatInteger(total)} are shown.`
        : "");
  }
}
