// The application: it holds the current cut, and has each panel render it.
//
// A *dot* is the index of a row in drawing order. A *group* is a set of dots that every cut labels
// alike. *Parameters* are arguments of the model's `recut`, and are empty for the fitted cut. A
// cutter converts parameters to a *result*: {parameters, count, labels, flags, centerDots}, with a
// label and a flag (halo, noise, boundary or unsure) for each group.

import { ClusterTable } from "./cluster-table.js";
import { assignColors, transferColors } from "./colors.js";
import { ConfidenceCutter, ConfidencePanel } from "./confidence-panel.js";
import { DecisionPanel } from "./decision-panel.js";
import { CellReader } from "./decoding.js";
import { createButton, createCard, createCheckbox, createDefinitions, createHtml } from "./dom.js";
import { downloadLabels } from "./export.js";
import { ForestCutter } from "./forest-cutter.js";
import { abbreviateText, formatCount } from "./format.js";
import { HeatmapPanel } from "./heatmap-panel.js";
import { createRange } from "./numeric.js";
import { PrecomputedCutter } from "./precomputed-cutter.js";
import { ClusterProfiles } from "./profiles.js";
import { RatioPanel } from "./ratio-panel.js";
import { ScatterPanel } from "./scatter-panel.js";
import { SnippetPanel } from "./snippet-panel.js";
import { Tooltip } from "./tooltip.js";
import { TreePanel } from "./tree-panel.js";
import { UndoStack } from "./undo-stack.js";

const METHOD_CLASSES = {
  decision: [ForestCutter, DecisionPanel],
  tree: [PrecomputedCutter, TreePanel],
  ratio: [PrecomputedCutter, RatioPanel],
  confidence: [ConfidenceCutter, ConfidencePanel],
};
const TABLE_DEBOUNCE_MS = 120;
const KEY_BINDINGS = [
  ["Tab", "Move among the plots, lines and controls"],
  ["Arrows", "Move a line or slider, step through centres or rows, or pan"],
  ["Enter", "Add or remove a centre, or go to the next cluster"],
  ["+ − 0", "Zoom in, zoom out, show everything"],
  ["Ctrl+Z", "Undo; with Shift, redo"],
  ["Esc", "Show all clusters again"],
];

function toggleColorScheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

export class App {
  /** Called after each change of `recutArguments`. */
  onRecut = null;
  selectedLabel = null;
  undoStack = new UndoStack();
  #profiles = null;
  #tableTimer = null;

  /** `isEmbedded` is true in a notebook. */
  constructor(data, isEmbedded = false) {
    Object.assign(this, { data, isEmbedded });
    this.cells = new CellReader(data.table);
    this.#indexGroups();
    const [Cutter, CutPanel] = METHOD_CLASSES[data.panel.kind];
    this.cutter = new Cutter(data.cutter, data.dots, this.firstDots);
    this.cutPanel = new CutPanel(this);
    this.scatter = new ScatterPanel(this);
    this.tooltip = new Tooltip(this);
    this.tables = [new ClusterTable(this)];
    if (data.sample.features.length > 0) this.tables.push(new HeatmapPanel(this));
    this.panels = [this.cutPanel, this.scatter, ...this.tables, new SnippetPanel(this)];
    this.element = this.#buildElement();
    this.undoStack.observeGestures(this.element);
    this.restoreCut({});
  }

  /** The arguments with which the model's `recut` returns the clusters on screen. */
  get recutArguments() {
    const { option, isExcluded } = this.data.flag;
    const isChanged = this.excludesFlagged !== isExcluded;
    return { ...this.result.parameters, ...(isChanged && { [option]: this.excludesFlagged }) };
  }

  get profiles() {
    this.#profiles ??= new ClusterProfiles(this);
    return this.#profiles;
  }

  /** Show the cut that `recutArguments` gives, in the colors of the Matplotlib figures. */
  restoreCut(recutArguments) {
    const { option, isExcluded } = this.data.flag;
    const { [option]: requestsExclusion = isExcluded, ...parameters } = recutArguments;
    this.#changeState({ parameters, requestsExclusion });
  }

