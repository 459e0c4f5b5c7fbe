// Up to millions of dots on a canvas. Rasterizing records which dot owns each pixel, so that
// recoloring and hit testing cost one pass over the pixels, whatever the number of dots.

import { createHtml } from "./dom.js";
import { clamp, findMinimum } from "./numeric.js";

const HIT_RADIUS = 12;
const MAX_COUNTED_DOTS = 50000;

/** Hash a dot to [0, 1), for reservoir sampling among the dots that cover one pixel. */
function hashDot(dot) {
  const mixed = Math.imul(dot ^ (dot >>> 15), 0x2c1b3c6d);
  return (Math.imul(mixed ^ (mixed >>> 13), 0x297a2d39) >>> 0) / 2 ** 32;
}

export class DotLayer {
  constructor(plot) {
    this.plot = plot;
    this.canvas = createHtml("canvas", { "aria-hidden": "true" });
    plot.marks.before(this.canvas);
  }

  /** `xs` and `ys` are plot units. Dots shrink as they crowd, to `minRadius` or to one pixel. */
  rasterize(xs, ys, minRadius = 0) {
    Object.assign(this, { xs, ys });
    this.#resizeBuffers();
    this.#clearBuffers();
    const density = this.#countVisibleDots() / (this.plot.width * this.plot.height);
    const radius = clamp(0.42 / density ** 0.34, 0.5 / this.pixelRatio, 4.5);
    if (radius >= minRadius) {
      this.#stampDots(radius * this.pixelRatio);
    } else {
      this.#stampDots(0);
      this.#enlargeVisibleDots(minRadius * this.pixelRatio);
    }
    this.#computeOpacities(clamp(0.3 + 0.3 * Math.max(radius, minRadius), 0.6, 0.88));
  }

  /** `getColor(dot)` returns a color as ImageData stores it; its alpha scales the opacity. */
  paint(getColor) {
    const { owners, opacities } = this;
    if (!owners) return;
    const pixels = new Uint32Array(this.image.data.buffer).fill(0);
    for (let i = 0; i < owners.length; i++) {
      if (owners[i] < 0) continue;
      const color = getColor(owners[i]);
      pixels[i] = (color & 0xffffff) | ((((color >>> 24) * opacities[i]) >> 8) << 24);
    }
    this.canvas.getContext("2d").putImageData(this.image, 0, 0);
  }

  /** Return the visible dot nearest to a pixel, or -1. `preferredDots` win if under the pixel. */
  findDot(x, y, preferredDots) {
    const { owners, pixelRatio } = this;
    if (!owners) return -1;
    const preferred = this.#findNearest(x, y, preferredDots, HIT_RADIUS / 2);
    if (preferred >= 0) return preferred;
    const { width, height } = this.image;
    const getBounds = (center, size) =>
      [-HIT_RADIUS, HIT_RADIUS].map((offset) =>
        clamp(((center + offset) * pixelRatio) | 0, 0, size),
      );
    const [left, right] = getBounds(x, width);
    const [top, bottom] = getBounds(y, height);
    const candidates = [];
    for (let row = top; row < bottom; row++) {
      const dots = owners.subarray(row * width + left, row * width + right);
      candidates.push(...dots.filter((dot) => dot >= 0));
    }
    return this.#findNearest(x, y, candidates, HIT_RADIUS);
  }

