import { existsSync } from "node:fs";
import { iterableReader, job, partitioned, step, tasklet, ValidationError } from "batchwright";
import { orderItems } from "../order-items.js";

function refuse(): never {
  throw new ValidationError("The order is not wanted.");
}

/** Runs 50 partitions, skips `rejects` orders, and then fails unless the file `mended` is there. */
export default job("troubled", {
  steps: ({ rejects, mended }) => [
    partitioned("all", {
      by: () => Object.fromEntries(Array.from({ length: 50 }, (_, n) => [`p${n}`, n])),
      step: () => tasklet("nothing", () => {}),
    }),
    step("refuse", { skip: { limit: Number(rejects) } })
      .read(iterableReader(() => orderItems(Number(rejects))))
      .process(refuse)
      .write(() => {}),
    tasklet("last", () => {
      if (!existsSync(String(mended))) throw new Error("It is not mended.");
    }),
  ],
});
