import { iterableReader, job, partitioned, step } from "batchwright";

export default job("tiny-partitions", {
  steps: ({ count }) => [
    partitioned("all", {
      by: () => Object.fromEntries(Array.from({ length: Number(count) }, (_, n) => [`p${n}`, n])),
      step: (n) =>
        step("one")
          .read(iterableReader(() => [n]))
          .write(() => {}),
    }),
  ],
});