  #findNearest(x, y, dots, maxDistance) {
    const { plot, xs, ys } = this;
    const computeDistance = (dot) =>
      Math.hypot(plot.toPixelX(xs[dot]) - x, plot.toPixelY(ys[dot]) - y);
    const nearest = findMinimum(dots, computeDistance);
    return computeDistance(nearest) < maxDistance ? nearest : -1;
  }

  #resizeBuffers() {
    this.pixelRatio = Math.min(devicePixelRatio, 2);
    const width = Math.round(this.plot.width * this.pixelRatio);
    const height = Math.round(this.plot.height * this.pixelRatio);
    if (this.image?.width === width && this.image.height === height) return;
    Object.assign(this.canvas, { width, height });
    this.image = new ImageData(width, height);
    this.owners = new Int32Array(width * height);
    this.coverage = new Float32Array(width * height);
    this.opacities = new Uint8Array(width * height);
  }

  #clearBuffers() {
    this.owners.fill(-1);
    this.coverage.fill(0);
  }

  /** Return [xOffset, xScale, yOffset, yScale], which map plot units to canvas pixels. */
  #getTransform() {
    const { plot } = this;
    const transform = [plot.toPixelX(0), plot.xScale, plot.toPixelY(0), -plot.yScale];
    return transform.map((value) => value * this.pixelRatio);
  }

  /** Dots on one pixel count once, so that a pile does not shrink the others; not in a sample. */
  #countVisibleDots() {
    const { xs, ys, plot } = this;
    const stride = Math.ceil(xs.length / MAX_COUNTED_DOTS);
    const pixels = [];
    for (let dot = 0; dot < xs.length; dot += stride) {
      const x = plot.toPixelX(xs[dot]);
      const y = plot.toPixelY(ys[dot]);
      if (plot.containsPixel(x, y)) pixels.push((y << 16) | x);
    }
    return stride > 1 ? stride * pixels.length : new Set(pixels).size;
  }

  #stampDots(radius) {
    const { xs, ys, owners, coverage } = this;
    const { width, height } = this.image;
    const [xOffset, xScale, yOffset, yScale] = this.#getTransform();
    for (let dot = 0; dot < xs.length; dot++) {
      const x = xOffset + xScale * xs[dot];
      const y = yOffset + yScale * ys[dot];
      if (!(x >= 0 && x < width && y >= 0 && y < height)) continue; // Or NaN: a missing value.
      if (radius > 0.75) {
        this.#stampDisk(dot, x, y, radius);
      } else {
        const i = (y | 0) * width + (x | 0);
        if (hashDot(dot) * ++coverage[i] < 1) owners[i] = dot;
      }
    }
  }

  #stampDisk(dot, x, y, radius) {
    const { owners, coverage } = this;
    const { width, height } = this.image;
    const left = Math.max((x - radius) | 0, 0);
    const right = Math.min((x + radius) | 0, width - 1);
    const bottom = Math.min((y + radius) | 0, height - 1);
    const hash = hashDot(dot);
    for (let row = Math.max((y - radius) | 0, 0); row <= bottom; row++) {
      const dy = row + 0.5 - y;
      for (let column = left; column <= right; column++) {
        const dx = column + 0.5 - x;
        const fraction = Math.min(radius + 0.5 - Math.sqrt(dx * dx + dy * dy), 1);
        if (fraction <= 0) continue;
        const i = row * width + column;
        const total = coverage[i] + fraction;
        coverage[i] = total;
        if (hash * total < fraction) owners[i] = dot;
      }
    }
  }

  /** Stamp again, with `radius`, only the dots that own a pixel. */
  #enlargeVisibleDots(radius) {
    const [xOffset, xScale, yOffset, yScale] = this.#getTransform();
    const visibleDots = this.owners.filter((dot) => dot >= 0);
    this.#clearBuffers();
    for (const dot of visibleDots) {
      const x = xOffset + xScale * this.xs[dot];
      this.#stampDisk(dot, x, yOffset + yScale * this.ys[dot], radius);
    }
  }

  /** One dot has `dotOpacity`; overlapping dots add opacity by the logarithm of their count. */
  #computeOpacities(dotOpacity) {
    const { coverage, opacities } = this;
    let sum = 1;
    let sumOfSquares = 1;
    for (let i = 0; i < coverage.length; i++) {
      const count = Math.min(coverage[i], 255); // Many duplicates must not fade the other rows.
      sum += count;
      sumOfSquares += count * count;
    }
    const gain = (1 - dotOpacity) / Math.log(Math.max(sumOfSquares / sum, 2));
    for (let i = 0; i < coverage.length; i++) {
      const count = coverage[i];
      const opacity = count <= 1 ? count * dotOpacity : dotOpacity + gain * Math.log(count);
      opacities[i] = 255 * Math.min(opacity, 1);
    }
  }
}
