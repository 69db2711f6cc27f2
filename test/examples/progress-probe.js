// Preloaded into each process of an example. It counts the commits of them all, holds the one that reaches a mark until
// the test has dealt with it, and notes the process's peak memory.
import { subscribe } from "node:diagnostics_channel";
import { appendFileSync, existsSync, mkdirSync, statSync } from "node:fs";
import { join } from "node:path";

const { directory, marks } = JSON.parse(process.env.PROGRESS_PROBE);

const noteMemory = () => appendFileSync(join(directory, "memory"), `${process.resourceUsage().maxRSS}\n`);
setInterval(noteMemory, 500).unref();
process.on("exit", noteMemory);

subscribe("batchwright.protocol", ({ point }) => {
  if (point === "after commit") appendFileSync(join(directory, "commits"), ".");
  const commits = statSync(join(directory, "commits")).size;
  for (const [index, mark] of marks.entries()) {
    const claim = join(directory, `mark-${index}`);
    // It makes the directory, and returns its path, for one process only.
    if (point !== mark.point || commits < mark.commits || !mkdirSync(claim, { recursive: true })) continue;
    noteMemory();
    appendFileSync(join(directory, "held"), `${process.pid}\n`);
    while (!existsSync(join(claim, "passed"))) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
  }
});
