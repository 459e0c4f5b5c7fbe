// A pair of axes that follows the size of its element, and can be zoomed and panned.

import { createButton, createHtml, createSvg } from "./dom.js";
import { clamp } from "./numeric.js";

const MARGIN = { top: 18, right: 22, bottom: 42 };
const CHARACTER_WIDTH = 6.6;
const MAX_ZOOM = 1e5; // Plot units have seven digits.
const SINGLE_LOCATION_ZOOM = 20;
const DRAG_THRESHOLD = 4; // A pointer that moves fewer pixels has clicked, not dragged.
const PAN_STEPS = {
  ArrowLeft: [-60, 0],
  ArrowRight: [60, 0],
  ArrowUp: [0, -60],
  ArrowDown: [0, 60],
};

/** Control with the left button opens the context menu on macOS. */
export function isPrimaryPress(event) {
  return event.isPrimary && event.button === 0 && !event.ctrlKey;
}

export class Plot {
  width = 0;
  height = 0;

  /**
   * `options` holds `isZoomable`, `isEmbedded` and the listeners, whose x and y are pixels of the
   * plot area: `onDraw()` after the mapping to pixels changes, `onHover(x, y)`, `onLeave()`,
   * `onClick(x, y)`, `onMouseDrag(x, y)`, and `onKey(event)`, which returns whether it used the key.
   */
  constructor(description, options) {
    Object.assign(this, options);
    this.axes = createSvg("svg", { class: "axes", "aria-hidden": "true" });
    this.marks = createSvg("svg", { class: "marks" });
    const tabindex = this.isZoomable ? 0 : null;
    this.area = createHtml(
      "div",
      { class: "area", tabindex, role: "application", "aria-label": description },
      this.marks,
    );
    this.element = createHtml("div", { class: "plot" }, this.axes, this.area);
    this.resizeObserver = new ResizeObserver(() => this.redraw());
    this.resizeObserver.observe(this.element);
    this.#addListeners();
  }

  /**
   * `aspect` is the pixels of a y unit divided by those of an x unit; null fills the area.
   * The view stays within `yLimits`.
   */
  setAxes({ xAxis, yAxis, xExtent, yExtent, aspect = null, yLimits = [-Infinity, Infinity] }) {
    Object.assign(this, { xAxis, yAxis, xExtent, yExtent, aspect, yLimits });
    this.resetView();
  }

  resetView() {
    this.#setView(1, this.xExtent, this.yExtent);
  }

  /** Zoom to the given extents, in plot units. */
  zoomToExtents(xExtent, yExtent) {
    if (!this.width) return;
    const [xScale, yScale] = this.#computeBaseScales();
    const zoom = Math.min(
      this.width / (xScale * (xExtent[1] - xExtent[0])),
      this.height / (yScale * (yExtent[1] - yExtent[0])),
    );
    if (zoom < 2) this.resetView();
    else {
      const limited = zoom === Infinity ? SINGLE_LOCATION_ZOOM : Math.min(zoom / 1.8, MAX_ZOOM);
      this.#setView(limited, xExtent, yExtent);
    }
  }

  /** Pan to the pixel (x, y) if it is outside the view or at its edge. */
  panIntoView(x, y) {
    if (this.view.zoom === 1 || this.containsPixel(x, y, 16)) return;
    this.#panBy(x - this.width / 2, y - this.height / 2);
    this.redraw();
  }

  containsPixel(x, y, margin = 0) {
    return x >= margin && x <= this.width - margin && y >= margin && y <= this.height - margin;
  }

  toPixelX(unit) {
    return this.width / 2 + (unit - this.view.x) * this.xScale;
  }

  toPixelY(unit) {
    return this.height / 2 - (unit - this.view.y) * this.yScale;
  }

  toUnitX(pixel) {
    return this.view.x + (pixel - this.width / 2) / this.xScale;
  }

  toUnitY(pixel) {
    return this.view.y - (pixel - this.height / 2) / this.yScale;
  }

