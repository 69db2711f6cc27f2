import { iterableReader, job, step } from "batchwright";

export default job("small-chunks", {
  steps: ({ count }) => [
    step("nothing", { chunkSize: 1 })
      .read(iterableReader(() => Array.from({ length: Number(count) }, (_, index) => index)))
      .write(() => {}),
  ],
});
