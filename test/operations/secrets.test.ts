import { job, jobStep, repositorySchema, tasklet, type JobOptions } from "batchwright";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { jobFile } from "../cli/job-files.ts";
import { failureOf, testBatch } from "../support/batch.ts";
import { onEachDatabase, type TestDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";

const SECRET = 'marmalade/"7"+quince';
/** The part of it that no spelling changes. */
const TELLTALE = /marmalade|quince/;

async function allRows({ query }: Pick<TestDatabase, "query">) {
  const rows = [];
  for (const [, name] of repositorySchema("sqlite").matchAll(/CREATE TABLE (\w+)/g))
    rows.push(await query(`select * from ${name}`));
  return JSON.stringify(rows);
}

function setVariable(value: string | undefined) {
  vi.stubEnv("PARTNER_KEY", value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

const careless = (stepOptions: string) =>
  jobFile(`export default job("pull", { secrets: { key: "PARTNER_KEY" }, steps: ({ key }) => [
  step("pull", { skip: { limit: 5 }, ${stepOptions} })
    .read(iterableReader(() => [1, 2]))
    .process((n, { log }) => {
      log.info("Using " + key, { request: { headers: { key } }, error: new Error(key) });
      console.log(key, JSON.stringify(key), btoa(key));
      if (n === 2 && key !== "rotated-key") throw new Error("GET /?k=" + encodeURIComponent(key), { cause: new Error(key) });
      return { n, key };
    })
    .write(([{ n }]) => { if (n === 1) throw new ValidationError("refused " + key); }),
] });`);

onEachDatabase("a secret parameter", (dialect) => {
  test("reaches no log or table, and is read again by a restart", { tags: "slow" }, async () => {
    const batch = await testBatch(dialect);
    const text = careless(dialect === "sqlite" ? "chunkSize: 1, threads: 2" : "chunkSize: 1");
    const { cli, json } = testProject({ "job.js": text }, { BATCHWRIGHT_DB: batch.url, PARTNER_KEY: SECRET });
    const outputs = [
      await cli("run job.js"),
      await cli("restart 1 --log-format json"),
      await cli("show 1"),
      await cli("rejects 1 --json"),
    ];

    expect(outputs.map(({ code }) => code)).toEqual([1, 1, 0, 0]);
    expect(outputs[0]?.stderr).toContain("GET /?k=***");
    expect(outputs[2]?.stdout).toContain("key=$PARTNER_KEY");
    expect(JSON.parse(outputs[3]?.stdout ?? "")).toMatchObject([{ error: "refused ***", item: { n: 1, key: "***" } }]);
    const everything = JSON.stringify(outputs) + (await allRows(batch));
    expect(everything).not.toMatch(TELLTALE);
    expect(everything).not.toContain(btoa(SECRET));

    expect(await cli("restart 1", { env: { PARTNER_KEY: "" } })).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/PARTNER_KEY is not set/),
    });
    expect(await json("run job.js", { env: { PARTNER_KEY: "rotated-key" } })).toMatchObject({
      instanceId: 1,
      status: "COMPLETED",
    });
  });
});

