import { context, ROOT_CONTEXT, SpanStatusCode, trace, type Context } from "@opentelemetry/api";
import { MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { job, jobStep, partitioned, step, tasklet } from "batchwright";
import { openTelemetry, PrometheusMetrics, purge } from "batchwright/operations";
import { AsyncLocalStorage } from "node:async_hooks";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { jobFile, taskletFile } from "../cli/job-files.ts";
import { failureOf, numbers, testBatch } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";
import { PACKAGE_ROOT, testProject } from "../support/processes.ts";
import { gate } from "./local-runner.ts";

const parts = partitioned("parts", {
  by: () => ({ east: {}, west: {} }),
  step: () =>
    step("part", { chunkSize: 2 })
      .read(numbers(5))
      .process((n) => (n === 1 ? null : n))
      .write(() => {}),
});

/** Of its ten items, the first execution commits nine. */
function failsOnce() {
  let failures = 0;
  const part = (last: boolean) =>
    step("part", { chunkSize: 1 })
      .read(numbers(5))
      .write(([n]) => (last && n === 5 && failures++ === 0 ? Promise.reject(new Error("no")) : undefined));
  return job("twice", { steps: [partitioned("parts", { by: () => ({ east: false, west: true }), step: part })] });
}

describe("OpenTelemetry", () => {
  class Reader extends MetricReader {
    async onShutdown() {}
    async onForceFlush() {}
  }

  async function traced() {
    const exporter = new InMemorySpanExporter();
    const reader = new Reader();
    const listener = await openTelemetry({
      tracerProvider: new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }),
      meterProvider: new MeterProvider({ readers: [reader] }),
    });
    const points = async (name: string) =>
      (await reader.collect()).resourceMetrics.scopeMetrics[0]?.metrics.find(
        ({ descriptor }) => descriptor.name === name,
      )?.dataPoints;
    return {
      ...(await testBatch("sqlite", { listeners: [listener] })),
      spans: () => exporter.getFinishedSpans(),
      points,
    };
  }

  test("makes a step's span the active one in its code", async () => {
    const storage = new AsyncLocalStorage<Context>();
    context.setGlobalContextManager({
      active: () => storage.getStore() ?? ROOT_CONTEXT,
      with: (active, work, self, ...args) => storage.run(active, () => work.apply(self, args)),
      bind: (_active, target) => target,
      enable() {
        return this;
      },
      disable() {
        return this;
      },
    });
    onTestFinished(() => context.disable());
    const { launcher, spans } = await traced();
    const seen: unknown[] = [];
    const look = () => void seen.push(trace.getActiveSpan()?.spanContext().spanId);
    const looking = (name: string) =>
      step(name)
        .read(numbers(1))
        .process((n) => (look(), n))
        .write(look);
    const divided = partitioned("parts", { by: () => ({ a: 1 }), step: () => looking("part") });
    await launcher.run(job("j", { steps: [tasklet("first", look), looking("second"), divided] }));

    const names = seen.map((id) => spans().find((span) => span.spanContext().spanId === id)?.name);
    expect(names).toEqual(["step first", "step second", "step second", "step parts", "step parts"]);
  });

  test("does not count again what a partitioned step had done before its restart", async () => {
    const { launcher, points } = await traced();
    const twice = failsOnce();
    await failureOf(launcher.run(twice));
    await launcher.run(twice);
    expect((await points("batchwright.step.items"))?.map(({ value }) => value)).toEqual([10, 10, 0, 0]);
  });

  test("nests partitions, steps and jobs, marks the failure, and counts each item once", async () => {
    const { launcher, spans, points } = await traced();
    const inner = job("inner", { steps: [tasklet("boom", () => Promise.reject(new RangeError("too far")))] });
    await failureOf(launcher.run(job("outer", { steps: [parts, jobStep("nest", inner)] })));

    const nameOf = (id?: string) => spans().find((span) => span.spanContext().spanId === id)?.name;
    const tree = spans().map((span) => [
      span.name,
      nameOf(span.parentSpanContext?.spanId),
      span.status.code === SpanStatusCode.ERROR,
    ]);
    expect(tree).toEqual([
      ["step parts", "job outer", false],
      ["step boom", "job inner", true],
      ["job inner", "step nest", true],
      ["step nest", "job outer", true],
      ["partition parts", "step parts", false],
      ["partition parts", "step parts", false],
      ["job outer", undefined, true],
    ]);
    expect(spans()[1]?.events).toMatchObject([{ name: "exception", attributes: { "exception.type": "RangeError" } }]);
    expect(spans()[4]?.attributes).toMatchObject({ "batchwright.partition": "east", "batchwright.items.written": 4 });
    const items = (await points("batchwright.step.items"))?.filter(
      ({ attributes }) => attributes["batchwright.step"] === "parts",
    );
    expect(items?.map(({ value }) => value)).toEqual([10, 8, 2, 0]);
    expect(await points("batchwright.job.active")).toMatchObject([{ value: 0 }, { value: 0 }]);
    expect(await points("batchwright.job.duration")).toMatchObject(
      Array(2).fill({ attributes: { "batchwright.status": "FAILED" }, value: { count: 1 } }),
    );
  });

  test("ends its spans as failed when another listener throws before it is called", async () => {
    const { launcher, spans } = await traced();
    const broken = () => Promise.reject(new Error("listener"));
    await failureOf(
      launcher.run(job("j", { steps: [tasklet("t", () => {})], listeners: [{ afterStep: broken, afterJob: broken }] })),
    );
    expect(spans().map(({ name, status }) => [name, status.code])).toEqual([
      ["step t", SpanStatusCode.ERROR],
      ["job j", SpanStatusCode.ERROR],
    ]);
  });

  test("from the command line sends what is buffered before the process exits", async () => {
    const { cli, path } = testProject({
      "job.js": taskletFile(""),
      "otel.js": `import { trace } from "@opentelemetry/api";
        import { BasicTracerProvider, BatchSpanProcessor } from "@opentelemetry/sdk-trace-base";
        const exporter = { export: (spans, done) => (console.log("sent", spans.map((s) => s.name).join()), done({ code: 0 })), shutdown: async () => {} };
        const provider = new BasicTracerProvider({ spanProcessors: [new BatchSpanProcessor(exporter)] });
        trace.setGlobalTracerProvider(provider);
        export default provider;`,
    });
    symlinkSync(join(PACKAGE_ROOT, "node_modules/@opentelemetry"), path("node_modules/@opentelemetry"), "junction");
    expect((await cli("run job.js --telemetry otel.js")).stdout).toContain("sent step work,job one");
    expect(await cli("run job.js --telemetry job.js")).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/shutdown/),
    });
  });
});

