import { job, step, tasklet } from "batchwright";
import { csvReader, field } from "batchwright/files";
import { describe, expect, it } from "vitest";
import { jobFile } from "../cli/job-files.ts";
import { testProject } from "../support/processes.ts";
import { replayBatch } from "./support.ts";

const INPUT = 'n,note\n1,"a\nb"\nx,c\n2,d\n3,e\n';

describe("scope.originOf", () => {
  it("gives each processor and the writer the line of an item's record, past skips, filters and expansions", async () => {
    const { launcher, file } = await replayBatch();
    const path = file("in.csv", INPUT);
    const seen: unknown[] = [];
    const load = step("load", { skip: { limit: 1 } })
      .read(csvReader(path, { fields: { n: field.integer() } }))
      .flatMap((item, { originOf }) => (item.n === 2 ? [] : [{ lines: [originOf(item)?.line] }, { lines: [0] }]))
      .processChunk((items, { originOf }) => items.map((item) => ({ lines: [...item.lines, originOf(item)?.line] })))
      .write((items, { originOf }) => {
        seen.push(...items.map((item) => [...item.lines, originOf(item)]));
        expect(() => originOf({ ...items[0] })).toThrow("not a copy");
      });
    await launcher.run(
      job("load", {
        steps: [load, tasklet("none", ({ originOf }) => expect(() => originOf(1)).toThrow("a processor or a writer"))],
      }),
    );
    const at = (line: number) => ({ source: path, line });
    expect(seen).toEqual([
      [2, 2, at(2)],
      [0, 2, at(2)],
      [6, 6, at(6)],
      [0, 6, at(6)],
    ]);
  });

  it("does so in a thread", async () => {
    const text = jobFile(`export default job("load", { steps: [step("load", { threads: 1, skip: { limit: 1 } })
      .read(csvReader("in.csv", { fields: { n: field.integer() } }))
      .process((item, { originOf }) => ({ one: originOf(item).line }))
      .processChunk((items, { originOf }) => items.map((item) => [item.one, originOf(item).line].join("=")))
      .write((items) => console.log(items.join()))] });`);
    const { stdout } = await testProject({ "job.js": text, "in.csv": INPUT }).cli("run job.js");
    expect(stdout).toContain("2=2,5=5,6=6");
  });
});
