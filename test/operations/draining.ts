import { step, type ItemWriter } from "batchwright";
import { jsonLinesWriter } from "batchwright/files";
import { messageReader, type Message } from "batchwright/messaging";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { range } from "../support/batch.ts";
import { scratchDirectory } from "../support/databases.ts";

/** Reads the numbers up to ten from a queue, which forgets those that are acknowledged. */
export function tenMessages() {
  const queue: Message[] = range(1, 10).map((n) => ({ id: `m${n}`, body: Buffer.from(String(n)), headers: {} }));
  return messageReader<number, Message>({
    kind: "list",
    location: randomUUID(),
    async subscribe() {
      const undelivered = [...queue];
      return {
        receive: async (limit) => undelivered.splice(0, limit),
        acknowledge: async ({ length }) => void queue.splice(0, length),
        isDrained: async () => true,
        async close() {},
      };
    },
  });
}

/** Takes ten messages off a queue in chunks of two, and fails once at the seventh. */
export function draining(writer: ItemWriter<number> | (() => void), options = {}) {
  let hasFailed = false;
  return step("drain", { chunkSize: 2, ...options })
    .read(tenMessages())
    .process((n) => {
      if (n !== 7 || hasFailed) return n;
      hasFailed = true;
      throw new Error("no");
    })
    .write(writer);
}

export const toFile = (path = join(scratchDirectory(), "out.jsonl")) => jsonLinesWriter<number>(path);