async function scrape(metrics: PrometheusMetrics) {
  const lines = (await metrics.text()).split("\n").filter((line) => line.startsWith("batchwright_"));
  return Object.fromEntries(
    lines.map((line) => [line.slice(12, line.lastIndexOf(" ")).replaceAll('"', ""), Number(line.split(" ").at(-1))]),
  );
}

onEachDatabase("Prometheus metrics", (dialect) => {
  test("do not count again what a partitioned step had done before its restart", async () => {
    const { launcher, repository } = await testBatch(dialect);
    const metrics = new PrometheusMetrics(repository);
    await scrape(metrics);
    const twice = failsOnce();
    await failureOf(launcher.run(twice));
    await launcher.run(twice);
    expect(await scrape(metrics)).toMatchObject({ "step_items_total{job_name=twice,step=parts,outcome=written}": 10 });
  });

  test("count each execution once, whenever it ends, and outlast a purge", async () => {
    const { launcher, repository } = await testBatch(dialect);
    const released = gate();
    const load = job("load", {
      steps: ({ kind }) => [
        parts,
        step("last")
          .read(numbers(1))
          .process(
            async (n) => (
              kind === "slow" && (await released.opened),
              kind === "bad" ? Promise.reject(new Error("no")) : n
            ),
          )
          .write(() => {}),
      ],
    });
    const early = await launcher.run(load, { kind: "early" });
    const slow = await launcher.start(load, { kind: "slow" });
    const metrics = new PrometheusMetrics(repository);
    expect(await scrape(metrics)).toMatchObject({
      "job_last_success_timestamp_seconds{job_name=load}": Number(early.endTime) / 1000,
      "job_running{job_name=load}": 1,
      "job_executions_total{job_name=load,outcome=failed}": 0,
    });

    await failureOf(launcher.run(load, { kind: "bad" }));
    expect(await scrape(metrics)).toMatchObject({ "job_last_outcome{job_name=load,outcome=failed}": 1 });
    released.open();
    const lastSuccess = {
      "job_last_success_timestamp_seconds{job_name=load}": Number((await slow.completion).endTime) / 1000,
    };
    await Promise.all([scrape(metrics), scrape(metrics)]);
    await purge(repository, { olderThan: "0s" });

    expect(await scrape(metrics)).toMatchObject({
      ...lastSuccess,
      "job_running{job_name=load}": 0,
      "job_last_outcome{job_name=load,outcome=failed}": 0,
      "job_executions_total{job_name=load,outcome=completed}": 1,
      "job_executions_total{job_name=load,outcome=failed}": 1,
      "job_duration_seconds_count{job_name=load}": 2,
      "step_items_total{job_name=load,step=parts,outcome=written}": 16,
    });
    expect(await metrics.text()).not.toContain("east");
    expect(await scrape(new PrometheusMetrics(repository))).toMatchObject(lastSuccess);
  });

  test("show a process that has died", async () => {
    const { repository, url, operator } = await testBatch(dialect);
    const metrics = new PrometheusMetrics(repository);
    await metrics.text();
    await testProject({ "job.js": taskletFile(`process.kill(process.pid, "SIGKILL")`) }).cli([
      "run",
      "job.js",
      "--db",
      url,
    ]);
    expect(await scrape(metrics)).toMatchObject({ "job_running{job_name=one}": 0, "job_orphaned{job_name=one}": 1 });
    await operator.waitFor(1);
    expect(await scrape(metrics)).toMatchObject({
      "job_orphaned{job_name=one}": 0,
      "job_executions_total{job_name=one,outcome=crashed}": 1,
    });
  });
});

