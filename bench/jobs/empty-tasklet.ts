import { job, tasklet } from "batchwright";

export default job("empty-tasklet", { steps: [tasklet("nothing", () => {})] });
