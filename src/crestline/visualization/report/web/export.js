// The download of the labels as CSV. Python decides which cells could run as a formula.

import { createHtml } from "./dom.js";

function quoteCsvCell(text) {
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export async function downloadLabels({ data, cells, result }) {
  const { rows, groups } = data.dots;
  const { header, formulaIdRows, classNames, confidence, confidenceScale } = data.export;
  const labels = new Int32Array(rows.length);
  for (let dot = 0; dot < rows.length; dot++) labels[rows[dot]] = result.labels[groups[dot]];
  const ids = cells.idColumn && (await cells.readColumn(cells.idColumn));
  for (const row of formulaIdRows) ids[row] = `'${ids[row]}`;
  const names = classNames?.map(quoteCsvCell);
  const lines = Array.from(labels, (label, row) => {
    const idCell = ids ? `${quoteCsvCell(ids[row])},` : "";
    const confidenceCell = confidence ? `${confidence[row] / confidenceScale},` : "";
    return `${data.rowNumbers[row]},${idCell}${confidenceCell}${names?.[label] ?? label}\n`;
  });
  const text = `${header.map(quoteCsvCell).join(",")}\n${lines.join("")}`;
  // Excel decodes a file as UTF-8 only if it starts with a byte-order mark.
  const byteOrderMark = /\P{ASCII}/u.test(text) ? "\ufeff" : "";
  const href = URL.createObjectURL(new Blob([byteOrderMark, text], { type: "text/csv" }));
  createHtml("a", { href, download: "clusters.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
