import { job, tasklet } from "batchwright";
import { evenSplit } from "batchwright/sql";

/** Plans 1,000 partitions and runs none. */
export default job("divide", {
  steps: [
    tasklet("plan", async (scope) => {
      const plan = await evenSplit("divided", { partitions: 1000 }).plan({ ...scope, workers: 1 });
      if (!(plan instanceof Map) || plan.size !== 1000) throw new Error("The plan does not have 1,000 partitions.");
    }),
  ],
});
