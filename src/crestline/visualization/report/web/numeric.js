// Helpers for numbers and arrays.

export function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

export function sumValues(values) {
  return values.reduce((total, value) => total + value, 0);
}

/** Return [0, 1, …, length - 1]. */
export function createRange(length) {
  return Array.from({ length }, (_, index) => index);
}

/** Return the first of `items` with the lowest `computeCost(item)`. */
export function findMinimum(items, computeCost) {
  let best = items[0];
  let bestCost = Infinity;
  for (const item of items) {
    const cost = computeCost(item);
    if (cost < bestCost) {
      best = item;
      bestCost = cost;
    }
  }
  return best;
}

/** Return [minimum, maximum] of `values` without NaN, padded by `margin` times their range. */
export function computeExtent(values, margin = 0.05) {
  let low = Infinity;
  let high = -Infinity;
  for (let i = 0; i < values.length; i++) {
    if (values[i] < low) low = values[i];
    if (values[i] > high) high = values[i];
  }
  const padding = (high - low || 1) * margin;
  return [low - padding, high + padding];
}

export function roundToDigits(value, digits) {
  return Number(value.toPrecision(clamp(digits, 1, 16)));
}

/** Return the smallest of 1, 2 or 5 times a power of ten that is at least `value`. */
export function roundUpToStep(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= value * 0.999);
}
