import { JobOperationError } from "../../domain/launch-errors.ts";
import { digestOfTexts } from "../../values/text-digest.ts";

const MOST_SLOTS = 2 ** 21;
const LOAD = 0.6;

/**
 * The state in which a preview has left each row so far. It holds only digests, in at most 32 MB. A record of more rows
 * is gone through in several passes, each for its share of them.
 */
export class AssumedStates {
  readonly passes: number;
  #pass = 0;
  #size = 0;
  /** A short name for each table, which is quicker to digest. */
  readonly #tables = new Map<string, string>();
  /** A row's digest, and then its state. */
  readonly #slots: Float64Array;

  constructor(rows: number) {
    this.passes = Math.max(1, Math.ceil(rows / (LOAD * MOST_SLOTS)));
    this.#slots = new Float64Array(2 * Math.min(MOST_SLOTS, Math.ceil(rows / LOAD) + 1));
  }

  begin(pass: number): void {
    [this.#pass, this.#size] = [pass, 0];
    if (pass > 0) this.#slots.fill(0);
  }

  /** Whether a row is one of this pass. */
  covers(table: string, key: string): boolean {
    return this.passes === 1 || Math.floor(this.#digestOf(table, key) / 2 ** 32) % this.passes === this.#pass;
  }

  get(table: string, key: string): number | undefined {
    const at = this.#slotOf(this.#digestOf(table, key));
    return this.#slots[at] === 0 ? undefined : this.#slots[at + 1];
  }

  set(table: string, key: string, state: number): void {
    const digest = this.#digestOf(table, key);
    const at = this.#slotOf(digest);
    if (this.#slots[at] === 0 && 2 * ++this.#size >= this.#slots.length) {
      throw new JobOperationError("The instance has been run again while its undo was being previewed.");
    }
    this.#slots[at] = digest;
    this.#slots[at + 1] = state;
  }

  #digestOf(table: string, key: string): number {
    let short = this.#tables.get(table);
    if (short === undefined) this.#tables.set(table, (short = String(this.#tables.size)));
    return digestOfTexts([short, key]);
  }

  #slotOf(digest: number): number {
    const slots = this.#slots;
    let at = 2 * ((digest >>> 0) % (slots.length / 2));
    while (slots[at] !== 0 && slots[at] !== digest) at = (at + 2) % slots.length;
    return at;
  }
}
