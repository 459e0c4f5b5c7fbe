// An axis converts data values to plot units, which fit a Float32Array at any scale.

import { formatNumber, formatToStep } from "./format.js";
import { createRange, roundUpToStep } from "./numeric.js";

/** Values of a longitude axis may exceed 180, so that a cluster on the antimeridian is whole. */
export function createLinearAxis({ label, origin = 0, scale = 1, isLongitude, minStep = 0 }) {
  const toValue = (unit) => origin + unit * scale;
  const toUnit = (value) => (value - origin) / scale;
  const formatValue = (value, step) =>
    formatToStep(isLongitude ? value - 360 * Math.ceil((value - 180) / 360) : value, step);
  function computeTicks(low, high, count) {
    const step = roundUpToStep(Math.max(((high - low) * scale) / count, minStep));
    const first = Math.ceil(toValue(low) / step - 1e-6);
    const length = Math.max(Math.floor(toValue(high) / step + 1e-6) - first + 1, 0);
    return createRange(length)
      .map((index) => (first + index) * step)
      .map((value) => ({ unit: toUnit(value), text: formatValue(value, step) }));
  }
  const formatUnit = (unit) => formatValue(toValue(unit), scale / 1e5);
  return { label, toValue, toUnit, computeTicks, formatUnit };
}

/** Values under `minValue`, such as 0, are drawn at `minValue`. */
export function createLogAxis({ label, minValue }) {
  const toValue = (unit) => 10 ** unit;
  const toUnit = (value) => Math.log10(Math.max(value, minValue));
  function computeTicks(low, high, count) {
    if (high - low < 1) {
      const ticks = createLinearAxis({}).computeTicks(toValue(low), toValue(high), count);
      return ticks.map(({ unit, text }) => ({ unit: Math.log10(unit), text }));
    }
    const stride = Math.ceil((high - low) / count);
    const factors = (high - low) * 3 <= count ? [1, 2, 5] : [1];
    const values = [];
    for (let power = Math.floor(low / stride) * stride; power <= high; power += stride) {
      values.push(...factors.map((factor) => factor * 10 ** power));
    }
    return values
      .map((value) => ({ unit: Math.log10(value), text: formatNumber(value) }))
      .filter(({ unit }) => unit >= low && unit <= high);
  }
  return { label, toValue, toUnit, computeTicks };
}

/** An axis without ticks. */
export function createOrdinalAxis(label) {
  return { label, computeTicks: () => [] };
}