  /** Show another cut. Clusters keep their colors. */
  recut(parameters, requestsExclusion = this.requestsExclusion) {
    this.#changeState({ parameters, requestsExclusion }, this.result);
  }

  /** Select a cluster; null, or the selected label again, clears the selection. */
  toggleSelection(label, shouldReveal = false) {
    this.selectedLabel = this.selectedLabel === label ? null : label;
    if (shouldReveal && this.selectedLabel === null) this.scatter.plot.resetView();
    else if (shouldReveal) this.scatter.revealSelection();
    this.#render();
  }

  /** Mark a dot in every panel and describe it in `panel`; -1 clears both. */
  hoverDot(dot, panel) {
    for (const each of this.panels) each.markDot?.(dot);
    if (dot < 0) this.tooltip.hide();
    else this.tooltip.show(dot, panel);
  }

  getDotLabel(dot) {
    return this.result.labels[this.data.dots.groups[dot]];
  }

  getClusterName(label) {
    return this.data.classNames?.[label] ?? String(label);
  }

  /** Create an element that shows a dot's ID or, without one, its row number. */
  createRowName(dot) {
    const { data, cells } = this;
    const row = data.dots.rows[dot];
    const element = createHtml("span", { class: "row-name" }, `row ${data.rowNumbers[row]}`);
    if (cells.idColumn) {
      cells.readCell(cells.idColumn, row).then((id) => {
        element.title = id;
        element.textContent = abbreviateText(id, 64) || element.textContent;
      });
    }
    return element;
  }

  handleKey(event) {
    const isUndoKey = (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "z";
    if (isUndoKey) {
      event.preventDefault();
      this.#stepHistory(event.shiftKey ? "redo" : "undo");
    } else if (event.key === "Escape") {
      this.hoverDot(-1);
      if (this.selectedLabel !== null) this.toggleSelection(null, true);
    }
  }

  dispose() {
    for (const panel of this.panels) panel.plot?.resizeObserver.disconnect();
  }

  #getState() {
    const { parameters, colorIndices } = this.result;
    return { parameters, colorIndices, requestsExclusion: this.requestsExclusion };
  }

