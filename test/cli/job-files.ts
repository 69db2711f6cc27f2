/** The text of a job file, with the usual imports above `body`. */
export function jobFile(body: string) {
  return `import { command, exitCode, iterableReader, job, split, step, stop, tasklet, ValidationError } from "batchwright";
import { csvReader, field } from "batchwright/files";
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
const waitFor = async (file) => { while (!existsSync(file)) await sleep(5); };
${body}`;
}

/** A job named `one` of one tasklet named `work`, whose body is `code`. */
export function taskletFile(code: string, options = "") {
  return jobFile(`export default job("one", { ${options} steps: [tasklet("work", async (scope) => { ${code} })] });`);
}

/** Counts to 30 in chunks of 10, and does `atFifteen` in the processor. */
export function countingFile(atFifteen: string, options = "") {
  return jobFile(`export default job("count", { ${options} steps: [
    step("count", { chunkSize: 10 })
      .read(iterableReader(() => Array.from({ length: 30 }, (_, index) => index + 1)))
      .process(async (n) => { if (n === 15) { ${atFifteen} } return n; })
      .write(() => {}),
  ] });`);
}
