// Inputs that several panels share.

import { createHtml } from "./dom.js";
import { clamp, createRange, findMinimum } from "./numeric.js";
import { isPrimaryPress } from "./plot.js";

const KEY_DIRECTIONS = { ArrowRight: 1, ArrowUp: 1, ArrowLeft: -1, ArrowDown: -1 };

/** A labeled number input. `onChange` receives only finite numbers that the user changed. */
export class NumberField {
  constructor(label, attributes, onChange) {
    this.input = createHtml("input", { type: "number", step: "any", ...attributes });
    this.element = createHtml("label", { class: "field" }, label, this.input);
    const commitValue = () => {
      const value = this.input.valueAsNumber;
      if (Number.isFinite(value) && value !== this.value) onChange(value);
      this.setValue(this.value);
    };
    this.input.addEventListener("change", commitValue);
    // JupyterLab cancels the default action of Enter, which is to fire the change event.
    this.input.addEventListener("keydown", ({ key }) => key === "Enter" && commitValue());
  }

  setValue(value) {
    this.value = value;
    this.input.value = value ?? "";
  }
}

/** A slider over the ascending `values`, beside a number field that snaps to the nearest. */
export class Stepper {
  constructor(label, values, onChange, sliderLength = values.length) {
    Object.assign(this, { values, onChange });
    const step = values.every(Number.isInteger) ? 1 : 0.01;
    const limits = { min: values[0], max: values.at(-1), step };
    this.field = new NumberField(label, limits, (value) => this.selectNearest(value));
    this.slider = createHtml("input", {
      type: "range",
      min: 0,
      max: Math.min(sliderLength, values.length) - 1,
      "aria-label": label,
      input: () => this.#selectIndex(this.slider.valueAsNumber),
    });
    this.element = createHtml("div", { class: "stepper" }, this.field.element, this.slider);
  }

  setValue(value) {
    const index = this.#findNearestIndex(value);
    this.field.setValue(value);
    this.slider.max = Math.max(this.slider.max, index);
    this.slider.value = index;
    this.slider.setAttribute("aria-valuetext", value);
  }

  selectNearest(value) {
    this.#selectIndex(this.#findNearestIndex(value));
  }

  selectAdjacent(direction) {
    this.#selectIndex(this.#findNearestIndex(this.field.value) + direction);
  }

  #selectIndex(index) {
    const value = this.values[clamp(index, 0, this.values.length - 1)];
    if (value !== this.field.value) this.onChange(value);
  }

  #findNearestIndex(value) {
    const { values } = this;
    return findMinimum(createRange(values.length), (index) => Math.abs(values[index] - value));
  }
}

/**
 * A line across a plot that a pointer drags and the arrow keys move. It is an HTML element,
 * because browsers ignore `touch-action` on the children of an SVG element.
 */
export class DragLine {
  /** `onDrag(pixel)` receives the new position, and `onStep(direction, isLarge)` 1 or -1. */
  constructor(plot, label, { isVertical, onDrag, onStep }) {
    Object.assign(this, { plot, isVertical, onDrag });
    this.knob = createHtml("i", { class: "knob" });
    const attributes = {
      class: `drag-line ${isVertical ? "vertical" : "horizontal"}`,
      role: "slider",
      tabindex: 0,
      "aria-label": label,
      "aria-orientation": isVertical ? "horizontal" : "vertical",
      pointerdown: (event) => isPrimaryPress(event) && this.#startDrag(event),
      keydown: (event) => {
        if (!(event.key in KEY_DIRECTIONS)) return;
        event.preventDefault();
        onStep(KEY_DIRECTIONS[event.key], event.shiftKey);
      },
    };
    this.element = createHtml("div", attributes, this.knob);
    plot.area.append(this.element);
  }

  setPosition(pixel, value, isActive = true) {
    this.pixel = this.#clampToPlot(pixel);
    this.element.style[this.isVertical ? "left" : "top"] = `${this.pixel}px`;
    this.element.setAttribute("aria-valuenow", value);
    this.element.setAttribute("aria-valuetext", isActive ? value : "not in use");
    this.element.classList.toggle("inactive", !isActive);
  }

  #clampToPlot(pixel) {
    return clamp(pixel, 0, this.isVertical ? this.plot.width : this.plot.height);
  }

  #startDrag(event) {
    const axis = this.isVertical ? 0 : 1;
    const offset = this.pixel - this.plot.locateEvent(event)[axis];
    const onMove = (...position) => this.onDrag(this.#clampToPlot(position[axis] + offset));
    // A click on the line goes to the plot, so that a dot under the line can be clicked.
    if (event.target === this.knob) this.plot.trackPointer(event, onMove, null);
    else this.plot.trackPointer(event, onMove);
  }
}
