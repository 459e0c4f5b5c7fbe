// The color of each cluster, and of each group of rows on a canvas.

const NOISE_COLOR = "#8a8f98";
const ALPHA = { opaque: 255, noise: 140, dimmed: 34 };
// Flagged rows are mixed with white: translucent ones would disappear on a dark background.
const FLAGGED_WHITENESS = 0.6;
const MAX_COMPARED_GROUPS = 20000;

/** Convert "#rrggbb" to a pixel as ImageData stores it. */
function encodePixel(color, alpha = ALPHA.opaque, whiteness = 0) {
  const [red, green, blue] = [1, 3, 5]
    .map((start) => Number.parseInt(color.slice(start, start + 2), 16))
    .map((channel) => channel + (255 - channel) * whiteness);
  return ((alpha << 24) | (blue << 16) | (green << 8) | red) >>> 0;
}

/** Assign palette indices by label, as the Matplotlib figures do. */
export function assignColors(clusterCount, paletteSize) {
  return Uint8Array.from({ length: clusterCount }, (_, label) => label % paletteSize);
}

/**
 * Assign palette indices after a recut. Labels are ordered by size, so one new cluster can renumber
 * all of them; each color passes to the cluster that received most of its rows.
 */
export function transferColors(previous, result, groupSizes, paletteSize) {
  const colorIndices = assignColors(result.count, paletteSize);
  if (result.count > paletteSize) return colorIndices;
  const overlaps = new Float64Array(result.count * paletteSize);
  const stride = Math.ceil(groupSizes.length / MAX_COMPARED_GROUPS);
  for (let group = 0; group < groupSizes.length; group += stride) {
    if (previous.labels[group] < 0 || result.labels[group] < 0) continue;
    const colorIndex = previous.colorIndices[previous.labels[group]];
    overlaps[result.labels[group] * paletteSize + colorIndex] += groupSizes[group];
  }
  const assignedLabels = new Set();
  const usedColors = new Set();
  // The sort is stable, so clusters without an overlap take the first unused colors.
  for (const pair of Array.from(overlaps.keys()).sort((a, b) => overlaps[b] - overlaps[a])) {
    const label = Math.floor(pair / paletteSize);
    const colorIndex = pair % paletteSize;
    if (assignedLabels.has(label) || usedColors.has(colorIndex)) continue;
    colorIndices[label] = colorIndex;
    assignedLabels.add(label);
    usedColors.add(colorIndex);
  }
  return colorIndices;
}

export function getClusterColor({ data, result }, label) {
  return label < 0 ? NOISE_COLOR : data.palette[result.colorIndices[label]];
}

/** Return a function from a group to its pixel color. */
export function createGroupPainter({ data, result, selectedLabel }) {
  const { labels, colorIndices } = result;
  // Rows that an option can exclude are drawn like the others until it does.
  const flags = data.flag.option ? null : result.flags;
  const encodePalette = (...style) =>
    Uint32Array.from(data.palette, (color) => encodePixel(color, ...style));
  const normal = encodePalette();
  const flagged = encodePalette(ALPHA.opaque, FLAGGED_WHITENESS);
  const dimmed = encodePalette(ALPHA.dimmed);
  const noiseAlpha = { [null]: ALPHA.noise, [-1]: ALPHA.opaque }[selectedLabel] ?? ALPHA.dimmed;
  const noise = encodePixel(NOISE_COLOR, noiseAlpha);
  return (group) => {
    const label = labels[group];
    if (label < 0) return noise;
    if (selectedLabel !== null && label !== selectedLabel) return dimmed[colorIndices[label]];
    return (flags?.[group] ? flagged : normal)[colorIndices[label]];
  };
}
