import type { PartitionMessage } from "../repository/partitions/partition-ownership.ts";
import type { Queue, Queues } from "./queues.ts";

/** How often the queue is asked which messages it still has. One that a worker refuses is replaced no sooner. */
const CHECK_EVERY_MS = 1000;

/** Keeps a message in the queue for each partition that waits, whatever becomes of the queue and of those who read it. */
export class PartitionNotifier {
  readonly #queues: Queues;
  readonly #queue: Queue<PartitionMessage>;
  readonly #message: PartitionMessage;
  /** The ids of the messages that are taken to be in the queue, oldest first. */
  readonly #queued: string[] = [];
  #count = 0;
  #checkedAt = performance.now();
  #isSending = false;

  constructor(queues: Queues, queue: Queue<PartitionMessage>, message: PartitionMessage) {
    this.#queues = queues;
    this.#queue = queue;
    this.#message = message;
  }

  /** It does not wait for the queue, so that leases are watched and results are seen while that is away. */
  keep(wanted: number): void {
    if (this.#isSending) return;
    this.#isSending = true;
    void this.#queues.attempt(this.#topUp(wanted)).finally(() => (this.#isSending = false));
  }

  async #topUp(wanted: number): Promise<void> {
    if (performance.now() - this.#checkedAt >= CHECK_EVERY_MS) {
      // Messages leave in order, so those behind one that still waits are there too.
      while (this.#queued[0] && (await this.#queue.getJobState(this.#queued[0])) !== "waiting") this.#queued.shift();
      this.#checkedAt = performance.now();
    }
    const data = this.#message;
    // The library ignores an id that it still holds, even for a worker that has died.
    const newId = (): string => `${data.plan}-${data.executionId}-${++this.#count}`;
    const ids = Array.from({ length: Math.max(wanted - this.#queued.length, 0) }, newId);
    if (ids.length === 0) return;
    await this.#queue.addBulk(ids.map((jobId) => ({ name: "partition", data, opts: { jobId } })));
    this.#queued.push(...ids);
  }
}