describe("a declared secret", () => {
  const pull = job("pull", {
    params: z.object({ key: z.string(), url: z.string().optional() }),
    secrets: { key: "PARTNER_KEY" },
    steps: ({ key }) => [tasklet("keep", ({ context }) => context.set("next", `/page?k=${key}`))],
  });

  test("is refused when it is missing, given, or part of another parameter", async () => {
    const { launcher, explorer } = await testBatch("sqlite");
    await expect(launcher.run(pull, {})).rejects.toThrow(
      /"key" is read from the environment, where PARTNER_KEY is not set/,
    );
    setVariable(SECRET);
    // @ts-expect-error
    await expect(launcher.run(pull, { key: SECRET })).rejects.toThrow(/Set PARTNER_KEY/);
    await expect(launcher.run(pull, { url: `/?k=${SECRET}` })).rejects.toThrow(/"url" holds the secret in PARTNER_KEY/);
    expect((await explorer.executions()).items).toEqual([]);
  });

  test("cannot be put into a context", async () => {
    const batch = await testBatch("sqlite");
    setVariable(SECRET);
    expect((await failureOf(batch.launcher.run(pull, {}))).message).toMatch(/"next".*secret in PARTNER_KEY/);
    expect(await allRows(batch)).not.toMatch(TELLTALE);
  });

  test("stays one in a nested job that is handed it", async () => {
    const batch = await testBatch("sqlite");
    setVariable(SECRET);
    let seen: unknown;
    const inner = job("inner", { steps: [tasklet("use", ({ params }) => void (seen = params.key))] });
    await batch.launcher.run(job("outer", { secrets: { key: "PARTNER_KEY" }, steps: [jobStep("inner", inner)] }));
    expect(seen).toBe(SECRET);
    expect(await allRows(batch)).not.toMatch(TELLTALE);
  });

  test("that stands in the place of its variable's name is not repeated in the error", async () => {
    const { launcher } = await testBatch("sqlite");
    const refusal = launcher.run(job("j", { secrets: { key: "sk-live-greengage" }, steps: [] }));
    await expect(refusal).rejects.toThrow(/^(?!.*greengage).*names of environment variables/);
  });
});

describe("a parameter that is a secret by its name", () => {
  const failing = (options: Partial<JobOptions> = {}) =>
    job("j", {
      ...options,
      steps: [tasklet("use", ({ params }) => Promise.reject(new Error(JSON.stringify(params))))],
    });

  test.each(["token", "clientSecret", "api_key"])("%s is not stored, and still tells instances apart", async (name) => {
    const batch = await testBatch("sqlite");
    const instanceOf = async (value: string) =>
      (await failureOf(batch.launcher.run(failing(), { [name]: value }))).execution.instance.id;
    expect([await instanceOf("damson-one"), await instanceOf("damson-two"), await instanceOf("damson-one")]).toEqual([
      1, 2, 1,
    ]);
    expect(await allRows(batch)).not.toContain("damson");
    await expect(batch.launcher.restart(failing(), 1)).rejects.toThrow(/was not stored/);
  });

  test("does not leave an unfinished instance behind when its default changes", async () => {
    const { launcher } = await testBatch("sqlite");
    const withDefault = (value: string) => failing({ params: z.object({ token: z.string().default(value) }) });
    await failureOf(launcher.run(withDefault("medlar-one")));
    await expect(launcher.run(withDefault("medlar-two"))).rejects.toThrow(/Execution 1 is unfinished.*another "token"/);
  });

  test("is stored if the job says that it is none", async () => {
    const { launcher } = await testBatch("sqlite");
    const { execution } = await failureOf(launcher.run(failing({ secrets: { token: false } }), { token: "ETH" }));
    expect(execution.parameters).toEqual({ token: "ETH" });
  });
});

describe("a schema that has no JSON form and hands unknown names on", () => {
  const schemaOf = (validate: (value: Record<string, unknown>) => object) =>
    ({ "~standard": { version: 1, vendor: "test", validate } }) as NonNullable<JobOptions["params"]>;
  const steps = [tasklet("work", () => {})];

  test("refuses a name that it never looks at", async () => {
    const { launcher } = await testBatch("sqlite");
    const params = schemaOf((value) => ({ value: { ...value, file: value.file, extra: value.extra } }));
    await expect(launcher.run(job("j", { params, steps }), { flie: "a" })).rejects.toThrow(
      /no parameter named "flie". It takes: extra, file/,
    );
    expect((await launcher.run(job("j", { params, steps }), { extra: 1 })).parameters).toEqual({ extra: 1 });
  });

  test("takes any name if it checks them all", async () => {
    const { launcher } = await testBatch("sqlite");
    const params = schemaOf((value) =>
      Object.values(value).every((each) => typeof each === "string") && value.file !== ""
        ? { value }
        : { issues: [{ message: "text" }] },
    );
    expect((await launcher.run(job("j", { params, steps }), { any: "a" })).status).toBe("COMPLETED");
  });
});
