import { isMainThread } from "node:worker_threads";
import { iterableReader, job, step } from "batchwright";
import { jsonLinesWriter } from "batchwright/files";
import { refuse } from "rules";

export const amounts = step("check", { threads: 2, skip: { limit: 1 } })
  .read(iterableReader(() => [1, -2]))
  .process((amount) => (amount < 0 ? refuse() : { amount, isMainThread }));

export default job("nightly", {
  steps: () => [amounts.write(jsonLinesWriter(String(process.env.OUTPUT)))],
});
