import {
  job,
  JobDefinitionError,
  JobExecutionAlreadyRunningError,
  JobFailedError,
  JobInstanceAlreadyCompleteError,
  JobParametersError,
  JobRestartError,
  StartLimitExceededError,
  step,
  tasklet,
} from "batchwright";
import { tableReader, tableWriter } from "batchwright/sql";
import { expect, test } from "vitest";
import { z } from "zod";
import { failureOf, insertItems, numbers, testBatch } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";

const nothing = tasklet("nothing", () => undefined);
const failing = (options = {}) => tasklet("failing", () => Promise.reject(new Error("no")), options);

onEachDatabase("launching", (dialect) => {
  test("completes an instance once, whatever the order of its parameters, and others anew", async () => {
    const { launcher } = await testBatch(dialect);
    const simple = job("j", { steps: [nothing] });
    const params = { day: new Date("2026-03-29T01:30:00Z"), id: 2n ** 60n, filter: { a: 1, b: [true] } };

    const first = await launcher.run(simple, params);
    const refusal = await failureOf(
      launcher.run(simple, { filter: { b: [true], a: 1 }, id: params.id, day: params.day }),
    );
    const other = await launcher.run(simple, { ...params, id: params.id + 1n });

    expect(first.parameters).toEqual(params);
    expect(refusal).toBeInstanceOf(JobInstanceAlreadyCompleteError);
    expect(refusal.execution).toEqual(first);
    expect(other.instance.id).not.toBe(first.instance.id);
  });

  test("resumes the same instance with other non-identifying parameters", async () => {
    const { launcher } = await testBatch(dialect);
    const tuned = job("j", {
      params: z.object({ day: z.string(), force: z.boolean() }),
      nonIdentifying: ["force"],
      steps: ({ force }) => [nothing, tasklet("check", () => force || Promise.reject(new Error("no")))],
    });

    const { execution: failed } = await failureOf(launcher.run(tuned, { day: "mon", force: false }));
    const completed = await launcher.run(tuned, { day: "mon", force: true });

    expect(completed.instance).toEqual(failed.instance);
    expect(completed.steps.map(({ name }) => name)).toEqual(["check"]);
  });

  test.each([
    ["missing", {}, /file/],
    ["of the wrong type", { file: 1 }, /file/],
    ["undeclared", { file: "a", fiel: "b" }, /no parameter named "fiel"/],
  ])("stores nothing for a parameter that is %s", async (_, params, message) => {
    const { launcher, explorer } = await testBatch(dialect);
    const strict = job("j", { params: z.object({ file: z.string() }), steps: [nothing] });

    const launch = launcher.run(strict, params as never);

    await expect(launch).rejects.toBeInstanceOf(JobParametersError);
    await expect(launch).rejects.toThrow(message);
    expect((await explorer.instances()).items).toEqual([]);
  });

  test("keeps a default such as today's date until its instance has finished", async () => {
    const { launcher } = await testBatch(dialect);
    let [today, works] = ["mon", false];
    const nightly = job("j", {
      params: z.object({ day: z.string().default(() => today) }),
      steps: [tasklet("work", () => works || Promise.reject(new Error("no")))],
    });
    await failureOf(launcher.run(nightly));
    [today, works] = ["tue", true];

    expect(await failureOf(launcher.run(nightly))).toMatchObject({
      code: "EARLIER_INSTANCE",
      message: expect.stringContaining("has not run with day=tue"),
      execution: { status: "COMPLETED", parameters: { day: "mon" } },
    });
    expect((await launcher.run(nightly)).parameters).toEqual({ day: "tue" });
    expect(await failureOf(launcher.run(nightly))).toBeInstanceOf(JobInstanceAlreadyCompleteError);
  });

  test("stores no password from a parameter or an error, and still hands it to the job", async () => {
    const { launcher, query, logged } = await testBatch(dialect);
    const url = "postgres://ana:s3cret@db.example/sales";
    let given: unknown;
    const leaky = tasklet("leaky", ({ params, log }) => {
      given = params.url;
      log.info(`Connecting to ${url}`, { url });
      throw new Error(`Cannot reach ${url}`);
    });

    const { message } = await failureOf(launcher.run(job("j", { steps: [leaky] }), { url }));

    const stored = [];
    for (const table of ["job_execution", "job_execution_params", "step_execution", "failure"]) {
      stored.push(await query(`select * from batch_${table}`));
    }
    expect(given).toBe(url);
    expect(JSON.stringify([message, stored, logged])).not.toContain("s3cret");
    expect(message).toContain("ana:***@db.example");
  });

  test.each([
    ["url", "postgres://ana:ab/s3cret@db.example/sales"],
    ["url", "postgres://ana:my s3cret@db.example/sales"],
    ["dsn", "host=db.example password=s3cret dbname=sales"],
    ["dsn", "Server=db.example;Password=s3cret;Database=sales"],
    ["dbPassword", "s3cret"],
  ])("does not store the password in %s=%s, and resumes with it when it is a default", async (name, value) => {
    const { launcher, query } = await testBatch(dialect);
    const seen: unknown[] = [];
    const work = tasklet("work", ({ params }) => seen.push(params[name]) > 1 || Promise.reject(new Error("no")));
    const secret = job("j", { params: z.object({ [name]: z.string().default(value) }), steps: [work] });

    const { execution } = await failureOf(launcher.run(secret));

    expect((await launcher.run(secret)).instance).toEqual(execution.instance);
    expect(seen).toEqual([value, value]);
    expect(JSON.stringify(await query("select * from batch_job_execution_params"))).not.toContain("s3cret");
  });

  test.each(["https://api.example:8443/users/ana@example.org", "http://[::1]:80/ana@example.org"])(
    "takes no part of %s for a password",
    async (url) => {
      const { launcher } = await testBatch(dialect);

      const { parameters } = await launcher.run(job("j", { steps: [tasklet("work", () => {})] }), { url });

      expect(parameters).toEqual({ url });
    },
  );

  test("refuses an instance that a live launcher is running", async () => {
    const { launcher } = await testBatch(dialect, { lease: "2s" });
    let finish = () => {};
    const finished = new Promise<void>((resolve) => (finish = resolve));
    const waiting = job("j", { steps: [tasklet("wait", () => finished)] });
    const running = await launcher.start(waiting);

    const refusal = await failureOf(launcher.run(waiting));
    finish();

    expect(refusal).toBeInstanceOf(JobExecutionAlreadyRunningError);
    expect(refusal.message).toContain(`process ${process.pid}`);
    expect((await running.completion).status).toBe("COMPLETED");
  });

  test.each(["UNKNOWN", "STARTED"])("resumes an execution left as %s with no owner", async (status) => {
    const { launcher, query, explorer } = await testBatch(dialect);
    const { execution } = await failureOf(launcher.run(job("j", { steps: [failing()] })));
    await query(`update batch_job_execution set status = '${status}'`);

    const resumed = await launcher.run(job("j", { steps: [tasklet("failing", () => undefined)] }));

    expect(resumed.instance).toEqual(execution.instance);
    expect((await explorer.execution(execution.id))?.exitStatus.code).toBe(status === "STARTED" ? "CRASHED" : "FAILED");
  });

  test("refuses a second execution of a job that is not restartable", async () => {
    const { launcher } = await testBatch(dialect);
    const once = job("j", { restartable: false, steps: [failing()] });

    expect(await failureOf(launcher.run(once))).toBeInstanceOf(JobFailedError);
    expect(await failureOf(launcher.run(once))).toBeInstanceOf(JobRestartError);
  });

  test("starts a step no more often than its startLimit, not counting crashes", async () => {
    const { launcher, query } = await testBatch(dialect);
    const limited = job("j", { steps: [failing({ startLimit: 2 })] });
    await failureOf(launcher.run(limited));
    await query("update batch_step_execution set exit_code = 'CRASHED'");
    await failureOf(launcher.run(limited));
    expect((await failureOf(launcher.run(limited))).execution.steps).toHaveLength(1);

    const { cause, execution } = await failureOf(launcher.run(limited));

    expect(cause).toBeInstanceOf(StartLimitExceededError);
    expect(execution).toMatchObject({ status: "FAILED", steps: [] });
  });

  test("runs a completed step again from its beginning only if it has allowStartIfComplete", async () => {
    const { launcher, items } = await testBatch(dialect);
    const again = step("again", { allowStartIfComplete: true }).read(numbers(2)).write(insertItems);
    const steps = [again, tasklet("once", (scope) => insertItems([9], scope)), failing()];
    await failureOf(launcher.run(job("j", { steps })));

    const { execution } = await failureOf(launcher.run(job("j", { steps })));

    expect(execution.steps.map(({ name }) => name)).toEqual(["again", "failing"]);
    expect(await items()).toEqual([1, 1, 2, 2, 9]);
  });

  test("refuses to resume under a definition that would do committed work again", async () => {
    const { launcher, items, explorer } = await testBatch(dialect);
    const load = (name: string) =>
      step(name, { chunkSize: 1 })
        .read(numbers(2))
        .process((n) => (n === 2 ? Promise.reject<never>(new Error("no")) : { n }))
        .write(tableWriter("items"));
    await failureOf(launcher.run(job("j", { steps: [load("load")] })));

    await expect(launcher.run(job("j", { steps: [load("renamed")] }))).rejects.toBeInstanceOf(JobDefinitionError);
    expect((await explorer.executions()).items).toHaveLength(1);

    const otherReader = step("load")
      .read(tableReader("items", { key: ["n"] }))
      .write(tableWriter("items"));
    expect((await failureOf(launcher.run(job("j", { steps: [otherReader] })))).cause).toMatchObject({
      code: "STEP_CHANGED",
    });
    expect(await items()).toEqual([1]);
  });

  test("runs a step that was added before the one that failed", async () => {
    const { launcher } = await testBatch(dialect);
    await failureOf(launcher.run(job("j", { steps: [nothing, failing()] })));

    const mended = [nothing, tasklet("mend", () => undefined), tasklet("failing", () => undefined)];
    const { steps } = await launcher.run(job("j", { steps: mended }));

    expect(steps.map(({ name }) => name)).toEqual(["mend", "failing"]);
  });
});
