import type { Files } from "./folder.ts";
import type { Random } from "./scenario.ts";

const [INPUT, ARCHIVED] = ["in/orders.csv", "archive/orders.csv"];

/**
 * Puts files in the place of a job's input: the same orders again, or, once those are loaded, the next day's.
 * Neither may need a person, and the next day's must still be waiting at the end.
 */
export class Sender {
  readonly #files: Files;
  readonly #today: string;
  readonly #next: string;
  readonly #isLoaded: () => Promise<boolean>;
  #last: string | undefined;

  constructor(files: Files, today: string, isLoaded: () => Promise<boolean>) {
    this.#files = files;
    this.#today = today;
    this.#next = today.replace(/^\d+,/gm, (id) => `9${id}`);
    this.#isLoaded = isLoaded;
  }

  /** False if the disk has no room for it. */
  async deliver(random: Random) {
    const isNext = this.#last === this.#next || (random.below(2) === 0 && (await this.#isLoaded()));
    const content = isNext ? this.#next : this.#today;
    try {
      await this.#files.put(INPUT, content);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ENOSPC") return false;
      throw error;
    }
    this.#last = content;
    return true;
  }

  /** Says what is wrong with its files, and then puts them as a run without a sender leaves them. */
  async settle() {
    if (this.#last === undefined) return [];
    const [waiting, archived] = [await this.#files.get(INPUT), await this.#files.get(ARCHIVED)];
    if (this.#last === this.#next && waiting !== this.#next) return ["The next day's file is no longer waiting."];
    await this.#files.remove(INPUT);
    // A file that the next has replaced before the move is nowhere.
    if (this.#last === this.#next && !archived) await this.#files.put(ARCHIVED, this.#today);
    return [];
  }
}
