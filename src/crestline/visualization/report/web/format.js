// Formatting of numbers and text.

import { roundToDigits } from "./numeric.js";

const GROUPED_FORMAT = new Intl.NumberFormat("en-US");
const COMPACT_FORMAT = new Intl.NumberFormat("en-US", {
  notation: "compact",
  maximumSignificantDigits: 3,
});

export function formatInteger(value) {
  return GROUPED_FORMAT.format(Math.round(value));
}

export function formatCount(count, singular, plural = `${singular}s`) {
  return `${formatInteger(count)} ${count === 1 ? singular : plural}`;
}

/** Format `value` to `digits` significant digits, without trailing zeros. */
export function formatNumber(value, digits = 3) {
  const rounded = roundToDigits(value, digits);
  const magnitude = Math.abs(rounded);
  const isExtreme = magnitude !== 0 && (magnitude < 1e-4 || magnitude >= 1e12);
  return (isExtreme ? rounded.toExponential() : String(rounded)).replace("e+", "e");
}

/** Format `value` with the digits that distinguish it from a value one `step` away. */
export function formatToStep(value, step) {
  if (Math.abs(value) < step / 2) return "0";
  const getExponent = (number) => Math.floor(Math.log10(Math.abs(number)) + 1e-9);
  return formatNumber(value, getExponent(value) - getExponent(step) + 1);
}

/** Format a median to three digits, or to more if its column's `range` is small beside it. */
export function formatMedian(median, range) {
  const magnitude = Math.abs(median);
  if (magnitude > 20 * range && range > 0) return formatToStep(median, range / 100);
  if (magnitude < 1000 || magnitude >= 1e15) return formatNumber(median);
  if (magnitude < 1e4) return median.toFixed(0);
  return (magnitude < 1e6 ? formatInteger : COMPACT_FORMAT.format)(median);
}

/** Format a fraction as a percentage, which reads 0% or 100% only if it is exactly that. */
export function formatPercent(fraction, decimals = 0) {
  const step = 10 ** -decimals;
  const percent = 100 * fraction;
  if (percent > 1e-6 && percent < step / 2) return `<${step}%`;
  if (percent < 100 - 1e-6 && percent >= 100 - step / 2) return `>${100 - step}%`;
  return `${percent.toFixed(decimals)}%`;
}

export function formatDistance(meters) {
  if (meters < 1000) return `${formatNumber(meters)} m`;
  return `${GROUPED_FORMAT.format(roundToDigits(meters / 1000, 3))} km`;
}

/** Shorten `text` to `maxLength` characters in the middle: IDs often differ only at the end. */
export function abbreviateText(text, maxLength) {
  const characters = [...text];
  if (characters.length <= maxLength) return text;
  const tailLength = Math.floor(maxLength / 2);
  const head = characters.slice(0, maxLength - tailLength - 1);
  return [...head, "…", ...characters.slice(-tailLength)].join("");
}
