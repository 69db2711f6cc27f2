import { job, JobLauncher, openRepository, step, tasklet, type Step, type WriteScope } from "batchwright";
import { onTestFinished } from "vitest";
import { numbers } from "../support/batch.ts";
import { testDatabase, type Dialect } from "../support/databases.ts";
import { endPool, tablesOn } from "./applications.js";

/** An application on a fresh database, with a repository on its pool or, with `byUrl`, beside it. */
export async function testApplication<App extends { pool: object }>(
  dialect: Dialect,
  open: (url: string) => App | Promise<App>,
  byUrl = false,
) {
  const database = await testDatabase(dialect);
  for (const table of tablesOn(dialect)) await database.query(table);
  const app = await open(database.url);
  onTestFinished(() => endPool(app.pool));
  const repository = await openRepository(byUrl ? database.url : app.pool);
  onTestFinished(() => repository.close());
  let jobs = 0;
  const run = (only: Step) => new JobLauncher(repository, { log() {} }).run(job(`j${++jobs}`, { steps: [only] }));
  return {
    ...database,
    app,
    run,
    write: (count: number, options: object, writer: (items: readonly number[], scope: WriteScope) => unknown) =>
      run(step("s", options).read(numbers(count)).write(writer)),
    inTasklet: (work: (scope: WriteScope) => unknown) =>
      run(
        tasklet("t", async (scope) => {
          await work(scope);
        }),
      ),
    entries: () => database.column("select n from entries order by n"),
  };
}