  #changeState(state, previousResult) {
    const previous = this.result && this.#getState();
    const serialize = ({ parameters, requestsExclusion }) =>
      JSON.stringify([parameters, requestsExclusion]);
    if (previous && serialize(previous) !== serialize(state)) this.undoStack.recordState(previous);
    this.#applyState(state, previousResult);
  }

  #stepHistory(direction) {
    const state = this.undoStack[direction](this.#getState());
    if (state) this.#applyState(state);
  }

  #applyState({ parameters, requestsExclusion, colorIndices }, previousResult) {
    const result = this.cutter.computeCut(parameters, requestsExclusion);
    const paletteSize = this.data.palette.length;
    result.colorIndices = previousResult
      ? transferColors(previousResult, result, this.groupSizes, paletteSize)
      : (colorIndices ?? assignColors(result.count, paletteSize));
    this.result = { ...result, ...this.#countRows(result) };
    this.requestsExclusion = requestsExclusion;
    this.excludesFlagged = requestsExclusion && result.flags !== null;
    this.selectedLabel = null;
    this.#profiles = null;
    this.tooltip.hide();
    this.#render();
    this.onRecut?.();
  }

  #countRows({ labels, flags, count }) {
    const { groupSizes } = this;
    const sizes = new Int32Array(count);
    const flaggedSizes = new Int32Array(count);
    let noiseSize = 0;
    for (let group = 0; group < labels.length; group++) {
      const label = labels[group];
      if (label < 0) noiseSize += groupSizes[group];
      else sizes[label] += groupSizes[group];
      if (label >= 0 && flags?.[group]) flaggedSizes[label] += groupSizes[group];
    }
    const nonEmptyLabels = createRange(count).filter((label) => sizes[label] > 0);
    return { sizes, flaggedSizes, noiseSize, nonEmptyLabels };
  }

  #render() {
    const { data, result, buttons, exclusionBox } = this;
    const count = result.nonEmptyLabels.length;
    const nouns = data.classNames ? ["class", "classes"] : ["cluster"];
    const rowCount = formatCount(data.dots.rows.length, "row");
    this.headline.textContent = `${formatCount(count, ...nouns)} in ${rowCount}`;
    const emptyCount = this.excludesFlagged ? result.count - count : 0;
    const subject = formatCount(emptyCount, "more cluster is", "more clusters are");
    this.emptyNote.textContent = emptyCount > 0 ? `${subject} all ${data.flag.name}.` : "";
    buttons.undo.ariaDisabled = this.undoStack.undoStates.length === 0;
    buttons.redo.ariaDisabled = this.undoStack.redoStates.length === 0;
    buttons.reset.ariaDisabled = Object.keys(this.recutArguments).length === 0;
    exclusionBox.input.checked = this.excludesFlagged;
    exclusionBox.input.disabled = result.flags === null;
    exclusionBox.element.title = result.flags ? "" : "With so many rows, only recut computes it.";
    for (const panel of this.panels) if (!this.tables.includes(panel)) panel.render();
    this.#scheduleTables();
  }

  /** With many rows, the tables wait for a pause, so that the plots keep up with a drag. */
  #scheduleTables() {
    const renderTables = () => {
      for (const table of this.tables) {
        table.render();
        table.element.ariaBusy = false;
      }
    };
    clearTimeout(this.#tableTimer);
    if (this.data.sample.isComplete || !this.element.isConnected) {
      renderTables();
      return;
    }
    for (const { element } of this.tables) element.ariaBusy = true;
    this.#tableTimer = setTimeout(renderTables, TABLE_DEBOUNCE_MS);
  }

  #indexGroups() {
    const { groups } = this.data.dots;
    this.groupSizes = new Int32Array(this.data.cutter.groupCount);
    this.firstDots = new Int32Array(this.groupSizes.length);
    for (let dot = groups.length - 1; dot >= 0; dot--) {
      this.groupSizes[groups[dot]]++;
      this.firstDots[groups[dot]] = dot;
    }
  }

  #buildToolbar() {
    const { flag, panel } = this.data;
    this.buttons = {
      undo: createButton("Undo", () => this.#stepHistory("undo")),
      redo: createButton("Redo", () => this.#stepHistory("redo")),
      reset: createButton("Reset", () => this.restoreCut({}), { title: "Back to the fitted cut" }),
    };
    this.exclusionBox = createCheckbox(`Leave out ${flag.name}`, (isChecked) =>
      this.recut(this.result.parameters, isChecked),
    );
    return createHtml(
      "div",
      { class: "tools" },
      flag.option && this.exclusionBox.element,
      panel.kind !== "confidence" &&
        createHtml("div", { class: "button-group" }, Object.values(this.buttons)),
      !this.isEmbedded && createButton("Light / dark", toggleColorScheme),
      createButton("Download labels", () => downloadLabels(this), { class: "primary" }),
    );
  }

  #buildElement() {
    const { data, isEmbedded } = this;
    this.headline = createHtml("h1", { "aria-live": "polite" });
    this.emptyNote = createHtml("span", { class: "empty-note" });
    const titles = createHtml(
      "div",
      {},
      this.headline,
      createHtml("p", {}, `${data.subtitle} `, this.emptyNote),
      data.notes.map((note) => createHtml("p", { class: "note" }, note)),
    );
    const keyList = createHtml("dl", {}, createDefinitions(KEY_BINDINGS));
    const cards = this.panels.map(({ element }) => element);
    if (!isEmbedded) cards.push(createCard("key-bindings", "Keyboard", null, keyList));
    // With a tabindex, a click anywhere inside keeps the key events inside.
    return createHtml(
      "div",
      { class: `crestline ${isEmbedded ? "embedded" : "page"}`, tabindex: -1 },
      createHtml("header", { class: "top" }, titles, this.#buildToolbar()),
      createHtml("div", { class: "cards" }, cards),
      this.tooltip.element,
    );
  }
}
