import type { Awaitable } from "../../runtime/awaitable.ts";
import { Fault } from "../faults.ts";

type Verify = () => Awaitable<void>;

/** The files that must be unchanged for a step to commit: those that are open, and those whose last records wait. */
export class InputWatch {
  readonly #open = new Set<Verify>();
  /** Those that were closed while each waiting chunk was read, oldest first, and then those closed since. */
  readonly #closed: Verify[][] = [[]];
  /** A tasklet has no chunks, and is free to change a file that it has closed. */
  #hasChunks = false;

  add(verify: Verify): () => void {
    this.#open.add(verify);
    return () => {
      if (this.#open.delete(verify)) this.#closed.at(-1)?.push(verify);
    };
  }

  chunkRead(): void {
    this.#hasChunks = true;
    this.#closed.push([]);
  }

  /** Rejects if one has changed. It gives a promise only if it has to wait. */
  verify(): Promise<unknown> | undefined {
    const waiting: PromiseLike<void>[] = [];
    for (const group of this.#hasChunks ? [this.#open, ...this.#closed] : [this.#open]) {
      for (const verify of group) {
        const result = verify();
        if (result) waiting.push(result);
      }
    }
    return waiting.length > 0 ? Promise.all(waiting).catch(failReading) : undefined;
  }

  chunkCommitted(): void {
    if (this.#closed.length > 1) this.#closed.shift();
  }
}

/** No retry and no skip can help, and the writer is not at fault. */
function failReading(error: unknown): never {
  throw new Fault(error, { phase: "read" });
}
