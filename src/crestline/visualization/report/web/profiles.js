// Statistics of the clusters on screen, computed from the sample of rows that profiles.py stores.
// The tests compare them with those of `describe_clusters` and the command's summary.

import { formatMedian, formatPercent } from "./format.js";
import { measureRegion, toUnitVector } from "./geography.js";
import { sumValues } from "./numeric.js";

const MIN_DISTINCTIVE_SCORE = 0.5;

/** Return the indices of the rows that have a value of `feature`, in ascending order of it. */
function sortByValue(feature) {
  const { codes } = feature;
  feature.order ??= Int32Array.from(codes.keys())
    .filter((index) => codes[index] >= 0)
    .sort((a, b) => codes[a] - codes[b]);
  return feature.order;
}

/** Convert the weight of each distinct value to its mid-rank, with mean 0 and deviation 1. */
function standardizeRanks(valueWeights, total) {
  const ranks = new Float64Array(valueWeights.length);
  let cumulative = 0;
  let variance = 0;
  for (let code = 0; code < ranks.length; code++) {
    ranks[code] = (cumulative + valueWeights[code] / 2) / total - 0.5;
    cumulative += valueWeights[code];
    variance += (ranks[code] * ranks[code] * valueWeights[code]) / total;
  }
  const deviation = Math.sqrt(variance) || 1;
  for (let code = 0; code < ranks.length; code++) ranks[code] /= deviation;
  return ranks;
}

/**
 * Return {value, score} for each of `count` clusters, and then for all of them; noise is skipped.
 * The value is the median or, for a level of a category, the fraction of rows. The score is the
 * mean standardized rank. It uses plain loops, because it runs on every recut.
 */
function summarizeFeature(feature, labels, count, weights) {
  const { codes, values, isFraction } = feature;
  const order = sortByValue(feature);
  const totals = new Float64Array(count + 1);
  const valueWeights = new Float64Array(values.length);
  for (let i = 0; i < order.length; i++) {
    const index = order[i];
    if (labels[index] < 0) continue;
    totals[labels[index]] += weights[index];
    totals[count] += weights[index];
    valueWeights[codes[index]] += weights[index];
  }
  const ranks = standardizeRanks(valueWeights, totals[count]);
  const cumulative = new Float64Array(count + 1);
  const scores = new Float64Array(count + 1);
  const means = new Float64Array(count + 1);
  const lowMedians = new Float64Array(count + 1);
  const highMedians = new Float64Array(count + 1);
  for (let i = 0; i < 2 * order.length; i++) {
    const index = order[i >> 1];
    if (labels[index] < 0) continue;
    const group = i & 1 ? count : labels[index]; // Each row counts for its cluster and for all.
    const fraction = weights[index] / totals[group];
    const value = values[codes[index]];
    if (cumulative[group] < 0.5 - 1e-9) lowMedians[group] = value;
    if (cumulative[group] < 0.5 + 1e-9) highMedians[group] = value;
    cumulative[group] += fraction;
    scores[group] += fraction * ranks[codes[index]];
    means[group] += fraction * value;
  }
  return Array.from(totals, (total, group) => {
    const value = isFraction ? means[group] : lowMedians[group] / 2 + highMedians[group] / 2;
    return { value: total > 0 ? value : Number.NaN, score: scores[group] };
  });
}

/** The profiles of the clusters of one cut. A label of -1 is the noise. */
export class ClusterProfiles {
  constructor({ data, result }) {
    const { sample } = data;
    sample.groups ??= Int32Array.from(sample.dots, (dot) => data.dots.groups[dot]);
    this.sample = sample;
    this.map = data.layouts[0];
    this.clusterCount = result.count;
    this.labels = new Int32Array(sample.groups.length);
    this.members = []; // The sample indices of each label, at label + 1.
    for (let index = 0; index < this.labels.length; index++) {
      const label = result.labels[sample.groups[index]];
      this.labels[index] = label;
      this.members[label + 1] ??= [];
      this.members[label + 1].push(index);
    }
  }

  /** Return {name, isFraction, text, score} for each feature; a null `label` is all clusters. */
  getFeatures(label) {
    const { labels, clusterCount } = this;
    const { features, weights } = this.sample;
    this.summaries ??= features.map((each) =>
      summarizeFeature(each, labels, clusterCount, weights),
    );
    return features.map(({ name, isFraction, values }, index) => {
      const { value, score } = this.summaries[index][label ?? clusterCount];
      const range = values.at(-1) - values[0];
      const text = isFraction ? formatPercent(value) : formatMedian(value, range);
      return { name, isFraction, score, text: Number.isNaN(value) ? "" : text };
    });
  }

  /** Return [code, fraction of the cluster's rows] for the levels of a category, largest first. */
  computeMakeUp(label, { codes, levels }) {
    const { weights } = this.sample;
    const indices = this.#getMembers(label);
    const totals = new Float64Array(levels.length);
    for (const index of indices) totals[codes[index]] += weights[index];
    const total = sumValues(totals);
    return Array.from(totals, (weight, code) => [code, weight / total])
      .filter(([, fraction]) => fraction > 0)
      .sort(([, a], [, b]) => b - a);
  }

  /**
   * Return {text, examples}. Python describes the clusters of the likeliest cuts. Any other cluster
   * is described by its extreme features or, for texts, by the fitted clusters that it overlaps.
   */
  getDescription(label) {
    const { descriptions, fittedTopics } = this.sample;
    const indices = this.#getMembers(label);
    const key = [indices.length, sumValues(indices), sumValues(indices.map((i) => i * i))];
    const describe = () =>
      fittedTopics ? this.#describeTopics(label) : this.#describeFeatures(label);
    return descriptions[key.join(" ")] ?? { text: describe(), examples: [] };
  }

  /** Return {latitude, longitude, radius} of a cluster on a map, or null if it has no weight. */
  locateCluster(label) {
    const { x, y, earthRadius } = this.map;
    const { dots, locationWeights } = this.sample;
    const getDegrees = ({ origin, scale, units }, dot) => origin + scale * units[dot];
    this.sample.locations ??= Array.from(dots, (dot, index) => ({
      vector: toUnitVector(getDegrees(y, dot), getDegrees(x, dot)),
      weight: locationWeights[index],
    }));
    const locations = this.#getMembers(label).map((index) => this.sample.locations[index]);
    return measureRegion(locations, earthRadius);
  }

  #getMembers(label) {
    return this.members[label + 1] ?? [];
  }

  #describeFeatures(label) {
    return this.getFeatures(label)
      .filter(
        ({ isFraction, score }) => (isFraction ? score : Math.abs(score)) >= MIN_DISTINCTIVE_SCORE,
      )
      .sort((a, b) => Math.abs(b.score) - Math.abs(a.score))
      .slice(0, 3)
      .map(({ name, isFraction, score, text }) =>
        isFraction ? `${name} (${text})` : `${score > 0 ? "high" : "low"} ${name} (median ${text})`,
      )
      .join(", ");
  }

  #describeTopics(label) {
    const { fittedTopics } = this.sample;
    return this.computeMakeUp(label, fittedTopics)
      .slice(0, 3)
      .map(([code, fraction]) => `${formatPercent(fraction)} from “${fittedTopics.levels[code]}”`)
      .join("; ");
  }
}
