// Decoding of the arrays and cells that encoding.py and table.py write.

const ARRAY_TYPES = {
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  float32: Float32Array,
  float64: Float64Array,
};

function inflateBase64(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate")));
}

async function decodeArray({ dtype, bytePlanes, isDelta }) {
  const source = new Uint8Array(await inflateBase64(bytePlanes).arrayBuffer());
  const itemSize = ARRAY_TYPES[dtype].BYTES_PER_ELEMENT;
  const length = source.length / itemSize;
  const bytes = new Uint8Array(source.length);
  for (let plane = 0; plane < itemSize; plane++) {
    for (let i = 0; i < length; i++) bytes[i * itemSize + plane] = source[plane * length + i];
  }
  const values = new ARRAY_TYPES[dtype](bytes.buffer);
  if (!isDelta) return values;
  const sums = new Int32Array(values);
  for (let i = 1; i < length; i++) sums[i] += sums[i - 1];
  return sums;
}

/** Return a copy of `value` in which each encoded array is a typed array. */
export async function decodeData(value) {
  if (value === null || typeof value !== "object") return value;
  if (Array.isArray(value)) return Promise.all(value.map(decodeData));
  if ("bytePlanes" in value) return decodeArray(value);
  const values = await Promise.all(Object.values(value).map(decodeData));
  return Object.fromEntries(Object.keys(value).map((name, index) => [name, values[index]]));
}

/** The user's table. A block of cells is inflated when one of its rows is first read. */
export class CellReader {
  constructor({ columns, blockSize, hasId, omittedColumns }) {
    Object.assign(this, { columns, blockSize, omittedColumns });
    this.idColumn = hasId ? columns[0] : null;
  }

  async readCell(column, row) {
    const block = await this.#readBlock(column, Math.floor(row / this.blockSize));
    return block[row % this.blockSize];
  }

  async readColumn(column) {
    const blocks = column.blocks.map((_, index) => this.#readBlock(column, index));
    return (await Promise.all(blocks)).flat();
  }

  #readBlock(column, index) {
    column.cache ??= [];
    column.cache[index] ??= inflateBase64(column.blocks[index]).json();
    return column.cache[index];
  }
}