  /** Return the position of a pointer event, in pixels of the plot area. */
  locateEvent(event) {
    const { left, top } = this.area.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  createZoomButtons(plotName) {
    const createIcon = (symbol, title, click) =>
      createButton(symbol, click, { title, "aria-label": `${title}: ${plotName}` });
    return createHtml(
      "div",
      { class: "button-group" },
      createIcon("−", "Zoom out", () => this.#zoomBy(1 / 2)),
      createIcon("+", "Zoom in", () => this.#zoomBy(2)),
      createIcon("Fit", "Show everything", () => this.resetView()),
    );
  }

  /** Follow the pointer of a pointerdown `event`: `onMove(x, y)` if it drags, else `onClick`. */
  trackPointer(event, onMove, onClick = (x, y) => this.#handleClick(x, y)) {
    event.stopPropagation();
    const [startX, startY] = this.locateEvent(event);
    const controller = new AbortController();
    const { signal } = controller;
    const handleMove = (moveEvent) => {
      const [x, y] = this.locateEvent(moveEvent);
      this.isDragging ||= Math.hypot(x - startX, y - startY) > DRAG_THRESHOLD;
      if (!this.isDragging) return;
      this.onLeave?.();
      onMove(x, y);
    };
    const handleEnd = ({ type }) => {
      controller.abort();
      if (!this.isDragging && type === "pointerup") onClick?.(startX, startY);
      this.isDragging = false;
    };
    this.area.setPointerCapture(event.pointerId);
    this.area.addEventListener("pointermove", handleMove, { signal });
    this.area.addEventListener("pointerup", handleEnd, { signal });
    this.area.addEventListener("pointercancel", handleEnd, { signal });
  }

  redraw() {
    cancelAnimationFrame(this.frameRequest);
    const { clientWidth, clientHeight } = this.element;
    if (!this.view || clientWidth < 120 || clientHeight < 80) return; // Hidden or detached.
    // The left margin must hold the y ticks, which depend on the width that it leaves.
    this.#setSize(56, clientWidth, clientHeight);
    const tickLength = Math.max(...this.#computeYTicks().map(({ text }) => text.length), 4);
    this.#setSize(Math.round(30 + tickLength * CHARACTER_WIDTH), clientWidth, clientHeight);
    const { left, top, width, height } = this;
    this.area.style.cssText = `left:${left}px;top:${top}px;width:${width}px;height:${height}px`;
    this.area.classList.toggle("zoomed", this.view.zoom > 1);
    this.#drawAxes();
    this.onDraw();
  }

  #requestRedraw() {
    cancelAnimationFrame(this.frameRequest);
    this.frameRequest = requestAnimationFrame(() => this.redraw());
  }

  #setView(zoom, [left, right], [bottom, top]) {
    this.view = { zoom, x: (left + right) / 2, y: (bottom + top) / 2 };
    this.#requestRedraw();
  }

  #zoomBy(factor, x = this.width / 2, y = this.height / 2) {
    const zoom = clamp(this.view.zoom * factor, 1, MAX_ZOOM);
    if (zoom === 1) {
      this.resetView();
      return;
    }
    const shift = 1 - this.view.zoom / zoom;
    this.#panBy((x - this.width / 2) * shift, (y - this.height / 2) * shift);
    this.xScale *= zoom / this.view.zoom;
    this.yScale *= zoom / this.view.zoom;
    this.view.zoom = zoom;
  }

  #panBy(x, y) {
    this.view.x = clamp(this.view.x + x / this.xScale, ...this.xExtent);
    this.view.y = clamp(this.view.y - y / this.yScale, ...this.yExtent);
    this.#requestRedraw();
  }

