// The cuts that precomputed_cuts.py stores, one for each position of a slider.

export class PrecomputedCutter {
  /** `codes` has a row for each variant. A group's code is 2·(label + 1), plus 1 if it is flagged. */
  constructor(data) {
    Object.assign(this, data);
  }

  /**
   * A cut has a second variant if its flagged rows can be excluded, which may renumber or empty
   * clusters. `branchCount` is the number of clusters before that.
   */
  computeCut(parameters, excludesFlagged) {
    const { cuts, groupCount } = this;
    const key = JSON.stringify(parameters);
    const { variants } = cuts.find((cut) => JSON.stringify(cut.parameters) === key);
    const { index, count, centerDots } = variants[Number(excludesFlagged)];
    const codes = this.codes.subarray(index * groupCount, (index + 1) * groupCount);
    const labels = new Int32Array(groupCount);
    const flags = new Uint8Array(groupCount);
    for (let group = 0; group < groupCount; group++) {
      labels[group] = (codes[group] >> 1) - 1;
      flags[group] = codes[group] & 1;
    }
    return { parameters, count, labels, flags, centerDots, branchCount: variants[0].count };
  }
}
