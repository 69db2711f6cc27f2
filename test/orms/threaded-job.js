import { iterableReader, job, step } from "batchwright";
import { poolOf } from "./applications.js";

const pool = poolOf(process.env.BATCHWRIGHT_DB, { allowExitOnIdle: true });

export default job("threaded", {
  steps: [
    step("s", { threads: 1 })
      .read(iterableReader(() => [1]))
      .process((n) =>
        pool.query("insert into items values ($1)", [n]).then(
          () => n,
          () => n,
        ),
      )
      .write(() => {}),
  ],
});
