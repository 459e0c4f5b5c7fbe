// The tooltip that describes one row.

import { getClusterColor } from "./colors.js";
import { createDefinitions, createHtml, createSwatch } from "./dom.js";
import { abbreviateText, formatCount } from "./format.js";
import { clamp } from "./numeric.js";

const MAX_CELL_LENGTH = 160;
const TOOLTIP_OFFSET = 18;

function createValueList(pairs) {
  const shortPairs = pairs.map((pair) => pair.map((text) => abbreviateText(text, MAX_CELL_LENGTH)));
  return pairs.length > 0 && createHtml("dl", {}, createDefinitions(shortPairs));
}

export class Tooltip {
  element = createHtml("div", { class: "tooltip", role: "status", hidden: "" });
  requestId = 0;

  constructor(app) {
    this.app = app;
  }

  hide() {
    this.requestId++;
    this.element.hidden = true;
  }

  /** Describe `dot` beside its position in `panel`. */
  async show(dot, panel) {
    const { data, cells, scatter, cutPanel } = this.app;
    const requestId = ++this.requestId;
    const row = data.dots.rows[dot];
    const texts = await Promise.all(cells.columns.map((column) => cells.readCell(column, row)));
    if (this.requestId !== requestId) return;

    const values = cells.columns.map(({ name }, index) => [name, texts[index]]);
    const id = cells.idColumn && abbreviateText(values.shift()[1], MAX_CELL_LENGTH);
    const isListed = (name) => values.some(([other]) => other.toLowerCase() === name.toLowerCase());
    values.push(...scatter.describeDot(dot).filter(([name]) => !isListed(name)));
    const omittedCount = cells.omittedColumns.filter((name) => !isListed(name)).length;
    const rowName = `Row ${data.rowNumbers[row]}`;
    const parts = [
      createHtml("strong", {}, id || rowName, id && createHtml("small", {}, rowName)),
      this.#createClusterLine(dot),
      createValueList(values),
      createValueList(cutPanel.describeDot?.(dot) ?? []),
      omittedCount > 0 &&
        createHtml("small", {}, `${formatCount(omittedCount, "more column")} not in this page`),
    ];
    this.element.replaceChildren(...parts.filter(Boolean));
    this.element.hidden = false;
    this.#moveBeside(panel.plot.area.getBoundingClientRect(), panel.getDotPixel(dot));
  }

  #createClusterLine(dot) {
    const { app } = this;
    const { data, result } = app;
    const label = app.getDotLabel(dot);
    const clusterName = data.classNames?.[label] ?? `Cluster ${label}`;
    const parts = [
      label < 0 ? "No cluster" : clusterName,
      result.centerDots?.[label] === dot && "centre",
      result.flags?.[data.dots.groups[dot]] && label >= 0 && data.flag.name,
      data.labeledDots.includes(dot) && "labelled by you",
      data.contradictedDots.includes(dot) && "contradicted",
    ];
    const text = parts.filter(Boolean).join(" · ");
    return createHtml("p", {}, createSwatch(getClusterColor(app, label)), text);
  }

  #moveBeside(area, pixel) {
    const page = this.app.element.getBoundingClientRect();
    const { offsetWidth: width, offsetHeight: height, style } = this.element;
    const x = area.left - page.left + pixel[0];
    const y = area.top - page.top + pixel[1];
    const maxTop = Math.max(Math.min(page.height, innerHeight - page.top) - height - 4, 0);
    const left = [x + TOOLTIP_OFFSET, x - TOOLTIP_OFFSET - width].find(
      (value) => value > 0 && value + width < page.width,
    );
    const belowOrAbove =
      y + TOOLTIP_OFFSET > maxTop ? y - TOOLTIP_OFFSET - height : y + TOOLTIP_OFFSET;
    style.left = `${left ?? (page.width - width) / 2}px`;
    style.top = `${left ? clamp(y - 24, 0, maxTop) : Math.max(belowOrAbove, 0)}px`;
  }
}
