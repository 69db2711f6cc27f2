/** Work that can be done a piece at a time. */
export interface Pieces {
  /** Lower ranks go first. */
  readonly rank: number;
  /** Starts the next piece, whose promise never rejects. Undefined when none is left. */
  start(): Promise<void> | undefined;
}

/** Keeps a number of pieces under way, from the earliest work that has any left. */
export class Lanes {
  readonly count: number;
  #free: number;
  readonly #waiting: Pieces[] = [];

  constructor(count: number) {
    this.count = this.#free = count;
  }

  add(work: Pieces): void {
    this.#waiting.splice(this.#waiting.findLastIndex(({ rank }) => rank <= work.rank) + 1, 0, work);
    this.#fill();
  }

  #fill(): void {
    for (let work; this.#free > 0 && (work = this.#waiting[0]);) {
      const piece = work.start();
      if (!piece) this.#waiting.shift();
      else {
        this.#free--;
        void piece.then(this.#release);
      }
    }
  }

  readonly #release = (): void => {
    this.#free++;
    this.#fill();
  };
}
