import { expect, it } from "vitest";
import { range, testBatch } from "../support/batch.ts";
import { testProject } from "../support/processes.ts";
import { numbered, onEachBroker, testQueue } from "./brokers.ts";

const JOB = `
  import { writeSync } from "node:fs";
  import { job, step } from "batchwright";
  import { rabbitReader, redisStreamReader } from "batchwright/messaging";
  import { tableWriter } from "batchwright/sql";
  const { BROKER: url, QUEUE: queue, FREEZE_AT } = process.env;
  const reader = url.startsWith("amqp") ? rabbitReader(url, { queue }) : redisStreamReader(url, { stream: queue, group: "tests" });
  async function visit(item) {
    if (String(item.n) !== FREEZE_AT) return item;
    // A heartbeat that the last commit kept waiting gets to finish first.
    await new Promise(setImmediate);
    writeSync(1, "frozen\\n");
    process.kill(process.pid, "SIGSTOP");
    return item;
  }
  export default job("j", { steps: [step("load", { chunkSize: 10 }).read(reader).process(visit).write(tableWriter("items"))] });`;

onEachBroker("a step that takes over from a frozen owner", (broker) => {
  it("does not end without the messages that the owner held, and keeps their order", async () => {
    const [{ url, column }, queue] = [await testBatch("sqlite"), await testQueue(broker)];
    await queue.send(numbered(range(1, 100)));
    const { start } = testProject({ "job.js": JOB }, { BATCHWRIGHT_DB: url, BROKER: queue.url, QUEUE: queue.name });
    const frozen = start("run job.js --lease 400ms", { env: { FREEZE_AT: "25" } });
    await frozen.printed(/frozen/);

    const successor = start("run job.js");
    if (broker === "rabbitmq") {
      await successor.printed(/Waiting for the broker/);
      // The broker would drop the connection by itself, after some minutes without a heartbeat.
      await frozen.end("SIGKILL");
    }

    expect(await successor.ended).toMatchObject({ code: 0 });
    expect(await column("select n from items order by rowid")).toEqual(range(1, 100));
    expect(await queue.left()).toBe(0);
  });
});
