import { writeSync } from "node:fs";
import { compositeWriter, iterableReader, job, step } from "batchwright";
import { rabbitReader, rabbitWriter, redisStreamReader, redisStreamWriter } from "batchwright/messaging";
import { tableWriter } from "batchwright/sql";

const { BROKER_URL: url, DIE_AFTER } = process.env;
const isRabbit = url.startsWith("amqp");

/** Tells the test when the chunk comes at which it is to kill the process, or dies just after that has committed. */
function doomed() {
  const [chunk, delay] = DIE_AFTER?.split(" ") ?? [];
  const die = () => process.kill(process.pid, "SIGKILL");
  let chunks = 0;
  return (_items, { tx }) => {
    if (++chunks === Number(chunk) && delay === "commit") tx.onCommit(die);
    if (chunks === Number(chunk)) writeSync(1, "doomed\n");
    // However late the kill comes, there is work left.
    return chunks > Number(chunk) + 2 ? new Promise(() => {}) : undefined;
  };
}

/** The doom enlists before the reader does, so that a kill at the commit comes before the acknowledgement. */
function withDoom(reader) {
  const doom = doomed();
  const enlisting = (batch) => async (scope) => (await doom([], scope), batch.enlist(scope));
  return {
    async open(position, scope) {
      const open = await reader.open(position, scope);
      const read = (limit) => open.read(limit).then((batch) => batch && { ...batch, enlist: enlisting(batch) });
      return { read, position: () => open.position(), close: () => open.close() };
    },
  };
}

export const consume = job("consume", {
  steps: ({ queue, table }) => [
    step("load", { chunkSize: 50 })
      .read(
        withDoom(isRabbit ? rabbitReader(url, { queue }) : redisStreamReader(url, { stream: queue, group: "tests" })),
      )
      .process((item) => (item.n % 7 === 0 ? null : item))
      .write(tableWriter(table)),
  ],
});

export const produce = job("produce", {
  steps: ({ queue, count }) => [
    step("send", { chunkSize: 50 })
      .read(iterableReader(() => Array.from({ length: Number(count) }, (_, index) => ({ n: index + 1 }))))
      .write(
        compositeWriter([
          doomed(),
          isRabbit ? rabbitWriter(url, { queue }) : redisStreamWriter(url, { stream: queue }),
        ]),
      ),
  ],
});
