// SVG markers that several panels share.

import { createSvg } from "./dom.js";

export const MAX_LABELED_CLUSTERS = 60;

/**
 * Create a marker and a label for each of `anchors`, {x, y, text, color, isCenter}, that is in
 * view. A label goes on the first free side of its marker, and is omitted if there is none.
 */
export function createClusterMarkers(plot, anchors) {
  const visible = anchors.filter(({ x, y }) => plot.containsPixel(x, y));
  const boxes = visible.map(({ x, y }) => ({ x, y, halfWidth: 3 }));
  const isFree = ({ x, y, halfWidth }) =>
    plot.containsPixel(x - halfWidth, y - 7) &&
    plot.containsPixel(x + halfWidth, y + 7) &&
    boxes.every(
      (box) => Math.abs(x - box.x) > halfWidth + box.halfWidth || Math.abs(y - box.y) > 12,
    );
  const labels = visible.flatMap(({ x, y, text }) => {
    const halfWidth = 1 + text.length * 4.2;
    const box = [
      { x, y: y - 15, halfWidth },
      { x: x + halfWidth + 9, y, halfWidth },
      { x: x - halfWidth - 9, y, halfWidth },
      { x, y: y + 16, halfWidth },
    ].find(isFree);
    if (!box) return [];
    boxes.push(box);
    return createSvg("text", { class: "cluster-label", x: box.x, y: box.y + 4.5 }, text);
  });
  const circles = visible.map(({ x, y, color, isCenter }) => {
    const style = isCenter ? { class: "center", r: 5.5 } : { r: 2.5 };
    return createSvg("circle", { cx: x, cy: y, fill: color, ...style });
  });
  return [...circles, ...labels];
}

/** A ring around the row that the tooltip describes. */
export class HoverRing {
  element = createSvg("circle", { class: "hover-ring", r: 9, visibility: "hidden" });

  /** `pixel` is [x, y], or null to hide the ring. */
  setPosition(pixel) {
    this.element.setAttribute("visibility", pixel ? "visible" : "hidden");
    if (pixel) this.element.setAttribute("transform", `translate(${pixel})`);
  }
}
