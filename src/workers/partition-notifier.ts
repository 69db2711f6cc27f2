import type { PartitionMessage } from "../repository/partitions/partition-ownership.ts";
import type { Queue, Queues } from "./queues.ts";

/** How often the queue is asked which messages it still has. One that a worker refuses is replaced no sooner. */
const CHECK_EVERY_MS = 1000;

/** Keeps one message in the queue for each waiting partition, and replaces those that the queue or a worker has lost. */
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

  /** Sends in the background, so that the caller goes on watching leases and results while the queue is down. */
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
    // Each message needs a new id: BullMQ ignores one that it still holds, even for a worker that has died.
    const newId = (): string => `${data.plan}-${data.executionId}-${++this.#count}`;
    const ids = Array.from({ length: Math.max(wanted - this.#queued.length, 0) }, newId);
    if (ids.length === 0) return;
    await this.#queue.addBulk(ids.map((jobId) => ({ name: "partition", data, opts: { jobId } })));
    this.#queued.push(...ids);
  }
}
