import { setImmediate as nextTurn } from "node:timers/promises";

interface Work {
  /** Lower ranks go first. */
  readonly rank: number;
  /** Starts the next piece. Undefined when none is left. */
  readonly start: () => Promise<void> | undefined;
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
  /** Its pieces under way, and one more for as long as it may have others. */
  unfinished: number;
}

/** How long synchronous work may keep heartbeats, timeouts and signals waiting. */
const TIME_SLICE_MS = 20;

/** A semaphore that keeps a number of pieces of work under way, from the earliest chunk that has any left. */
export class Lanes {
  #free: number;
  readonly #waiting: Work[] = [];
  readonly #underWay = new Set<Promise<void>>();
  #isClosed = false;
  #stride = 1;
  #countdown = 1;
  #lastRead = performance.now();
  #sliceStart = this.#lastRead;
  #pause: Promise<void> | undefined;

  constructor(count: number) {
    this.#free = count;
  }

  /** Calls `start` whenever a lane is free, until it gives nothing. Resolves when all pieces have, and rejects with the first. */
  run(rank: number, start: Work["start"]): Promise<void> {
    return new Promise((resolve, reject) => {
      const work = { rank, start, resolve, reject, unfinished: 1 };
      this.#waiting.splice(this.#waiting.findLastIndex((other) => other.rank <= rank) + 1, 0, work);
      this.#fill();
    });
  }

  /** Starts no piece until `work` has ended, and calls that once those under way have. */
  async exclusively(work: () => Promise<void>): Promise<void> {
    this.#isClosed = true;
    await this.idle();
    await work();
    this.#isClosed = false;
    this.#fill();
  }

  /** Resolves when the pieces that are under way have ended. */
  idle(): Promise<unknown> {
    return Promise.all(this.#underWay);
  }

  /** Whether a synchronous loop may make one more call before it asks for a {@link pause}. */
  goesOn(): boolean {
    return --this.#countdown > 0;
  }

  /** What a synchronous loop must wait for now, if anything, to let the event loop turn. It seldom reads the clock. */
  pause(): Promise<void> | undefined {
    if (this.#pause || this.goesOn()) return this.#pause;
    const now = performance.now();
    this.#countdown = this.#stride = now - this.#lastRead < 1 ? Math.min(this.#stride * 2, 64) : 1;
    this.#lastRead = now;
    if (now - this.#sliceStart < TIME_SLICE_MS) return undefined;
    return (this.#pause = nextTurn().then(() => {
      this.#pause = undefined;
      this.#sliceStart = performance.now();
    }));
  }

  #fill(): void {
    while (!this.#isClosed && this.#free > 0 && this.#waiting[0]) {
      const work = this.#waiting[0];
      const piece = work.start();
      if (!piece) {
        this.#waiting.shift();
        if (--work.unfinished === 0) work.resolve();
        continue;
      }
      this.#free--;
      work.unfinished++;
      const ended: Promise<void> = piece.catch(work.reject).then(() => {
        this.#underWay.delete(ended);
        this.#free++;
        if (--work.unfinished === 0) work.resolve();
        this.#fill();
      });
      this.#underWay.add(ended);
    }
  }
}
