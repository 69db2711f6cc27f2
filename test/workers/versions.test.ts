import { expect, test } from "vitest";
import { describePostgres } from "../support/databases.ts";
import { testCluster } from "./cluster.ts";

const INNER = `
  import { job, partitioned, tasklet } from "batchwright";
  import { remote } from "batchwright/workers";
  import { RATE } from "./rates";
  import { FEE } from "#fee";

  export const inner = job("inner", {
    module: import.meta.url,
    steps: [
      partitioned("load", {
        by: () => ({ a: 1, b: 2 }),
        step: (n: number) => tasklet("t", ({ tx }) => tx.sql\`insert into items values (\${n * RATE + FEE}, 0)\`),
        workers: remote({ waitFor: "5s" }),
      }),
    ],
  });`;

const OUTER = `
  import { writeFileSync } from "node:fs";
  import { job, jobStep, tasklet } from "batchwright";
  import { onWorker } from "batchwright/workers";
  import { inner } from "./inner.js";

  export { inner };
  export const outer = job("outer", { steps: [jobStep("nested", inner)] });
  export const deployed = job("deployed", {
    steps: [
      tasklet("deploy", () => writeFileSync("rates/rate.mts", "export const RATE: number = 20;")),
      onWorker(tasklet("t", () => {}), { waitFor: "5s" }),
    ],
  });`;

async function typeScriptCluster() {
  const cluster = await testCluster("postgres");
  const files = {
    "package.json": JSON.stringify({ type: "module", imports: { "#fee": "./fee.ts" } }),
    "index.ts": OUTER,
    "inner.ts": INNER,
    "fee.ts": "export const FEE: number = 1;",
    "tsconfig.json": JSON.stringify({ compilerOptions: { paths: { "@rates/*": ["./rates/*"] } } }),
    "rates/index.ts": 'export * from "@rates/rate";',
    "rates/rate.mts": "export const RATE: number = 10;",
  };
  for (const [name, text] of Object.entries(files)) cluster.project.write(name, text);
  return cluster;
}

describePostgres("the version of a TypeScript job", () => {
  test("is the same for a nested job on a worker, and is that of the files which were loaded", async () => {
    const { project, items } = await typeScriptCluster();
    await project.start("worker index.ts").printed(/Serving/);

    expect(await project.cli("run index.ts --job outer")).toMatchObject({ code: 0 });
    expect(await items()).toEqual([11, 21]);
    expect(await project.cli("run index.ts --job deployed")).toMatchObject({ code: 0 });
    expect((await project.cli("workers")).stdout).toMatch(/working .* inner \(\w{12}\)/);
  });

  test("is that of the file which changes a job, and not of one which merely exports it again", async () => {
    const { project } = await typeScriptCluster();
    project.write("changed.ts", 'import { inner } from "./inner.js"; export default { ...inner, listeners: [] };');

    for (const file of ["inner.ts", "index.ts", "changed.ts"])
      await project.cli(`enqueue ${file} --job inner via=${file}`);

    const [own, again, changed] = (await project.json("workers")).queued.map(({ version }) => version);
    expect(again).toBe(own);
    expect(changed).toMatch(/^\w{12}$/);
    expect(changed).not.toBe(own);
  });

  test("changes with each file that it imports", async () => {
    const { project, column } = await typeScriptCluster();
    const versions = new Set();

    for (const [file, name] of [
      ["unrelated.ts", "X"],
      ["rates/rate.mts", "RATE"],
      ["fee.ts", "FEE"],
    ] as const) {
      project.write(file, `export const ${name} = 5;`);
      expect(await project.cli("enqueue inner.ts")).toMatchObject({ code: 0 });
      versions.add(JSON.parse(String(await column("select request from batch_queued_launch"))).version);
    }

    expect(versions.size).toBe(3);
  });
});
