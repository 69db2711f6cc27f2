import { JobDefinitionError } from "../../errors/errors.ts";
import { BadValue } from "../../values/bad-value.ts";
import type { RecordEnd } from "../lines/line-ends.ts";
import { loadEncoding, UTF_8 } from "../text-encoding.ts";

/** What a width counts: Unicode code points, or bytes in the file's encoding. */
export type WidthUnit = "characters" | "bytes";

/** Measures and cuts text in one unit. */
export class Ruler {
  /** Finds a character whose width is not its length as a string. */
  readonly #irregular: RegExp;
  readonly #widthOf: (codePoint: number) => number;

  private constructor(irregular: RegExp, widthOf: (codePoint: number) => number) {
    this.#irregular = irregular;
    this.#widthOf = widthOf;
  }

  static async load(unit: WidthUnit, encoding = UTF_8): Promise<Ruler> {
    if (unit === "characters") return new Ruler(/[\ud800-\udfff]/, () => 1);
    if (/^(utf-?(16|32)|ucs|iso-?2022)/i.test(encoding)) {
      throw new JobDefinitionError(`Widths in ${encoding} cannot be counted in bytes. Set \`unit: "characters"\`.`);
    }
    const { encode } = await loadEncoding(encoding);
    const widths = new Uint8Array(0x110000);
    return new Ruler(/[\u0080-\uffff]/, (code) => (widths[code] ||= encode(String.fromCodePoint(code)).length));
  }

  measure(text: string): number {
    if (!this.#irregular.test(text)) return text.length;
    let width = 0;
    for (let index = 0; index < text.length;) {
      const code = text.codePointAt(index) ?? 0;
      width += code < 0x80 ? 1 : this.#widthOf(code);
      index += code > 0xffff ? 2 : 1;
    }
    return width;
  }

  /** A function from a column of `line`, counted from 0, to its index in the string. Undefined if they are the same. */
  indexer(line: string): ((column: number) => number) | undefined {
    if (!this.#irregular.test(line)) return undefined;
    let [column, index] = [0, 0];
    return (wanted) => {
      if (wanted < column) column = index = 0;
      while (column < wanted && index < line.length) {
        const code = line.codePointAt(index) ?? 0;
        column += code < 0x80 ? 1 : this.#widthOf(code);
        index += code > 0xffff ? 2 : 1;
      }
      if (column > wanted) throw new BadValue(`A character lies across the edge of a field, after byte ${wanted}.`);
      return index;
    };
  }
}

/** Finds the ends of records that follow each other with no line ends. Undefined where that takes decoding them. */
export function recordEnd(length: number, unit: WidthUnit, encoding: string): RecordEnd | undefined {
  if (unit === "bytes" || !/^(utf-|big5|euc-|iso-2022|shift_jis|gb)/.test(encoding)) {
    return (bytes, start) => (start + length <= bytes.length ? start + length : -1);
  }
  if (encoding !== UTF_8) return undefined;
  return (bytes, start) => {
    let end = start;
    for (let left = length; left > 0; left--) {
      const lead = bytes[end] ?? 0;
      end += lead < 0xc0 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    }
    return end <= bytes.length ? end : -1;
  };
}
