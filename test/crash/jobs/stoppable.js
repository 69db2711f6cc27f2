// Launches the instance named on each line of standard input, and tells how far it is. One process serves every launch.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { iterableReader, job, JobLauncher, openRepository, step, tasklet } from "batchwright";
import { tableWriter } from "batchwright/sql";

let executionId;
let moment;

function tick() {
  console.log(`execution ${executionId} is at ${moment++};`);
  return sleep(1);
}

const mark = (round, n) => tasklet(`mark ${n}`, ({ tx }) => tx.sql`insert into marks values (${round}, ${n})`);

const marks = job("marks", {
  steps: ({ round }) => [
    mark(round, 0),
    step("load", { chunkSize: 2 })
      .read(iterableReader(() => [1, 2, 3, 4, 5, 6].map((n) => ({ round, n }))))
      .write(tableWriter("marks")),
    mark(round, 7),
  ],
  listeners: [
    {
      beforeJob({ id }) {
        [executionId, moment] = [id, 0];
        return tick();
      },
      beforeStep: tick,
      afterChunk: tick,
      afterStep: tick,
      afterJob: tick,
    },
  ],
});

const launcher = new JobLauncher(await openRepository(process.argv[2]));
for await (const round of createInterface(process.stdin)) {
  const outcome = await launcher.run(marks, { round: Number(round) }).then(
    ({ status }) => status,
    (error) => error.execution?.status ?? String(error),
  );
  console.log(`execution ${executionId} ended ${outcome};`);
}
