import { cellsOf, type Range } from "./cell-address.ts";
import type { CellKind, SheetRow } from "./sheet-rows.ts";
import type { Sheet, Workbook } from "./workbook.ts";

const MERGE = /<(?:[\w.-]+:)?mergeCell\s[^<>]*?\bref\s*=\s*["']([A-Z]+\d+:[A-Z]+\d+)["'][^<>]*>/g;

/** How much of a block's end is kept for a tag that the next block completes. */
const LONGEST_TAG = 256;

interface Filling extends Range {
  readonly text: string;
  readonly kind: CellKind;
}

/** Gives the value of merged cells, which a sheet stores in the first of them, to the others. */
export class MergedCells {
  /** Those that no row has reached yet, with the next one last. */
  readonly #ahead: Range[];
  #open: Filling[] = [];

  private constructor(merges: Range[]) {
    this.#ahead = merges.sort((a, b) => b.top - a.top);
  }

  /** A sheet lists its merges after its rows, so this takes a pass of its own, which searches and does not parse. */
  static async read({ parts }: Workbook, { part }: Sheet, signal: AbortSignal): Promise<MergedCells> {
    const merges: Range[] = [];
    let rest = "";
    for await (const block of parts.blocks(part, 512 * 1024)) {
      signal.throwIfAborted();
      const mayHave = block.includes("geCell") || (rest + block.toString("latin1", 0, 8)).includes("geCell");
      const text = rest + block.toString("latin1", mayHave ? 0 : Math.max(block.length - LONGEST_TAG, 0));
      let end = 0;
      for (const { 0: tag, 1: cells = "", index } of mayHave ? text.matchAll(MERGE) : []) {
        const merge = cellsOf(cells);
        if (merge) merges.push(merge);
        end = index + tag.length;
      }
      rest = text.slice(Math.max(end, text.length - LONGEST_TAG));
    }
    return new MergedCells(merges);
  }

  /** Takes each record of the sheet in turn, and fills its empty cells: below a merged value, and beside it in named columns. */
  fill(row: SheetRow, isNamed: (column: number) => boolean): void {
    const { number, cells, kinds } = row;
    for (let next; (next = this.#ahead.at(-1)) && next.top <= number; this.#ahead.pop()) {
      const [text, kind] = [cells[next.left], kinds[next.left]];
      if (next.top === number && text && kind) this.#open.push({ ...next, text, kind });
    }
    if (this.#open.length === 0) return;
    this.#open = this.#open.filter(({ bottom }) => bottom >= number);
    for (const { left, right, text, kind } of this.#open) {
      for (let column = left; column <= right; column++) {
        if (cells[column] || (column > left && !isNamed(column))) continue;
        [cells[column], kinds[column]] = [text, kind];
        row.size += text.length;
      }
    }
  }
}
