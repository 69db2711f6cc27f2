import { repositorySchema } from "batchwright";
import { expect, test } from "vitest";
import { describePostgres } from "../support/databases.ts";
import { testCluster } from "./cluster.ts";

const CARELESS = `
import { iterableReader, job, partitioned, step, ValidationError } from "batchwright";
import { onWorker, remote } from "batchwright/workers";

const careless = (key, options) => step("pull", { chunkSize: 1, skip: { limit: 5 }, ...options })
  .read(iterableReader(() => [1, 2]))
  .process((n, { log }) => {
    log.info("Using " + key);
    console.log("Printing " + key);
    if (n === 1) throw new ValidationError("Refused " + key);
    throw new Error("GET /?k=" + encodeURIComponent(key), { cause: new Error(key) });
  })
  .write(() => {});
const withKey = (name, make) => job(name, { secrets: { key: "PARTNER_KEY" }, steps: ({ key }) => [make(key)] });

export const parts = withKey("parts", (key) => partitioned("parts", { by: () => ({ a: 1 }), workers: remote(), step: () => careless(key) }));
export const whole = withKey("whole", (key) => onWorker(careless(key)));
export const chunks = withKey("chunks", (key) => careless(key, { workers: remote() }));
`;

describePostgres("A worker", () => {
  test("keeps its secrets out of logs, failures and rejects, though the job's owner has other ones", async () => {
    const { project, worker, query, column } = await testCluster("postgres", "postgres", { PARTNER_KEY: "old-quince" });
    project.write("jobs.js", CARELESS);
    const serving = await worker("", { env: { PARTNER_KEY: 'marmalade/"7"' } });
    const shown: unknown[] = [];
    for (const name of ["parts", "whole", "chunks"]) shown.push(await project.cli(`run jobs.js --job ${name}`));
    const failed = { code: 1, stderr: expect.stringContaining("GET /?k=***") };
    expect(shown).toMatchObject([failed, failed, failed]);
    shown.push(await serving.end("SIGTERM"));
    expect(await column("select error from batch_reject")).toEqual(["Refused ***", "Refused ***", "Refused ***"]);
    for (const [, name] of repositorySchema("sqlite").matchAll(/CREATE TABLE (\w+)/g))
      shown.push(await query(`select * from ${name}`));
    expect(JSON.stringify(shown)).not.toMatch(/marmalade|quince/);
  });
});