describe("a JSON log", () => {
  const entriesOf = (stderr: string) =>
    stderr
      .trimEnd()
      .split("\n")
      .map((line) => JSON.parse(line));

  test("has only JSON lines, each of which says where it is from", async () => {
    const text = `import { partitioned } from "batchwright";\n${jobFile(`export default job("noisy", { steps: [
      tasklet("talk", ({ log }) => {
        const cycle = {}; cycle.self = cycle;
        log.warn("two\\nlines", { id: 1n, cycle, level: "mine" });
        console.error("printed\\ntwice");
        process.emitWarning("from Node");
      }),
      partitioned("parts", { by: () => ({ east: {} }), step: () => step("part").read(iterableReader(() => [1]))
        .process((n, { log }) => { log.info("inside"); throw new Error("bad"); }).write(() => {}) }),
    ] }); process.stderr.write("at load\\n");`)}`;
    const { code, stdout, stderr } = await testProject({ "job.js": text }).cli("run job.js --log-format json");
    const entries = entriesOf(stderr);
    const find = (fields: object) => expect(entries).toContainEqual(expect.objectContaining(fields));

    expect([code, stdout]).toEqual([1, ""]);
    for (const entry of entries)
      expect(Object.keys(entry).slice(0, 7).join()).toBe("time,level,message,job,executionId,step,partition");
    const run = { job: "noisy", executionId: 1 };
    find({ message: "at load", job: null });
    find({ ...run, step: "talk", level: "warn", message: "two\nlines", id: "1" });
    find({ ...run, step: "talk", message: "twice", printed: true });
    find({ ...run, message: expect.stringContaining("from Node") });
    find({ ...run, partition: "east", message: "inside" });
    find({ ...run, partition: "east", event: "failure", error: expect.objectContaining({ message: "bad" }) });
    find({ ...run, event: "job.ended", level: "error", status: "FAILED" });
  });

  test.each(["run missing.js", "run job.js --nonsense"])("also holds the refusal of %s", async (command) => {
    const { stderr } = await testProject({}, { BATCHWRIGHT_LOG_FORMAT: "json" }).cli(command);
    expect(entriesOf(stderr)).toMatchObject([{ level: "error" }]);
  });
});
