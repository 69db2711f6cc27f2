import type { Offer } from "../repository/partition-ownership.ts";
import type { Queue, Queues } from "./queues.ts";

/** How long a worker may have a message without taking its partition, before another is sent. */
const CHECK_AFTER_MS = 1000;

/** Keeps a message in the queue for each partition that waits, whatever becomes of the queue and of those who read it. */
export class Hints {
  readonly #queues: Queues;
  readonly #queue: Queue<Offer>;
  readonly #sent = new Map<number, { readonly id: string; readonly checkedAt: number }>();
  #count = 0;
  #isSending = false;

  constructor(queues: Queues, queue: Queue<Offer>) {
    this.#queues = queues;
    this.#queue = queue;
  }

  /** It does not wait for the queue, so that leases are watched and results are seen while that is away. */
  keepFor(waiting: readonly Offer[]): void {
    if (this.#isSending) return;
    this.#isSending = true;
    void this.#queues.attempt(this.#send(waiting)).finally(() => (this.#isSending = false));
  }

  async #send(waiting: readonly Offer[]): Promise<void> {
    const numbers = new Set(waiting.map(({ number }) => number));
    for (const number of this.#sent.keys()) if (!numbers.has(number)) this.#sent.delete(number);
    const areQueued = await Promise.all(waiting.map(({ number }) => this.#isQueued(number)));
    const messages = waiting
      .filter((_, index) => !areQueued[index])
      .map((offer) => {
        // The library ignores an id that it still holds, even for a worker that has died.
        const id = `${offer.plan}-${offer.executionId}-${++this.#count}`;
        this.#sent.set(offer.number, { id, checkedAt: performance.now() });
        return { name: "partition", data: offer, opts: { jobId: id } };
      });
    if (messages.length > 0) await this.#queue.addBulk(messages);
  }

  async #isQueued(number: number): Promise<boolean> {
    const sent = this.#sent.get(number);
    if (!sent || performance.now() - sent.checkedAt < CHECK_AFTER_MS) return sent !== undefined;
    this.#sent.set(number, { id: sent.id, checkedAt: performance.now() });
    return (await this.#queue.getJobState(sent.id)) === "waiting";
  }
}
