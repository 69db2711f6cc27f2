import { fourOf, hasInk, markEnd, plainEnd } from "../../values/byte-scan.ts";
import { ASCII, ByteCells, NOT_ASCII } from "../fields/byte-cells.ts";
import type { ByteLines } from "../lines/byte-lines.ts";
import { cutSlot, padCodeOf, type Slot, type WidthOptions } from "./slots.ts";

const LINE_FEED = 10;
const RETURN = 13;
const SPACE = 32;

const FEEDS = fourOf(LINE_FEED);

/** Cuts lines into cells in bytes, without making strings. It leaves alone a line that may be blank or of a wrong length. */
export class SlotScanner {
  readonly cells: ByteCells;
  /** The index after the record's line end. */
  end = 0;
  readonly #input: ByteLines;
  readonly #slots: readonly Slot[];
  readonly #pads: readonly number[];
  readonly #length: number;
  readonly #countsBytes: boolean;
  /** For each width that a short line has had, whether that leaves every value whole. */
  readonly #isWhole: boolean[] = [];

  constructor(input: ByteLines, slots: readonly Slot[], length: number, { unit }: WidthOptions) {
    this.cells = new ByteCells(input, slots.length);
    this.#input = input;
    this.#slots = slots;
    this.#pads = slots.map(padCodeOf);
    this.#length = length;
    this.#countsBytes = unit === "bytes";
  }

  /** Whether each slot starts where the one before it has ended, or later, so that one pass finds them all. */
  static fits(slots: readonly Slot[]): boolean {
    return slots.every(({ start }, at) => start >= (slots[at - 1]?.end ?? 0));
  }

  /** Marks the cells of the line that the input stands at, and does not move it. False if it leaves the line alone. */
  cut(): boolean {
    const { bytes, view, at: start } = this.#input;
    const plain = plainEnd(view, start, FEEDS, FEEDS);
    let stop = plain;
    while (bytes[stop] !== LINE_FEED) stop = markEnd(view, stop + 1, FEEDS, FEEDS);
    this.end = stop + 1;
    while (stop > start && bytes[stop - 1] === RETURN) stop--;
    const width = hasInk(bytes, start, stop) ? this.#markSlots(start, stop, plain) : undefined;
    if (width === undefined) return false;
    if (width >= this.#length) return width === this.#length;
    // A line that has the right length in bytes shows that `unit` may be wrong.
    return stop - start !== this.#length && (this.#isWhole[width] ??= !cutSlot(this.#slots, width));
  }

  /** Gives the line's width, unless it is left alone. `odd` is the index of its first byte that is not plain ASCII. */
  #markSlots(start: number, stop: number, odd: number): number | undefined {
    const { bytes, view } = this.#input;
    const slots = this.#slots;
    // How many bytes the characters so far have taken beyond their widths.
    let extra = 0;
    // One more round, without a slot, measures the rest of the line.
    for (let cell = 0; cell <= slots.length; cell++) {
      const slot = slots[cell];
      let from = slot ? start + slot.start + extra : stop;
      let to = slot ? start + slot.end + extra : stop;
      let traits = ASCII;
      while (odd < to && odd < stop) {
        const next = odd + sizeOf(bytes[odd] as number);
        if (this.#countsBytes && ((odd < from && from < next) || to < next)) return undefined;
        const more = this.#countsBytes ? 0 : next - odd - 1;
        if (odd < from) from += more;
        to += more;
        extra += more;
        traits = NOT_ASCII;
        odd = plainEnd(view, next, FEEDS, FEEDS);
      }
      if (slot && !this.#mark(cell, slot, from, Math.min(to, stop), traits)) return undefined;
    }
    return stop - start - extra;
  }

  /** Marks the cell without its padding. False if only decoding can tell whether anything is left. */
  #mark(cell: number, { keepsRight }: Slot, start: number, end: number, traits: number): boolean {
    const { bytes, view } = this.#input;
    const pad = this.#pads[cell] as number;
    if (start > end) start = end;
    if (keepsRight) while (start < end && bytes[start] === pad) start++;
    else {
      while (end - start >= 4 && view.getInt32(end - 4, true) === fourOf(pad)) end -= 4;
      while (end > start && bytes[end - 1] === pad) end--;
    }
    if (pad !== SPACE && !hasInk(bytes, start, end)) {
      while (start < end && bytes[start] === SPACE) start++;
      if (start < end) return false;
    }
    this.cells.mark(cell, start, end, traits);
    return true;
  }
}

/** How many bytes the character takes that starts with `lead`. */
function sizeOf(lead: number): number {
  return lead < 0x80 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
}
