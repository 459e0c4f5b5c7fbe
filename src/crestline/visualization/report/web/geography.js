// Distances on the Earth, for maps.

import { createSvg } from "./dom.js";
import { formatDistance } from "./format.js";
import { clamp, roundUpToStep, sumValues } from "./numeric.js";

const RADIANS_PER_DEGREE = Math.PI / 180;
const RADIUS_QUANTILE = 0.9;
const MEDIAN_ITERATIONS = 16;

/** Create a scale bar that is true along the parallel through the middle of the plot. */
export function createScaleBar(plot, earthRadius) {
  const getLatitude = (pixel) => plot.yAxis.toValue(plot.toUnitY(pixel));
  const getLongitude = (pixel) => plot.xAxis.toValue(plot.toUnitX(pixel));
  const latitude = clamp(getLatitude(plot.height / 2), -89.999, 89.999);
  const metersPerDegree =
    earthRadius * RADIANS_PER_DEGREE * Math.cos(latitude * RADIANS_PER_DEGREE);
  const metersPerPixel = (getLongitude(1) - getLongitude(0)) * metersPerDegree;
  const meters = roundUpToStep((metersPerPixel * plot.width) / 10);
  const isScaleUniform = getLatitude(0) - getLatitude(plot.height) < 10;
  const parallel = `${Math.abs(latitude).toFixed(0)}°${latitude < 0 ? "S" : "N"}`;
  const text = formatDistance(meters) + (isScaleUniform ? "" : ` at ${parallel}`);
  return createSvg(
    "g",
    { class: "scale-bar", transform: `translate(12 ${plot.height - 12})` },
    createSvg("path", { d: `M0 -5V0H${meters / metersPerPixel}V-5` }),
    createSvg("text", { y: -9 }, text),
  );
}

/** Convert degrees to a unit vector. */
export function toUnitVector(latitude, longitude) {
  const [phi, lambda] = [latitude, longitude].map((degrees) => degrees * RADIANS_PER_DEGREE);
  return [Math.cos(phi) * Math.cos(lambda), Math.cos(phi) * Math.sin(lambda), Math.sin(phi)];
}

/**
 * Return the geometric median of `locations`, each {vector, weight}, and the radius in meters that
 * holds `RADIUS_QUANTILE` of their weight; null if they have no weight.
 */
export function measureRegion(locations, earthRadius) {
  const totalWeight = sumValues(locations.map(({ weight }) => weight));
  if (totalWeight === 0) return null;
  const computeChord = ([a, b, c], [x, y, z]) =>
    Math.sqrt((a - x) ** 2 + (b - y) ** 2 + (c - z) ** 2);
  // Weiszfeld's algorithm, which starts from the mean.
  let center = null;
  for (let iteration = 0; iteration <= MEDIAN_ITERATIONS; iteration++) {
    const sum = [0, 0, 0];
    for (const { vector, weight } of locations) {
      const factor = center ? weight / Math.max(computeChord(vector, center), 1e-9) : weight;
      for (let axis = 0; axis < 3; axis++) sum[axis] += factor * vector[axis];
    }
    center = sum.map((value) => value / (Math.hypot(...sum) || 1));
  }
  const [x, y, z] = center;
  const chords = locations.map(({ vector, weight }) => ({
    length: computeChord(vector, center),
    weight,
  }));
  let cumulativeWeight = 0;
  const { length } = chords
    .sort((a, b) => a.length - b.length)
    .find(({ weight }) => {
      cumulativeWeight += weight;
      return cumulativeWeight >= RADIUS_QUANTILE * totalWeight;
    });
  return {
    latitude: Math.atan2(z, Math.hypot(x, y)) / RADIANS_PER_DEGREE,
    longitude: Math.atan2(y, x) / RADIANS_PER_DEGREE,
    radius: 2 * earthRadius * Math.asin(Math.min(length / 2, 1)),
  };
}