  /** Return the pixels of an x unit and of a y unit at zoom 1. */
  #computeBaseScales() {
    const xScale = this.width / (this.xExtent[1] - this.xExtent[0]);
    const yScale = this.maxHeight / (this.yExtent[1] - this.yExtent[0]);
    if (!this.aspect) return [xScale, yScale];
    const fittedScale = Math.min(xScale, yScale / this.aspect);
    return [fittedScale, fittedScale * this.aspect];
  }

  #setSize(left, outerWidth, outerHeight) {
    const { view } = this;
    const [low, high] = this.yLimits;
    this.left = left;
    this.width = Math.max(outerWidth - left - MARGIN.right, 1);
    this.maxHeight = outerHeight - MARGIN.top - MARGIN.bottom;
    [this.xScale, this.yScale] = this.#computeBaseScales().map((scale) => scale * view.zoom);
    this.height = Math.floor(clamp((high - low) * this.yScale, 1, this.maxHeight));
    this.top = MARGIN.top + Math.round((this.maxHeight - this.height) / 2);
    const halfHeight = this.height / 2 / this.yScale;
    view.y = clamp(view.y, low + halfHeight, high - halfHeight);
  }

  #computeYTicks() {
    const count = Math.max(this.height / 48, 4);
    return this.yAxis.computeTicks(this.toUnitY(this.height), this.toUnitY(0), count);
  }

  #computeXTicks() {
    const computeTicks = (spacing) =>
      this.xAxis.computeTicks(this.toUnitX(0), this.toUnitX(this.width), this.width / spacing);
    const tickLength = Math.max(...computeTicks(56).map(({ text }) => text.length), 5);
    return computeTicks(22 + tickLength * CHARACTER_WIDTH);
  }

  #drawAxes() {
    const { left, top, width, height } = this;
    const xTicks = this.#computeXTicks().flatMap(({ unit, text }) => {
      const x = Math.round(this.toPixelX(unit)) + 0.5;
      return [
        createSvg("path", { class: "grid", d: `M${x} 0V${height}` }),
        createSvg("text", { x, y: height + 16, "text-anchor": "middle" }, text),
      ];
    });
    const yTicks = this.#computeYTicks().flatMap(({ unit, text }) => {
      const y = Math.round(this.toPixelY(unit)) + 0.5;
      return [
        createSvg("path", { class: "grid", d: `M0 ${y}H${width}` }),
        createSvg("text", { x: -7, y: y + 4, "text-anchor": "end" }, text),
      ];
    });
    const transform = `translate(${13 - left} ${height / 2}) rotate(-90)`;
    this.axes.replaceChildren(
      createSvg(
        "g",
        { transform: `translate(${left} ${top})` },
        xTicks,
        yTicks,
        createSvg("path", { class: "spine", d: `M-.5 0V${height + 0.5}H${width}` }),
        createSvg("text", { class: "axis-label", x: width / 2, y: height + 36 }, this.xAxis.label),
        createSvg("text", { class: "axis-label", transform }, this.yAxis.label),
      ),
    );
  }

  #addListeners() {
    const addListener = (type, listener) =>
      this.area.addEventListener(type, listener, { passive: false });
    addListener("pointerdown", (event) => isPrimaryPress(event) && this.#handlePress(event));
    addListener("pointermove", (event) => {
      if (!this.isDragging) this.onHover?.(...this.locateEvent(event));
    });
    // A touch leaves as soon as it ends, and the tooltip that it opened must stay.
    addListener("pointerleave", (event) => event.pointerType === "touch" || this.onLeave?.());
    addListener("pointercancel", () => this.onLeave?.());
    addListener("blur", () => this.onLeave?.());
    if (!this.isZoomable) return;
    addListener("wheel", (event) => this.#handleWheel(event));
    addListener("keydown", (event) => {
      if (event.target !== this.area || event.ctrlKey || event.metaKey || event.altKey) return;
      if (this.onKey?.(event) || this.#handleViewKey(event.key)) event.preventDefault();
    });
  }

  #handlePress(event) {
    let previous = this.locateEvent(event);
    // A finger or a pen may be starting to scroll the page, so only a mouse reaches `onMouseDrag`.
    if (this.onMouseDrag && event.pointerType === "mouse") {
      this.onMouseDrag(...previous);
      this.trackPointer(event, this.onMouseDrag);
      return;
    }
    this.trackPointer(event, (x, y) => {
      if (this.view.zoom > 1) this.#panBy(previous[0] - x, previous[1] - y);
      previous = [x, y];
    });
  }

  #handleClick(x, y) {
    this.onClick?.(x, y);
    this.onHover?.(x, y);
  }

  #handleWheel(event) {
    // The wheel scrolls the page when there is nothing to zoom out of, and in a notebook until the
    // plot has the focus. A trackpad pinch arrives as a wheel event with ctrlKey.
    const isInactive = this.isEmbedded && !this.area.matches(":focus-within");
    if (!event.ctrlKey && (isInactive || (event.deltaY >= 0 && this.view.zoom === 1))) return;
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1);
    this.onLeave?.();
    this.#zoomBy(2 ** (clamp(-pixels, -200, 200) / 240), ...this.locateEvent(event));
  }

  #handleViewKey(key) {
    if (key === "+" || key === "=") this.#zoomBy(2);
    else if (key === "-") this.#zoomBy(1 / 2);
    else if (key === "0") this.resetView();
    else if (key in PAN_STEPS && this.view.zoom > 1) this.#panBy(...PAN_STEPS[key]);
    else return false;
    this.onLeave?.();
    return true;
  }
}
