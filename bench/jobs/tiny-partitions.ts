import { iterableReader, job, partitioned, step } from "batchwright";

export default job("tiny-partitions", {
  steps: [
    partitioned("all", {
      by: () => Object.fromEntries(Array.from({ length: 1000 }, (_, n) => [`p${n}`, n])),
      step: (n) =>
        step("one")
          .read(iterableReader(() => [n]))
          .write(() => {}),
    }),
  ],
});
