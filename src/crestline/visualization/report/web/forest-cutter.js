// The cut of DensityPeaks, repeated here because the user may select any centers. A group is a
// unique point. The tests compare this file with `recut` in Python.

export class ForestCutter {
  constructor(data, dots, firstDots) {
    Object.assign(this, data, { dots, firstDots });
    this.parents = new Int32Array(data.parentOffsets);
    for (let point = 0; point < this.groupCount; point++) this.parents[point] += point;
    this.order = this.#sortTopologically();
    const indexByValue = (points) => new Map(Array.from(points, (point, rank) => [point, rank]));
    this.rootDistanceRanks = indexByValue(data.pointsByRootDistance);
    this.gammaRanks = indexByValue(data.pointsByGamma);
  }

  computeCut(parameters, excludesHalo) {
    const isFitted = Object.keys(parameters).length === 0;
    const selected = isFitted ? Array.from(this.fittedCenters) : this.#selectCenters(parameters);
    const isRanked = (point) => this.rootDistanceRanks.has(point);
    if (!selected.includes(this.root) && !selected.every(isRanked)) {
      // The center that the root would join is unknown, so the root remains a center.
      return this.computeCut(this.describeCenters([this.root, ...selected]), excludesHalo);
    }
    const { labels, centerPoints } = this.#assignLabels(selected);
    const count = centerPoints.length;
    const fittedHalo = isFitted ? this.fittedHalo : null;
    const flags = this.borders ? this.#findHalo(labels, count) : fittedHalo;
    if (excludesHalo && flags) {
      for (let point = 0; point < labels.length; point++) if (flags[point]) labels[point] = -1;
    }
    const centerDots = centerPoints.map((point) => this.firstDots[point]);
    return { parameters, count, labels, flags, centerDots, centerPoints };
  }

  /** Return the `recut` parameters that name `points` as the centers. */
  describeCenters(points) {
    const rows = points.map((point) => this.dots.rows[this.firstDots[point]]);
    return { center_indices: rows.sort((a, b) => a - b) };
  }

  /**
   * Return the parameters for `count` centers, nested with the centers of the result `base`: a
   * lower count merges its clusters, and a higher one splits them.
   */
  resizeCenters(base, count) {
    if (count === base.count) return base.parameters;
    const { root, fittedCenters, pointsByGamma } = this;
    // Removing the center of the root's cluster would move only a part of that cluster.
    const rootCenter = this.#findRootCenter(Array.from(base.centerPoints));
    const priority = new Set([
      rootCenter,
      ...this.#sortByGamma(base.centerPoints),
      root,
      ...this.#sortByGamma(fittedCenters),
      ...pointsByGamma,
    ]);
    const centers = new Set([...priority].slice(0, count));
    const isSelection = (points) =>
      points.length === centers.size && points.every((point) => centers.has(point));
    if (isSelection(fittedCenters)) return {};
    if (isSelection(pointsByGamma.subarray(0, count))) return { n_clusters: count };
    return this.describeCenters([...centers]);
  }

  getDensity(point) {
    return this.density.levels[this.density.codes[point]];
  }

  getDelta(point) {
    return this.delta.levels[this.delta.codes[point]];
  }

  #sortByGamma(points) {
    const getRank = (point) => this.gammaRanks.get(point) ?? this.groupCount;
    const computeGamma = (point) => this.getDensity(point) * this.getDelta(point);
    return Array.from(points).sort(
      (a, b) => getRank(a) - getRank(b) || computeGamma(b) - computeGamma(a),
    );
  }

  #findRootCenter(centers) {
    if (centers.includes(this.root)) return this.root;
    const ranks = this.rootDistanceRanks;
    return centers.reduce((a, b) => (ranks.get(a) < ranks.get(b) ? a : b));
  }

  #selectCenters({ n_clusters, center_indices, min_density, min_delta }) {
    if (n_clusters) return Array.from(this.pointsByGamma.subarray(0, n_clusters));
    if (center_indices) {
      const { rows, groups } = this.dots;
      if (!this.rowToPoint) {
        this.rowToPoint = new Int32Array(rows.length);
        for (let dot = 0; dot < rows.length; dot++) this.rowToPoint[rows[dot]] = groups[dot];
      }
      return center_indices.map((row) => this.rowToPoint[row]);
    }
    const centers = [];
    for (let point = 0; point < this.groupCount; point++) {
      const isAbove = this.getDelta(point) >= min_delta && this.getDensity(point) >= min_density;
      if (isAbove || point === this.root) centers.push(point);
    }
    return centers;
  }

  /** Return each point's label, ordered by cluster weight, and the centers in label order. */
  #assignLabels(centers) {
    const { order, parents, weights } = this;
    const labels = new Int32Array(this.groupCount).fill(-1);
    for (const [label, point] of centers.entries()) labels[point] = label;
    labels[this.root] = labels[this.#findRootCenter(centers)];
    for (let i = 0; i < order.length; i++) {
      const point = order[i];
      if (labels[point] < 0) labels[point] = labels[parents[point]];
    }
    const totals = new Float64Array(centers.length);
    const firstPoints = new Int32Array(centers.length).fill(-1);
    for (let point = 0; point < labels.length; point++) {
      totals[labels[point]] += weights === null ? 1 : weights[point];
      if (firstPoints[labels[point]] < 0) firstPoints[labels[point]] = point;
    }
    const oldLabels = Array.from(centers.keys()).sort(
      (a, b) => totals[b] - totals[a] || firstPoints[a] - firstPoints[b],
    );
    const newLabels = new Int32Array(centers.length);
    for (const [newLabel, oldLabel] of oldLabels.entries()) newLabels[oldLabel] = newLabel;
    for (let point = 0; point < labels.length; point++) labels[point] = newLabels[labels[point]];
    return { labels, centerPoints: Int32Array.from(oldLabels, (label) => centers[label]) };
  }

  /** `borders` holds the pairs of points that can set a cluster's border density; see forest.py. */
  #findHalo(labels, count) {
    const { sources, targets, density } = this.borders;
    const borderDensities = new Float64Array(count).fill(-Infinity);
    for (let pair = 0; pair < sources.length; pair++) {
      const sourceLabel = labels[sources[pair]];
      const targetLabel = labels[targets[pair]];
      if (sourceLabel === targetLabel) continue;
      const mean = (density[sources[pair]] + density[targets[pair]]) / 2;
      borderDensities[sourceLabel] = Math.max(borderDensities[sourceLabel], mean);
      borderDensities[targetLabel] = Math.max(borderDensities[targetLabel], mean);
    }
    const flags = new Uint8Array(this.groupCount);
    return flags.map((_, point) => density[point] < borderDensities[labels[point]]);
  }

  /** Return the points, each after its parent. */
  #sortTopologically() {
    const { parents, groupCount } = this;
    const order = new Int32Array(groupCount);
    const isVisited = new Uint8Array(groupCount);
    const stack = new Int32Array(groupCount);
    let length = 0;
    for (let start = 0; start < groupCount; start++) {
      let depth = 0;
      for (let point = start; point >= 0 && !isVisited[point]; point = parents[point]) {
        isVisited[point] = 1;
        stack[depth++] = point;
      }
      while (depth > 0) order[length++] = stack[--depth];
    }
    return order;
  }
}
